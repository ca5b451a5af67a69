"""L-BFGS over a batch of independent problems.

torch.optim's version treats a batch as one problem. Nocedal and Wright, Numerical Optimization, algorithm 7.4.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

HISTORY = 8  # each pair costs two spectra of memory, and four passes over them
Function = Callable[[Tensor], tuple[Tensor, Tensor]]


def minimize(function: Function, x: Tensor, steps: int, tolerance: float = 0.0) -> Iterator[Tensor]:
    """Yield the best (problem, unknown) point after each of up to `steps` trial steps.

    `function` gives each problem's value and gradient, and should be scaled to a curvature near 1. A problem rests
    once its last few steps gained less than `tolerance` of its value each; the search ends when all rest.
    """
    value, gradient = function(x)
    history: list[tuple[Tensor, Tensor, Tensor]] = []
    values = [value]
    scale, length = torch.full_like(x[:, :1], 0.5), torch.ones_like(x[:, :1])
    resting = torch.zeros_like(value, dtype=torch.bool)
    for _ in range(steps):
        step = _descent(gradient, history, scale).mul_(length * ~resting[:, None])
        trial = x + step
        trial_value, trial_gradient = function(trial)
        better, change = trial_value < value, trial_gradient - gradient
        curvature = dot(step, change)
        # A step that overshot still teaches the curvature along it.
        useful = (curvature > 0) & curvature.isfinite()
        if not useful.all():
            change = torch.where(useful, change, 0)
        history = [*history[1 - HISTORY :], (step, change, torch.where(useful, 1 / curvature, 0))]
        scale = torch.where(useful, curvature / dot(change, change), scale)
        length = torch.where(better[:, None], (2 * length).clamp(max=1), length / 2)
        if better.all():
            x, value, gradient = trial, trial_value, trial_gradient
        else:
            x, value = torch.where(better[:, None], trial, x), torch.where(better, trial_value, value)
            gradient = torch.where(better[:, None], trial_gradient, gradient)
        yield x
        values.append(value)
        if tolerance and len(values) > 5:
            resting |= values[-6] - value <= 5 * tolerance * value
            if resting.all():
                return


def dot(a: Tensor, b: Tensor) -> Tensor:
    return torch.dot(a[0], b[0]).reshape(1, 1) if len(a) == 1 else (a * b).sum(1, keepdim=True)


def _descent(gradient: Tensor, history: list[tuple[Tensor, Tensor, Tensor]], scale: Tensor) -> Tensor:
    """The two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, inverse in reversed(history):
        shares.append(inverse * dot(step, direction))
        direction.addcmul_(change, shares[-1], value=-1)
    direction *= scale
    for step, change, inverse in history:
        direction.addcmul_(step, shares.pop() - inverse * dot(change, direction))
    return direction

"""Minimise an objective over the sample and any other unknowns, with all frames at once.

Every unknown is a change from the starting estimate, scaled so that L-BFGS meets a nearly round bowl.
"""

from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor

from napari_fpm.core.errors import FpmError
from napari_fpm.inverse import lbfgs
from napari_fpm.inverse.estimate import Estimate, Estimates, Wanted
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.priors import Prior
from napari_fpm.inverse.unknowns import Parameters, Unknowns, slow_waves
from napari_fpm.physics.fourier import per_layer, phasor

SAMPLE = "spectrum", "slow_phase"  # differentiated by hand, since their pictures are large; the rest by autograd
GEOMETRY = {"shifts", "radius", "pose", "leds", "spacing"}


def fit(objective: Objective, start: Estimate, unknowns: Unknowns, steps: int, tolerance: float = 0.0) -> Estimates:
    """The best estimate after each step. It ends early once steps gain less than `tolerance` of the objective."""
    problem = ScaledProblem(objective, start, unknowns)
    for _ in lbfgs.minimize(problem, problem.origin, steps, tolerance):
        yield problem.best
    if steps and not problem.lowest.isfinite().all():  # the start would otherwise pass for the result
        raise FpmError("the solver diverged")


class ScaledProblem:
    """The objective and its gradient, as a function of one (tile, unknown) vector."""

    def __init__(self, objective: Objective, start: Estimate, unknowns: Unknowns) -> None:
        self.objective, self.start, self.best = objective, start, start
        self.parameters = Parameters(objective, start, unknowns)
        scales = [block.scale.flatten(1) for block in self.parameters.blocks.values()]
        self.scale, self.damping = torch.cat(scales, 1), objective.damping
        self.origin = self.scale.new_zeros(()).expand_as(self.scale)
        if self.damping is not None:  # for each real and imaginary part
            self.damping = per_layer(self.damping, start.spectrum)[..., None]
        shape, device = start.physics.grid.spectrum, start.physics.device
        self.lowest = torch.full_like(self.origin[:, 0], torch.inf)
        self.waves = [slow_waves(n, self.parameters.slow_cycles, device) for n in shape]
        # Alternating signs stand in for fftshift, since the spectrum's sides are even.
        y, x = (1.0 - 2 * (torch.arange(n, device=device) % 2) for n in shape)
        self.curved = start.physics.curvature(shape) * (y[:, None] * x)
        self.flattened = self.curved.conj().resolve_conj()

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        blocks, scaled = self.parameters.blocks, x * self.scale
        pieces = zip(
            blocks.items(), scaled.split([block.scale[0].numel() for block in blocks.values()], 1), strict=True
        )
        change = {name: piece.view(block.scale.shape) for (name, block), piece in pieces}
        traced = {name: value.clone().requires_grad_() for name, value in change.items() if name not in SAMPLE}

        spectrum = (
            torch.view_as_complex(change["spectrum"].reshape(-1, 2))
            .view_as(self.start.spectrum)
            .add_(self.start.spectrum)
        )
        field = torch.fft.ifft2(spectrum, norm="forward")
        if "slow_phase" in change:
            # Slowly varying phase multiplies the field, which no scaling of single Fourier pixels can imitate.
            slow = phasor(self.waves[0] @ change["slow_phase"] @ self.waves[1].T)
            spectrum = torch.fft.fft2(field.mul_(slow), norm="forward")
        with torch.enable_grad():
            estimate = replace(self.parameters.microscope(traced), spectrum=spectrum)
            wanted = Wanted(pupil="aberrations" in traced, geometry=bool(GEOMETRY & traced.keys()))
            found = self.objective.differentiate(estimate, wanted)
            gradients = dict(zip(traced, found.by(list(traced.values()), estimate), strict=True)) if traced else {}

        value, sample = found.misfit, field * self.flattened
        if self.damping is not None:
            damped = self.damping * torch.view_as_real(spectrum)
            value = value + lbfgs.dot(damped.flatten(1), torch.view_as_real(spectrum).flatten(1))[:, 0]
            found.spectrum.add_(torch.view_as_complex(damped), alpha=2)
        penalties, by_sample = zip(
            *(prior.differentiate(sample) for prior in self.objective.priors or [Prior()]), strict=True
        )
        value, by_field = value + sum(penalties), reduce(Tensor.add_, by_sample).mul_(self.curved)
        if "slow_phase" in change:
            by_field += torch.fft.ifft2(found.spectrum)
            by_slow = field.conj_physical_().mul_(by_field).imag
            gradients["slow_phase"] = self.waves[0].T @ by_slow.contiguous() @ self.waves[1]
            gradients["spectrum"] = torch.view_as_real(torch.fft.fft2(by_field.mul_(slow.conj_physical_())))
        else:
            gradients["spectrum"] = torch.view_as_real(torch.fft.fft2(by_field).add_(found.spectrum))
        for name, block in blocks.items():
            if isinstance(block.restraint, Tensor):
                value = value + (0.5 * block.restraint * change[name] ** 2).flatten(1).sum(1)
                gradients[name] = gradients[name] + block.restraint * change[name]

        self._remember(replace(estimate.detached(), squared_error=found.squared_error), value)
        return value, torch.cat([gradients[name].flatten(1) for name in blocks], 1).mul_(self.scale)

    def _remember(self, estimate: Estimate, value: Tensor) -> None:
        """Keep each tile's best estimate so far, which is where L-BFGS stands."""
        better = value < self.lowest
        self.lowest = torch.where(better, value, self.lowest)
        self.best = estimate if better.all() else estimate.where(better, self.best)

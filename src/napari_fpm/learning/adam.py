"""Adam. torch.optim's imports triton, which can crash a process that has a viewer open."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Adam:
    def __init__(self, parameters: Sequence[Tensor], decays: tuple[float, float] = (0.9, 0.99)) -> None:
        self.parameters, self.decays, self.steps = list(parameters), decays, 0
        self.means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in self.parameters]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        self.steps += 1
        first, second = (1 - decay**self.steps for decay in self.decays)
        for parameter, gradient, mean, square in zip(self.parameters, gradients, self.means, self.squares, strict=True):
            mean.lerp_(gradient, 1 - self.decays[0])
            square.lerp_(gradient * gradient, 1 - self.decays[1])
            parameter.addcdiv_(mean, square.sqrt().add_(1e-12), value=-rate * second**0.5 / first)

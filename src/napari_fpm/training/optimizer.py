"""Muon for a network's inner convolutions, and Adam for the rest."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from napari_fpm.networks import loading
from napari_fpm.networks.imports import safely_imported

WARM_UP_STEPS = 100


class Optimizer:
    def __init__(self, network: nn.Module) -> None:
        self.network, named = network, dict(network.named_parameters())
        inner = [name for name in named if named[name].ndim == 4 and not name.startswith(("head", "branches", "fuse"))]
        self.kernels, optim = [named.pop(name) for name in inner], safely_imported("torch.optim")
        # Muon takes matrices. These share the kernels' memory, whose channels come last.
        matrices = [_as_matrix(kernel.detach()) for kernel in self.kernels]
        self.muon = optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw")
        self.adam = optim.Adam(named.values(), betas=(0.9, 0.99), eps=1e-12)

    def moments(self) -> dict[str, Tensor]:
        """Empty before the first update."""
        states = enumerate([*self.adam.state.values(), *self.muon.state.values()])
        return {f"adam.{n}.{name}": moment for n, state in states for name, moment in state.items()}

    def descend(self, loss: Tensor, highest_rate: float, step: int, done: float) -> None:
        """The rate rises at first, and falls over the last two thirds. `done` is the share of the run."""
        self.network.zero_grad(set_to_none=True)
        loss.backward()
        if nn.utils.clip_grad_norm_(self.network.parameters(), 1).isfinite():
            self.update(highest_rate * min((step + 1) / WARM_UP_STEPS, 1, 1.5 * (1 - done) + 0.005))

    def update(self, rate: float) -> None:
        for parameter in self.network.parameters():
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        for matrix, kernel in zip(self.muon.param_groups[0]["params"], self.kernels, strict=True):
            matrix.grad = _as_matrix(kernel.grad)
        for optimizer, share in (self.muon, 1), (self.adam, 0.5):
            optimizer.param_groups[0]["lr"] = share * rate
            with nullcontext() if loading.has_bfloat16(self.kernels[0].device) else _WithoutBfloat16():
                optimizer.step()


def _as_matrix(kernel: Any) -> Tensor:
    return kernel.movedim(1, -1).view(len(kernel), -1)


class _WithoutBfloat16(TorchFunctionMode):
    """torch's Muon always casts to bfloat16, which a CPU that lacks it emulates slowly. Acts on this thread alone."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0].clone() if func is torch.Tensor.bfloat16 else func(*args, **(kwargs or {}))

"""How a specimen's heights change from one estimate to the next. They converge last, and priors hold them down."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_fpm.inverse.estimate import Estimate, Estimates
from napari_fpm.inverse.objective import Objective
from napari_fpm.methods.stages import Stage
from napari_fpm.physics.fourier import filtered, gaussian_taps

SETTLED = 0.005  # growth in one round
FAINTEST = 0.02  # slope over λ / NA, under which a specimen has no height to grow
MOST = 3  # further rounds


def change(before: Estimate, after: Estimate) -> tuple[Tensor, Tensor]:
    """(tile, y, x) the phase that was added, by blocks of λ / NA; and (tile,) the share by which heights grew."""
    old, new = (one.physics.render(one.spectrum, 1) for one in (before, after))
    grid = after.physics.grid
    block_px = grid.coarsening * grid.wavelength_um / after.physics.pupil.objective_na / grid.pixel_um
    taps = [gaussian_taps(n, max(math.ceil(n / block_px), 2), 0.7 * block_px, old.device) for n in old.shape[1:]]
    added = filtered(new * old.conj(), *taps).imag / filtered(old.abs().square(), *taps).clamp(min=0.2)
    # By slopes, which need no unwrapping.
    steps = [torch.diff(old, dim=axis, append=old.narrow(axis, -1, 1)) for axis in (1, 2)]
    slopes = [
        filtered((1 + step * old.conj() / (old.abs().square() + 0.1)).angle(), *taps) * block_px for step in steps
    ]
    along = total = torch.zeros(len(old), device=old.device)
    for slope, more in zip(slopes, torch.gradient(added, dim=(1, 2)), strict=True):
        slope = slope - slope.mean((1, 2), keepdim=True)
        along, total = along + (slope * more).mean((1, 2)), total + slope.square().mean((1, 2))
    return added, along / (total + FAINTEST**2)


@dataclass(frozen=True)
class WhileGrowing:
    """Repeats a stage on each tile for as long as that raises the specimen."""

    stage: Stage

    def __call__(self, objective: Objective, estimate: Estimate) -> Estimates:
        growing = torch.ones(len(estimate.spectrum), dtype=torch.bool, device=estimate.physics.device)
        for _ in range(1 + MOST):
            before = estimate
            for moved in self.stage(objective, before):
                yield (estimate := moved if growing.all() else moved.where(growing, before))
            growing = growing & (change(before, estimate)[1] > SETTLED)
            if not growing.any():
                return

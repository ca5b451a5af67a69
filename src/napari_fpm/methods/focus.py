"""A search for each tile's focus, for specimens that do not lie flat. Gradient steps reach only a near one."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from napari_fpm.inverse.objective import Objective
from napari_fpm.methods.gradient import WARM_UP
from napari_fpm.methods.stages import inner_part, solve

TRIED = 0, -0.4, 0.4, -0.8, 0.8  # in depths of field, from the calibrated focus


def refocused(objective: Objective) -> Objective:
    """At the depth from which a few sweeps explain the inner frames best."""
    grid, inner = objective.physics.grid, inner_part(objective)[1]
    depth_um = grid.index * grid.wavelength_um / objective.physics.pupil.objective_na**2
    moves_um = depth_um * torch.tensor(TRIED, device=objective.physics.device)
    residuals = torch.stack([inner.residual(solve(WARM_UP, _moved(inner, move[None]))) for move in moves_um])
    return _moved(objective, moves_um[residuals.argmin(0)])


def _moved(objective: Objective, by_um: Tensor) -> Objective:
    terms = objective.physics.pupil.aberrations
    change = functional.pad(by_um[:, None], (0, terms.shape[1] - 1))
    return replace(objective, physics=objective.physics.with_pupil(aberrations=terms + change))

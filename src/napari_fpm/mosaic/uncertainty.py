"""The phase's standard deviation, systematic error included. docs/phase.md has its terms and how they were set."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods import heights
from napari_fpm.methods.gradient import Descent, dense_priors
from napari_fpm.methods.multislice import MOST_INNER
from napari_fpm.methods.stages import inner_part, solve
from napari_fpm.model.result import UncertaintyRecord
from napari_fpm.mosaic.checkpoints import TileFit
from napari_fpm.physics import glass

STEPS, SMOOTHING = 7, 0.3  # with this share of the usual total variation
# Errors of the height, as shares of it: the least, from single LEDs and from several at once; for each share by which
# those steps raise it; and for each share of the bright frames' detail that is mispredicted.
LEAST, LEAST_CODED, PER_GROWTH, PER_UNEXPLAINED = 0.008, 0.028, 3.5, 0.3
WELL_FITTED = 0.006  # RMS misprediction of a bright frame's amplitude, from which on the zero's error grows
BLIND = 2.0  # times that error, where little low-frequency phase is seen or sought
OBLIQUE = 0.5  # in pupil radii
CELL, AROUND = 4.0, 3.0  # in blocks: a wider pull is levelled away; and its size is taken over this


def of_tiles(objective: Objective, estimate: Estimate, unexplained: Tensor, detail: Tensor) -> tuple[Tensor, ...]:
    """The `pull`, `height_sd` and `zero_factor` of each tile's fit, from its verdict."""
    physics, lights, missed = estimate.physics, estimate.physics.illumination, unexplained[:, 0].nan_to_num()
    pull, growth = _pull_of_frames(objective, estimate)
    least = LEAST_CODED if lights.multiplexed else LEAST
    height_sd = (least**2 + (PER_GROWTH * growth) ** 2 + (PER_UNEXPLAINED * missed) ** 2).sqrt()
    by_misfit = (1 + missed * detail[:, 0].nan_to_num() / WELL_FITTED**2) ** (1 / 3)
    oblique = (physics.bright & (lights.na.norm(dim=2) > OBLIQUE * physics.pupil.objective_na)).any(1)
    zero_factor = by_misfit.maximum(torch.where(oblique, 1, BLIND)).clamp(max=2 * BLIND)
    return pull, height_sd, zero_factor * (BLIND if estimate.stage == "sweeps" else 1)


def variances(fit: TileFit, shape: tuple[int, ...]) -> np.ndarray:
    """(3, y, x) the squares of those three over a tile's blocks, for blending."""
    pull = ndimage.gaussian_filter((fit.pull - ndimage.gaussian_filter(fit.pull, CELL)) ** 2, AROUND)
    pull = pull[np.ix_(*(np.arange(new) * old // new for new, old in zip(shape, pull.shape, strict=True)))]
    return np.stack(np.broadcast_arrays(pull, fit.height_sd**2, fit.zero_factor**2))


def of_plane(
    sums: np.ndarray, squares: np.ndarray, seen: glass.Glass | None, levelled: bool, block_px: float
) -> UncertaintyRecord:
    """From a stitched plane's block sums, the `variances` summed alike, and its glass."""
    (phase, amplitude), known = glass.mean_phase(sums), sums[0] > 0
    pull, height_sd, factors = np.sqrt(squares / sums[0].clip(1e-9))
    if seen:
        relief, zero = seen.relief, np.hypot(seen.sd_rad * factors, 0 if levelled else seen.phase)
    else:  # it may lie anywhere within the picture's own range
        relief = amplitude * (phase - np.median(phase[known]))
        zero = np.full_like(relief, relief[known].std())
    own = np.hypot(pull, height_sd * ndimage.gaussian_filter(np.abs(relief), 0.5))
    return UncertaintyRecord.of(np.array([own, zero]), relief, block_px, float(np.median(factors[known])))


def _pull_of_frames(objective: Objective, estimate: Estimate) -> tuple[Tensor, Tensor]:
    """As `heights.change`, when the inner frames may move a finished tile a little, nearly free of its priors."""
    frames, inner = inner_part(objective, MOST_INNER if estimate.physics.layers > 1 else None)
    if estimate.stage == "sweeps":  # a free pupil makes up for the heights that sweeps miss
        estimate = replace(estimate, physics=objective.physics)
    start = replace(estimate.narrowed(frames), stage="start")
    freed = Descent(STEPS, Unknowns(leds="none"), partial(dense_priors, smoothing=SMOOTHING))
    return heights.change(start, solve([freed], inner, start))

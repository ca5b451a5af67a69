"""Is the specimen thick, and where do its slices lie?

Under the thin model each spot fits best at its own focus, which gives the range of depths. Slices fit almost anything,
so they are taken only if they far better predict pixels that they were not fitted to.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from napari_fpm.calibration import sign
from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.refine import Hypothesis, Judged, judged
from napari_fpm.core.engine import Engine
from napari_fpm.inverse.losses import amplitude_error
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods import gradient, stages
from napari_fpm.model.calibration import MOST_SLICES, Slices
from napari_fpm.model.setup import Setup
from napari_fpm.physics.fourier import blurred

BRIGHT_NOISE = 3.0  # times the least error of any frame
SUSPECT = 0.06  # of the bright frames' detail, that the thin model misses beyond their noise
NEAR, FAR, SCANNED = 1.5, 7.0, 21  # depths of field on either side. Far depths fit noise, so they are a last resort
CLEAR = 10.0  # variance of the frames over their grain, below which far depths are not looked at
PROMISING = 0.85  # of the error, that the first slices may leave at most for others to be tried
WIDER = 1.45  # the scan understates the range of strong phase objects
OUTLYING = 0.08  # of the specimen, left out at either end of the range
LEAST_RANGE, WIDEST_SPACING, SPACING = 0.5, 1.0, 0.6  # in depths of field; the last is where the search starts
WARPED = 0.45  # of the thin model's error, left under a focus that changes smoothly, which small tiles follow
THICK, ONE_MORE = 0.75, 0.85  # of the error, that slices and then each further one may leave at most
TELLING = 0.025  # share of the error that makes a side e times less likely
MOST_TRIED = 5
STEPS = 4, 11


def is_suspect(patch: Patch, thin: Judged) -> bool:
    """By the median share of a bright frame's variance that is mispredicted, noise aside."""
    errors = patch.held_out_errors(thin.estimate, patch.inner)
    excess = (errors - BRIGHT_NOISE * errors.min().minimum(patch.measured.grain[0, patch.inner].median())) / (
        patch.measured.variance[0, patch.inner] + 1e-9
    )
    return bool(excess[torch.from_numpy(patch.lit[patch.inner])].nanmedian() > SUSPECT)


def depth_range(patch: Patch, guess: Hypothesis, reach: float, engine: Engine) -> tuple[float, float, float]:
    """The lowest and highest z, in depths of field from the focus, and the share of the error that is left under a
    focus that changes smoothly."""
    optics, depths = guess.setup.microscope, np.linspace(-reach, reach, SCANNED)
    setups = [
        guess.setup.with_microscope(defocus_um=_um(optics.defocus_um + z * optics.depth_of_field_um)) for z in depths
    ]
    errors = torch.stack(engine.map(partial(_local_errors, patch, guess), setups))
    least, best = errors.min(0)
    weights = (errors.median(0).values - least).ravel().numpy() + 1e-12
    low, high = np.quantile(depths[best.ravel()], (OUTLYING, 1 - OUTLYING), weights=weights, method="inverted_cdf")
    smooth = errors.gather(0, blurred(errors, 6 * optics.resolution_px / patch.stated.coarsening).argmin(0)[None])
    return low, high, float(smooth.mean() / errors.mean((1, 2)).min())


@torch.no_grad()
def _local_errors(patch: Patch, guess: Hypothesis, setup: Setup) -> torch.Tensor:
    objective = patch.objective(patch.physics(setup, patch.inner), guess.gains, patch.inner)
    estimate, measured = stages.solve([gradient.better_start, gradient.Sweeps(1)], objective), objective.measurements
    error, pixels = (
        amplitude_error(objective.predict(estimate), measured)[0],
        setup.microscope.resolution_px / patch.stated.coarsening,
    )
    share = (error - blurred(error, 2 * pixels)) ** 2 * (estimate.weight / (measured.variance + 1e-9))[0, :, None, None]
    return blurred(share.mean(0), pixels)


def sliced(patch: Patch, thin: Judged, wide: Patch, unknowns: Unknowns, engine: Engine, always: bool) -> Judged | None:
    """The fit with slices, if the specimen needs them or they are `always` wanted. `wide` shows their range."""
    low, high, left = depth_range(patch, thin.guess, NEAR, engine)
    clarity = (patch.measured.variance / patch.measured.grain)[0, patch.inner].median()
    if max(-low, high) >= NEAR and clarity > CLEAR:
        low, high, left = depth_range(wide, thin.guess, FAR, engine)
    optics, span = thin.guess.setup.microscope, max(high - low, LEAST_RANGE * always)
    if not always and (span < LEAST_RANGE or left < WARPED):
        return None
    setup = thin.guess.setup.with_microscope(
        defocus_um=_um(optics.defocus_um + (low + high) / 2 * optics.depth_of_field_um)
    )

    def fitted(count: int, spacing: float) -> Judged:
        guess = replace(
            thin.guess, setup=setup, slices=Slices(count=count, spacing_um=spacing * optics.depth_of_field_um)
        )
        return judged(patch, guess, replace(unknowns, spacing=count <= MOST_TRIED), patch.inner, STEPS)

    gaps = max(round(span / SPACING), 2)
    tried = [(gaps + 1, span / gaps), (gaps + 1, WIDER * span / gaps), (gaps + 2, span / gaps)]
    if (
        gaps + 2 > MOST_TRIED
    ):  # no layers to find, so as finely as the objective tells depths apart, and a little beyond
        count = min(math.ceil(span / WIDEST_SPACING) + 3, MOST_SLICES)
        tried = [(count, (span + 2 * WIDEST_SPACING) / (count - 1))]
    first = fitted(*tried[0])
    if not always and first.error > PROMISING * thin.error:
        return None
    outcomes = [first, *engine.map(lambda way: fitted(*way), tried[1:])]
    _, best = min(zip(tried, outcomes, strict=True), key=lambda pair: pair[1].error / ONE_MORE ** pair[0][0])
    return best if always or best.error < THICK * thin.error else None


def right_way_up(
    patch: Patch, found: Judged, stated: Setup, unknowns: Unknowns, engine: Engine
) -> tuple[Hypothesis, sign.Grounds]:
    """Under the opposite board, light would have to meet the slices in the opposite order."""
    guesses = [found.guess, replace(found.guess, setup=sign.turned(found.guess.setup, patch.point_um))]
    unknowns = replace(unknowns, spacing=bool(unknowns.pose))
    same, opposite = engine.map(partial(judged, patch, unknowns=unknowns, frames=patch.inner, steps=STEPS), guesses)
    odds = math.log(opposite.error / same.error) / TELLING
    turn, grounds = sign.choose(stated, found.guess.setup, odds, sign.glass_in(same.estimate, found.guess.setup))
    guess = (opposite if turn else same).guess
    return replace(guess, setup=guess.setup.with_microscope(sign_known=grounds != "none")), grounds


def _um(defocus_um: float) -> float:
    return float(np.clip(defocus_um, -5000, 5000))

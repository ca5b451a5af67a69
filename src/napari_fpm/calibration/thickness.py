"""Is the specimen thick, and where do its slices lie?

Under the thin model each spot fits best at its own focus, which gives the range of depths to try slices over.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from napari_fpm.calibration.contests import SUSPECT
from napari_fpm.calibration.evidence import lead
from napari_fpm.calibration.fit import Hypothesis, Trial, fit, objective_of
from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.pose import Move, move_between, moved
from napari_fpm.inverse.losses import amplitude_error
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods import gradient, stages
from napari_fpm.model.calibration import MOST_SLICES, Slices
from napari_fpm.physics.fourier import blurred

NEAR, FAR, SCANNED = 1.5, 7.0, 21  # depths of field on either side. Far depths fit noise, so they are a last resort
CLEAR = 10.0  # variance of the frames over their noise's, below which far depths are not looked at
WIDER = 1.45  # the scan understates the range of strong phase objects
OUTLYING = 0.08  # of the specimen, left out at either end of the range
LEAST_RANGE, WIDEST_SPACING, SPACING = 0.5, 1.0, 0.6  # in depths of field; the last is where the search starts
WARPED = 0.45  # of the thin model's error, left under a focus that changes smoothly, which small tiles follow
FEWEST_DARK = 12  # frames with detail, to place the board under a thick specimen
MOST_TRIED, ONE_MORE = 5, 8.0  # slices, and the nats that each further one must gain


def is_suspect(thin: Trial) -> bool:
    return thin.patch.dense and thin.unexplained > SUSPECT


def shows_board(patch: Patch) -> bool:
    """Without dark-field detail, a fit bends the board to mimic depth."""
    return bool((patch.detailed & ~patch.bright).sum() >= FEWEST_DARK)


def sliced(thin: Trial, always: bool) -> Trial | None:
    """The fit with slices, if they win or are `always` wanted."""
    patch, guess, frames = thin.patch, replace(thin.guess, shifts=thin.guess.shifts[:0]), thin.frames
    guess = guess.freeing(leds="none", shifts=False, stop=False)  # they only mimic depth
    guess = guess.with_microscope(
        **guess.order.listed.microscope.model_dump(include={"pupil_edge_na", "stop_offset_na"})
    )
    if not shows_board(patch):
        setup = moved(guess.order.listed, Move(*move_between(guess.order.listed, guess.setup)[:2]))
        setup = setup.focused(guess.setup.microscope.defocus_um).replace(frames=guess.setup.frames)
        guess, frames = replace(guess, setup=setup, free=Unknowns(leds="none")), frames[patch.bright[frames]]
        thin = fit(patch, guess, frames)
    low, high, left = _depth_range(patch, guess, frames, NEAR)
    if max(-low, high) >= NEAR and (patch.measured.variance / patch.measured.grain)[0, frames].median() > CLEAR:
        low, high, left = _depth_range(patch.wide, guess, frames, FAR)
    optics, span = guess.setup.microscope, max(high - low, LEAST_RANGE if always else 0)
    if not always and (span < LEAST_RANGE or left < WARPED):
        return None
    guess = replace(guess, setup=guess.setup.focused(optics.defocus_um + (low + high) / 2 * optics.depth_of_field_um))

    def fitted(count: int, spacing: float) -> Trial:
        slices = Slices(count=count, spacing_um=spacing * optics.depth_of_field_um)
        return fit(patch, replace(guess, slices=slices).freeing(spacing=count <= MOST_TRIED), frames)

    gaps = max(round(span / SPACING), 2)
    ways = [(gaps + 1, span / gaps), (gaps + 1, WIDER * span / gaps), (gaps + 2, span / gaps)]
    if (
        gaps + 2 > MOST_TRIED
    ):  # no layers to find, so as finely as the objective tells depths apart, and a little beyond
        count = min(math.ceil(span / WIDEST_SPACING) + 3, MOST_SLICES)
        ways = [(count, (span + 2 * WIDEST_SPACING) / (count - 1))]
    first = fitted(*ways[0])
    if not always and lead(first, thin) < -ONE_MORE:
        return None
    trials = zip(ways, [first, *patch.engine.map(lambda way: fitted(*way), ways[1:])], strict=True)
    best = max(trials, key=lambda pair: lead(pair[1], first) - ONE_MORE * pair[0][0])[1]
    return best if always or lead(best, thin) > 0 else None


def _depth_range(patch: Patch, guess: Hypothesis, frames: np.ndarray, reach: float) -> tuple[float, float, float]:
    """The lowest and highest z, in depths of field from the focus, and the share of the error that is left under a
    focus that changes smoothly."""
    optics, depths = guess.setup.microscope, np.linspace(-reach, reach, SCANNED)
    guesses = [
        replace(guess, setup=guess.setup.focused(optics.defocus_um + z * optics.depth_of_field_um)) for z in depths
    ]
    errors = torch.stack(patch.engine.map(partial(_local_errors, patch, frames), guesses))
    least, best = errors.min(0)
    weights = (errors.median(0).values - least).ravel().numpy() + 1e-12
    low, high = np.quantile(depths[best.ravel()], (OUTLYING, 1 - OUTLYING), weights=weights, method="inverted_cdf")
    smooth = errors.gather(0, blurred(errors, 6 * optics.resolution_px / patch.stated.coarsening).argmin(0)[None])
    return low, high, float(smooth.mean() / errors.mean((1, 2)).min())


@torch.no_grad()
def _local_errors(patch: Patch, frames: np.ndarray, guess: Hypothesis) -> torch.Tensor:
    objective, pixels = (
        objective_of(patch, guess, frames),
        guess.setup.microscope.resolution_px / patch.stated.coarsening,
    )
    estimate, measured = stages.solve([gradient.better_start, gradient.Sweeps(1)], objective), objective.measurements
    error = amplitude_error(objective.predict(estimate), measured)[0]
    share = (error - blurred(error, 2 * pixels)) ** 2 * (estimate.weight / (measured.variance + 1e-9))[0, :, None, None]
    return blurred(share.mean(0), pixels)

"""The gradient method: all frames at once, with a Zernike pupil and total variation."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from napari_fpm.methods import METHODS
from napari_fpm.methods.base import Estimate, Estimates, Tiles, first_guess, measured
from napari_fpm.methods.fit import fit
from napari_fpm.methods.options import EpieOptions, GradientOptions, Options
from napari_fpm.methods.unknowns import Unknowns
from napari_fpm.methods.weights import reweighted

ROUNDS = 10, 20, 40, 80, 150  # most steps between one weighing of the frames and the next
TOLERANCE = 1e-3
TILE_TERMS = 12  # defocus, and Zernike terms up to radial order 4; higher ones come from calibration alone
WARM_UP = EpieOptions(iterations=4, recover_pupil=False)
# Sparse frames leave false minima. Heavy smoothing that is eased off avoids many of them.
COARSE = (2e-3, 50), (1.2e-3, 50), (7e-4, 50)  # least total variation, and steps
FINE = (4e-4, 150), (1.2e-4, 100), (4e-5, 120), (1.2e-5, 130)


def solve(tiles: Tiles, options: GradientOptions) -> Estimates:
    if options.start == "bright-field":
        start = first_guess(tiles)
    else:
        method = METHODS[options.start]
        settings = {"weights": options.weights} if method.network else {}
        for start in method.solve(tiles, WARM_UP if options.start == "epie" else method.options(**settings)):
            yield start
    if not tiles.sparse:
        yield from descend(tiles, start, options, options.smoothing, ROUNDS, TOLERANCE)
        return
    least, steps = zip(*COARSE, *FINE, strict=True)
    ends = np.cumsum((0, *steps)) * (options.iterations or sum(steps)) // sum(steps)
    yield from ease_off(tiles, start, zip(least, np.diff(ends), strict=True), options.smoothing)


def descend(
    tiles: Tiles, estimate: Estimate, options: Options, smoothing: float, rounds: tuple[int, ...], tolerance: float
) -> Estimates:
    """Rounds of steps. Each weighs the frames afresh, and sets the total variation from the error that is left."""
    if options.iterations is not None:
        early = [steps for n, steps in enumerate(rounds[:-1]) if 2 * sum(rounds[: n + 1]) <= options.iterations]
        rounds, tolerance = (*early, options.iterations - sum(early)), 0.0
    unknowns = Unknowns(
        smoothing=smoothing,
        aberrations=TILE_TERMS * options.recover_pupil,
        leds=tiles.optics.on_edge(),  # how much of their light gets past the edge is too delicate to know in advance
    )
    for steps in rounds:
        for estimate in fit(tiles, _weighed(tiles, estimate), unknowns, steps, tolerance):  # noqa: B020
            yield estimate


def ease_off(
    tiles: Tiles,
    estimate: Estimate,
    rounds: Iterable[tuple[float, int]],
    smoothing: float = 1.0,
    slow_phase: bool = True,
) -> Estimates:
    """The rounds for sparse frames, which cannot support a pupil for each tile."""
    for least, steps in rounds:
        unknowns = Unknowns(smoothing=smoothing, sparse_smoothing=least, slow_phase=slow_phase)
        for estimate in fit(tiles, _weighed(tiles, estimate), unknowns, steps):  # noqa: B020
            yield estimate


def _weighed(tiles: Tiles, estimate: Estimate) -> Estimate:
    if estimate.stage == "start":
        estimate = measured(tiles, estimate)
    return replace(reweighted(tiles, estimate), stage="gradient")

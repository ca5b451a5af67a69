"""The gradient method: all frames at once, with a Zernike pupil and total variation."""

from dataclasses import replace

from napari_fpm.methods import epie
from napari_fpm.methods.base import Estimate, Estimates, Tiles, first_guess
from napari_fpm.methods.fit import Unknowns, fit
from napari_fpm.methods.options import EpieOptions, GradientOptions, Options
from napari_fpm.methods.weights import reweighted
from napari_fpm.tune import P

ROUNDS = 10, 20, 40, 80, 150  # most steps between one weighing of the frames and the next
TOLERANCE = 1e-3
TILE_TERMS = 12  # defocus, and Zernike terms up to radial order 4; higher ones come from calibration alone
WARM_UP = EpieOptions(iterations=4, recover_pupil=False)


def solve(tiles: Tiles, options: GradientOptions, start: Estimate | None = None) -> Estimates:
    if start is None:
        start = first_guess(tiles)
        if options.start != "bright-field":
            from napari_fpm.methods import METHODS

            method = METHODS[options.start]
            for start in method.solve(tiles, WARM_UP if options.start == "epie" else method.options()):
                yield start
    yield from descend(tiles, start, options, options.smoothing, ROUNDS, TOLERANCE)


def descend(
    tiles: Tiles, estimate: Estimate, options: Options, smoothing: float, rounds: tuple[int, ...], tolerance: float
) -> Estimates:
    """Rounds of steps. Each weighs the frames afresh, and sets the total variation from the error that is left."""
    if options.iterations is not None:
        early = [steps for n, steps in enumerate(rounds[:-1]) if 2 * sum(rounds[: n + 1]) <= options.iterations]
        rounds, tolerance = (*early, options.iterations - sum(early)), 0.0
    unknowns = Unknowns(
        smoothing=smoothing,
        aberrations=slice(TILE_TERMS) if options.recover_pupil else None,
        # How much light such an LED gets past the edge is too delicate to know in advance.
        leds=tiles.optics.on_edge() if P('edge',True) else None,
    )
    for steps in rounds:
        start = replace(estimate if estimate.stage == "start" else reweighted(tiles, estimate), stage="gradient")
        for estimate in fit(tiles, start, unknowns, steps, tolerance):
            yield estimate

"""The default: a few sweeps find the detail, and a short gradient stage finds the slowly varying phase."""

from napari_fpm.methods import epie, gradient
from napari_fpm.methods.base import Estimates, Tiles
from napari_fpm.methods.options import AutoOptions

ROUNDS = 8, 60
TOLERANCE = 4e-3


def solve(tiles: Tiles, options: AutoOptions) -> Estimates:
    for estimate in epie.solve(tiles, gradient.WARM_UP):
        yield estimate
    yield from gradient.descend(tiles, estimate, options, 1.0, ROUNDS, TOLERANCE)

"""All the kinds of specimen, each as often as it is trained on."""

from collections.abc import Callable

import numpy as np

from napari_fpm.training.cells import living, stained
from napari_fpm.training.cells.canvas import Drawing, spread
from napari_fpm.training.cells.real import RealCells

Kind = Callable[[np.random.Generator, float], Drawing]
CLOSE_UPS = 0.15  # share of drawings of a few large cells, with all their inner detail


def any_specimen(rng: np.random.Generator, real: RealCells | None) -> Drawing:
    # Each kind's share, and the least and the most radius of its cells, in pixels.
    kinds: list[tuple[Kind, float, float, float]] = [
        (living.culture, 0.36, 14, 36),
        (living.particles, 0.06, 10, 26),
        (stained.smear, 0.14, 9, 22),
        (stained.section, 0.11, 8, 20),
        (stained.whole_cells, 0.03, 14, 30),
    ]
    if real:
        kinds.append((real, 0.3, 13, 22))
    shares = np.array([kind[1] for kind in kinds])
    draw, _, least, most = kinds[rng.choice(len(kinds), p=shares / shares.sum())]
    close = draw is not real and rng.random() < CLOSE_UPS
    return draw(rng, spread(rng, most, 4 * most) if close else spread(rng, least, most))

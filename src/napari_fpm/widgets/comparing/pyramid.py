"""A Painter as napari's multiscale data, of which only the part in sight is ever painted."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_fpm.comparison.pictures import Painter, Patch
from napari_fpm.widgets.layers.lazy_level import LazyLevel

WHOLE_PX = 1024


def layer_data(paint: Painter, patch: Patch) -> Any:
    """A plain array if the patch is small."""
    patches = [patch]
    while max(patches[-1].shape) > WHOLE_PX:
        patches.append(patches[-1].halved())
    *finer, coarsest = (LazyLevel(partial(_painted, paint, patch), patch.shape) for patch in patches)
    return [*finer, coarsest[:]] if finer else coarsest[:]


def _painted(paint: Painter, patch: Patch, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    corner = patch.moved(rows.min() * patch.step, columns.min() * patch.step)
    block = paint(replace(corner, shape=(int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1)))
    return block[np.ix_(rows - rows.min(), columns - columns.min())]

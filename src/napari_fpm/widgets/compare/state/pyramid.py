"""A Painter as napari's multiscale data, of which only the part in sight is ever painted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from napari_fpm.comparison.look import Line
from napari_fpm.comparison.pictures import Painter, Patch
from napari_fpm.widgets.layers.lazy_level import LazyLevel

WHOLE_PX = 1024
MARK_WIDTH = 1 / 130  # of the picture


def layer_data(paint: Painter, patch: Patch) -> Any:
    """A plain array if the patch is small."""
    patches = [patch]
    while max(patches[-1].shape) > WHOLE_PX:
        patches.append(patches[-1].halved())
    *finer, coarsest = (LazyLevel(partial(_painted, paint, patch), patch.shape) for patch in patches)
    return [*finer, coarsest[:]] if finer else coarsest[:]


def with_marks(data: Any, patch: Patch, lines: Sequence[Line]) -> Any:
    """`layer_data` with NaN along the lines. A layer of shapes would show in just one cell of napari's grid."""
    if not lines:
        return data
    if not isinstance(data, list):
        return np.where(_whole_mask(patch, tuple(lines)), np.nan, data)
    levels = []
    for level in data[:-1]:
        levels.append(LazyLevel(partial(_read_marked, level, patch, lines), level.shape))
        patch = patch.halved()
    return [*levels, with_marks(data[-1], patch, lines)]


def _read_marked(
    level: LazyLevel, patch: Patch, lines: Sequence[Line], rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    return np.where(_mask(patch, lines, rows, columns), np.nan, level.read(rows, columns))


@lru_cache(1)  # every picture has the same
def _whole_mask(patch: Patch, lines: tuple[Line, ...]) -> np.ndarray:
    return _mask(patch, lines, np.arange(patch.shape[0]), np.arange(patch.shape[1]))


def _mask(patch: Patch, lines: Sequence[Line], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    reach = patch.step * max(0.6, min(max(patch.shape), WHOLE_PX) * MARK_WIDTH / 2)
    points = (patch.rows[rows] + 1j * patch.columns[columns]).astype(np.complex64)
    mask = np.zeros(points.shape, bool)
    for start, end in ((complex(*first), complex(*last)) for first, last in lines):
        along = (end - start) or 1e-6
        shares = (points - start) / along
        mask |= abs(shares - shares.real.clip(0, 1)) < reach / abs(along)
    return mask


def _painted(paint: Painter, patch: Patch, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    corner = patch.moved(rows.min() * patch.step, columns.min() * patch.step)
    block = paint(replace(corner, shape=(int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1)))
    return block[np.ix_(rows - rows.min(), columns - columns.min())]

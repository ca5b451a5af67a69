"""The levels and chunks in which both formats hold a result."""

from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np

from napari_fpm.core.region import Region
from napari_fpm.model.result import Layout

CHUNK = 1024
STORED = "stored-"  # begins the name of a dask array that gives a file's values unchanged


def level_shapes(layout: Layout) -> list[tuple[int, ...]]:
    """Halved in y and x until one chunk holds a plane."""
    shapes = [tuple(layout.sizes.values())]
    while max(shapes[-1][-2:]) > CHUNK:
        shapes.append((*shapes[-1][:-2], *(-(-side // 2) for side in shapes[-1][-2:])))
    return shapes


def chunks_of(array: Any, side: int = CHUNK) -> list[Region]:
    """A plane's chunks in raster order. Two writers must never share one."""
    height, width = array.shape[-2:]
    return [
        Region(top, left, min(side, height - top), min(side, width - left))
        for top in range(0, height, side)
        for left in range(0, width, side)
    ]


def chunk_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return *[1] * (len(shape) - 2), *(min(CHUNK, side) for side in shape[-2:])


def lazily(stored: Any) -> da.Array:
    """Named at random: a result that is overwritten must not be served from a viewer's cache."""
    meta = np.empty((0,) * stored.ndim, stored.dtype)
    return da.from_array(stored, chunk_shape(stored.shape), STORED + uuid4().hex, fancy=False, meta=meta)


def is_stored(array: Any) -> bool:
    return isinstance(array, da.Array) and array.name.startswith(STORED)

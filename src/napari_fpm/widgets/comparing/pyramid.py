"""A Painter as napari's multiscale data, of which only the part in sight is ever painted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_fpm.comparison.pictures import Painter, Patch

WHOLE_PX = 1024


@dataclass(frozen=True, eq=False)
class Level:
    paint: Painter
    patch: Patch
    dtype = np.dtype("float32")
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.patch.shape

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __getitem__(self, key: Any) -> np.ndarray:
        keys = (*(key if isinstance(key, tuple) else (key,)), slice(None), slice(None))
        rows, columns = (np.arange(side)[part] for side, part in zip(self.shape, keys, strict=False))
        if not rows.size * columns.size:
            return np.empty(rows.shape + columns.shape, self.dtype)
        corner = self.patch.moved(rows.min() * self.patch.step, columns.min() * self.patch.step)
        block = self.paint(replace(corner, shape=(int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1)))
        return block.take(rows - rows.min(), 0).take(columns - columns.min(), -1).astype(self.dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[:]


def layer_data(paint: Painter, patch: Patch) -> Any:
    """A plain array if the patch is small."""
    levels = [Level(paint, patch)]
    while max(levels[-1].shape) > WHOLE_PX:
        levels.append(Level(paint, levels[-1].patch.halved()))
    return [*levels[:-1], levels[-1][:]] if levels[1:] else levels[0][:]

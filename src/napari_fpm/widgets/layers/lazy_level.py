"""A level of a pyramid, of which only the part that napari asks for is ever made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

FLOAT = np.dtype("float32")


@dataclass(frozen=True, eq=False)
class LazyLevel:
    read: Callable[[np.ndarray, np.ndarray], np.ndarray]  # the picture at these rows and columns
    shape: tuple[int, ...]
    dtype: np.dtype = FLOAT
    ndim = 2

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __getitem__(self, key: Any) -> np.ndarray:
        keys = (*(key if isinstance(key, tuple) else (key,)), slice(None), slice(None))
        rows, columns = (np.arange(side)[part] for side, part in zip(self.shape, keys, strict=False))
        if not rows.size * columns.size:
            return np.empty(rows.shape + columns.shape, self.dtype)
        picture = self.read(np.atleast_1d(rows), np.atleast_1d(columns))
        return picture.astype(self.dtype, copy=False).reshape(rows.shape + columns.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[:]

"""One acquisition of a stored array, as a (frame, y, x) dask array."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.base import tokenize

from napari_fpm.io.failures import reading
from napari_fpm.io.source import Index, ReadOnce, Source, Stored

CHUNK_BYTES = 128 * 2**20


@dataclass(frozen=True)
class FrameView:
    """Picks and orders the axes below dask, which can then pass a crop straight on to the file."""

    array: Stored
    axes: tuple[int, int, int]  # where the frames, y and x lie in the array
    fixed: dict[int, int]  # the place along every other axis
    path: Path
    ndim = 3

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[axis] for axis in self.axes)

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype.newbyteorder("=")

    def __getitem__(self, index: Index) -> np.ndarray:
        index = index if isinstance(index, tuple) else (index,)
        place: dict[int, int | slice] = dict(self.fixed)
        rest: list[Any] = []
        for axis, size, key in zip(self.axes, self.shape, (*index, *[slice(None)] * 3), strict=False):
            # Read a plain forward range, which every format can; steps and lists are taken afterwards.
            wanted = np.arange(size)[key]
            start, stop = (int(wanted.min()), int(wanted.max()) + 1) if wanted.size else (0, 0)
            place[axis] = slice(start, stop)
            rest.append(slice(None, None, key.step) if isinstance(key, slice) else wanted - start)
        with reading(self.path):
            block = np.asarray(self.array[tuple(place[axis] for axis in sorted(place))])
        ordered = block.transpose([sorted(self.axes).index(axis) for axis in self.axes])
        return np.asarray(ordered[tuple(rest)], self.dtype, order="C")


def fingerprint(source: Source) -> str:
    """Changes whenever the files do."""
    states = [(str(file.resolve()), (state := file.stat()).st_size, state.st_mtime_ns) for file in source.files]
    return tokenize(states, source.part)


def lazy_frames(source: Source, axes: tuple[int, int, int], fixed: dict[int, int], path: Path, token: str) -> da.Array:
    view = FrameView(source.array, axes, fixed, path)
    name = f"frames-{tokenize(token, axes, sorted(fixed.items()))}"
    return da.from_array(view, _chunks(source, view), name=name, meta=np.empty((0, 0, 0), view.dtype))


def _chunks(source: Source, view: FrameView) -> tuple:
    if isinstance(source.array, ReadOnce):
        return view.shape
    grain = tuple(min(source.grain[axis], source.array.shape[axis]) for axis in view.axes) if source.grain else (1,)
    if grain[0] == 1:
        return (1, -1, -1)
    # Frames that are stored together are read together, in bands if they are large.
    return normalize_chunks((grain[0], "auto", "auto"), view.shape, CHUNK_BYTES, view.dtype, previous_chunks=grain)

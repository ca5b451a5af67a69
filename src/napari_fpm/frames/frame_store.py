"""Frames decoded once into scratch files from which any tile is quick to read."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from napari_fpm.core.region import Region

STRIP = 64  # a frame is stored as strips of this many columns, so a tile's rows lie together


@dataclass(frozen=True)
class FrameStore:
    folder: Path
    area: Region  # of the camera's frames
    count: int
    dtype: np.dtype

    def create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for frame in range(self.count):
            self._path(frame).touch()

    def decoding_tasks(self, frames: da.Array) -> list[Delayed]:
        """A task for each chunk of `frames`: some whole frames or, where they are stored last, a band of them all."""
        self.create()
        cropped = frames[:, *self.area.slices].rechunk({2: -1})
        firsts, tops = (np.cumsum((0, *sizes[:-1])).tolist() for sizes in cropped.chunks[:2])
        chunks = cropped.to_delayed().ravel()
        return [dask.delayed(self.write)(*at, chunk) for at, chunk in zip(product(firsts, tops), chunks, strict=True)]

    def read(self, window: Region, frames: np.ndarray | None = None) -> np.ndarray:
        """(frame, y, x) as the camera stored them."""
        local, chosen = window.within(self.area), np.arange(self.count) if frames is None else frames
        strips = range(local.left // STRIP, (local.left + local.width - 1) // STRIP + 1)
        piece = np.empty((len(strips), local.height, STRIP), self.dtype)
        values, skip = np.empty((len(chosen), *local.shape), self.dtype), local.left % STRIP
        for value, frame in zip(values, chosen, strict=True):
            with self._path(int(frame)).open("rb", buffering=0) as file:
                for strip, rows in zip(strips, piece, strict=True):
                    file.seek(self._offset(strip, local.top))
                    if file.readinto(rows.view(np.uint8).data) != rows.nbytes:
                        raise OSError(f"the scratch file {file.name} is cut short")
            value[:] = piece.swapaxes(0, 1).reshape(local.height, -1)[:, skip : skip + local.width]
        return values

    def _path(self, frame: int) -> Path:
        return self.folder / f"{frame}.raw"

    def _offset(self, strip: int, row: int) -> int:
        return (strip * self.area.height + row) * STRIP * self.dtype.itemsize

    def write(self, first: int, top: int, frames: np.ndarray) -> None:
        for number, frame in enumerate(frames, first):
            padded = np.pad(frame.astype(self.dtype, copy=False), ((0, 0), (0, -frame.shape[1] % STRIP)))
            with self._path(number).open("r+b") as file:
                for strip, rows in enumerate(padded.reshape(len(frame), -1, STRIP).swapaxes(0, 1)):
                    file.seek(self._offset(strip, top))
                    file.write(rows.tobytes())

"""Frames decoded once into scratch files from which any tile is quick to read."""

from dataclasses import dataclass
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from napari_fpm.mosaic.files import atomically
from napari_fpm.region import Region

STRIP = 64  # a frame is stored as strips of this many columns, so a tile's rows lie together


@dataclass(frozen=True)
class FrameStore:
    folder: Path
    area: Region  # of the camera's frames
    count: int
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return self.count * self.area.height * -(-self.area.width // STRIP) * STRIP * self.dtype.itemsize

    def decoding_tasks(self, frames: da.Array) -> list[Delayed]:
        """A task for each chunk of `frames` that is not stored yet."""
        chunks = frames[:, *self.area.slices].rechunk({1: -1, 2: -1})
        firsts = np.cumsum((0, *chunks.chunks[0]))
        return [
            dask.delayed(self._write)(int(first), chunk)
            for first, stop, chunk in zip(firsts, firsts[1:], chunks.to_delayed().ravel(), strict=False)
            if not all(self._whole(frame) for frame in range(first, stop))
        ]

    def read(self, window: Region, frames: np.ndarray | None = None) -> np.ndarray:
        """(frame, y, x) as the camera stored them."""
        local, chosen = window.within(self.area), np.arange(self.count) if frames is None else frames
        strips = range(local.left // STRIP, (local.left + local.width - 1) // STRIP + 1)
        piece = np.empty((len(strips), local.height, STRIP), self.dtype)
        values, skip = np.empty((len(chosen), *local.shape), self.dtype), local.left % STRIP
        for value, frame in zip(values, chosen, strict=True):
            with self._path(frame).open("rb", buffering=0) as file:
                for strip, rows in zip(strips, piece, strict=True):
                    file.seek((strip * self.area.height + local.top) * STRIP * self.dtype.itemsize)
                    file.readinto(rows.view(np.uint8).data)
            value[:] = piece.swapaxes(0, 1).reshape(local.height, -1)[:, skip : skip + local.width]
        return values

    def _path(self, frame: int) -> Path:
        return self.folder / f"{frame}.raw"

    def _whole(self, frame: int) -> bool:
        return self._path(frame).exists() and self._path(frame).stat().st_size == self.nbytes // self.count

    def _write(self, first: int, frames: np.ndarray) -> None:
        for number, frame in enumerate(frames, first):
            padded = np.pad(frame.astype(self.dtype, copy=False), ((0, 0), (0, -frame.shape[1] % STRIP)))
            with atomically(self._path(number)) as file:
                file.write(np.ascontiguousarray(padded.reshape(len(frame), -1, STRIP).swapaxes(0, 1)).view(np.uint8).data)

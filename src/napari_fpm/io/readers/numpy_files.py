"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

import zipfile
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from napari_fpm.io.failures import damaged, reading
from napari_fpm.io.limits import check_whole
from napari_fpm.io.readers.variables import frames_variable
from napari_fpm.io.source import Index, ReadOnce, Source


@dataclass(frozen=True)
class Mapped:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[()], dtype)

    def __getitem__(self, index: Index) -> np.ndarray:
        return np.array(np.load(self.path, mmap_mode="r", allow_pickle=False)[index])


def read_npy(path: Path) -> Source:
    with reading(path), path.open("rb") as stream:
        shape, fortran_order, dtype = _header(stream)
        needed = stream.tell() + prod(shape) * dtype.itemsize
    if not dtype.hasobject and needed > path.stat().st_size:
        raise damaged(path, f"it ends after {path.stat().st_size} of {needed} bytes")
    outer = max(1, len(shape) - 2)
    grain = (*shape[:-outer], *[1] * outer) if fortran_order else (*[1] * outer, *shape[outer:])
    return Source(Mapped(path, shape, dtype), "?" * len(shape), [path], grain=grain)


def read_npz(path: Path) -> Source:
    headers = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    headers[member.removesuffix(".npy")] = _header(stream)
    name, notes = frames_variable(path, {name: header[0] for name, header in headers.items()})
    shape, _, dtype = headers[name]
    check_whole(path, shape, dtype.itemsize)
    return Source(ReadOnce(partial(_load, path, name), shape, dtype), "?" * len(shape), [path], name, notes=notes)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return read(stream)


def _load(path: Path, name: str) -> np.ndarray:
    with np.load(path, allow_pickle=False) as archive:
        return archive[name]

"""Zarr arrays that are known to be whole.

Zarr stores no chunk that holds only the fill value, and so takes a lost one for empty. Ours list their empty chunks.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from napari_fpm.core.errors import FpmError
from napari_fpm.io.draft_store import DraftStore
from napari_fpm.io.failures import damaged, reading
from napari_fpm.io.records import RECORD_KEY
from napari_fpm.io.stamps import Stamp

BLOSC_LENGTH = slice(12, 16)  # where a chunk's header states the chunk's length


def seal(folder: Path) -> None:
    """Once the array is written. The random number tells it from one that is later saved in its place."""
    array = zarr.open_array(DraftStore(folder), mode="r+")
    array.update_attributes({RECORD_KEY: {"id": uuid4().hex, "empty_chunks": list(_absent(array, folder))}})


def _absent(array: Any, folder: Path) -> Iterator[tuple[int, ...]]:
    present = {file.relative_to(folder).as_posix() for file in folder.rglob("*")}
    return (at for at in np.ndindex(array.cdata_shape) if array.metadata.encode_chunk_key(at) not in present)


class ZarrChunks:
    """An array of a result, that takes whole numbers and slices. It refuses to read what is lost, damaged or replaced.

    `empty_planes` stand in for the list in formats 1 and 2, which have none.
    """

    def __init__(self, result: Path, name: str, empty_planes: Iterable[tuple[int, ...]] = ()) -> None:
        self._result, self._folder = result, result / name
        if not (self._folder / "zarr.json").is_file():
            raise damaged(result, f"its array {name} is missing")
        with reading(result):
            self._stamp, self._array = Stamp.at(self._folder / "zarr.json"), zarr.open_array(self._folder, mode="r")
            sealed: Any = self._array.attrs.get(RECORD_KEY)
        self.shape, self.dtype, self.ndim = self._array.shape, self._array.dtype, self._array.ndim
        if sealed:
            self._empty = set(map(tuple, sealed["empty_chunks"]))
        else:
            self._empty = {(*plane, *at) for plane in empty_planes for at in np.ndindex(self._array.cdata_shape[-2:])}

    def check_whole(self) -> None:
        for at in _absent(self._array, self._folder):
            if at not in self._empty:
                raise self._damaged(at, "is missing")

    def __getitem__(self, key: tuple[int | slice, ...]) -> np.ndarray:
        along = zip(self.shape, (*key, *[slice(None)] * self.ndim), self._array.chunks, strict=False)
        touched = list(product(*(np.unique(np.arange(size)[part] // side).tolist() for size, part, side in along)))
        with reading(self._result):
            try:
                for at in touched:
                    self._check_length(at)
                return np.asarray(self._array[key])
            except (RuntimeError, ValueError) as error:  # from the decoder, or from the checksum
                raise self._damaged(touched[0], "cannot be decoded") from error
            finally:
                self._stamp.check(Stamp.at(self._folder / "zarr.json"), self._result)

    def _check_length(self, at: tuple[int, ...]) -> None:
        """Blosc trusts its header, and reads on beyond the end of a chunk that was cut short."""
        if at in self._empty:
            return
        if not self._file(at).is_file():
            raise self._damaged(at, "is missing")
        stamp = Stamp.at(self._file(at))
        stated = max(int.from_bytes(stamp.head[BLOSC_LENGTH], "little"), BLOSC_LENGTH.stop)
        if stamp.size < stated and any(isinstance(codec, BloscCodec) for codec in self._array.compressors):
            raise self._damaged(at, "is cut short")

    def _file(self, at: tuple[int, ...]) -> Path:
        return self._folder / self._array.metadata.encode_chunk_key(at)

    def _damaged(self, at: tuple[int, ...], fault: str) -> FpmError:
        return damaged(self._result, f"its chunk {self._file(at).relative_to(self._result).as_posix()} {fault}")

"""Windows of a TIFF's pictures, decoded from just the tiles or strips that they touch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile

from napari_fpm.core.region import Region
from napari_fpm.io.failures import damaged, reading
from napari_fpm.io.stamps import Stamp

Segments = dict[tuple[int, int], np.ndarray]  # tiles or strips as (y, x, samples), by their page and number


@dataclass(frozen=True, eq=False)
class _Index:
    """Where a series' pixels lie in its file."""

    leading: tuple[int, ...]  # the axes before y
    picture: tuple[int, int, int]  # y, x and interleaved samples
    dtype: np.dtype  # in the file's byte order
    raw_offset: int | None  # if all the pixels lie there uncompressed and in order
    segment_shape: tuple[int, int]
    planes_per_page: int
    spans: list[np.ndarray]  # for each page, the (offset, byte count) of its segments
    decode: Callable[[bytes | None, int], Any]


class TiffWindows:
    """One level of one series, as an array that takes whole numbers and slices.

    The file is parsed once, and is open only during a read. A read after it has changed is refused.
    `shape` may restore axes of one step that the file leaves out. With it and `dtype`, parsing waits for a read.
    """

    def __init__(
        self, path: Path, series: int = 0, level: int = 0, shape: tuple[int, ...] | None = None, dtype: Any = None
    ) -> None:
        self.path, self._series, self._level = path, series, level
        with reading(path):
            self._stamp = Stamp.at(path)
        self._left_over: Segments = {}
        self.shape = shape or self._stored_shape
        self.dtype, self.ndim = np.dtype(dtype or self._index.dtype).newbyteorder("="), len(self.shape)

    def __getstate__(self) -> dict[str, Any]:
        """tifffile's decoders cannot be sent to another process."""
        return {name: value for name, value in vars(self).items() if name != "_index"} | {"_left_over": {}}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        picked = [range(size)[part] for size, part in zip(self.shape, _spelt_out(key, self.ndim), strict=True)]
        shape = [len(steps) for steps in picked if isinstance(steps, range)]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        along = [np.atleast_1d(steps) for steps in picked]
        with reading(self.path), self.path.open("rb") as file:
            self._stamp.check(Stamp.of(file), self.path)
            if self._index.picture[2] == 1:
                along.append(np.zeros(1, int))
            return self._read(file, *along).reshape(shape)

    def _read(self, file: BinaryIO, *along: np.ndarray) -> np.ndarray:
        *outer, rows, columns, samples = along
        index, sizes = self._index, self.shape[: len(outer)]
        if (prod(sizes), self.shape[len(outer) :][:2]) != (prod(index.leading), index.picture[:2]):
            raise damaged(self.path, "its pictures are not of the number and size that it states")
        window = Region(int(rows.min()), int(columns.min()), int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1)
        wanted = np.ix_(rows - window.top, columns - window.left, samples)
        is_plain = all((np.diff(steps) == 1).all() for steps in (rows, columns)) and index.picture[2] == 1
        planes = [int(np.ravel_multi_index(at, sizes)) if sizes else 0 for at in product(*outer)]
        block, left_over = np.empty((len(planes), len(rows), len(columns), len(samples)), self.dtype), Segments()
        for place, plane in enumerate(planes):
            if index.raw_offset is None:
                left_over = {}
                picture = self._decoded(file, plane, window, left_over)
            else:
                offset = index.raw_offset + plane * prod(index.picture) * index.dtype.itemsize
                picture = np.memmap(file, index.dtype, "r", offset, index.picture)[window.slices]
            block[place] = picture if is_plain else picture[wanted]
        self._left_over = left_over
        return block

    def _decoded(self, file: BinaryIO, plane: int, window: Region, left_over: Segments) -> np.ndarray:
        """Segments that reach beyond the window go into `left_over`, since the next window usually lies beside it."""
        index, known = self._index, self._left_over
        (height, width, samples), (tall, wide) = index.picture, index.segment_shape
        down, across, (page, within) = -(-height // tall), -(-width // wide), divmod(plane, index.planes_per_page)
        picture = np.zeros((*window.shape, samples), self.dtype)
        rows = range(window.top // tall, (window.top + window.height - 1) // tall + 1)
        for row, column in product(rows, range(window.left // wide, (window.left + window.width - 1) // wide + 1)):
            place = page, (within * down + row) * across + column
            segment = known[place] if place in known else self._segment(file, *place)
            top, left = row * tall, column * wide
            covered = Region(top, left, min(tall, height - top), min(wide, width - left))
            if segment is not None and (part := covered.intersection(window)):
                picture[part.within(window).slices] = segment[part.within(covered).slices]
                if part != covered:
                    left_over[place] = segment
        return picture

    def _segment(self, file: BinaryIO, page: int, number: int) -> np.ndarray | None:
        """None for one that a sparse file leaves out."""
        offset, count = map(int, self._index.spans[page][number])
        if not (offset and count):
            return None
        if offset + count > self._stamp.size:
            raise damaged(self.path, f"it ends within picture {page + 1}")
        file.seek(offset)
        try:
            return self._index.decode(file.read(count), number)[0][0]
        except (RuntimeError, tifffile.TiffFileError) as error:  # imagecodecs' errors are RuntimeErrors
            raise damaged(self.path, f"a part of picture {page + 1} cannot be decoded") from error

    @property
    def _stored_shape(self) -> tuple[int, ...]:
        index = self._index
        return *index.leading, *(index.picture if index.picture[2] > 1 else index.picture[:2])

    @cached_property
    def _index(self) -> _Index:
        with reading(self.path), self.path.open("rb") as file:
            self._stamp.check(Stamp.of(file), self.path)
            with tifffile.TiffFile(file, offset=0) as tiff:
                return _index_of(tiff.series[self._series].levels[self._level], self.path)


def _index_of(series: Any, path: Path) -> _Index:
    key = series.keyframe
    separate, depth, height, width, samples = key.shaped
    planes, leading = prod(series.shape) // (height * width * samples), list[int]()
    for size in series.shape:
        if prod(leading) < planes:
            leading.append(size)
    pages = [] if series.dataoffset is not None else list(series)
    if key.tiledepth > 1 or any(page is None or page.parent is not key.parent for page in pages):
        raise damaged(path, "it does not hold each of its pictures as a page")
    decode, tables = key.decode, key.jpegtables
    return _Index(
        leading=tuple(leading),
        picture=(height, width, samples),
        dtype=key.dtype.newbyteorder(key.parent.byteorder),
        raw_offset=series.dataoffset,
        segment_shape=(key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, width),
        planes_per_page=separate * depth,
        spans=[np.transpose([page.dataoffsets, page.databytecounts]) for page in pages],
        decode=lambda data, number: decode(data, number, jpegtables=tables),
    )


def _spelt_out(key: Any, ndim: int) -> list[Any]:
    """One index for each axis."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if Ellipsis not in parts:
        parts.append(Ellipsis)
    at = parts.index(Ellipsis)
    return [*parts[:at], *[slice(None)] * (ndim - len(parts) + 1), *parts[at + 1 :]]

"""An analysis as both formats store it: a pyramid of labels, its settings as JSON, and its table as .npz."""

import io
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.failures import by
from napari_fpm.io.pyramids import chunks_of, level_shapes
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.finding import Finding
from napari_fpm.model.measurement import Cells, MeasureSettings
from napari_fpm.model.result import Layout
from napari_fpm.model.setup import Model
from napari_fpm.progress import check_cancelled

NAME = "fpm-cells"  # so that another program's "cells" can lie beside them


class About(Model):
    axes: str  # of the labels
    columns: tuple[str, ...] | None  # None without a table
    settings: MeasureSettings
    finding: Finding | None
    edited: bool


@dataclass(frozen=True, eq=False)
class LabelLevel:
    """Every `step`th of the labels, without their axes of one step, read a chunk at a time."""

    labels: Any
    sizes: dict[str, int]  # of all the labels
    dtype: np.dtype
    step: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        *leading, height, width = self.sizes.values()
        return *leading, -(-height // self.step), -(-width // self.step)

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        """A number along each axis before y, then a slice of rows, and perhaps one of columns."""
        index, (rows, columns) = key[: len(self.sizes) - 2], (*key[len(self.sizes) - 2 :], slice(None))[:2]
        rows, columns = range(self.shape[-2])[rows], range(self.shape[-1])[columns]
        covered = Region(rows.start, columns.start, len(rows), len(columns)).scaled(self.step)
        window = covered.intersection(Region(0, 0, self.sizes["y"], self.sizes["x"]))
        assert window
        picked = np.empty((len(rows), len(columns)), self.dtype)
        for part in chunks_of(window):
            check_cancelled()
            block = self._read(index, part._replace(top=window.top + part.top, left=window.left + part.left))
            top, left, block = part.top // self.step, part.left // self.step, block[:: self.step, :: self.step]
            picked[Region(top, left, *block.shape).slices] = block
        return picked

    def _read(self, index: tuple[int, ...], block: Region) -> np.ndarray:
        parts = iter((*index, *block.slices))
        return np.asarray(self.labels[tuple(0 if size == 1 else next(parts) for size in self.labels.shape)])


class Packed(NamedTuple):
    levels: list[LabelLevel]
    about: dict[str, Any]
    table: bytes


def labels_of(analysis: Analysis, layout: Layout) -> LabelLevel:
    """Checked against the result."""
    labels, sizes = analysis.labels, layout.sizes
    fitting = [{axis: sizes[axis] for axis in axes if axis in sizes} for axes in ("yx", "tyx", "tzyx")]
    for one in fitting:
        if list(one.values()) == [size for size in labels.shape if size != 1]:
            return LabelLevel(labels, one, np.dtype(labels.dtype).newbyteorder("="))
    accepted = " or ".join(dict.fromkeys(by(list(one.values())) for one in fitting))
    raise FpmError(f"The labels are {by(labels.shape)}, but the result is {accepted}. Give labels of that shape.")


def packed(analysis: Analysis, layout: Layout) -> Packed:
    finest, cells = _in_stored_type(labels_of(analysis, layout)), analysis.cells
    about = About(
        axes="".join(finest.sizes),
        columns=None if cells is None else tuple(cells),
        settings=analysis.settings,
        finding=analysis.finding,
        edited=analysis.edited,
    )
    levels = [replace(finest, step=2**number) for number in range(len(level_shapes(layout)))]
    return Packed(levels, about.model_dump(mode="json"), _table_bytes(cells or {}))


def unpacked(labels: da.Array, about: About, table: bytes) -> Analysis:
    with np.load(io.BytesIO(table), allow_pickle=False) as stored:
        cells = {name: stored[f"arr_{number}"] for number, name in enumerate(about.columns or ())}
    return Analysis(labels, None if about.columns is None else cells, about.settings, about.finding, about.edited)


def _table_bytes(cells: Cells) -> bytes:
    """Columns go by their number, so that any text can be a name. Objects would be pickled, and so become text."""
    columns = [np.asarray(column) for column in cells.values()]
    plain = [column if column.dtype.kind in "buifU" else np.array(column.tolist(), str) for column in columns]
    np.savez_compressed(buffer := io.BytesIO(), *plain)
    return buffer.getvalue()


def _in_stored_type(level: LabelLevel) -> LabelLevel:
    """OME-TIFF and most viewers have no integers of 64 bits, so those serve only where the labels need them."""
    if level.dtype.kind in "iu" and level.dtype.itemsize <= 4:
        return level
    largest = 0
    for index in np.ndindex(level.shape[:-2]):
        for chunk in chunks_of(level):
            block = level[*index, *chunk.slices]
            if not (block.min() >= 0 and (block.dtype.kind != "f" or (block % 1 == 0).all())):
                raise FpmError("Labels must be whole numbers: 0 on the background, and one from 1 up for each cell.")
            largest = max(largest, int(block.max()))
    return replace(level, dtype=np.dtype("uint32" if largest < 2**32 else "uint64"))

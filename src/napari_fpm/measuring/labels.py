"""Labels on a result's pixels, read a block at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.failures import by, reading
from napari_fpm.io.pyramids import CHUNK, chunks_of
from napari_fpm.model.result import Layout, Plane, Result

LabelReader = Callable[[Plane, Region], np.ndarray]  # the labels over a block of the result's pixels


def leading_axes(layout: Layout) -> dict[str, int]:
    """Of time and depth, those that the result has."""
    return {axis: size for axis, size in layout.sizes.items() if axis in "tz"}


def steps_of(layout: Layout, plane: Plane) -> tuple[int, ...]:
    """Along `leading_axes`."""
    return tuple({"t": plane.time, "z": plane.depth}[axis] for axis in leading_axes(layout))


def label_axes(labels: Any, layout: Layout) -> dict[str, int]:
    """The first of `leading_axes`, as many as the labels have. Axes of one step are ignored."""
    picture, leading = layout.region.scaled(layout.upsampling).shape, list(leading_axes(layout).items())
    accepted = {(*dict(leading[:n]).values(), *picture): dict(leading[:n]) for n in range(len(leading) + 1)}
    shape = tuple(size for size in labels.shape if size != 1)
    if shape in accepted:
        return accepted[shape]
    if shape[:-1] in accepted and shape[-1] in (3, 4):
        raise FpmError("The labels are a picture in colour. Save them in gray, with one number for each cell.")
    raise FpmError(
        f"The labels are {by(labels.shape)}, but the result is {' or '.join(map(by, accepted))}. "
        "Give one number for each of the result's pixels, made from its own intensity or phase."
    )


def label_reader(labels: Any, layout: Layout) -> LabelReader:
    """Labels without time or depth serve every step of it."""
    count, long_axes = len(label_axes(labels, layout)), [axis for axis, size in enumerate(labels.shape) if size != 1]

    def read(plane: Plane, block: Region) -> np.ndarray:
        key = dict(zip(long_axes, (*steps_of(layout, plane)[:count], *block.slices), strict=True))
        with reading(Path("the labels")):
            return np.asarray(labels[tuple(key.get(axis, 0) for axis in range(len(labels.shape)))])

    return read


def label_blocks(read: LabelReader, result: Result, plane: Plane) -> Iterator[tuple[Region, np.ndarray]]:
    """Each block's labels as whole numbers, in raster order. Those of a thick specimen are seen through all slices."""
    depths = range(1, len(result.layout.defocus_um)) if result.record.holds_slices else ()
    for block in chunks_of(result.levels[0]):
        labels = whole_numbers(read(plane, block))
        for depth in depths:
            deeper = whole_numbers(read(plane._replace(depth=depth), block))
            if ((labels != deeper) & (labels != 0) & (deeper != 0)).any():
                raise FpmError(
                    "Two labels lie over one another in different slices, but phase leaks between slices, so their "
                    "masses cannot be parted. Give labels without depth, made from the picture in focus."
                )
            labels = np.maximum(labels, deeper)
        yield block, labels


def whole_numbers(block: np.ndarray) -> np.ndarray:
    """Some programs save labels as floats."""
    kind = block.dtype.kind
    if kind in "bu" or (kind == "i" and block.min() >= 0):
        return block
    if kind == "f" and ((block >= 0) & (block < np.float64(2**64)) & (block == np.floor(block))).all():
        return block.astype(np.uint64)
    raise FpmError("Labels must be whole numbers: 0 on the background, and one from 1 up for each cell.")


def blank_labels(shape: tuple[int, ...]) -> Any:
    """int32; compressed, as a zarr array, for a mosaic."""
    if max(shape[-2:]) <= CHUNK:
        return np.zeros(shape, np.int32)
    return zarr.create_array({}, shape=shape, chunks=(*[1] * (len(shape) - 2), CHUNK, CHUNK), dtype="int32")

"""Labels from an array or a file, read a block at a time."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
import tifffile
import zarr

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.failures import by, reading
from napari_fpm.io.ome_zarr import chunks_of
from napari_fpm.measuring.planes import measured_planes
from napari_fpm.model.result import Layout, Plane, Result

LabelReader = Callable[[Plane, Region], np.ndarray]  # the labels over a block of the result's pixels
ENDINGS = ".tif", ".tiff", ".png", ".npy", ".zarr"


def leading_axes(layout: Layout) -> dict[str, int]:
    """Of time and depth, those that the result has."""
    return {axis: size for axis, size in layout.sizes.items() if axis in "tz"}


def steps_of(layout: Layout, plane: Plane) -> tuple[int, ...]:
    """Along `leading_axes`."""
    return tuple({"t": plane.time, "z": plane.depth}[axis] for axis in leading_axes(layout))


def label_reader(labels: Any, layout: Layout) -> LabelReader:
    """(y, x) labels serve every time and depth. Axes of one step are ignored."""
    if isinstance(labels, str | Path):
        labels = open_labels(Path(labels))
    picture, leading = layout.region.scaled(layout.upsampling).shape, leading_axes(layout)
    long_axes = [axis for axis, size in enumerate(labels.shape) if size != 1]
    shape, accepted = tuple(labels.shape[axis] for axis in long_axes), [picture, (*leading.values(), *picture)]
    if shape not in accepted:
        raise FpmError(
            f"The labels are {by(labels.shape)}, but the result is {' or '.join(dict.fromkeys(map(by, accepted)))}. "
            "Give one number for each of the result's pixels, made from its own intensity or phase."
        )

    def read(plane: Plane, block: Region) -> np.ndarray:
        key = dict(zip(reversed(long_axes), reversed((*steps_of(layout, plane), *block.slices)), strict=False))
        with reading(Path("the labels")):
            return np.asarray(labels[tuple(key.get(axis, 0) for axis in range(len(labels.shape)))])

    return read


def checked_labels(path: Path, result: Result) -> Any:
    """A file's labels, once all of them are known to suit the result."""
    labels = open_labels(path)
    read = label_reader(labels, result.layout)
    for plane, block in product(measured_planes(result.layout, 0), chunks_of(result.levels[0])):
        whole_numbers(read(plane, block))
    return labels


def whole_numbers(block: np.ndarray) -> np.ndarray:
    """Some programs save labels as floats."""
    if block.dtype.kind not in "buif" or not ((block >= 0) & (block % 1 == 0)).all():
        raise FpmError("Labels must be whole numbers: 0 on the background, and one from 1 up for each cell.")
    return block.astype(np.int64)


def open_labels(path: Path) -> Any:
    """Lazily, unless it is a PNG."""
    ending = path.suffix.lower()
    if ending not in ENDINGS:
        raise FpmError(f"Cannot tell the format of {path.name}. Save the labels as {', '.join(ENDINGS)}.")
    with reading(path):
        if ending == ".png":
            return iio.imread(path, mode="P" if iio.immeta(path)["mode"] == "P" else None)  # not a palette's colours
        if ending == ".npy":
            return np.load(path, mmap_mode="r", allow_pickle=False)
        if ending == ".zarr":
            stored = zarr.open(path, mode="r")
            return stored if isinstance(stored, zarr.Array) else stored["0"]
        try:
            return tifffile.memmap(path, mode="r")
        except ValueError:  # it is compressed or tiled
            return zarr.open_array(tifffile.imread(path, aszarr=True, level=0), mode="r")

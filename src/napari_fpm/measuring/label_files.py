"""Labels from other programs' files, and for them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
import tifffile
import zarr

from napari_fpm.core.errors import FpmError
from napari_fpm.io.failures import reading, some
from napari_fpm.io.inputs import EXPORTER
from napari_fpm.io.outputs import check_target, writing
from napari_fpm.io.pyramids import CHUNK
from napari_fpm.io.readers.numpy_files import read_npy
from napari_fpm.io.readers.zarr_store import is_result, is_zarr, ome_of
from napari_fpm.io.tiff_windows import TiffWindows
from napari_fpm.measuring.labels import label_blocks, label_reader, leading_axes
from napari_fpm.measuring.masks import numbered
from napari_fpm.measuring.planes import in_focus, measured_planes
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.result import Result
from napari_fpm.progress import check_cancelled

TIFF = ".tif", ".tiff"
ENDINGS = *TIFF, ".png", ".npy", ".zarr"


def open_labels(path: Path) -> Any:
    """Lazily, unless it is a PNG. No file is left open or mapped."""
    ending = path.suffix.lower()
    with reading(path):
        if ending == ".zarr" or is_zarr(path):
            return _open_zarr(path)
        if ending in TIFF:
            return TiffWindows(path)
        if ending == ".png":
            return iio.imread(path, mode="P" if iio.immeta(path)["mode"] == "P" else None)  # not a palette's colours
        if ending == ".npy":
            return _open_npy(path)
    raise FpmError(f"Cannot tell the format of {path.name}. Save the labels as {', '.join(ENDINGS)}.")


def checked_labels(path: Path, result: Result) -> Any:
    """A file's labels, with a mask's objects numbered, once all of them are known to suit the result."""
    labels = numbered(open_labels(path), result)
    read = label_reader(labels, result.layout)
    for plane in measured_planes(in_focus(result).layout, 0):
        for _ in label_blocks(read, result, plane):
            check_cancelled()
    return labels


def save_labels(result: Result, analysis: Analysis, path: Path, overwrite: bool = False) -> None:
    """The labels of the rows that are kept, as a TIFF with the result's scale, and its time and depth."""
    check_target(path, TIFF, overwrite)
    layout, kept, read = in_focus(result).layout, analysis.kept, label_reader(analysis.labels, result.layout)
    assert kept is not None
    dtype = np.promote_types(np.min_scalar_type(kept["label"].max(initial=0)), np.uint16)
    leading, shape = leading_axes(layout), result.levels[0].shape[-2:]

    def blocks() -> Iterator[np.ndarray]:
        for plane in measured_planes(layout, 0):
            here = np.ones(len(kept["label"]), bool)
            if "t" in leading:
                here &= kept["time"] == plane.time
            if "z" in leading:
                here &= kept["defocus_um"] == layout.defocus_um[plane.depth]
            for _, labels in label_blocks(read, result, plane):
                check_cancelled()
                yield np.where(np.isin(labels, kept["label"][here]), labels, 0).astype(dtype)

    with writing(path) as file:
        tifffile.imwrite(
            file,
            blocks(),
            shape=(*leading.values(), *shape),
            dtype=dtype,
            photometric="minisblack",
            tile=(CHUNK, CHUNK) if max(shape) > CHUNK else None,
            compression="zlib",
            buffersize=CHUNK**2,
            resolution=(1e4 / layout.pixel_um,) * 2,
            resolutionunit="centimeter",
            software=EXPORTER,
            metadata={"axes": "".join(leading).upper() + "YX"},
        )


def _open_npy(path: Path) -> Any:
    labels = read_npy(path).array
    if labels.dtype.hasobject:
        raise FpmError(
            f"{path.name} holds pickled Python objects, as Cellpose's _seg.npy does, and opening those could run any "
            "code. Save the masks as PNG or TIFF: in Cellpose, with File > Save masks as PNG/tif, or --save_tif."
        )
    return labels


def _open_zarr(path: Path) -> Any:
    """An array, an NGFF label image, or an image or group that holds just one of those."""
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return node
    ome = ome_of(node)
    if "labels" in node.group_keys():
        return _open_zarr(path / "labels")
    if is_result(path):
        raise FpmError(f"{path} is a reconstruction, and holds no labels.")
    if "multiscales" in ome:
        return node[ome["multiscales"][0]["datasets"][0]["path"]]
    names = ["0"] if "0" in node else ome.get("labels") or sorted(node.keys())
    if len(names) > 1:
        raise FpmError(f"{path} holds several labels ({some(names)}). Give one, such as {path / names[0]}.")
    if not names:
        raise FpmError(f"{path} holds no labels.")
    return _open_zarr(path / names[0])

"""Labels from other programs' files, and for them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
import tifffile
import zarr

from napari_fpm.core.errors import FpmError
from napari_fpm.io import results
from napari_fpm.io.failures import reading, some
from napari_fpm.io.inputs import EXPORTER
from napari_fpm.io.outputs import check_target, writing
from napari_fpm.io.pyramids import CHUNK, lazily
from napari_fpm.io.readers.numpy_files import read_npy
from napari_fpm.io.readers.zarr_store import is_result, is_zarr, ome_of
from napari_fpm.io.records import RECORD_KEY
from napari_fpm.io.tiff_windows import TiffWindows
from napari_fpm.io.zarr_chunks import ZarrChunks
from napari_fpm.measuring.labels import label_blocks, label_reader, leading_axes
from napari_fpm.measuring.planes import in_focus, measured_planes
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.measurement import Cells
from napari_fpm.model.result import Layout, Plane, Result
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
            return _open_tiff(path)
        if ending == ".png":
            return iio.imread(path, mode="P" if iio.immeta(path)["mode"] == "P" else None)  # not a palette's colours
        if ending == ".npy":
            return _open_npy(path)
    raise FpmError(f"Cannot tell the format of {path.name}. Save the labels as {', '.join(ENDINGS)}.")


def save_labels(result: Result, analysis: Analysis, path: str | Path, overwrite: bool = False) -> None:
    """The labels of the rows that are kept, as a TIFF with the result's scale, and its time and depth.

    Without a table, as after levelling, all labels are written.
    """
    check_target(path := Path(path), TIFF, overwrite)
    layout, kept, read = in_focus(result).layout, analysis.kept, label_reader(analysis.labels, result.layout)
    leading, shape = leading_axes(layout), result.levels[0].shape[-2:]

    def blocks() -> Iterator[np.ndarray]:
        for plane in measured_planes(layout, 0):
            for _, labels in label_blocks(read, result, plane):
                check_cancelled()
                yield labels if kept is None else np.where(np.isin(labels, _labels_in(kept, layout, plane)), labels, 0)

    largest = max(block.max() for block in blocks()) if kept is None else kept["label"].max(initial=0)
    dtype = np.promote_types(np.min_scalar_type(largest), np.uint16)
    with writing(path) as file:
        tifffile.imwrite(
            file,
            (block.astype(dtype) for block in blocks()),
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


def _labels_in(cells: Cells, layout: Layout, plane: Plane) -> np.ndarray:
    here = np.ones(len(cells["label"]), bool)
    if "time" in cells:
        here &= cells["time"] == plane.time
    if "defocus_um" in cells:
        here &= cells["defocus_um"] == layout.defocus_um[plane.depth]
    return cells["label"][here]


def _open_tiff(path: Path) -> Any:
    """Its first image, or a result's outlines."""
    if not results.is_result(path):
        return TiffWindows(path)
    if analysis := results.open_result(path).analysis:
        return analysis.labels
    raise _no_labels(path)


def _no_labels(path: Path) -> FpmError:
    return FpmError(f"{path} is a reconstruction, and holds no labels.")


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
        raise _no_labels(path)
    if RECORD_KEY in node.attrs:  # our own, which can tell a lost chunk from an empty one
        return lazily(ZarrChunks(path, "0"))
    if "multiscales" in ome:
        return node[ome["multiscales"][0]["datasets"][0]["path"]]
    names = ["0"] if "0" in node else ome.get("labels") or sorted(node.keys())
    if len(names) > 1:
        raise FpmError(f"{path} holds several labels ({some(names)}). Give one, such as {path / names[0]}.")
    if not names:
        raise FpmError(f"{path} holds no labels.")
    return _open_zarr(path / names[0])

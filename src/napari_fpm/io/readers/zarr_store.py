"""OME-Zarr images (NGFF 0.4 and 0.5) and plain Zarr arrays, on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_fpm.core.errors import FpmError
from napari_fpm.io.readers.variables import frames_variable
from napari_fpm.io.source import Index, Source
from napari_fpm.io.units import sample_pixel_um

LABELS = {"y": "Y", "x": "X", "c": "C", "t": "T", "z": "Z", "frame": "F", "led": "F"}


@dataclass(frozen=True)
class ZarrArray:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Index) -> np.ndarray:
        return np.asarray(zarr.open_array(self.path, mode="r")[index])


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in ("zarr.json", ".zarray", ".zgroup"))


def is_result(path: Path) -> bool:
    labels = _channel_names(ome_of(zarr.open(path, mode="r"))) if is_zarr(path) else []
    return {"intensity", "phase"} <= {label.partition(" ")[0] for label in labels}


def read_zarr(path: Path) -> Source:
    if is_result(path):
        raise FpmError(f"{path} is a reconstruction, not a stack of raw frames.")
    node: Any = zarr.open(path, mode="r")
    ome = ome_of(node)
    if "bioformats2raw.layout" in ome:
        source = read_zarr(path / "0")
        if is_zarr(path / "1"):
            source.notes.append(f"Only the first image was opened; open {path / '1'} for the next.")
        return source
    if "multiscales" in ome:
        image = ome["multiscales"][0]
        finest = image["datasets"][0]
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
        source = _array(path / finest["path"], [axis["name"] for axis in axes])
        steps = finest.get("coordinateTransformations", []) + image.get("coordinateTransformations", [])
        x, y = (source.axes.index(label) if label in source.axes else at for label, at in (("X", -1), ("Y", -2)))
        scales = [step["scale"] for step in steps if step["type"] == "scale"]
        width, height = ((float(np.prod([scale[at] for scale in scales])), axes[at].get("unit")) for at in (x, y))
        source.pixel_um = sample_pixel_um(width, height)
        source.channel_names = _channel_names(ome)
        return source
    if isinstance(node, zarr.Array):
        return _array(path)
    name, notes = frames_variable(path, {name: array.shape for name, array in node.arrays()})
    source = _array(path / name)
    source.notes += notes
    return source


def _array(path: Path, axis_names: list[str] | None = None) -> Source:
    array = zarr.open_array(path, mode="r")
    names = axis_names or getattr(array.metadata, "dimension_names", None) or ()
    axes = "".join(LABELS.get(str(name).lower(), "?") for name in names)
    if "Y" not in axes or "X" not in axes:
        axes = "?" * array.ndim
    files = sorted(file for file in path.rglob("*") if file.is_file())
    source = Source(ZarrArray(path, array.shape, array.dtype), axes, files, grain=array.chunks)
    expected = np.prod(np.ceil(np.divide(array.shape, array.shards or array.chunks)))
    stored = sum(not file.name.startswith((".", "zarr.json")) for file in files)
    if stored < expected:
        source.notes.append(f"{expected - stored:.0f} of {expected:.0f} chunks are absent, and read as blank.")
    return source


def ome_of(node: Any) -> dict[str, Any]:
    return dict(node.attrs.get("ome", node.attrs))


def _channel_names(ome: dict[str, Any]) -> list[str]:
    return [str(channel.get("label", "")) for channel in ome.get("omero", {}).get("channels", [])]

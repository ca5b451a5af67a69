"""Results as pyramidal OME-TIFF."""

import json
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import dask.array as da
import numpy as np
import tifffile

from napari_fpm.io.channels import Channel, channels_of
from napari_fpm.io.ome_zarr import CHUNK, RECORD_KEY, level_shapes
from napari_fpm.io.tiff_windows import TiffWindows
from napari_fpm.model.result import Layout, Record
from napari_fpm.progress import check_cancelled

TILE = 256
# Bio-Formats reads both, but no predictor for floats. Without one, deflate is no smaller than Zstandard, and slower.
CODECS: dict[str, dict[str, Any]] = {
    "float32": {"compression": "zstd", "compressionargs": {"level": 1}},
    "uint8": {"compression": "zlib", "compressionargs": {"level": 1}, "predictor": True},
}
BUFFER_BYTES = 2**24  # of tiles that wait to be compressed; tifffile's own is 512 MB


def write(path: Path, levels: Sequence[Any], record: Record) -> None:
    about = {
        "Channel": channel_metadata(channels_of(record)),
        "Description": json.dumps({RECORD_KEY: record.model_dump(mode="json")}),
    }
    write_pyramid(path, levels, "".join(record.layout.sizes).upper(), record.layout, about)


def channel_metadata(channels: Sequence[Channel]) -> list[dict[str, Any]]:
    return [
        {
            "Name": name,
            "Color": int.from_bytes(bytes.fromhex(f"{tint}FF"), signed=True),
            "IlluminationType": "Transmitted",
        }
        | ({"EmissionWavelength": nm, "EmissionWavelengthUnit": "nm"} if nm else {})
        for name, tint, nm in channels
    ]


def write_pyramid(
    target: Path | BinaryIO, levels: Sequence[Any], axes: str, layout: Layout, about: Mapping[str, Any]
) -> None:
    """Streamed from any sliceable arrays, a band at a time. Axes that end in S are RGB, and 8-bit stays 8-bit."""
    metadata = {"axes": axes, "PhysicalSizeX": layout.pixel_um, "PhysicalSizeY": layout.pixel_um, **about}
    if "z" in layout.sizes:
        metadata["PhysicalSizeZ"] = layout.depth_step_um
    dtype = np.dtype("uint8" if levels[0].dtype == np.uint8 else "float32")
    with tifffile.TiffWriter(target, bigtiff=prod(levels[0].shape) * dtype.itemsize > 2**31, ome=True) as tiff:
        for number, level in enumerate(levels):
            place: dict[str, Any] = {"subfiletype": 1} if number else {"subifds": len(levels) - 1, "metadata": metadata}
            tiff.write(
                _tiles(level, axes.index("Y"), dtype),
                shape=level.shape,
                dtype=dtype,
                tile=(TILE, TILE),
                photometric="rgb" if "S" in axes else "minisblack",
                resolution=(1e4 / layout.pixel_um / 2**number,) * 2,
                resolutionunit="centimeter",
                buffersize=BUFFER_BYTES,
                **CODECS[dtype.name],
                **place,
            )


def _tiles(level: Any, y_axis: int, dtype: np.dtype) -> Iterator[np.ndarray]:
    height, width = level.shape[y_axis : y_axis + 2]
    for index in np.ndindex(level.shape[:y_axis]):
        for top in range(0, height, CHUNK):
            check_cancelled()
            band = np.asarray(level[*index, top : top + CHUNK], dtype)
            for row in range(0, len(band), TILE):
                for left in range(0, width, TILE):
                    yield band[row : row + TILE, left : left + TILE]


def read_record(path: Path) -> Any:
    with tifffile.TiffFile(path) as tiff:
        text = ElementTree.fromstring(tiff.ome_metadata or "<none/>").findtext("{*}Image/{*}Description") or ""
    return json.loads(text)[RECORD_KEY] if text.startswith(f'{{"{RECORD_KEY}"') else None


def read_levels(path: Path, layout: Layout) -> list[da.Array]:
    return [
        da.from_array(
            TiffWindows(path, level=number, shape=shape, dtype="float32"),
            (*[1] * (len(shape) - 2), CHUNK, CHUNK),
            name=False,
            meta=np.empty((0,) * len(shape), "float32"),
        )
        for number, shape in enumerate(level_shapes(layout))
    ]

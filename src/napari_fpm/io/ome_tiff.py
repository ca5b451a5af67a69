"""Results as pyramidal OME-TIFF. An analysis is a second image, of labels, whose first page also holds the table."""

import json
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

import dask.array as da
import numpy as np
import tifffile

from napari_fpm.core.errors import FpmError
from napari_fpm.io import analyses
from napari_fpm.io.channels import Channel, channels_of, name_of
from napari_fpm.io.pyramids import CHUNK, lazily, level_shapes
from napari_fpm.io.records import RECORD_KEY
from napari_fpm.io.tiff_windows import TiffWindows
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.result import SOFTWARE, Layout, Record, Result
from napari_fpm.progress import check_cancelled

TILE = 256
# Bio-Formats reads both, but no predictor for floats. Without one, deflate is no smaller than Zstandard, and slower.
FLOAT_CODEC: dict[str, Any] = {"compression": "zstd", "compressionargs": {"level": 1}}
INTEGER_CODEC: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}, "predictor": True}
BUFFER_BYTES = 2**24  # of tiles that wait to be compressed; tifffile's own is 512 MB
TABLE_TAG = 65_400  # among those that TIFF leaves to private use


class Image(NamedTuple):
    levels: Sequence[Any]  # any sliceable arrays
    axes: str  # RGB if they end in S
    dtype: np.dtype
    about: Mapping[str, Any]  # as tifffile takes OME's metadata
    tags: Sequence[tuple[Any, ...]] = ()


def write(path: Path, result: Result, stored: dict[str, Any]) -> None:
    record, layout = result.record, result.layout
    about = {"Channel": channel_metadata(channels_of(record)), **_described(name_of(record), stored)}
    images = [Image(result.levels, "".join(layout.sizes).upper(), np.dtype("float32"), about)]
    if result.analysis:
        levels, settings, table = analyses.packed(result.analysis, layout)
        if levels[0].dtype.itemsize > 4:
            raise FpmError("An OME-TIFF cannot hold labels of 2³² and over. Save the result as .ome.zarr.")
        tag = TABLE_TAG, tifffile.DATATYPE.UNDEFINED, len(table), table, True
        axes = "".join(levels[0].sizes).upper()
        images.append(Image(levels, axes, levels[0].dtype, _described(analyses.NAME, settings), [tag]))
    write_pyramids(path, images, layout, SOFTWARE)


def _described(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    return {"Name": name, "Description": json.dumps({RECORD_KEY: stored})}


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


def write_pyramids(target: Path | BinaryIO, images: Sequence[Image], layout: Layout, software: str) -> None:
    """A band at a time."""
    is_big = sum(prod(image.levels[0].shape) * image.dtype.itemsize for image in images) > 2**31
    with tifffile.TiffWriter(target, bigtiff=is_big, ome=True) as tiff:
        for levels, axes, dtype, about, tags in images:
            metadata = {"axes": axes, **_placed(layout, levels[0].shape[: axes.index("Y")]), **about}
            first = {"subifds": len(levels) - 1, "metadata": metadata, "extratags": tags}
            for number, level in enumerate(levels):
                place: dict[str, Any] = {"subfiletype": 1} if number else first
                tiff.write(
                    _tiles(level, axes.index("Y"), dtype),
                    shape=level.shape,
                    dtype=dtype,
                    tile=(TILE, TILE),
                    photometric="rgb" if "S" in axes else "minisblack",
                    resolution=(1e4 / layout.pixel_um / 2**number,) * 2,
                    resolutionunit="centimeter",
                    software=software,
                    buffersize=BUFFER_BYTES,
                    **(FLOAT_CODEC if dtype.kind == "f" else INTEGER_CODEC),
                    **place,
                )


def _placed(layout: Layout, planes: tuple[int, ...]) -> dict[str, Any]:
    """The scale, and each plane's origin within the whole frames."""
    y, x = layout.origin_um
    origin = {"PositionX": x, "PositionXUnit": "µm", "PositionY": y, "PositionYUnit": "µm"}
    placed = {"PhysicalSizeX": layout.pixel_um, "PhysicalSizeY": layout.pixel_um, "Plane": [origin] * prod(planes)}
    return placed | {"PhysicalSizeZ": layout.depth_step_um} if "z" in layout.sizes else placed


def _tiles(level: Any, y_axis: int, dtype: np.dtype) -> Iterator[np.ndarray]:
    height, width = level.shape[y_axis : y_axis + 2]
    for index in np.ndindex(level.shape[:y_axis]):
        for top in range(0, height, CHUNK):
            check_cancelled()
            band = np.asarray(level[*index, top : top + CHUNK], dtype)
            for row in range(0, len(band), TILE):
                for left in range(0, width, TILE):
                    yield band[row : row + TILE, left : left + TILE]


def _stored(path: Path) -> list[Any]:
    """What we wrote about each image, or None."""
    with tifffile.TiffFile(path) as tiff:
        images = ElementTree.fromstring(tiff.ome_metadata or "<none/>").findall("{*}Image")
    texts = [image.findtext("{*}Description") or "" for image in images]
    return [json.loads(text)[RECORD_KEY] if text.startswith(f'{{"{RECORD_KEY}"') else None for text in texts]


def read_record(path: Path) -> Any:
    return next(iter(_stored(path)), None)


def read_levels(path: Path, record: Record) -> list[da.Array]:
    shapes = level_shapes(record.layout)
    return [lazily(TiffWindows(path, 0, number, shape, "float32")) for number, shape in enumerate(shapes)]


def has_analysis(path: Path) -> bool:
    return any(_stored(path)[1:])


def read_analysis(path: Path, layout: Layout) -> Analysis:
    about = analyses.About(**_stored(path)[1])
    with tifffile.TiffFile(path) as tiff:
        page: Any = tiff.pages[prod(level_shapes(layout)[0][:-2])]
        table, dtype = page.tags[TABLE_TAG].value, page.dtype
    shape = tuple(layout.sizes[axis] for axis in about.axes)
    return analyses.unpacked(lazily(TiffWindows(path, 1, 0, shape, dtype)), about, table)

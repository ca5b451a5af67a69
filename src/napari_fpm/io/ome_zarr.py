"""Results as multiscale OME-Zarr (NGFF 0.5)."""

from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr
from zarr.codecs import BloscCodec

from napari_fpm.core.region import Region
from napari_fpm.io.channels import channels_of, name_of
from napari_fpm.model.result import Layout, Record

CHUNK = 1024
RECORD_KEY = "napari_fpm"
AXIS_TYPES = {"t": "time", "c": "channel"}
COMPRESSOR = BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")  # neighbouring floats share their high bytes


def level_shapes(layout: Layout) -> list[tuple[int, ...]]:
    """Halved in y and x until one chunk holds a plane."""
    shapes = [tuple(layout.sizes.values())]
    while max(shapes[-1][-2:]) > CHUNK:
        shapes.append((*shapes[-1][:-2], *(-(-side // 2) for side in shapes[-1][-2:])))
    return shapes


def create_levels(path: Path, layout: Layout) -> list[zarr.Array]:
    """Empty arrays. Without `describe`, no reader takes the store for an image."""
    group = zarr.create_group(path, overwrite=True)
    return [
        group.create_array(
            str(level),
            shape=shape,
            chunks=(*[1] * (len(shape) - 2), *(min(CHUNK, side) for side in shape[-2:])),
            dtype="float32",
            fill_value=np.nan,
            compressors=COMPRESSOR,
            dimension_names=list(layout.sizes),
        )
        for level, shape in enumerate(level_shapes(layout))
    ]


def chunks_of(array: Any, side: int = CHUNK) -> list[Region]:
    """A plane's chunks in raster order. Two writers must never share one."""
    height, width = array.shape[-2:]
    return [
        Region(top, left, min(side, height - top), min(side, width - left))
        for top in range(0, height, side)
        for left in range(0, width, side)
    ]


def write_halved(finer: Any, coarser: Any, place: tuple[tuple[int, ...], Region]) -> None:
    index, chunk = place
    block = np.asarray(finer[*index, *chunk.scaled(2).slices])
    block = np.pad(block, [(0, side % 2) for side in block.shape], "edge")
    coarser[*index, *chunk.slices] = (block[::2, ::2] + block[1::2, ::2] + block[::2, 1::2] + block[1::2, 1::2]) / 4


def describe(path: Path, record: Record) -> None:
    layout = record.layout
    axes = [
        {"name": axis, "type": AXIS_TYPES[axis]}
        if axis in AXIS_TYPES
        else {"name": axis, "type": "space", "unit": "micrometer"}
        for axis in layout.sizes
    ]
    datasets = []
    for level in range(len(level_shapes(layout))):
        pixel = layout.pixel_um * 2**level
        y, x = (origin + (pixel - layout.pixel_um) / 2 for origin in layout.origin_um)
        scale = {"z": layout.depth_step_um, "y": pixel, "x": pixel}
        translation = {"z": min(layout.defocus_um, default=0.0), "y": y, "x": x}
        transformations = [
            {"type": "scale", "scale": [scale.get(axis, 1.0) for axis in layout.sizes]},
            {"type": "translation", "translation": [translation.get(axis, 0.0) for axis in layout.sizes]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": transformations})
    channels = []
    for name, tint, wavelength_nm in channels_of(record):
        low, high = (0.0, 1.5) if name.startswith("intensity") else (-np.pi, np.pi)
        channels.append(
            {
                "label": name,
                "color": tint,
                "emissionWave": wavelength_nm,  # as OMERO calls it
                "active": name.startswith("intensity"),
                "window": {"min": low, "max": high, "start": low, "end": high},
            }
        )
    multiscales = [{"name": name_of(record), "axes": axes, "datasets": datasets, "type": "mean"}]
    ome: dict[str, Any] = {"version": "0.5", "multiscales": multiscales, "omero": {"channels": channels}}
    zarr.open_group(path, mode="r+").update_attributes({"ome": ome, RECORD_KEY: record.model_dump(mode="json")})


def read_record(path: Path) -> Any:
    return zarr.open_group(path, mode="r").attrs.get(RECORD_KEY)


def read_levels(path: Path, layout: Layout) -> list[da.Array]:
    arrays = [zarr.open_array(path / str(level), mode="r") for level in range(len(level_shapes(layout)))]
    # Named at random: a result that is overwritten must not be served from a viewer's cache.
    return [da.from_array(array, array.chunks, name=False) for array in arrays]

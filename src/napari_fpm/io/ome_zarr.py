"""Results as multiscale OME-Zarr (NGFF 0.5), with an analysis as its labels."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from napari_fpm.core.region import Region
from napari_fpm.io import analyses
from napari_fpm.io.channels import channels_of, name_of
from napari_fpm.io.draft_store import DraftStore
from napari_fpm.io.pyramids import chunk_shape, chunks_of, lazily, level_shapes
from napari_fpm.io.records import RECORD_KEY
from napari_fpm.io.zarr_chunks import ZarrChunks, seal
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.result import Layout, Record, Result

VERSION = "0.5"
AXIS_TYPES = {"t": "time", "c": "channel"}
# Neighbouring floats share their high bytes. Without the checksum, most damage to a chunk would pass for pixels.
COMPRESSORS = BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec()
ANALYSIS = f"labels/{analyses.NAME}"


def write(path: Path, result: Result, stored: dict[str, Any]) -> None:
    for level, array in zip(result.levels, create_levels(path, result.layout), strict=True):
        da.store(da.asarray(level).rechunk(array.chunks), array, lock=False)  # type: ignore[arg-type]
    if result.analysis:
        write_analysis(path / ANALYSIS, result.analysis, result.layout)
        list_labels(path, analyses.NAME)
    describe(path, result.record, stored)


def copy_other_labels(source: Path, target: Path) -> None:
    """Those that other programs have added."""
    for folder in (found.parent for found in sorted(source.glob("labels/*/zarr.json"))):
        if folder.name.partition(".")[0] != analyses.NAME:  # ours has a suffix while it is set aside
            shutil.copytree(folder, target / "labels" / folder.name)
            list_labels(target, folder.name)


def create_levels(path: Path, layout: Layout) -> list[zarr.Array]:
    """Empty arrays. Without `describe`, no reader takes the store for an image."""
    return _create(path, level_shapes(layout), list(layout.sizes), np.dtype("float32"), np.nan)


def _create(
    path: Path, shapes: Sequence[tuple[int, ...]], axes: list[str], dtype: np.dtype, fill: float
) -> list[zarr.Array]:
    group = zarr.create_group(DraftStore(path), overwrite=True)
    return [
        group.create_array(
            str(level),
            shape=shape,
            chunks=chunk_shape(shape),
            dtype=dtype,
            fill_value=fill,
            compressors=COMPRESSORS,
            dimension_names=axes,
        )
        for level, shape in enumerate(shapes)
    ]


def write_halved(finer: Any, coarser: Any, place: tuple[tuple[int, ...], Region]) -> None:
    index, chunk = place
    block = np.asarray(finer[*index, *chunk.scaled(2).slices])
    block = np.pad(block, [(0, side % 2) for side in block.shape], "edge")
    coarser[*index, *chunk.slices] = (block[::2, ::2] + block[1::2, ::2] + block[::2, 1::2] + block[1::2, 1::2]) / 4


def describe(path: Path, record: Record, stored: dict[str, Any]) -> None:
    """Make a result of levels that are all written."""
    layout = record.layout
    for level in range(len(level_shapes(layout))):
        seal(path / str(level))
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
    multiscales = [_multiscale(name_of(record), list(layout.sizes), layout) | {"type": "mean"}]
    ome: dict[str, Any] = {"version": VERSION, "multiscales": multiscales, "omero": {"channels": channels}}
    zarr.open_group(DraftStore(path), mode="r+").update_attributes({"ome": ome, RECORD_KEY: stored})


def _multiscale(name: str, names: list[str], layout: Layout) -> dict[str, Any]:
    axes = [
        {"name": axis, "type": AXIS_TYPES[axis]}
        if axis in AXIS_TYPES
        else {"name": axis, "type": "space", "unit": "micrometer"}
        for axis in names
    ]
    datasets = []
    for level in range(len(level_shapes(layout))):
        pixel = layout.pixel_um * 2**level
        y, x = (origin + (pixel - layout.pixel_um) / 2 for origin in layout.origin_um)
        scale = {"z": layout.depth_step_um, "y": pixel, "x": pixel}
        translation = {"z": min(layout.defocus_um, default=0.0), "y": y, "x": x}
        transformations = [
            {"type": "scale", "scale": [scale.get(axis, 1.0) for axis in names]},
            {"type": "translation", "translation": [translation.get(axis, 0.0) for axis in names]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": transformations})
    return {"name": name, "axes": axes, "datasets": datasets}


def write_analysis(folder: Path, analysis: Analysis, layout: Layout) -> None:
    """All of it in one group, so that one rename replaces it."""
    levels, about, table = analyses.packed(analysis, layout)
    axes = list(levels[0].sizes)
    arrays = _create(folder, [level.shape for level in levels], axes, levels[0].dtype, 0)
    for number, (level, array) in enumerate(zip(levels, arrays, strict=True)):
        for index in np.ndindex(level.shape[:-2]):
            for chunk in chunks_of(level):
                array[*index, *chunk.slices] = level[*index, *chunk.slices]
        seal(folder / str(number))
    group = zarr.open_group(DraftStore(folder), mode="r+")
    group.create_array("table", data=np.frombuffer(table, np.uint8), chunks=(len(table),), compressors=None)
    multiscales = [_multiscale(analyses.NAME, axes, layout) | {"type": "nearest"}]
    ome: dict[str, Any] = {
        "version": VERSION,
        "multiscales": multiscales,
        "image-label": {"source": {"image": "../../"}},
    }
    group.update_attributes({"ome": ome, RECORD_KEY: about})


def list_labels(path: Path, name: str) -> None:
    """Add a name to the image's list of labels."""
    group = zarr.open_group(path / "labels", mode="a")
    ome: Any = group.attrs.get("ome", {"version": VERSION})
    if name not in (names := ome.get("labels", [])):
        group.update_attributes({"ome": ome | {"labels": [*names, name]}})


def read_record(path: Path) -> Any:
    return zarr.open_group(path, mode="r").attrs.get(RECORD_KEY)


def read_levels(path: Path, record: Record) -> list[da.Array]:
    layout, solved = record.layout, {entry.plane for entry in record.planes}
    failed = [layout.index(plane, channel) for plane in layout.planes if plane not in solved for channel in (0, 1)]
    levels = [ZarrChunks(path, str(level), failed) for level in range(len(level_shapes(layout)))]
    for level in levels:
        level.check_whole()
    return list(map(lazily, levels))


def has_analysis(path: Path) -> bool:
    return (path / ANALYSIS).is_dir()


def read_analysis(path: Path, layout: Layout) -> Analysis:
    group: Any = zarr.open_group(path / ANALYSIS, mode="r")
    about, table = analyses.About(**group.attrs[RECORD_KEY]), group["table"][:].tobytes()
    return analyses.unpacked(lazily(ZarrChunks(path, f"{ANALYSIS}/0")), about, table)

"""An analysis as GeoJSON for QuPath: a detection for each cell, with its row of the table as measurements."""

import json
import math
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.exporting.polygons import Polygon, traced
from napari_fpm.io.analyses import LabelLevel, labels_of
from napari_fpm.io.outputs import check_target, writing
from napari_fpm.io.pyramids import chunks_of
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.measurement import Cells
from napari_fpm.model.result import Layout, Record, Result
from napari_fpm.progress import Progress, report

OUTLINES = ".geojson"
Place = tuple[int, int]  # time and depth, counted from 0


def export_outlines(result: Result, path: str | Path, overwrite: bool = False) -> str:
    """Write the cells of `result.analysis` that pass its filter, in the result's pixels. Returns what was written."""
    path, analysis, count = Path(path), result.analysis, 0
    if analysis is None:
        raise FpmError("The result holds no outlines. Measure its cells, and save the analysis with it first.")
    check_target(path, [OUTLINES], overwrite)
    with writing(path) as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        for count, feature in enumerate(_features(analysis, result.record), 1):
            file.write(b",\n" if count > 1 else b"\n")
            file.write(json.dumps(feature, separators=(",", ":"), allow_nan=False).encode())
        file.write(b"\n]}\n")
    if analysis.cells is None:
        return f"{count} outlines, without figures or a filter: measure the cells again for those."
    return f"{count} outlines, with their figures ({analysis.settings.keep})."


def _features(analysis: Analysis, record: Record) -> Iterator[dict[str, Any]]:
    labels, cells = labels_of(analysis, record.layout), analysis.kept
    axes = [axis for axis in labels.sizes if axis == "t" or (axis == "z" and not record.holds_slices)]
    rows = _rows(cells, axes, record.layout) if cells else {}
    for index in np.ndindex(labels.shape[: len(axes)]):
        at = dict(zip(axes, index, strict=True))
        for label, polygons in _traced(labels, index):
            if cells:
                for place, row in rows.get((index, label), ()):
                    yield _feature(label, polygons, place, {name: column[row] for name, column in cells.items()})
            else:
                yield _feature(label, polygons, (at.get("t", 0), at.get("z", 0)), {})


def _traced(labels: LabelLevel, index: tuple[int, ...]) -> Iterator[tuple[int, list[Polygon]]]:
    """An index without the labels' depth looks through all slices, as a thick specimen is measured."""
    depths = list(np.ndindex(labels.shape[len(index) : -2]))

    def read(window: Region) -> np.ndarray:
        report(Progress("Tracing outlines"))
        return reduce(np.maximum, (labels[*index, *depth, *window.slices] for depth in depths))

    return traced(read, chunks_of(labels))


def _rows(cells: Cells, axes: list[str], layout: Layout) -> dict[tuple[Any, int], list[tuple[Place, int]]]:
    """By the labels' plane and the label. Labels without time or depth have a row at every one."""
    count, rows = len(cells["label"]), dict[tuple[Any, int], list[tuple[Place, int]]]()
    times, depths = cells.get("time", np.zeros(count)), np.zeros(count)
    if "defocus_um" in cells:
        depths = np.rint((cells["defocus_um"] - layout.defocus_um[0]) / layout.depth_step_um)
    for row, (label, time, depth) in enumerate(zip(cells["label"], times, depths, strict=True)):
        at = {"t": int(time), "z": int(depth)}
        index = tuple(at[axis] for axis in axes)
        rows.setdefault((index, int(label)), []).append(((at["t"], at["z"]), row))
    return rows


def _feature(label: int, polygons: list[Polygon], place: Place, row: dict[str, Any]) -> dict[str, Any]:
    """QuPath's measurements are numbers, and one that is missing is left out. Text is its metadata."""
    if polygons[1:]:
        geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": polygons}
    else:
        geometry = {"type": "Polygon", "coordinates": polygons[0]}
    if any(place):
        geometry["plane"] = {"c": -1, "z": place[1], "t": place[0]}
    texts = {name: value for name, value in row.items() if isinstance(value, str)}
    figures = {name: float(value) for name, value in row.items() if name not in texts and math.isfinite(value)}
    properties = {"objectType": "detection", "name": str(label), "measurements": figures}
    if any(texts.values()):
        properties["metadata"] = texts
    return {"type": "Feature", "geometry": geometry, "properties": properties}

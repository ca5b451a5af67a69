"""Outlines as GeoJSON for QuPath."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from fpm_helpers import discs, result_of
from scipy import ndimage
from skimage.measure import points_in_poly
from typer.testing import CliRunner

from napari_fpm import Analysis, FpmError, export, save_result
from napari_fpm.cli import app
from napari_fpm.exporting.polygons import traced
from napari_fpm.io.pyramids import chunks_of
from napari_fpm.model.measurement import MeasureSettings, RowFilter


def filled(polygon, shape):
    centres = np.indices(shape)[::-1].reshape(2, -1).T + 0.5
    outer, *holes = (points_in_poly(centres, ring).reshape(shape).astype(int) for ring in polygon)
    return outer - sum(holes)


def features_of(result, analysis, path):
    export(replace(result, analysis=analysis), path)
    collection = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert collection["type"] == "FeatureCollection"
    return collection["features"]


def nested_rings():
    return (np.abs(np.indices((23, 30)) - 11).max(0) % 2 == 0).astype(np.uint64) << 63


@pytest.mark.parametrize("side", [7, 100])
@pytest.mark.parametrize(
    "labels", [nested_rings(), *(np.random.default_rng(n).choice(3, (23, 30), p=[0.3, 0.6, 0.1]) for n in range(4))]
)
def test_polygons_are_simple_and_cover_just_their_labels_whatever_the_blocks(labels, side):
    found = list(traced(lambda window: labels[window.slices], chunks_of(SimpleNamespace(shape=labels.shape), side)))
    assert sorted(label for label, _ in found) == np.unique(labels)[1:].tolist()
    for label, polygons in found:
        parts = [filled(polygon, labels.shape) for polygon in polygons]
        np.testing.assert_array_equal(sum(parts), labels == label)
        assert all(part.min() == 0 and ndimage.label(part)[1] == 1 for part in parts)
        assert all(ring[0] == ring[-1] and len(set(ring)) == len(ring) - 1 for one in polygons for ring in one)


def test_a_cell_across_blocks_is_one_detection_with_its_row(tmp_path):
    labels = np.zeros((20, 1100), np.uint8)
    labels[2:9, 1020:1030], labels[4:6, 1023:1025], labels[0, 0] = 7, 0, 3
    cells = {
        "label": np.array([3, 7]),
        "area_um2": np.array([0.25, 16.5]),
        "dry_mass_pg": np.array([1, np.nan]),
        "clump": np.array([True, False]),
        "doubt": np.array(["", 'the "sign"']),
    }
    analysis = Analysis(labels, cells, MeasureSettings(keep=RowFilter(without=["clump"])))
    (cell,) = features_of(result_of(1, labels), analysis, tmp_path / "cells.geojson")
    outer = [[1020, 2], [1030, 2], [1030, 9], [1020, 9], [1020, 2]]
    hole = [[1023, 6], [1025, 6], [1025, 4], [1023, 4], [1023, 6]]
    assert cell["geometry"] == {"type": "Polygon", "coordinates": [outer, hole]}
    assert cell["properties"] == {
        "objectType": "detection",
        "name": "7",
        "measurements": {"label": 7, "area_um2": 16.5, "clump": 0},
        "metadata": {"doubt": 'the "sign"'},
    }


def test_each_time_has_its_own_detections(tmp_path):
    labels = discs((40, 60), (15, 15), (25, 45))
    series, path = result_of(1, labels, times=2), tmp_path / "cells.geojson"

    def placed(analysis):
        path.unlink(missing_ok=True)
        features = features_of(series, analysis, path)
        return sorted((one["geometry"].get("plane", {"t": 0})["t"], one["properties"]["name"]) for one in features)

    table = {"label": np.array([1, 2, 2]), "time": np.array([0, 0, 1])}
    assert placed(Analysis(labels, table)) == [(0, "1"), (0, "2"), (1, "2")]
    assert placed(Analysis(np.stack([labels * (labels == 2), 5 * labels]))) == [(0, "2"), (1, "10"), (1, "5")]
    assert placed(Analysis(0 * labels)) == []


def test_the_command_exports_a_saved_analysis(tmp_path):
    labels = discs((40, 60), (15, 15), (25, 45))
    result, output = result_of(1, labels), tmp_path / "cells.geojson"
    with pytest.raises(FpmError, match="holds no outlines"):
        export(result, output)
    save_result(replace(result, analysis=Analysis(labels)), tmp_path / "r.ome.tif")

    def said(*words):
        return CliRunner().invoke(app, ["export", str(tmp_path / "r.ome.tif"), "-o", str(output), *words]).output

    assert "no option of a picture" in said("--phase")
    assert "2 outlines" in said() and "exists already" in said()
    assert len(json.loads(output.read_text())["features"]) == 2

"""Cells' figures against known values, from any labels; finding cells; and correcting the glass and the scale."""

import csv
import json
import os
import sys
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from fpm_helpers import QUICK, SETUP, discs, on_known_glass, result_of
from fpm_helpers import cells as simulated
from PIL import Image
from typer.testing import CliRunner

import napari_fpm
from napari_fpm import FpmError, find_cells, level_on_glass, measure, open_result, save_result, with_pixel_size
from napari_fpm.cli import app
from napari_fpm.core.region import Region

pytestmark = pytest.mark.filterwarnings("ignore:No empty glass")
LABELS = np.zeros((40, 60), np.uint16)
LABELS[10:20, 10:30], LABELS[30:, 40:50] = 7, 300
PHASE = np.pi * (LABELS > 0)  # half of 500 nm


def command(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture
def saved(tmp_path):
    save_result(result_of(np.where(LABELS, 0.1, 1), PHASE), tmp_path / "r.ome.tif")
    return tmp_path / "r.ome.tif"


def test_the_figures_of_two_slabs():
    phase = PHASE.copy()
    phase[10, 10:12] = 2 * np.pi, 0
    result = on_known_glass(result_of(np.where(LABELS, 0.1, 1), phase, doubted=Region(0, 0, 6, 6)))
    cells = measure(result, LABELS, weigh_stained=True)
    wanted = {
        "label": [7, 300],
        "y_um": [7.25, 17.25],
        "x_um": [9.75, 22.25],
        "area_um2": [50, 25],
        "mean_opd_nm": [250, 250],
        "peak_opd_nm": [500, 250],
        "dry_mass_pg": [50 * 0.25 / 0.18, 25 * 0.25 / 0.18],
        "absorbance": [1, 1],
        "touches_edge": [False, True],
        "distrusted": [True, False],
        "diameter_um": [np.sqrt(200 / np.pi), np.sqrt(100 / np.pi)],
        "elongation": [2, 1],
        "circularity": [0.81, 0.93],
        "solidity": [1, 1],
        "clump": [False, False],
        "stained": [True, True],
    }
    assert cells.pop("doubt").tolist() == ["it is a test", ""] and list(cells) == [*wanted, "dry_mass_sd_pg"]
    assert cells.pop("dry_mass_sd_pg") == pytest.approx(cells["dry_mass_pg"] * 0.05 / np.pi, rel=0.03)
    cells["circularity"] = cells["circularity"].round(2)  # Crofton's perimeter is short along the pixels' own axes
    np.testing.assert_allclose(list(cells.values()), list(wanted.values()), rtol=1e-5)


def test_times_and_colours_each_have_their_figures():
    intensity = np.reshape([1, 0.1, 0.01], (3, 1, 1))
    phase = PHASE * np.reshape([1, 2, np.nan], (3, 1, 1, 1))
    result = on_known_glass(result_of(intensity, phase, times=3, wavelengths_um=(0.6, 0.5, 0.4)))
    cells = measure(result, LABELS)
    assert cells["time"].tolist() == [0, 0, 1, 1, 2, 2] and cells["distrusted"].tolist() == [0, 0, 0, 0, 1, 1]
    np.testing.assert_allclose(cells["mean_opd_nm"][::2], [250, 500, np.nan], rtol=1e-5)
    assert [cells[f"absorbance_{name}"][0] for name in ("red", "green", "blue")] == pytest.approx([0, 1, 2])
    moving = measure(result, np.stack([LABELS, LABELS * (LABELS == 7), 0 * LABELS]), colour="red")
    assert moving["label"].tolist() == [7, 300, 7] and moving["mean_opd_nm"] == pytest.approx([300, 300, 600])


def test_a_mosaic_is_read_in_blocks_and_a_cell_across_them_counts_once():
    labels, read = discs((64, 2200), (30, 500), (30, 1024), (30, 2040)), []
    result = result_of(1, labels > 0)

    def note(block):
        read.append(block.size)
        return block

    levels = [da.from_array(level, (1, 1024, 1024)).map_blocks(note, meta=level[:0]) for level in result.levels]
    found = find_cells(replace(result, levels=levels), "opd", 40)
    cells = measure(replace(result, levels=levels), found)
    assert cells["x_um"] == pytest.approx([250, 512, 1020]) and isinstance(found, zarr.Array)
    assert cells["area_um2"] == pytest.approx([np.pi * 5**2] * 3, rel=0.06)
    assert max(read) <= 64 * 1024


@pytest.mark.parametrize("stained", [False, True])
def test_touching_cells_are_parted_and_specks_dropped(stained):
    inside = discs((120, 120), (30, 30), (30, 58), (85, 70), radius=16) > 0
    inside[100:103, 10:13] = True
    found = find_cells(result_of(1 - 0.6 * inside * stained, inside * (not stained)))
    assert found.max() == 3 and {found[30, 30], found[30, 58], found[85, 70]} == {1, 2, 3}


def test_empty_glass_has_no_cells():
    noise = 0.02 * np.random.default_rng(0).standard_normal((64, 64))
    assert measure(result_of(1 + noise, noise))["dry_mass_pg"].size == 0


def with_palette(path):
    picture = Image.fromarray(LABELS.clip(0, 255).astype(np.uint8))
    picture.putpalette(bytes(range(256)) * 3)
    picture.save(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("plain.tif", lambda path: tifffile.imwrite(path, LABELS)),
        ("floats.TIFF", lambda path: tifffile.imwrite(path, LABELS[None].astype(">f4"), compression="zlib")),
        ("deep.png", lambda path: Image.fromarray(LABELS).save(path)),
        ("palette.png", with_palette),
        ("array.npy", lambda path: np.save(path, LABELS)),
        ("store.zarr", lambda path: zarr.save_array(path, LABELS)),
    ],
)
def test_the_command_takes_labels_as_programs_save_them(saved, tmp_path, name, write):
    write(tmp_path / name)
    words = (
        "--labels",
        tmp_path / name,
        "-o",
        tmp_path / "cells.csv",
        "--increment",
        0.2,
        "--pixel",
        1,
        "--weigh-stained",
    )
    assert "2 cells, 1 cut by the edge" in command("measure", saved, *words).output
    first, _ = csv.DictReader((tmp_path / "cells.csv").read_text("utf-8-sig").splitlines())
    assert [first[key] for key in ("label", "area_um2", "dry_mass_pg")] == ["7", "200", "250"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--labels", "small.npy"), "The labels are 20 × 60, but the result is 40 × 60"),
        (("--labels", "shares.npy"), "whole numbers"),
        (("--labels", "objects.npy"), "objects.npy holds pickled Python objects"),
        (("--labels", "missing.tif"), "Cannot read missing.tif"),
        (("--labels", "small.npy", "--diameter", 5), "are for finding cells"),
        (("--threshold", 5), "by opd or by absorbance"),
        (("--increment", 180), "Protein has about 0.18"),
        (("--pixel", 500), "give it in µm"),
        (("--colour", "red"), "no colour 'red'"),
        (("--keep", "area=1:2"), "Choose from label, y_um, x_um, area_um2"),
        (("--keep", "area_um2=9:2"), "the least first"),
        (("--keep", "area_um2>2"), "as area_um2=30:60"),
        (("--without", "dust"), "clump, edge, distrusted, stained"),
        (("--by", "colour"), "auto, opd or absorbance"),
        (("--diameter", "nan"), "--diameter must be a finite number"),
        (("--outlines", "cells.png"), "End its name in"),
        (("--reuse",), "Measure it with --save first"),
        (("--reuse", "--labels", "small.npy"), "Leave one out"),
        (("--save", "--pixel", 0.4), "Leave out --pixel, or --save"),
        (("-o", "small.npy"), "End its name in .csv"),
        (("-o", "taken.csv"), "exists already"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(saved, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    for name, array in ("small", LABELS[:20]), ("shares", LABELS / 300), ("objects", LABELS.astype(object)):
        np.save(name, array)
    (tmp_path / "taken.csv").write_text("mine")
    outcome = command("measure", saved, "-o", "cells.csv", *words)
    assert outcome.exit_code == 1 and message in outcome.output
    assert [path.read_text() for path in tmp_path.glob("*.csv")] == ["mine"]


@pytest.mark.parametrize("name", ["r.ome.tif", "r.ome.zarr"])
def test_an_analysis_is_kept_measured_again_and_written_as_outlines(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    save_result(result_of(1, PHASE), name)
    words = "--by", "opd", "--threshold", 125, "--increment", 0.2, "--without", "edge,clump", "--keep", "area_um2=5:"
    first = command("measure", name, "--save", "-o", "first.csv", *words).output
    assert "1 of 2 cells kept (area_um2 from 5, without touches_edge, without clump)" in first
    assert "holds an analysis already" in command("measure", name, "--save").output
    again = command("measure", name, "--reuse", "-o", "again.csv", "--outlines", "a.geojson", "--outlines", "a.tif")
    assert "a threshold of 125 nm" in again.output
    assert (tmp_path / "again.csv").read_bytes() == (tmp_path / "first.csv").read_bytes()
    (feature,), written = json.loads((tmp_path / "a.geojson").read_text())["features"], tifffile.imread("a.tif")
    assert feature["geometry"]["type"] == "Polygon" and written[15, 20] and not written[35, 45]
    assert "is the input" in command("measure", name, "--labels", "a.tif", "--outlines", "a.tif", "--overwrite").output
    command("measure", name, "--reuse", "--keep", "all", "--increment", 0.1, "--save", "--overwrite")
    stored = open_result(name).analysis
    assert stored.kept["dry_mass_pg"] == pytest.approx(stored.kept["area_um2"] * stored.kept["mean_opd_nm"] / 100)
    assert len(stored.kept["label"]) == 2 and stored.finding.threshold == 125


@pytest.mark.parametrize("on_disk", [False, True])
def test_drawn_glass_is_levelled_and_saved(tmp_path, on_disk):
    y, x = np.indices((100, 1100))
    cell = np.hypot(y - 50, x - 1030) < 20
    result = result_of(0.8 * (1 - 0.5 * cell), 1.5 * cell - 2 + x / 1000)
    if on_disk:
        save_result(result, tmp_path / "before.ome.zarr")
        result = open_result(tmp_path / "before.ome.zarr")
    before, glass = np.array(result.phase), np.hypot(y - 50, x - 1030) > 35
    save_result(with_pixel_size(level_on_glass(result, glass), 0.4), tmp_path / "after.ome.tif")
    after = open_result(tmp_path / "after.ome.tif")
    np.testing.assert_allclose(after.phase, 1.5 * cell, atol=0.02)
    np.testing.assert_allclose(after.intensity, 1 - 0.5 * cell, atol=0.01)
    np.testing.assert_allclose(after.levels[1][1], 1.5 * cell[::2, ::2], atol=0.02)
    assert after.pixel_um == 0.4 and 0.9 < after.record.planes[0].glass.mask.mean() < 0.98
    np.testing.assert_array_equal(result.phase, before)
    with pytest.raises(FpmError, match="No glass is marked"):
        napari_fpm.level_on_glass(result, 0 * glass)


def test_a_binned_camera_marks_every_row_of_a_run_with_a_boolean_mask(tmp_path):
    frames, scale = simulated().frames, {"axes": "TYX", "PhysicalSizeX": 2 * SETUP.microscope.pixel_um}
    tifffile.imwrite(tmp_path / "a.ome.tif", frames, metadata=scale)
    tifffile.imwrite(tmp_path / "mask.tif", np.eye(frames.shape[1], dtype=bool))
    stack = napari_fpm.open_stack(tmp_path / "a.ome.tif", SETUP.with_frames(mask_file=str(tmp_path / "mask.tif")))
    result = napari_fpm.reconstruct(stack, **QUICK)
    with pytest.warns(UserWarning, match="the file records 3.25 µm"):
        table = measure(result, discs(result.phase.shape, (20, 20), (60, 60)))
    assert ["pixel size in doubt" in doubt for doubt in table["doubt"]] == [True, True]


def test_levelling_takes_no_unsolved_pixel_for_glass():
    phase = np.full((2, 1, 96, 160), 0.3)
    phase[0, :, :, 100:] = phase[1] = np.nan
    result = result_of(0 * phase + 0.8, phase, times=2)
    levelled = level_on_glass(result, np.ones((96, 160)))
    np.testing.assert_allclose(levelled.intensity, 0 * phase[:, 0] + 1, atol=1e-3)
    np.testing.assert_allclose(levelled.phase, 0 * phase[:, 0], atol=1e-3)
    assert [bool(entry.glass) for entry in levelled.record.planes] == [True, False]
    with pytest.raises(FpmError, match="where the result is NaN"):
        level_on_glass(result, np.indices((96, 160))[1] > 120)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems hold file names as Unicode")
def test_a_mask_in_a_latin_1_folder_serves_a_run(tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    tifffile.imwrite(folder / "mask.tif", np.eye(48, dtype=bool))
    stack = napari_fpm.stack_from_array(simulated().frames, SETUP.with_frames(mask_file=str(folder / "mask.tif")))
    napari_fpm.reconstruct(stack, output=tmp_path / "result.ome.zarr", **QUICK)
    setup = open_result(tmp_path / "result.ome.zarr").setup
    assert setup.frames.mask_file == str(folder / "mask.tif")
    with pytest.raises(FpmError, match="not UTF-8"):
        napari_fpm.save_setup(setup, tmp_path / "fpm.toml")
    napari_fpm.save_setup(setup, folder / "fpm.toml")

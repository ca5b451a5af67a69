"""Saved results: damaged, replaced, moved and shared."""

import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import zarr
from fpm_helpers import QUICK, cells, result_of, stack_of, write_stack

from napari_fpm import (
    FpmError,
    export,
    level_on_glass,
    open_result,
    open_stack,
    reconstruct,
    save_result,
    with_pixel_size,
)
from napari_fpm.core.region import Region

DATA = Path(__file__).parents[1] / "data"
NOISE = np.random.default_rng(0).random((40, 1100), np.float32)
in_both_formats = pytest.mark.parametrize("name", ["r.ome.tif", "r.ome.zarr"])


def saved(result, path):
    save_result(result, path)
    return open_result(path)


def as_format_2(path):
    for level in "01":
        zarr.open_array(path / level, mode="r+").attrs.clear()


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("chunk", ["0/c/1/0/1", "1/c/0/0/0"])
def test_a_zarr_with_a_chunk_missing_is_refused(tmp_path, chunk, released):
    early = saved(result_of(1, NOISE), path := tmp_path / "r.ome.zarr")
    (path / chunk).unlink()
    with pytest.raises(FpmError, match=f"chunk {chunk} is missing"):
        np.asarray(early.levels[int(chunk[0])])
    if released:
        as_format_2(path)
    with pytest.raises(FpmError, match=f"chunk {chunk} is missing"):
        open_result(path)


def test_chunks_of_failed_tiles_and_time_points_are_not_missing(tmp_path):
    phase = np.stack([NOISE, np.nan * NOISE])[:, None]
    series = result_of(phase, phase, times=2)
    series = replace(series, record=series.record.replace(planes=series.record.planes[:1]))
    save_result(series, path := tmp_path / "series.zarr")
    as_format_2(path)
    np.testing.assert_array_equal(open_result(path).phase, phase[:, 0])
    holed = np.where(np.arange(1100) < 1024, NOISE, np.nan)
    np.testing.assert_array_equal(saved(result_of(1, holed), tmp_path / "tile.zarr").phase, holed)


@pytest.mark.parametrize("damage", ["cut short", "zeroed", "empty"])
def test_a_damaged_chunk_is_named(tmp_path, damage):
    result, file = saved(result_of(1, NOISE), tmp_path / "r.zarr"), tmp_path / "r.zarr/0/c/1/0/0"
    data = file.read_bytes()
    file.write_bytes({"cut short": data[:900], "zeroed": data[:900] + bytes(50) + data[950:], "empty": b""}[damage])
    with pytest.raises(FpmError, match=r"chunk 0/c/1/0/0 .* damaged"):
        export(result, tmp_path / "p.png", "phase")
    assert not (tmp_path / "p.png").exists()


def test_a_released_chunk_that_is_cut_short_is_not_decoded(tmp_path):
    path = shutil.copytree(DATA / "result-1.ome.zarr", tmp_path / "r.zarr")
    (path / "0/c/1/0/0").write_bytes((path / "0/c/1/0/0").read_bytes()[:-200])
    with pytest.raises(FpmError, match=r"chunk 0/c/1/0/0 .* damaged"):
        np.asarray(open_result(path).phase)


def test_a_damaged_tile_is_named(tmp_path):
    save_result(result_of(1, NOISE), path := tmp_path / "r.ome.tif")
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[1].dataoffsets[2])
        file.write(bytes(64))
    with pytest.raises(FpmError, match=r"r.ome.tif: a part of picture 2 cannot be decoded"):
        export(open_result(path), tmp_path / "p.png", "phase")


@in_both_formats
def test_a_result_whose_file_was_saved_over_gives_its_own_pixels_or_none(tmp_path, name):
    first = saved(result_of(1, NOISE + 1), path := tmp_path / name)
    levelled = level_on_glass(first, np.ones(NOISE.shape))
    expected = np.asarray(levelled.phase)
    save_result(levelled, path, overwrite=True)
    np.testing.assert_array_equal(levelled.phase, expected)
    with pytest.raises(FpmError, match="has changed since it was opened"):
        np.asarray(first.phase)
    scaled = with_pixel_size(levelled, 0.4)
    save_result(result_of(1, NOISE), path, overwrite=True)
    with pytest.raises(FpmError, match="has changed since it was opened"):
        np.asarray(scaled.phase)


def test_results_carry_their_name_and_their_regions_origin(tmp_path):
    result = result_of(1, NOISE)
    layout = result.layout.replace(region=Region(10, 30, 20, 550))
    result = replace(result, record=result.record.replace(layout=layout, stack_name='a\x01<"&caf\udce9'))
    assert saved(result, tmp_path / "r.ome.tif").record.stack_name == result.record.stack_name
    export(open_result(tmp_path / "r.ome.tif"), tmp_path / "p.ome.tif")
    for name in "r.ome.tif", "p.ome.tif":
        image = ElementTree.fromstring(tifffile.tiffcomment(tmp_path / name)).find("{*}Image")
        origins = {(float(one.get("PositionY")), float(one.get("PositionX"))) for one in image.iterfind(".//{*}Plane")}
        assert (image.get("Name"), origins) == ('a_<"&café', {(10, 30)})
    save_result(result, tmp_path / "r.zarr")
    (multiscale,) = zarr.open_group(tmp_path / "r.zarr").attrs["ome"]["multiscales"]
    assert multiscale["name"] == 'a_<"&café'
    assert multiscale["datasets"][0]["coordinateTransformations"][1]["translation"] == [0, 10, 30]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "users" / "ada")
    return Path.home()


def made_from(folder):
    """A result whose record names files in this folder, wherever a record can."""
    result = result_of(1, NOISE[:8, :8])
    (entry,) = result.record.planes
    setup = entry.calibration.setup.with_frames(
        **{f"{kind}_file": str(folder / f"{kind}.tif") for kind in ("dark", "mask")}
    )
    record = result.record.replace(
        planes=[entry.replace(calibration=entry.calibration.replace(setup=setup, stated=setup))],
        options={"weights": str(folder / "mine.safetensors")},
        failures=[f"Time point 1: Cannot read {folder / 'stack.tif'}."],
    )
    return replace(result, record=record, raw_files=(folder / "stack.tif",))


def record_text(path):
    return (path / "zarr.json").read_text() if path.is_dir() else tifffile.tiffcomment(path)


@in_both_formats
def test_paths_are_relative_and_follow_the_result(home, name):
    save_result(made_from(home / "lab" / "raw"), home / "lab" / "results" / name)
    assert "../raw/stack.tif" in record_text(home / "lab" / "results" / name)
    assert "lab" not in record_text(home / "lab" / "results" / name).replace("label", "")
    moved = (home / "lab").rename(home / "archive")
    for result in open_result(moved / "results" / name), saved(open_result(moved / "results" / name), home / name):
        assert result.raw_files == (moved / "raw" / "stack.tif",)
        assert result.setup.frames.dark_file == str(moved / "raw" / "dark.tif")
        assert result.record.options["weights"] == str(moved / "raw" / "mine.safetensors")
        assert result.record.failures == ("Time point 1: Cannot read stack.tif.",)


@pytest.mark.parametrize(
    ("raw", "output"), [("users/ada/private", "public"), ("disk/ada/private", "disk/all"), ("private", "users/ada")]
)
def test_no_path_spells_out_the_users_folders(tmp_path, home, raw, output):
    result = saved(made_from(tmp_path / raw), path := tmp_path / output / "r.zarr")
    assert result.raw_files == ()
    assert "private" not in record_text(path) and "ada" not in record_text(path).replace("metadata", "")
    assert '"dark.tif"' in record_text(path)


def test_a_stored_path_that_is_not_relative_is_not_followed(tmp_path):
    save_result(made_from(tmp_path), path := tmp_path / "r.zarr")
    stored = json.loads(record_text(path))
    stored["attributes"]["napari_fpm"]["raw_files"] = ["/elsewhere/stack.tif"]
    (path / "zarr.json").write_text(json.dumps(stored))
    assert open_result(path).raw_files == (tmp_path / "stack.tif",)


@in_both_formats
def test_a_run_records_when_and_from_what_it_was_made(tmp_path, name):
    frames, before = cells(shape=(32, 32)).frames, datetime.now(UTC).replace(microsecond=0)
    stack = open_stack(write_stack(tmp_path / "raw", frames))
    reconstruct(stack, output=tmp_path / name, **QUICK)
    result = open_result(tmp_path / name)
    assert result.raw_files == (tmp_path / "raw" / "stack.tif",) and tmp_path.name not in record_text(result.path)
    assert before <= result.record.made <= datetime.now(UTC)
    assert result.record.is_of(stack_of(frames.astype(np.float64))) and not result.record.is_of(stack_of(frames + 1))


def test_a_released_results_windows_path_is_not_passed_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = result_of(1, NOISE[:8, :8])
    record = result.record.replace(options={"weights": r"Q:\Users\bob\mine.safetensors"})
    save_result(replace(result, record=record), tmp_path / "r.zarr")
    assert '"mine.safetensors"' in record_text(tmp_path / "r.zarr")

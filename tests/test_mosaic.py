"""Fields of several tiles: seams, files, resuming and clusters."""

import errno
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
import tifffile
import torch
import zarr
from fpm_helpers import SETUP, cells, field_of, psnr, stack_of, write_stack
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_fpm import FpmError, open_result, open_stack, pipeline, reconstruct, save_result
from napari_fpm.core.region import Region
from napari_fpm.job import Job
from napari_fpm.model.events import TilePreview
from napari_fpm.mosaic import first_look, schedule
from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.plan import plan_tiles
from napari_fpm.mosaic.solver import TileSolver
from napari_fpm.progress import Note, Progress

BOARD = SETUP.with_illumination(rows=5, columns=5, height_mm=52)
SHAPE = 291, 577  # six tiles, and two pyramid levels
FAST = {"method": "epie", "iterations": 3, "threads": 1}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    return open_stack(write_stack(tmp_path_factory.mktemp("field"), cells(BOARD, SHAPE).frames, BOARD))


@pytest.fixture(scope="module")
def whole(stack):
    return reconstruct(stack, calibrate=False)


@pytest.fixture(scope="module")
def fast(stack, whole):
    return reconstruct(stack, calibration=whole.calibration, **FAST)


@pytest.fixture
def job(stack, whole, tmp_path):
    return Job(
        (stack,),
        "epie",
        {"iterations": 3},
        None,
        tmp_path / "out.ome.zarr",
        calibrations=(whole.calibration,),
        threads=1,
    )


def assert_same(result, expected):
    np.testing.assert_allclose(result.levels[0], expected.levels[0], atol=1e-3)


def stop_after_two_tiles(job):
    with closing(pipeline.run(job)) as events:
        next(
            event
            for event in events
            if isinstance(event, Progress) and event.stage == "Solving tiles" and event.done >= 2
        )


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(16, 900), st.integers(16, 900), st.integers(0, 60), st.integers(1, 2))
def test_blending_weights_sum_to_one_at_any_size(height, width, blur, binning):
    plan = plan_tiles(Region(5, 7, height, width), 1, blur, binning)
    total = np.zeros(plan.shape)
    for tile in plan.tiles:
        assert plan.blending_weights(tile).min() > -1e-6
        total[plan.in_result(tile).slices] += plan.blending_weights(tile)
    np.testing.assert_allclose(total, 1, atol=1e-5)


def test_a_mosaic_shows_no_seam(whole):
    truth, upsampling = cells(BOARD, SHAPE).truth, whole.layout.upsampling
    assert len(whole.residual.by_tile) == 6
    assert np.greater(psnr(whole, truth), (35, 20)).all()
    count = np.zeros(truth.shape)
    for tile in whole.residual.by_tile:
        count[tile.region.scaled(upsampling).slices] += 1
    error = np.angle(field_of(whole) * truth.conj())
    for size in np.abs(whole.intensity - np.abs(truth) ** 2), np.hypot(*np.gradient(error)):
        assert size[count > 1].mean() < 1.25 * size[count == 1].mean()
    assert np.abs(np.diff(whole.phase, axis=1)).max() < np.pi


def test_a_region_lies_where_it_was_cut(stack, whole):
    region = Region(40, 230, 50, 61)
    result = reconstruct(stack, region=region, calibration=whole.calibration)
    assert np.abs(result.intensity - whole.intensity[region.scaled(result.layout.upsampling).slices]).mean() < 0.015
    assert result.layout.origin_um == pytest.approx((40 * 1.625, 230 * 1.625))


def test_zarr_is_valid_ngff_at_the_right_scale(job, fast):
    from napari_ome_zarr import napari_get_reader
    from ome_zarr_models.v05.image import Image

    *_, result = pipeline.run(job)
    assert_same(result, fast)
    Image.from_zarr(zarr.open_group(job.output, mode="r"))
    data, metadata, _ = napari_get_reader(str(job.output))(str(job.output))[0]
    assert metadata["scale"][-2:] == pytest.approx([result.pixel_um] * 2)
    assert len(data) == 2
    np.testing.assert_allclose(result.levels[1][0, 0, 0], fast.intensity[:2, :2].mean(), atol=1e-3)
    assert [path.name for path in job.output.parent.iterdir()] == ["out.ome.zarr"]


@pytest.mark.parametrize("name", ["a & b.ome.tif" if sys.platform == "win32" else "a <&> b.ome.tif", "b.ome.zarr"])
def test_a_saved_result_reopens_whole(name, fast, tmp_path):
    result = replace(fast, record=fast.record.replace(stack_name='</Image> & "µ"'))
    save_result(result, tmp_path / name)
    again = open_result(tmp_path / name)
    assert again.record == result.record
    for found, expected in zip(again.levels, fast.levels, strict=True):
        np.testing.assert_array_equal(found, expected)
    if name.endswith("tif"):
        with tifffile.TiffFile(tmp_path / name) as tiff:
            pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
            assert (tiff.series[0].axes, len(tiff.series[0].levels)) == ("CYX", 2)
        assert [channel["Name"] for channel in pixels["Channel"]] == ["intensity", "phase"]
        assert pixels["PhysicalSizeX"] == pytest.approx(fast.pixel_um)


def test_a_cancelled_run_continues_to_the_same_result(job, fast):
    stop_after_two_tiles(job)
    assert not [thread for thread in threading.enumerate() if "napari-fpm" in thread.name]
    assert not job.output.exists()
    assert (job.output.with_name("out.ome.zarr.partial") / "UNFINISHED.txt").exists()
    events = list(pipeline.run(job))
    assert any(isinstance(event, Note) and "Continuing" in event.text for event in events)
    assert_same(events[-1], fast)


def test_a_killed_command_continues_to_the_same_result(stack, tmp_path):
    command = [sys.executable, "-m", "napari_fpm.cli", "reconstruct", stack.path, "-o", tmp_path / "out.ome.tif"]
    process = subprocess.Popen([*command, "--method=epie", "--iterations=25", "--no-calibrate", "--threads=1"])
    while process.poll() is None and not list(tmp_path.rglob("tiles/*/*.npy")):
        time.sleep(0.02)
    process.kill()
    process.wait()
    assert not (tmp_path / "out.ome.tif").exists()
    options = {"method": "epie", "iterations": 25, "calibrate": False}
    assert_same(reconstruct(stack, output=tmp_path / "out.ome.tif", **options), reconstruct(stack, **options))


def test_a_full_disk_loses_nothing(job, fast, monkeypatch):
    save = Checkpoints.save

    def until_full(self, *arguments):
        if len(list(self.folder.glob("*.npy"))) >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(FpmError, match="No space left"):
        patch.setattr(Checkpoints, "save", until_full)
        list(pipeline.run(job))
    events = list(pipeline.run(job))
    assert Note("Continuing an unfinished run, with 3 tiles solved.") in events
    assert_same(events[-1], fast)


def test_too_little_room_is_refused_before_starting(job, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(FpmError, match=r"has room for 1\.0 MB"):
        list(pipeline.run(job))
    assert not list(job.output.parent.iterdir())


def test_a_result_too_large_for_memory_asks_for_a_file():
    with pytest.raises(FpmError, match="Choose an output file"):
        reconstruct(stack_of(da.zeros((25, 6000, 6000), dtype="u2"), BOARD))


def test_other_work_is_never_overwritten_or_mixed_in(job, stack, fast):
    stop_after_two_tiles(replace(job, options={"iterations": 40}))
    with pytest.raises(FpmError, match="other input or settings"):
        list(pipeline.run(job))
    *_, result = pipeline.run(replace(job, overwrite=True))
    assert_same(result, fast)
    with pytest.raises(FpmError, match="exists already"):
        list(pipeline.run(job))
    with pytest.raises(FpmError, match="is the input"):
        list(pipeline.run(replace(job, output=stack.path, overwrite=True)))


def test_a_failed_tile_is_reported_by_position(job, monkeypatch, caplog):
    solve = TileSolver._solve

    def failing(self, batch):
        return 1 / 0 if batch[0][:2] == (0, 0) else solve(self, batch)

    monkeypatch.setattr(TileSolver, "_solve", failing)
    *_, result = pipeline.run(job)
    assert re.search(r"1 of 6 tiles \(rows 0:\d+, columns 0:\d+\).*ZeroDivisionError", result.record.warnings[0])
    assert "in failing" in caplog.text


def test_mps_is_driven_by_one_thread(job, monkeypatch):
    threads = set()

    def failing(self, _):
        if self.device == "mps":  # and not the second attempt, on the CPU
            threads.add(threading.get_ident())
            time.sleep(0.05)
        raise RuntimeError

    for module in pipeline, schedule:
        monkeypatch.setattr(module, "pick_device", lambda _: torch.device("mps"))
    monkeypatch.setattr(TileSolver, "batch_size", lambda *_: 1)
    monkeypatch.setattr(TileSolver, "_solve", failing)
    with pytest.raises(FpmError):
        list(pipeline.run(replace(job, threads=4)))
    assert len(threads) == 1


def test_a_batch_shrinks_when_memory_runs_out(job, fast, monkeypatch):
    solve, sizes = TileSolver._solve, []

    def cramped(self, batch):
        sizes.append(len(batch))
        if len(batch) > 2:
            raise MemoryError
        solve(self, batch)

    monkeypatch.setattr(TileSolver, "_solve", cramped)
    monkeypatch.setattr(TileSolver, "batch_size", lambda *_: 6)
    *_, result = pipeline.run(job)
    assert sizes == [6, 3, 1, 2, 3, 1, 2]
    assert_same(result, fast)


def test_tiles_come_nearest_the_view_first_and_frames_are_decoded_once(job):
    reads = []
    frames = job.stacks[0].frames.map_blocks(
        lambda block: reads.append(len(block)) or block, meta=np.empty((0, 0, 0), "u2")
    )
    events = pipeline.run(
        replace(job, stacks=(replace(job.stacks[0], frames=frames),), previews=True, look_at=(200, 350))
    )
    places = list(dict.fromkeys(event.place for event in events if isinstance(event, TilePreview)))
    distances = [np.hypot(*(np.divide(place.center, 3) - (200, 350))) for place in places]
    assert len(places) == 6
    assert distances == sorted(distances)
    # The first look reads its part before any frame is decoded, and the record's digest reads parts of two frames.
    assert sum(reads) == 25 + first_look.FRAMES + 2


def test_frames_stored_last_are_decoded_band_by_band(stack, whole, fast):
    banded = replace(stack, frames=da.from_array(np.asarray(stack.frames), (-1, 37, 100)))
    assert_same(reconstruct(banded, calibration=whole.calibration, **FAST), fast)


def test_a_cluster_survives_the_loss_of_a_worker(job, fast, monkeypatch):
    import psutil
    from distributed import Client, LocalCluster

    with (
        LocalCluster(2, 1, processes=True, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        victims = [next(iter(client.run(lambda: psutil.Process().pid).values()))]
        monkeypatch.setattr(pipeline, "pick_device", None)  # the workers pick their own
        for event in pipeline.run(replace(job, scheduler=cluster.scheduler_address)):
            if victims and isinstance(event, Progress) and event.stage == "Solving tiles" and event.done:
                psutil.Process(victims.pop()).kill()
    assert not victims
    assert_same(event, fast)
    assert json.loads((job.output / "zarr.json").read_text())["attributes"]["ome"]["version"] == "0.5"

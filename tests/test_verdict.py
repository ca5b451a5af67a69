"""A run warns when its result should be distrusted, says where and why, and is otherwise silent."""

from dataclasses import replace

import numpy as np
import pytest
from fpm_helpers import SETUP, cells, on_glass, stack_of

from napari_fpm import open_result, pipeline, reconstruct
from napari_fpm.job import Job
from napari_fpm.model.setup import HalfBoard
from napari_fpm.quality import doubts
from napari_fpm.simulation import specimens
from napari_fpm.simulation.camera import Camera, simulate

SHAPE = 64, 64


@pytest.mark.filterwarnings("error::UserWarning")
def test_noise_alone_is_no_reason_to_doubt():
    dim = simulate(SETUP, specimens.tissue, SHAPE, Camera(photons=300, read_noise=3))
    result = reconstruct(stack_of(dim.frames))
    assert result.residual.overall > 0.05
    assert [tile.doubt for tile in result.residual.by_tile] == [""]


def test_a_wrong_board_is_doubted_though_its_residual_is_low():
    frames = cells(SETUP.with_illumination(mirrored=True).with_microscope(defocus_um=60), SHAPE).frames
    with pytest.warns(UserWarning, match="Distrust the result everywhere"):
        assert reconstruct(stack_of(frames), calibrate=False).residual.overall < 0.2


def test_the_doubted_tile_is_named_and_kept_in_the_file(tmp_path):
    frames = cells(shape=(40, 420)).frames.copy()
    for frame, shift in zip(frames, np.random.default_rng(0).integers(0, 40, 49), strict=True):
        frame[:, 240:] = np.roll(frame[:, 240:], shift, 0)
    with pytest.warns(UserWarning, match=r"in 1 of 2 tiles .*columns \d+:420"):
        reconstruct(stack_of(frames), calibrate=False, output=tmp_path / "half.ome.tif")
    assert [bool(tile.doubt) for tile in open_result(tmp_path / "half.ome.tif").residual.by_tile] == [False, True]


def test_heavy_saturation_is_named():
    with pytest.warns(UserWarning, match="heavily saturated"):
        reconstruct(stack_of(np.minimum(cells(shape=SHAPE).frames, 9000)), calibrate=False)


def test_a_clipped_black_level_is_named():
    with pytest.warns(UserWarning, match="black level"):
        reconstruct(stack_of(np.maximum(cells(shape=SHAPE).frames, 400) - 400))


def test_a_wrong_pixel_size_is_named():
    with pytest.warns(UserWarning, match=r"pixel size is probably wrong.*magnification of (3\.9|4\.0)"):
        reconstruct(stack_of(cells(shape=SHAPE).frames, SETUP.with_microscope(magnification=5)))


HALVES = SETUP.replace(illumination=HalfBoard(outer_na=0.1))


def test_a_small_region_is_judged_on_few_pixels_and_a_tiny_one_is_not_trusted():
    frames = cells(HALVES, SHAPE).frames
    unrelated = np.stack([np.rot90(frame, n) for n, frame in enumerate(frames)])
    assert not reconstruct(stack_of(frames, HALVES), calibrate=False, threads=1).record.warnings
    with pytest.warns(UserWarning, match="Distrust the result everywhere"):
        reconstruct(stack_of(unrelated, HALVES), calibrate=False, threads=1)
    with pytest.warns(UserWarning, match="could not be checked"):
        reconstruct(stack_of(frames, HALVES), region=(0, 0, 16, 16), calibrate=False, threads=1)


def test_detail_beyond_the_stated_cutoff_names_the_pixel_size():
    frames = cells(HALVES, (128, 128)).frames
    with pytest.warns(
        UserWarning, match=r"pixel size is probably wrong.*at least 1\.[0-6]\d* µm on the sample, not 0.406"
    ):
        reconstruct(stack_of(frames, HALVES.with_microscope(magnification=16)), calibrate=False, threads=1)


def test_slices_keep_the_warnings_of_the_picture_in_focus(monkeypatch):
    monkeypatch.setattr(doubts, "LARGE_SD_SHARE", 0)
    options = {"iterations": 1, "slice_count": 2}
    job = Job((stack_of(on_glass().frames),), "multislice", options, calibrate=False, threads=1)
    *_, in_focus = pipeline.run(replace(job, previews=True))
    *_, sliced = pipeline.run(replace(job, slices=True))
    assert any(doubts.UNCERTAIN in warning for warning in in_focus.record.warnings)
    assert in_focus.record.warnings == in_focus.slices.record.warnings == sliced.record.warnings

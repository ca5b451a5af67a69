"""A tile that cannot be solved costs only itself, and a time point that cannot costs no other."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from fpm_helpers import QUICK, SETUP, on_glass, stack_of

from napari_fpm import measure, open_result, pipeline, reconstruct
from napari_fpm.measuring.doubts import SEPARATOR
from napari_fpm.model.result import Plane
from napari_fpm.model.stack import COLOURS
from napari_fpm.mosaic.solver import TileSolver
from napari_fpm.quality.prediction import predict_frame

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BOARD = SETUP.with_illumination(rows=5, columns=5, height_mm=45)
SHAPE = 40, 720  # three tiles in a row


@pytest.fixture(scope="module")
def stack():
    return stack_of(on_glass(BOARD, SHAPE).frames, BOARD)


@pytest.fixture(scope="module")
def whole(stack):
    return reconstruct(stack, **QUICK)


def fail_where(monkeypatch, fails):
    solve = TileSolver._solve

    def failing(self, batch):
        return 1 / 0 if fails(self.plane, self.plan.tiles.index(batch[0])) else solve(self, batch)

    monkeypatch.setattr(TileSolver, "_solve", failing)


def columns_of(result, number):
    return result.residual.by_tile[number].region.scaled(result.layout.upsampling).slices[1]


def assert_only_this_tile_is_lost(intensity, phase, whole, number):
    lost, others = columns_of(whole, number), np.ones(whole.phase.shape[1], bool)
    others[lost] = False
    for found, expected in (intensity, whole.intensity), (phase, whole.phase):
        found = np.asarray(found)
        assert np.isnan(found[:, lost]).mean() > 0.7
        assert np.sqrt(np.mean((found - expected)[:, others] ** 2)) < 0.02
    assert np.nanmin(np.median(np.asarray(intensity), 0)) > 0.8  # the neighbours do not fade towards the hole


@pytest.mark.parametrize("number", [0, 1])
def test_the_rest_of_a_series_is_delivered_stitched_and_level(stack, whole, number, monkeypatch, tmp_path):
    fail_where(monkeypatch, lambda plane, tile: (plane.time, tile) == (1, number))
    with pytest.warns(UserWarning, match="Time point 1: Distrust the result in 1 of 3 tiles.*could not be solved"):
        reconstruct([stack, replace(stack, time_index=1)], output=tmp_path / "out.ome.zarr", **QUICK)
    result = open_result(tmp_path / "out.ome.zarr")
    np.testing.assert_allclose(result.phase[0], whole.phase, atol=1e-3)
    assert_only_this_tile_is_lost(result.intensity[1], result.phase[1], whole, number)
    glass, lost = result.record.planes[1].glass, columns_of(whole, number)
    assert not glass.mask[:, int((lost.start + lost.stop) / 2 / glass.block_px)].any()
    assert np.isfinite(predict_frame(result, stack, 12, plane=1).predicted).all()

    labels = np.zeros(whole.phase.shape, int)
    for label, columns in enumerate((lost, columns_of(whole, 2)), 1):
        labels[20:40, (columns.start + columns.stop) // 2 :][:, :20] = label
    # A label on the glass may weigh less than nothing, and four sweeps leave all heights uncertain.
    expected = {"", "negative mass", "uncertain heights"}
    doubts = [set(doubt.split(SEPARATOR)) - expected for doubt in measure(result, labels)["doubt"]]
    assert list(map(bool, doubts)) == [False, False, True, False]


def test_a_fully_masked_tile_is_named_and_all_of_a_wide_mask_is_nan(stack, whole, tmp_path):
    mask = np.zeros(SHAPE, "u1")
    mask[:, :400] = mask[10:13, 600:603] = 1  # all of the first tile, most of the second, and a speck
    tifffile.imwrite(tmp_path / "mask.tif", mask)
    masked = replace(stack, setup=BOARD.with_frames(mask_file=str(tmp_path / "mask.tif")))
    with pytest.warns(UserWarning, match="in 1 of 3 tiles.*masked"):
        result = reconstruct(masked, **QUICK)
    edge = 400 * result.layout.upsampling
    for found, expected in (result.intensity, whole.intensity), (result.phase, whole.phase):
        assert np.isnan(found[:, :edge]).all() and np.isfinite(found[:, edge:]).all()
        assert np.sqrt(np.mean((found - expected)[:, edge + 30 :] ** 2)) < 0.02
    assert result.record.planes[0].glass


def test_colours_are_registered_on_the_tiles_that_they_share(stack, whole, monkeypatch):
    fail_where(monkeypatch, lambda plane, tile: (plane.colour, tile) == (1, 0))
    result = reconstruct([replace(stack, colour=colour) for colour in COLOURS[:2]], **QUICK)
    np.testing.assert_allclose(result.phase[0], whole.phase, atol=0.01)
    assert_only_this_tile_is_lost(result.intensity[1], result.phase[1], whole, 0)


def test_a_failed_tile_is_told_at_any_depth(stack, monkeypatch):
    fail_where(monkeypatch, lambda plane, tile: (plane.depth, tile) == (1, 0))
    with pytest.warns(UserWarning, match="could not be solved"):
        reconstruct(stack, defocus_um=(0, 30), **QUICK | {"iterations": 1})


def test_a_time_point_that_fails_whole_or_by_a_bug_costs_no_other(monkeypatch):
    small, calibration_of = stack_of(on_glass(BOARD).frames, BOARD), pipeline.calibration_of
    fail_where(monkeypatch, lambda plane, _: plane.time == 0)
    monkeypatch.setattr(
        pipeline,
        "calibration_of",
        lambda stack, *rest: 1 / 0 if stack.time_index == 2 else calibration_of(stack, *rest),
    )
    result = reconstruct([replace(small, time_index=n) for n in range(3)], **QUICK)
    assert [entry.plane for entry in result.record.planes] == [Plane(1)]
    assert np.isnan(result.phase).mean((1, 2)).tolist() == [1, 0, 1]
    assert [failure[:12] for failure in result.record.failures] == ["Time point 0", "Time point 2"]

"""Each acquisition has its own focus and light, and a focus that the user trusts stays where it is."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from fpm_helpers import SETUP, cells, psnr, stack_of, write_stack
from typer.testing import CliRunner

from napari_fpm import FpmError, calibrate, open_result, open_stack, reconstruct
from napari_fpm.cli import app
from napari_fpm.methods import epie

FAR = cells(SETUP.with_microscope(defocus_um=100), seed=4)
EXPOSURES = np.linspace(1, 2, 49)
DIM_FRAMES = (FAR.frames - 100.0) * EXPOSURES[:, None, None] / 3 + 100
DIM_SETUP = SETUP.with_frames(exposures_ms=EXPOSURES.tolist())


@pytest.fixture(scope="module")
def first():
    return calibrate(stack_of(cells().frames))


def assert_its_own(intensity, calibration):
    assert calibration.setup.microscope.defocus_um == pytest.approx(100, abs=4)
    assert calibration.setup.frames == DIM_SETUP.frames
    assert np.mean(intensity) == pytest.approx(np.mean(np.abs(FAR.truth) ** 2), rel=0.1)


def test_another_stacks_calibration_gives_only_the_microscope(first):
    result = reconstruct(stack_of(DIM_FRAMES, DIM_SETUP), calibration=first)
    assert_its_own(result.intensity, result.calibration)
    assert result.setup.illumination == first.setup.illumination
    assert psnr(result, FAR.truth)[0] > 33


def test_a_calibration_serves_its_own_frames_as_it_is_wherever_they_are_stored(first, tmp_path):
    odd = first.replace(setup=first.setup.with_microscope(defocus_um=7))
    stack = open_stack(write_stack(tmp_path, cells().frames))
    assert reconstruct(stack, "epie", iterations=1, calibration=odd, region=(0, 0, 20, 20)).calibration == odd


def test_time_points_have_their_own_focus_and_light_and_an_empty_one_costs_no_other():
    stacks = stack_of(0 * DIM_FRAMES), stack_of(cells().frames), stack_of(DIM_FRAMES, DIM_SETUP)
    with pytest.warns(UserWarning, match="Time point 0: The frames are empty"):
        result = reconstruct([replace(stack, time_index=n) for n, stack in enumerate(stacks)], "epie", iterations=5)
    assert np.isnan(result.intensity[0]).all()
    assert_its_own(result.intensity[2], result.record.planes[-1].calibration)


def test_a_batchs_inputs_have_their_own_focus_and_light(tmp_path):
    inputs = write_stack(tmp_path / "a", cells().frames), write_stack(tmp_path / "b", FAR.frames / 3)
    CliRunner().invoke(app, ["reconstruct", *map(str, inputs), "-o", str(tmp_path / "out")], catch_exceptions=False)
    assert open_result(tmp_path / "out/b-stack.ome.tif").setup.microscope.defocus_um == pytest.approx(100, abs=4)
    intensity = tifffile.imread(tmp_path / "out/b-stack.ome.tif")[0]
    assert intensity.mean() == pytest.approx(np.mean(np.abs(FAR.truth) ** 2), rel=0.1)


@pytest.mark.parametrize("start", ["auto", "cdip-lo"])
def test_a_focus_set_by_hand_stays_whatever_the_start(start, first):
    result = reconstruct(
        stack_of(cells().frames), "gradient", start=start, iterations=3, defocus_um=9, calibration=first
    )
    assert result.residual.by_tile[0].aberrations[0] == 9


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["auto", "epie"])
def test_without_calibration_the_focus_stays_and_no_agreement_is_claimed(method):
    result = reconstruct(stack_of(cells().frames, SETUP.with_microscope(defocus_um=12)), method, calibrate=False)
    assert result.setup.microscope.defocus_um == 12
    assert result.residual.by_tile[0].aberrations[0] == pytest.approx(12, abs=0.5 * (method == "epie"))
    assert "agree" not in " ".join(result.calibration.summary)


def test_a_run_that_diverged_fails_and_writes_nothing(first, tmp_path, monkeypatch):
    sweep = epie.sweep
    monkeypatch.setattr(epie, "sweep", lambda *arguments: sweep(*arguments[:-1], 4 * arguments[-1]))
    with pytest.raises(FpmError, match="solver diverged"):
        reconstruct(stack_of(cells().frames), "epie", iterations=2, calibration=first, output=tmp_path / "out.ome.tif")
    assert not list(tmp_path.iterdir())

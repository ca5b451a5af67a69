"""What makes a run quick must leave it right: wider pixels, the first look, limits, the forecast and the progress."""

import numpy as np
import pytest
from fpm_helpers import QUICK, SETUP, cells, on_glass, phase_error, psnr, stack_of
from scipy import ndimage

from napari_fpm import FpmError, pipeline, reconstruct
from napari_fpm.frames.coarsening import coarsened
from napari_fpm.job import Job
from napari_fpm.model.events import Calibrated, FirstLook
from napari_fpm.progress import Progress
from napari_fpm.runs import forecast, pace


def test_wider_pixels_keep_the_band_and_mark_what_is_unknown():
    y, x = np.indices((60, 50))
    frames = np.float32([2 + np.cos(0.9 * x + 0.3) * np.sin(0.5 * y)] * 2)
    frames[1, 28:34, 28:34] = np.nan
    coarse, saturated = coarsened(frames, frames > 2.9, 1.5)
    y, x = 1.5 * np.indices(coarse.shape[1:])
    assert np.abs(coarse[0] - 2 - np.cos(0.9 * x + 0.3) * np.sin(0.5 * y)).max() < 0.03
    assert np.isnan(coarse[1, 20, 20])
    assert 9 <= np.isnan(coarse).sum() <= 30
    assert coarse[0][saturated[0]].min() > 2.4


def test_oversampled_frames_give_the_same_specimen_on_the_same_pixels():
    setup = SETUP.with_microscope(magnification=9.5, defocus_um=10)
    assert setup.coarsening == 1.75
    simulation = cells(setup, (101, 90))
    result = reconstruct(stack_of(simulation.frames, setup), calibrate=False, threads=1)
    assert result.phase.shape == simulation.truth.shape
    assert psnr(result, simulation.truth)[0] > 33
    assert phase_error(result, simulation.truth) < 0.06


def test_a_first_look_comes_before_calibration_and_the_bar_then_moves():
    simulation = on_glass()
    events = list(pipeline.run(Job((stack_of(simulation.frames),), previews=True, threads=1)))
    kinds = [type(event) for event in events]
    assert kinds.index(FirstLook) < kinds.index(Calibrated)
    phase = events[kinds.index(FirstLook)].tile.image[1]
    truth = np.angle(simulation.truth)
    # It is linear in the bright frames, which hold no period over λ / (NA − their LEDs' NA): 31 µm, or 57 pixels, here.
    # So it correlates with the whole truth by only 0.67, and with the detail that they do hold by 0.92.
    detail = [(picture - ndimage.gaussian_filter(picture, 8)).ravel() for picture in (phase, truth)]
    assert np.corrcoef(*detail)[0, 1] > 0.85
    assert np.corrcoef(phase.ravel(), truth.ravel())[0, 1] > 0.6
    steps = {
        event.done for event in events[: kinds.index(Calibrated)] if isinstance(event, Progress) and event.total == 100
    }
    assert len(steps) > 5
    last = [event for event in events if isinstance(event, Progress) and event.stage == "Stitching"][-1]
    assert last.done == last.total > 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"defocus_um": 5000}, "misses frames of 48"),
        ({"magnification": 1000}, "Check the magnification"),
        ({"magnification": 0.5}, "times as wide"),
    ],
)
def test_absurd_optics_are_refused(change, cause):
    with pytest.raises(FpmError, match=cause):
        reconstruct(stack_of(cells().frames, SETUP.with_microscope(**change)), **QUICK)


def test_the_forecast_learns_from_runs_and_outlives_a_damaged_record(tmp_path, monkeypatch):
    monkeypatch.setenv(pace.FOLDER_VARIABLE, str(tmp_path))
    job = Job((stack_of(np.zeros((49, 900, 900), np.uint8)),), threads=1)
    first = forecast.forecast(job).seconds
    forecast.learn(job, 30.0, 500.0)
    assert forecast.forecast(job).seconds == pytest.approx(530)
    (tmp_path / "pace.json").write_text("[1, {")
    assert forecast.forecast(job).seconds == pytest.approx(first)

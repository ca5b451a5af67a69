"""Each continuous unknown of calibration is recovered, at sizes that no list of faults names."""

import numpy as np
import pytest
import torch
from fpm_helpers import SETUP, cells, on_glass, stack_of
from scipy import ndimage

from napari_fpm import calibrate, reconstruct
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.inverse.objective import Objective
from napari_fpm.methods.focus import refocused
from napari_fpm.model.geometry import illumination_na
from napari_fpm.physics.thin import ThinSample

SHAPE = 64, 64
TIME = np.linspace(-0.5, 0.5, 49)


def light(setup=SETUP):
    return np.maximum(cells(setup, SHAPE).frames - 100.0, 0)


def found_in(frames, stated=SETUP):
    return calibrate(stack_of(frames, stated), threads=1)


@pytest.mark.parametrize(
    "curve", [lambda x: x ** (1 / 1.45), lambda x: x / (1 + 1.5 * x)], ids=["a gamma of 1.45", "a shoulder"]
)
def test_any_smooth_curve(curve):
    frames, truth = np.maximum(cells(SETUP, (96, 96)).frames - 100.0, 0), cells(SETUP, (96, 96)).truth
    result = reconstruct(stack_of(60 + 4000 * curve(frames / frames.max())), threads=1)
    assert any("not a standard one" in line for line in result.calibration.corrections)
    for found, true in (result.phase, np.angle(truth)), (np.log(result.intensity), np.log(abs(truth) ** 2)):
        assert np.polyfit(true.ravel(), found.ravel(), 1)[0] == pytest.approx(1, abs=0.1)


PATHS = {
    "jitter": np.random.default_rng(0).normal(0, 0.5, (49, 2)),
    "a knock": np.outer(TIME > 0.1, [1.8, -1.2]),
    "a drift that a raster hides": np.outer(TIME, [0, 2]),
}


@pytest.mark.parametrize("name", PATHS)
def test_each_frames_shift(name):
    padded, path = np.pad(light(), ((0, 0), (16, 16), (16, 16)), "reflect"), PATHS[name]
    moved = [ndimage.fourier_shift(np.fft.fft2(frame), xy[::-1]) for frame, xy in zip(padded, path, strict=True)]
    found = found_in(np.fft.ifft2(moved).real[:, 16:-16, 16:-16] + 100)
    assert (np.array(found.shifts)[:, :2] - path).std(0).max() < 0.2
    assert any("drifts or shakes" in line for line in found.corrections)


def test_a_focus_that_drifts():
    rows_um = np.linspace(-20, 20, 7)
    frames = np.concatenate([light(SETUP.focused(um))[7 * row :][:7] for row, um in enumerate(rows_um)])
    found = found_in(frames + 100)
    assert (np.array(found.shifts)[:, 2] - rows_um.repeat(7)).std() < 4


@pytest.mark.parametrize("stop_na", [(0.02, -0.025, 0.095, 0.01), (-0.035, 0.0, 0.12, 0.02)])
def test_a_second_stop_of_any_size(stop_na):
    def passed(setup):
        """Around the middle of what passes, since the axis is not known."""
        x, y, radius, edge = setup.microscope.stop_na
        places = np.add.outer(1j * np.linspace(-0.15, 0.15, 121), np.linspace(-0.15, 0.15, 121))
        share = np.clip((radius - abs(places - complex(x, y))) / edge + 0.5, 0, 1)
        share *= abs(places) < setup.microscope.objective_na
        return ndimage.shift(share, 60 - np.array(ndimage.center_of_mass(share)), order=1)

    true = SETUP.with_microscope(stop_offset_na=stop_na[:2], stop_radius_na=stop_na[2], stop_edge_na=stop_na[3])
    found = found_in(cells(true, SHAPE).frames).setup
    # The pupil and the angles can grow together almost unseen, and 4% in size is 8% in area.
    assert np.abs(passed(found) - passed(true)).sum() < 0.1 * passed(true).sum()


@pytest.mark.parametrize("power", [0, 8])
def test_the_falloff(power):
    wide = SETUP.with_microscope(objective_na=0.25, magnification=10).with_illumination(height_mm=28)
    cosines = np.sqrt(1 - (illumination_na(wide) ** 2).sum(1))
    found = found_in(light(wide) * cosines[:, None, None] ** power + 100, wide)
    gains = np.array(found.response.gains)
    assert np.polyfit(np.log(cosines), np.log(gains), 1)[0] == pytest.approx(power, abs=2)


def test_the_waves_curvature():
    found = found_in(cells(SETUP.with_microscope(pupil_shift_na_per_mm=0.03), (96, 96)).frames)
    assert found.setup.microscope.pupil_shift_na_per_mm == pytest.approx(0.03, abs=0.008)


@pytest.mark.parametrize("depths", [-0.8, 0, 0.4])
def test_a_small_tile_searches_for_a_focus_that_is_far_off(depths):
    true_um = depths * SETUP.microscope.depth_of_field_um
    frames = on_glass(SETUP.focused(true_um), (48, 48), height_rad=3.0).frames
    physics = ThinSample.at(SETUP, (48, 48), [np.zeros(2)], 6)
    light = torch.tensor(frames / np.median(frames[24]), dtype=torch.float32)[None]
    found = refocused(Objective(physics, Measurements.of(light, 1e-3)))
    assert found.physics.pupil.aberrations[0, 0] == pytest.approx(true_um, abs=1)

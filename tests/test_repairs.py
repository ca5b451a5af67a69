"""What the frames show to have happened to them is repaired, and listed."""

from functools import cache

import numpy as np
import pytest
import tifffile
from fpm_helpers import SETUP, cells, psnr, stack_of
from scipy import ndimage

from napari_fpm import reconstruct
from napari_fpm.model.geometry import illumination_na

SHAPE = 64, 64
CLEAN = cells(shape=SHAPE)
LIGHT = np.maximum(CLEAN.frames - 100.0, 0)
DARK_FIELD = (np.hypot(*illumination_na(SETUP).T) > 0.1)[:, None, None]


def in_order(order):
    return cells(SETUP.with_illumination(order=order), SHAPE).frames


def with_values(places, value):
    frames = CLEAN.frames.copy()
    for place in places:
        frames[place] = value
    return frames


def drifting():
    shifts = np.linspace(-1, 1, 49)[:, None] * [0, 1.5]
    padded = np.pad(CLEAN.frames.astype(float), ((0, 0), (16, 16), (16, 16)), "reflect")
    moved = [ndimage.fourier_shift(np.fft.fft2(frame), shift) for frame, shift in zip(padded, shifts, strict=True)]
    return np.fft.ifft2(moved).real[:, 16:-16, 16:-16]


FAULTS = {
    "snake": (lambda: in_order("snake"), 'order "snake"'),
    "spiral": (lambda: in_order("spiral"), 'order "spiral"'),
    "late": (lambda: np.roll(CLEAN.frames, 1, 0), "LED before its own"),
    "roots": (lambda: np.sqrt(LIGHT), "amplitudes"),
    "gamma": (
        lambda: (255 * (1.055 * (LIGHT / LIGHT.max()) ** (1 / 2.4) - 0.055)).clip(0).round().astype("u1"),
        "sRGB",
    ),
    "exposures": (lambda: LIGHT * np.where(DARK_FIELD, 10, 1) + 100, "times as bright"),
    "stretched": (lambda: (CLEAN.frames / CLEAN.frames.max((1, 2), keepdims=True) * 65535).astype("u2"), "stretched"),
    "dead column": (lambda: with_values([np.s_[:, :, 30]], 0), "64 dead"),
    "stuck cluster": (lambda: with_values([np.s_[:, 20:23, 40:43]], 65535), "9 dead"),
    "hot pixels": (lambda: CLEAN.frames + 200 * (np.indices(SHAPE) % 30 == 7).all(0), "4 dead"),
    "empty frames": (lambda: with_values([17, 33], 100), "empty"),
    "drift": (drifting, "drifts"),
}


@cache
def without_faults():
    return psnr(reconstruct(stack_of(CLEAN.frames), threads=1), CLEAN.truth)[0]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_repaired_and_listed(fault):
    frames, words = FAULTS[fault]
    result = reconstruct(stack_of(frames()), threads=1)
    assert any(words in line for line in result.calibration.corrections), result.calibration.corrections
    assert psnr(result, CLEAN.truth)[0] > without_faults() - (7 if fault in ("gamma", "drift") else 3)  # 8 bits; rims


def test_a_mask_file_hides_pixels_that_follow_the_light(tmp_path):
    frames, mask = CLEAN.frames.astype("f4"), np.zeros(SHAPE, "u1")
    frames[:, 20:24, 30:33] *= np.random.default_rng(0).uniform(0.2, 3, (49, 4, 3))
    mask[20:24, 30:33] = 1
    tifffile.imwrite(tmp_path / "mask.tif", mask)
    masked = reconstruct(stack_of(frames, SETUP.with_frames(mask_file=str(tmp_path / "mask.tif"))), calibrate=False)
    assert masked.residual.overall < 0.5 * reconstruct(stack_of(frames), calibrate=False).residual.overall

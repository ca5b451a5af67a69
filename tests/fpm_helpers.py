"""Small microscopes and stacks for the tests."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch

from napari_fpm import Result, open_result, save_setup, stack_from_array
from napari_fpm.core.region import Region
from napari_fpm.model.result import Layout, UncertaintyRecord
from napari_fpm.model.setup import GridBoard, Microscope, Setup
from napari_fpm.model.stack import COLOURS
from napari_fpm.quality.scores import as_field, score
from napari_fpm.simulation import specimens
from napari_fpm.simulation.camera import simulate

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference material is absent")

MICROSCOPE = Microscope(wavelength_um=0.525, objective_na=0.1, magnification=4, camera_pixel_um=6.5)
SETUP = Setup(microscope=MICROSCOPE, illumination=GridBoard(rows=7, columns=7, pitch_mm=4, height_mm=68))
QUICK = {"method": "epie", "iterations": 4, "calibrate": False, "threads": 1}


@cache
def cells(setup=SETUP, shape=(48, 48), seed=3):
    simulation = simulate(setup, specimens.tissue, shape, seed=seed)
    simulation.frames.flags.writeable = False  # shared between tests, and no run may change its input
    return simulation


def unstained(shape, pixel_um, rng, height_rad=1.0, radius_um=9.0, cover=0.3):
    """Clear, smooth cells on glass."""
    y, x = np.indices(shape) * pixel_um
    count = max(1, round(cover * y.size * pixel_um**2 / np.pi / radius_um**2))
    centres = rng.uniform(0, 1, (count, 2)) * [y.max(), x.max()] if count > 1 else [(y.mean(), x.mean())]
    domes = [(1 - ((y - down) ** 2 + (x - across) ** 2) / radius_um**2).clip(0) ** 1.5 for down, across in centres]
    return specimens.transmission(np.ones(shape), height_rad * np.max(domes, 0))


def stained(shape, pixel_um, rng):
    """Without glass, and as much above its mean as below."""
    density = specimens.texture(shape, 3 / pixel_um, rng)
    return specimens.transmission(np.exp(-0.5 - 0.2 * density), 0.3 * density)


@cache
def on_glass(setup=SETUP, shape=(64, 64), **specimen):
    return simulate(setup, partial(unstained, **specimen), shape, seed=1)


def phase_error(result, truth):
    """RMS, with no offset, trend or sign fitted away."""
    return np.sqrt(np.mean(np.angle(field_of(result) * truth.conj())[8:-8, 8:-8] ** 2))


def stack_of(frames, setup=SETUP):
    return stack_from_array(frames, setup)


def field_of(result):
    return as_field(np.asarray(result.intensity), np.asarray(result.phase))


def psnr(result, truth):
    scores = score(field_of(result), truth)
    return scores.intensity_psnr, scores.phase_psnr


def write_stack(folder, frames, setup=SETUP):
    folder.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(folder / "stack.tif", frames, photometric="minisblack")
    save_setup(setup, folder / "fpm.toml")
    return folder / "stack.tif"


def _where_present(device):
    return pytest.param(device, marks=pytest.mark.skipif(not getattr(torch, device).is_available(), reason="no device"))


on_every_device = pytest.mark.parametrize("device", [_where_present(name) for name in ("cpu", "cuda", "mps")])
on_every_gpu = pytest.mark.parametrize("device", [_where_present(name) for name in ("cuda", "mps")])


def result_of(intensity, phase, pixel_um=0.5, times=1, wavelengths_um=(0.5,), doubted=None):
    """A result with these pixels, a camera pixel to two of them. Both are (y, x), after any time and colour.

    Its phase is uncertain by 0.05 rad.
    """
    record = open_result(Path(__file__).parent / "data" / "result-2.ome.tif").record
    colours, shape = COLOURS[: len(wavelengths_um)] if wavelengths_um[1:] else (), np.shape(phase)[-2:]
    region, first = Region(0, 0, shape[0] // 2, shape[1] // 2), record.planes[0]
    layout = Layout(region=region, upsampling=2, pixel_um=pixel_um, times=times, colours=colours)
    tiles = [first.residual.by_tile[0].replace(region=doubted, doubt="it is a test")] if doubted else []
    planes, errors = [], UncertaintyRecord.of(np.reshape([0.03, 0.04], (2, 1, 1)), np.ones((1, 1)), max(shape), 1)
    for plane in layout.planes:
        setup = first.calibration.setup.with_microscope(wavelength_um=wavelengths_um[plane.colour])
        found, residual = first.calibration.replace(setup=setup), first.residual.replace(by_tile=tiles)
        planes.append(first.replace(plane=plane, calibration=found, residual=residual, glass=None, uncertainty=errors))
    full = (times, len(wavelengths_um), *shape)
    level = np.concatenate([np.broadcast_to(part, full) for part in (intensity, phase)], 1, dtype=np.float32)
    levels = [level.reshape(tuple(layout.sizes.values()))]
    while max(levels[-1].shape[-2:]) > 1024:
        levels.append(levels[-1][..., ::2, ::2])
    changes = {"layout": layout, "planes": planes, "warnings": (), "frame_shape": region.shape}
    changes["options"] = {"flat_glass": False}  # so that the phase's zero stands as it is given
    return Result(levels, record.replace(stack_name="smear_red" if colours else "smear", **changes))


def on_known_glass(result):
    """One of `result_of`, without its warning that no glass is known."""
    glass = open_result(Path(__file__).parent / "data" / "result-2.ome.tif").record.planes[0].glass
    planes = [entry.replace(glass=glass) for entry in result.record.planes]
    return replace(result, record=result.record.replace(planes=planes))


def discs(shape, *centres, radius=10):
    """Labels, numbered from 1."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    labels = np.zeros(shape, np.int32)
    for number, (down, across) in enumerate(centres, 1):
        labels[np.hypot(y - down, x - across) < radius] = number
    return labels

"""Random acquisitions to train on: a microscope, samples under it, and noisy frames."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from napari_fpm.calibration.record import Response
from napari_fpm.calibration.response import FLOOR_IN_NOISES, make_tiles
from napari_fpm.learning.canvas import PIXELS_PER_RESOLUTION, sparse_rings
from napari_fpm.learning.subjects import Subjects
from napari_fpm.methods.base import Tiles
from napari_fpm.optics import forward, geometry, layouts
from napari_fpm.optics.grid import Grid, blur_px
from napari_fpm.optics.setup import LedTable, Microscope, Setup

WINDOW = 48, 48
UPSAMPLING = 3  # the camera is chosen so that this gives the networks' grid
NA, WAVELENGTH_UM = 0.1, 0.5  # only ratios to these matter
PIXEL_UM = UPSAMPLING * WAVELENGTH_UM / NA / PIXELS_PER_RESOLUTION


@dataclass(frozen=True)
class Scene:
    tiles: Tiles
    sample: Tensor  # (tile, y, x) over the window
    truth: Tensor  # the same, cut to the frequencies that the frames hold


def sparse_angles(rng: np.random.Generator) -> np.ndarray:
    """(LED, xy) in pupil radii: up to 37 LEDs on rings or a grid, with little overlap."""
    kind = rng.random()
    if kind < 0.6:
        angles = sparse_rings() * (rng.uniform(0.95, 1.04) if kind < 0.45 else rng.uniform(0.6, 0.95))
    else:
        points = layouts.grid(7, 7, "raster") * rng.uniform(0.85, 1.45)
        angles = points[np.argsort(np.hypot(*points.T), kind="stable")[: rng.choice([21, 25, 37, 37])]]
        angles = angles + rng.normal(0, rng.choice([0, 0.1]), angles.shape)
    return geometry.turn(angles, False, rng.uniform(0, 360) * rng.integers(2))


def dense_angles(rng: np.random.Generator) -> np.ndarray:
    """(LED, xy) in pupil radii: a flat board of 9 to 225 LEDs."""
    side = int(rng.choice([3, 5, 7, 9, 11, 13, 13, 15]))
    points = layouts.grid(side, side, "raster") * min(rng.uniform(0.32, 0.7), 4.6 / (side // 2))
    points = geometry.turn(points + rng.normal(0, 0.03, 2), False, rng.normal(0, 3))
    return points / np.sqrt(1 + (NA * np.hypot(*points.T)[:, None]) ** 2)


def random_setup(angles: np.ndarray, rng: np.random.Generator) -> Setup:
    depth_um = WAVELENGTH_UM / NA**2
    microscope = Microscope(
        wavelength_um=WAVELENGTH_UM,
        objective_na=NA,
        magnification=1,
        camera_pixel_um=PIXEL_UM * rng.uniform(0.95, 1.05),
        defocus_um=rng.uniform(-1.1, 1.1) * depth_um * (rng.random() < 0.35),
        aberrations_rad=(rng.normal(0, 0.15, 7) * (rng.random() < 0.3)).tolist(),
    )
    lights = LedTable(angles_na=(angles * NA).tolist(), height_mm=rng.uniform(50, 120) if rng.random() < 0.5 else None)
    return Setup(microscope=microscope, illumination=lights)


@torch.no_grad()
def make_scene(setup: Setup, subjects: Subjects, count: int, noise: float, rng: np.random.Generator) -> Scene:
    """`noise` is the RMS of a dark pixel, relative to a clear one. The sample extends beyond the solver's cell."""
    blur, points = blur_px(setup, setup.microscope.defocus_um), [np.zeros(2)] * count
    wide = forward.Optics.at(setup, Grid.around(setup, WINDOW, blur + 8), points)
    shape = (wide.grid.cell[0] * UPSAMPLING, wide.grid.cell[1] * UPSAMPLING)
    sample = torch.from_numpy(np.stack([subjects(shape, rng) for _ in range(count)]))
    # On a real bench the pupil and the LEDs' brightness are never known exactly.
    slip = float(rng.random() < 0.4) * rng.random()
    errors = torch.tensor(rng.normal(0, 0.03 * slip, wide.aberrations.shape), dtype=torch.float32)
    frames = forward.predict(
        replace(wide, aberrations=wide.aberrations + errors), forward.spectrum_of_sample(wide, sample)
    )
    frames = frames.numpy() * np.exp(rng.normal(0, 0.08 * slip, (count, frames.shape[1], 1, 1))).astype(np.float32)
    shot = noise * rng.uniform(0, 0.7) * rng.integers(2)
    frames += np.sqrt(noise**2 + shot * frames).astype(np.float32) * rng.standard_normal(frames.shape, np.float32)

    floor = FLOOR_IN_NOISES * noise
    amplitudes = np.sqrt(np.maximum(frames + floor, floor / 100), dtype=np.float32)
    response = Response(clear=1, noise=noise, saturation=None, gains=(1.0,) * setup.frame_count)
    tiles = make_tiles(forward.Optics.at(setup, Grid.around(setup, WINDOW, blur), points), list(amplitudes), response)
    truth = forward.to_field(forward.to_spectrum(sample) * forward.resized(forward.measured_band(wide), shape))
    top, left, height, width = (side * UPSAMPLING for side in (*wide.grid.border, *WINDOW))
    seen = np.s_[:, top : top + height, left : left + width]
    return Scene(tiles, sample[seen], truth[seen])

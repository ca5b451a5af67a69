"""From a sample to the frames that a camera would record of it, through the one forward model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import Field

from napari_fpm.model import geometry
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import Model, Setup
from napari_fpm.physics.fourier import resized, to_field, to_spectrum
from napari_fpm.physics.multislice import Multislice
from napari_fpm.physics.thin import ThinSample
from napari_fpm.progress import Progress, report

MARGIN_PX = 16  # of sample beyond the solver's border, so that no solver meets the simulation's own periodicity
LAYER_SPACING = 0.8  # of a specimen that has layers, in depths of field
SAMPLES_AT_ONCE = 2**22
Specimen = Callable[[tuple[int, int], float, np.random.Generator], np.ndarray]


class Camera(Model):
    photons: float = Field(20_000, ge=0, le=60_000, description="Counts of a clear pixel; 0 for no shot noise")
    read_noise: float = Field(2.0, ge=0, description="RMS counts added by the sensor")
    offset: float = Field(100, ge=0, le=5000, description="Counts of a pixel that no light reaches")
    gaussian_noise: float = Field(0.0, ge=0, description="Further noise, as a share of a clear pixel")

    def record(self, intensity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """16-bit counts, or float32 shares of a clear pixel if `photons` is 0."""
        noise = rng.standard_normal(intensity.shape, np.float32) * self.gaussian_noise if self.gaussian_noise else 0
        if not self.photons:
            return (intensity + noise).astype(np.float32)
        counts = rng.poisson(intensity * self.photons) + rng.normal(self.offset, self.read_noise, intensity.shape)
        return np.clip(np.rint(counts + noise * self.photons), 0, 65535).astype(np.uint16)


@dataclass(frozen=True, eq=False)
class Simulation:
    frames: np.ndarray  # (frame, y, x)
    truth: np.ndarray  # complex, on a result's grid, cut to the frequencies that the frames hold
    whole: np.ndarray  # the same without the cut


@torch.no_grad()
def simulate(
    setup: Setup, specimen: Specimen, shape: tuple[int, int], camera: Camera | None = None, seed: int = 0
) -> Simulation:
    """The specimen is drawn on a field somewhat wider than the camera's `shape`, with the same centre.

    The whole field shares one pupil and one wavefront curvature.
    """
    rng, camera, upsampling = np.random.default_rng(seed), camera or Camera(), coverage(setup).upsampling
    point = np.multiply(setup.frames.center_offset_px, setup.microscope.pixel_um)
    blur = setup.microscope.blur_px(geometry.defocus_um(setup, point)) + MARGIN_PX
    physics = ThinSample.at(setup, shape, [point], blur)
    grid = physics.grid
    fine = (grid.cell[0] * upsampling, grid.cell[1] * upsampling)
    sample = torch.from_numpy(specimen(fine, grid.pixel_um / upsampling, rng))[None]
    if sample.ndim == 4:
        physics = Multislice.of(physics, sample.shape[1], LAYER_SPACING * setup.microscope.depth_of_field_um)
    spectrum, sample = physics.spectrum_of(sample), sample.reshape(1, -1, *fine).prod(1)

    count, frames = setup.frame_count, []
    exposure = 1 / float(physics.illumination.by_frame(physics.bright).max().clamp(min=1))  # or the camera would clip
    for chosen in np.array_split(
        np.arange(count),
        min(
            count,
            -(
                -count
                * int(np.prod(grid.spectrum if physics.layers > 1 else grid.samples))
                * physics.layers
                // SAMPLES_AT_ONCE
            ),
        ),
    ):
        report(Progress("Simulating", int(chosen[0]), count))
        frames.append(camera.record(physics.select(chosen).predict(spectrum)[0].numpy() * exposure, rng))

    measured = resized(physics.measured_band(), fine)
    truth = to_field(to_spectrum(sample) * measured)
    top, left, height, width = (side * upsampling for side in (*grid.border, *shape))
    seen = np.s_[0, top : top + height, left : left + width]
    return Simulation(np.concatenate(frames), truth[seen].numpy(), sample[seen].numpy())

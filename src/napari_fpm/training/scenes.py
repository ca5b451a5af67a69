"""Random acquisitions to train on: a microscope, samples under it, and noisy frames."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.inverse.objective import Objective
from napari_fpm.methods import cdip
from napari_fpm.methods.stages import solve
from napari_fpm.model import geometry, layouts
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import LedTable, Microscope, Setup
from napari_fpm.networks.resampling import PIXELS_PER_RESOLUTION, Resampler
from napari_fpm.networks.slots import sparse_rings
from napari_fpm.physics.fourier import blurred, phasor, resized, to_field, to_spectrum
from napari_fpm.physics.grid import BORDER_PX, fft_size
from napari_fpm.physics.imaging import Physics
from napari_fpm.physics.thin import ThinSample
from napari_fpm.simulation.thinning import sparse_frames
from napari_fpm.training.specimens import Specimens

NA, WAVELENGTH_UM = 0.1, 0.5  # only ratios to these matter
DEPTH_UM = WAVELENGTH_UM / NA**2
LEAST_WINDOW_PX = 156  # on the networks' grid


@dataclass(frozen=True)
class Scene:
    """Tiles under one board, each with its own sample, focus, noise and faults."""

    objective: Objective
    sample: Tensor  # (tile, y, x) over the cell, cut to the frequencies that the frames hold

    def truth(self, resampler: Resampler) -> Tensor:
        return to_field(resized(to_spectrum(self.sample), resampler.shape))[resampler.inside]

    def half_solved(self, rng: np.random.Generator) -> Estimate:
        """As from late in a reconstruction: a poor estimate, with some of its errors in detail and phase taken out."""
        physics, poor = self.objective.physics, solve([cdip.START], self.objective)
        true, field = map(to_field, (physics.spectrum_of(self.sample), poor.spectrum))
        count, grid = len(field), physics.grid

        def share(least: float, most: float) -> Tensor:
            return physics.illumination.na.new_tensor(least * (most / least) ** rng.random((count, 1, 1)))

        def blotches(across: int) -> Tensor:
            coarse = physics.illumination.na.new_tensor(rng.normal(size=(count, 1, across, across)))
            return functional.interpolate(coarse, grid.spectrum, mode="bicubic")[:, 0]

        apart = field * true.conj()
        offset = apart.sum((1, 2), keepdim=True).sgn()
        slow = blurred(apart * offset.conj(), rng.uniform(4, 12)).angle()
        y, x = (torch.linspace(-1, 1, side, device=field.device).abs() for side in grid.spectrum)
        out = torch.maximum(y[:, None], x) * (grid.cell[0] / grid.window[0])  # 1 at the window's edge
        kept = torch.where(out < 1, (share(0.05, 1.5) * blotches(6).exp()).clamp(max=1), 1)
        mixed = true + kept * (field * offset.conj() * phasor(-slow) - true)
        # Slow phase wanders most at the edge, where fewer pixels hold it.
        wandering = share(0.02, 0.2) * (0.5 * blotches(5)).exp() * (0.6 + 1.4 * out.clamp(max=1) ** 4)
        wrong = share(0.08, 1.1) * slow + wandering * (0.7 * blotches(4) + 0.7 * blotches(int(rng.integers(6, 16))))
        return replace(poor, spectrum=to_spectrum(mixed * phasor(wrong)))


def sparse_angles(rng: np.random.Generator) -> np.ndarray:
    """(LED, xy) in pupil radii: rings, a grid or a thinned dense board, and mostly 37 LEDs or fewer."""
    kind = rng.random()
    if kind < 0.52:
        angles = sparse_rings() * (rng.uniform(0.95, 1.04) if kind < 0.47 else rng.uniform(0.6, 0.95))
    elif kind < 0.76:  # the innermost ring lies just inside the pupil, and shows low-frequency phase
        counts = rng.integers((3, 6, 9, 12), (7, 9, 13, 17)).tolist()
        radii = rng.uniform((0.7, 1.6, 2.8, 3.9), (0.96, 2.1, 3.2, 4.5)).tolist()
        angles = np.r_[[[0, 0]], layouts.rings(counts, radii, rng.uniform(0, 90 * rng.integers(2), 4).tolist())]
    elif kind < 0.92:
        angles = _flat_board(int(rng.choice([11, 13, 15])), rng)
        angles = angles[sparse_frames(plain_setup(angles, 3), rng.choice([25, 37, 37, 37, 80]))]
    else:
        points = layouts.grid(7, 7, "raster") * rng.uniform(0.85, 1.45)
        angles = points[np.argsort(np.hypot(*points.T), kind="stable")[: rng.choice([21, 25, 37, 37])]]
        angles = angles + rng.normal(0, rng.choice([0, 0.1]), angles.shape)
    return geometry.rotated(angles, False, rng.uniform(0, 360) * (rng.random() < 0.35))


def dense_angles(rng: np.random.Generator) -> np.ndarray:
    """(LED, xy) in pupil radii: a flat board of 9 to 225 LEDs."""
    return _flat_board(int(rng.choice([3, 5, 7, 9, 9, 11, 11, 13, 15])), rng)


def _flat_board(side: int, rng: np.random.Generator) -> np.ndarray:
    points = layouts.grid(side, side, "raster") * min(rng.uniform(0.32, 0.7), 4.6 / (side // 2))
    points = geometry.rotated(points + rng.normal(0, 0.03, 2), False, rng.normal(0, 3))
    return points / np.sqrt(1 + (NA * np.hypot(*points.T)[:, None]) ** 2)


def plain_setup(angles: np.ndarray, zoom: float) -> Setup:
    """For (LED, xy) in pupil radii, and a camera pixel of `zoom` pixels of the networks' grid."""
    pixel_um = zoom * WAVELENGTH_UM / NA / PIXELS_PER_RESOLUTION
    microscope = Microscope(wavelength_um=WAVELENGTH_UM, objective_na=NA, magnification=1, camera_pixel_um=pixel_um)
    return Setup(microscope=microscope, illumination=LedTable(angles_na=(angles * NA).tolist()))


@torch.no_grad()
def make_scene(
    angles: np.ndarray, zoom: float, specimens: Specimens, noise: np.ndarray, rng: np.random.Generator
) -> Scene:
    """`noise` is each tile's RMS in a dark pixel, relative to a clear one. Samples extend beyond the solver's cell."""
    setup, count = plain_setup(angles, zoom), len(noise)
    if rng.random() < 0.5:
        setup = setup.with_illumination(height_mm=rng.uniform(50, 120))
    defocus_um = DEPTH_UM * rng.choice([0.1, 0.5, 1.6], p=[0.25, 0.45, 0.3])
    border = BORDER_PX + round(setup.microscope.blur_px(defocus_um)) + rng.choice([0, 0, 4, 8])
    window = (fft_size(LEAST_WINDOW_PX / zoom + 2 * border) - 2 * border,) * 2
    room = 1.03 * geometry.illumination_na(setup) + 0.2 * NA * np.array([[[1]], [[-1]]])  # for misplaced LEDs
    physics, wide = (
        ThinSample.at(setup, window, [np.zeros(2)] * count, border - BORDER_PX + more, room, specimens.device)
        for more in (0, 4)
    )
    grid, wide_grid, na = physics.grid, wide.grid, physics.illumination.na
    aberrations = np.zeros(physics.pupil.aberrations.shape)
    aberrations[:, 0] = rng.uniform(-1, 1, count) * defocus_um * (rng.random(count) < 0.7)
    aberrations[:, 1:8] = rng.normal(0, 0.25, (count, 7)) * _sometimes(0.35, (count, 1), rng)
    na, upsampling = na * na.new_tensor(rng.uniform(0.97, 1.03, (count, 1, 1))), math.ceil(1.15 * zoom)
    physics, wide = (
        one.with_illumination(na=na).with_pupil(aberrations=na.new_tensor(aberrations)) for one in (physics, wide)
    )
    sample = torch.stack([specimens(wide_grid.cell[0] * upsampling, zoom / upsampling, rng) for _ in range(count)])
    sigma = physics.illumination.na.new_tensor(noise)[:, None]
    measured = Measurements.of(_recorded(wide, sample, sigma, 1 if coverage(setup).sparse else 0.4, rng), sigma)
    band = resized(wide.measured_band(), (sample.shape[1], sample.shape[2]))
    start = (wide_grid.border[0] - grid.border[0]) * upsampling
    cell = slice(start, start + grid.cell[0] * upsampling)
    return Scene(Objective(physics, measured), to_field(to_spectrum(sample) * band)[:, cell, cell])


def _recorded(physics: Physics, sample: Tensor, noise: Tensor, misplaced: float, rng: np.random.Generator) -> Tensor:
    """The frames. On a real bench the pupil, the LEDs and the stray light are never quite as the solver is told.

    Calibration leaves less `misplaced` in dense frames than in sparse ones.
    """
    count, generator = len(sample), torch.Generator(sample.device).manual_seed(int(rng.integers(2**62)))
    slip, mottling = (noise.new_tensor(_sometimes(share, (count, 1), rng)) for share in (0.6, 0.15))

    def normal(*shape: int) -> Tensor:
        return torch.randn(count, *shape, generator=generator, device=sample.device)

    terms, lights = physics.pupil.aberrations.shape[1], physics.illumination
    sizes = noise.new_tensor([0.08 * DEPTH_UM, *(0.1 / (1 + np.arange(terms - 1) / 2))])
    true = physics.with_pupil(aberrations=physics.pupil.aberrations + misplaced * slip * sizes * normal(terms))
    pose = torch.einsum(
        "tm,tmlk->tlk", noise.new_tensor([0.02 * NA, 0.02 * NA, 0.006, 0.006]) * normal(4), lights.motions()
    )
    moves = (pose + 0.015 * NA * normal(*lights.na.shape[1:])).clamp(-0.1 * NA, 0.1 * NA)
    true = true.with_illumination(na=lights.na + misplaced * slip[..., None] * moves)
    frames = true.predict(true.spectrum_of(sample))
    leds, side, bright = frames.shape[1], frames.shape[2], physics.bright[..., None, None]
    slip, mottling, noise = (part[..., None, None] for part in (slip, mottling, noise))
    falloff = slip * (normal(1, 1, 1) - 0.5) * lights.na.square().sum(2)[..., None, None]
    mottle = mottling * functional.interpolate(normal(leds, side // 2, side // 2), (side, side), mode="bilinear")
    frames *= (falloff + torch.where(bright, 0.2, 1) * (0.12 * slip * normal(leds, 1, 1) + 0.25 * mottle)).exp()
    frames += (0.2 * slip + mottling) * noise * normal(leds, 1, 1)
    # A photon is a share of the read noise, which is a few of them on any recent camera.
    photon = noise * noise.new_tensor(rng.uniform(0.1, 0.9, (count, 1, 1, 1)) * (rng.random((count, 1, 1, 1)) < 0.6))
    return frames + (noise**2 + photon * frames.clamp(min=0)).sqrt() * normal(leds, side, side)


def _sometimes(share: float, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """0 to 1 in this share of the places, and 0 in the rest."""
    return rng.random(shape) * (rng.random(shape) < share)

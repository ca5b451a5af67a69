"""The part of a drift that no fit can see.

Under a raster, time runs with the LEDs' angle along one direction. Drift along it shifts each frame in step with its
angle, which is exactly what an astigmatic pupil and an oppositely blurred sample do. Only sharpness tells them apart.
"""

import math
from dataclasses import replace

import numpy as np
import torch

from napari_fpm.calibration.refine import Hypothesis
from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.priors import total_variation
from napari_fpm.model.geometry import illumination_na
from napari_fpm.physics.fourier import blurred, phasor

DRIFTS_PX = np.linspace(-5, 5, 21)
IN_STEP = 0.98  # correlation of time and angle; under a spiral there is none, and the fit finds all the drift
SHARPER = 0.995  # total variation of the field and of its amplitude, relative to no drift
LEAST_PX = 1.0  # on stained specimens that stood still, sharpness peaks up to 0.7 pixels away


@torch.no_grad()
def with_hidden_drift(guess: Hypothesis, estimate: Estimate) -> Hypothesis:
    setup, microscope = guess.setup, guess.setup.microscope
    na, moments = illumination_na(setup), setup.frame_of_led / max(setup.frame_count - 1, 1)
    pace = np.linalg.lstsq(na - na.mean(0), moments)[0]  # time per NA
    if setup.multiplexed or np.var(na @ pace) < IN_STEP**2 * np.var(moments):
        return guess
    physics, grid, along = estimate.physics, estimate.physics.grid, pace / np.hypot(*pace)
    y, x = ((torch.arange(n) - n // 2) * step for n, step in zip(grid.spectrum, grid.step_na, strict=True))
    depth_per_px = np.hypot(*pace) * microscope.pixel_um  # the one-sided defocus that shifts the frames as far
    blur = -np.pi / grid.wavelength_um * depth_per_px * (along[0] * x + along[1] * y[:, None]) ** 2
    spectrum, upsampling = (
        estimate.spectrum * physics.measured_band(),
        math.ceil(grid.spectrum[0] / grid.cell[0] / grid.coarsening),
    )
    slow_phase = blurred(physics.render(spectrum, upsampling), microscope.resolution_px * upsampling).sgn().conj()
    samples = (physics.render(spectrum * phasor(pixels * blur), upsampling) for pixels in DRIFTS_PX)
    # Blur also turns phase into amplitude, which shows where the specimen is clear.
    parts = np.array(
        [[float(total_variation(part, 1e-3)[0]) for part in (one * slow_phase, one.abs())] for one in samples]
    )
    best, still = parts.sum(1).argmin(), parts[len(parts) // 2]
    pixels = DRIFTS_PX[best]
    if not LEAST_PX <= abs(pixels) < DRIFTS_PX[-1] or (parts[best] > SHARPER * still).any():
        return guess
    depth_um, twice = pixels * depth_per_px, complex(*along) ** 2
    terms = np.pad(microscope.aberrations_rad, (0, max(2 - len(microscope.aberrations_rad), 0)))
    terms[:2] += (
        np.pi
        * depth_um
        * microscope.objective_na**2
        / grid.wavelength_um
        / 24**0.5
        * np.array([twice.imag, twice.real])
    )
    setup = setup.with_microscope(
        defocus_um=microscope.defocus_um - depth_um * microscope.medium_index / 2, aberrations_rad=terms.tolist()
    )
    drift_x, drift_y = (guess.drift_px + pixels * along).tolist()
    return replace(guess, setup=setup, drift_px=(drift_x, drift_y))

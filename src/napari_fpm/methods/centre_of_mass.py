"""A start for thick, smooth samples, whose slopes bend the light out of the pupil and trap a flat start.

At each point, the LEDs that still get through form a disc, and its centre of mass gives the phase's slope:

    ∇phase = −(2π / λ) · Σ na · I / Σ I

Integrated as in electron microscopy: Lazić, Bosch and Lazar, Ultramicroscopy 160, 265 (2016).
"""

from dataclasses import replace

import numpy as np
import torch

from napari_fpm.inverse.estimate import Estimate, Estimates
from napari_fpm.inverse.objective import Objective
from napari_fpm.methods import linear
from napari_fpm.methods.epie import Sweeps
from napari_fpm.methods.stages import solve
from napari_fpm.physics.fourier import per_layer, phasor, resized, to_field, to_spectrum

REACH = 2.2  # pupil radii; LEDs beyond add little but stray light
FAR_BETTER = 0.8  # of the flat start's residual after two sweeps
SLOWEST = 0.04  # of NA / λ; slower phase comes from half-bright frames rather than from the sample


def better_start(objective: Objective, flat: Estimate) -> Estimates:
    """Two sweeps from the flat start, or from the sloped one if that fits far better."""
    if objective.physics.illumination.multiplexed and len(linear.bright_frames(objective)) >= linear.FEWEST_FRAMES:
        yield objective.checked(linear.linear_solution(objective, flat))
        return
    plain, sloped = (solve([Sweeps(2)], objective, start) for start in (flat, with_slopes(objective, flat)))
    yield sloped.where(objective.residual(sloped) < FAR_BETTER * objective.residual(plain), plain)


def with_slopes(objective: Objective, flat: Estimate) -> Estimate:
    """The flat start, times the phase that the frames' centres of mass show."""
    physics, grid, lights = objective.physics, objective.physics.grid, objective.physics.illumination
    frames = np.flatnonzero(lights.obliquity < REACH * physics.pupil.objective_na)
    measured = objective.measurements.select(frames)
    na = (lights.by_frame(lights.na) / lights.by_frame(torch.ones_like(lights.na)))[:, frames]
    light = measured.signed.square().sub_(measured.power[..., None, None]).mul_(measured.amplitude.sign_())
    light *= (measured.used / measured.gain)[..., None, None]
    top, left = grid.border
    spectra = torch.fft.rfft2(torch.nn.functional.pad(light, (left, 0, top, 0)), grid.cell)
    y = torch.fft.fftfreq(grid.cell[0], grid.pixel_um, device=physics.device)[:, None]
    x = torch.fft.rfftfreq(grid.cell[1], grid.pixel_um, device=physics.device)
    # Out of focus, each frame shows the sample moved sideways.
    moved = 2 * np.pi * (physics.pupil.aberrations[:, 0, None, None] / grid.index * na)[..., None, None]
    spectra = spectra.mul_(phasor(moved[:, :, 0] * x)).mul_(phasor(moved[:, :, 1] * y))
    along_x, along_y = torch.einsum("tfk,tfyx->ktyx", na.to(spectra.dtype), spectra)
    total, finest = (
        (measured.signal * measured.used).sum(1)[:, None, None],
        physics.pupil.objective_na / grid.wavelength_um,
    )
    squared = x**2 + y**2
    phase = (
        1j * (x * along_x + y * along_y) / (squared + (SLOWEST * finest) ** 2) / (grid.wavelength_um * total + 1e-20)
    )
    phase = torch.fft.irfft2(phase * torch.exp(-squared / finest**2), grid.cell)
    fine = to_field(resized(to_spectrum(phase), grid.spectrum)).real
    return replace(
        flat, spectrum=to_spectrum(to_field(flat.spectrum) * per_layer(phasor(fine / physics.layers), flat.spectrum))
    )

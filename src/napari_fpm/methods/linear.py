"""The linear solution of differential phase contrast: a start for frames that many bright-field LEDs light at once.

For a weak sample exp(μ + iφ), a bright frame's contrast has the spectrum

    (X(f) + conj X(−f)) μ(f) + i (X(f) − conj X(−f)) φ(f),    X(f) = Σ_LEDs conj P(k) P(k + f) / Σ_LEDs |P(k)|²

Tian and Waller, Opt. Express 23, 11394 (2015).
"""

from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.objective import Objective
from napari_fpm.physics.fourier import phasor, resized, to_field, to_spectrum

RIDGE = 2e-3  # of a bright frame's transfer, squared; the gradient stage brings what this holds back
FEWEST_FRAMES = 3


def bright_frames(objective: Objective) -> np.ndarray:
    lights = objective.physics.illumination
    inside = np.hypot(*lights.central_na.T) < objective.physics.pupil.objective_na
    return np.flatnonzero(np.bincount(lights.frame_of_led, inside) * objective.measurements.used[0].cpu().numpy())


def linear_solution(objective: Objective, flat: Estimate) -> Estimate:
    """At the brightness of the `flat` start."""
    frames, whole = bright_frames(objective), objective.physics.grid
    physics, measured = objective.physics.narrowed(frames), objective.measurements.select(frames)
    grid, (top, left) = physics.grid, physics.grid.border
    contrast = (measured.signed.square() - measured.power[..., None, None]) * measured.valid
    contrast /= (measured.signal * measured.gain + 1e-12)[..., None, None]
    padding = left, grid.cell[1] - grid.window[1] - left, top, grid.cell[0] - grid.window[0] - top
    seen = resized(to_spectrum(functional.pad(contrast, padding)), grid.spectrum)

    # Each LED's pupil, laid where it meets the spectrum, over the part of it that the unscattered light meets.
    middle, count = (grid.spectrum[0] // 2, grid.spectrum[1] // 2), len(seen)
    ones = seen.new_ones(count, *grid.spectrum)
    places = physics.boxes(torch.arange(ones[0].numel(), device=ones.device).view_as(ones[0]) * ones).real.long()
    pupils = physics.pupil.resampling(physics.placement[1]) * physics.pupil.transfer[:, None]
    direct = (pupils * (places == middle[0] * grid.spectrum[1] + middle[1])).sum((2, 3), keepdim=True)
    places = places + ones[0].numel() * places.new_tensor(physics.illumination.frame_of_led)[:, None, None]
    passed = torch.view_as_real(direct.conj() * pupils).flatten(1, 3)
    ahead = passed.new_zeros(count, seen[0].numel(), 2).scatter_add_(
        1, places.flatten(1)[..., None].expand(-1, -1, 2), passed
    )
    ahead = torch.view_as_complex(ahead).view_as(seen)
    ahead = ahead / (ahead[..., middle[0], middle[1], None, None].real + 1e-3)
    behind = ahead.flip(2, 3).roll((1, 1), (2, 3)).conj()

    a, b, weight = ahead + behind, 1j * (ahead - behind), flat.weight[:, frames, None, None]
    weight = weight / weight.sum(1, keepdim=True).clamp(min=1e-9)
    aa, bb, ab, ay, by = ((weight * x.conj() * y).sum(1) for x, y in ((a, a), (b, b), (a, b), (a, seen), (b, seen)))
    aa, bb = aa.real + 10 * RIDGE, bb.real + RIDGE
    spectra = torch.stack([bb * ay - ab * by, aa * by - ab.conj() * ay]) / (aa * bb - ab.abs().square())
    absorption, phase = to_field(resized(spectra, whole.spectrum)).real
    level = to_field(flat.spectrum).abs().mean((1, 2), keepdim=True)
    return replace(flat, spectrum=objective.physics.spectrum_of(level * absorption.clamp(-3, 1).exp() * phasor(phase)))

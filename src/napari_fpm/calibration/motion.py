"""The sample's motion that a gradient does not find: large jumps, and the part that no fit can see.

Shifting each frame by M · na, for a symmetric M, does exactly what a defocused, astigmatic pupil and an oppositely
blurred sample do. Only priors tell them apart: a stage moves with time and not with the LEDs, and a sample is sharp.
Under a raster, time runs with the LEDs along one direction, so there the sharpness decides alone.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage, optimize

from napari_fpm.calibration.fit import Hypothesis, Trial, between, objective_of
from napari_fpm.inverse.priors import total_variation
from napari_fpm.methods.epie import Sweeps
from napari_fpm.methods.stages import solve, starting_at
from napari_fpm.model.geometry import illumination_na
from napari_fpm.physics.fourier import blurred, phasor, resized

SYMMETRIC = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[1, 0], [0, -1]]])  # as defocus, and the two astigmatisms
DRIFTS_PX = np.arange(-8, 9)
IN_STEP = 0.98  # correlation of time and angle; under a spiral there is none
SHARP, SHARPER = 0.4, 0.995  # a smooth sample has no sharpness to go by: few frames with detail, and no gain
LEAST_PX = 0.6  # on specimens that stood still, sharpness peaks up to 0.4 pixels away
RING = 16  # frames that are laid on their predictions at a time
JUMP_PX, ALIKE = 0.7, 0.5  # that a gradient finds; and a frame's correlation with its prediction, to show a jump


@torch.no_grad()
def starts(inner: Trial, guess: Hypothesis, frames: np.ndarray) -> list[Hypothesis]:
    """For the fit of all frames. From the inner ones outwards, each is laid on what those within predict of it."""
    patch, known, seen, spectrum = inner.patch, inner.frames, inner.frames, inner.estimate.spectrum
    shifts, jumps = guess.shifts.copy() if len(guess.shifts) else np.zeros((len(guess.gains), 3)), 0
    outer = sorted(np.setdiff1d(frames, known), key=np.hypot(*illumination_na(guess.setup).T).__getitem__)
    for first in range(0, len(outer), RING):
        ring = np.array(outer[first : first + RING])
        both = objective_of(patch, replace(guess, shifts=shifts), np.r_[known, ring], inner.estimate.physics.grid)
        within, beyond = map(both.select, np.split(np.arange(len(known) + len(ring)), [len(known)]))
        spectrum = solve(
            [Sweeps(1)], within, starting_at(within, resized(spectrum, both.physics.grid.spectrum))
        ).spectrum
        moves, alike = _offsets(patch.measured.amplitude[0, ring], beyond.predict(starting_at(beyond, spectrum))[0])
        moves, clear = moves[alike > ALIKE] * patch.stated.coarsening, ring[alike > ALIKE]
        shifts[clear, :2] += moves
        known, seen, jumps = np.r_[known, ring], np.union1d(seen, clear), jumps + (np.hypot(*moves.T) > JUMP_PX).sum()
        shifts = between(seen, shifts[seen], len(shifts))
    moved = replace(guess, shifts=shifts).freeing(shifts=True)
    return [moved] if guess.free.shifts else [guess, moved] if jumps > 2 else [guess]


def _offsets(measured: torch.Tensor, predicted: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """(frame, xy) pixels by which (frame, y, x) lie off their predictions, and the correlation there."""
    pair = torch.stack([measured.where(measured > 0, predicted), predicted])
    pair = pair - blurred(pair, 3)
    spectra = torch.fft.rfft2(pair / (pair.norm(dim=(2, 3), keepdim=True) + 1e-20))
    near = torch.fft.irfft2(spectra[0] * spectra[1].conj(), pair.shape[2:]).roll((8, 8), (1, 2))[:, :17, :17]
    peak = (near - 0.8 * near.amax((1, 2), keepdim=True)).clamp(min=0).numpy() + 1e-20
    return np.array([ndimage.center_of_mass(one)[::-1] for one in peak]) - 8, near.amax((1, 2)).numpy()


def with_hidden_motion(trial: Trial) -> Hypothesis:
    """An M is given by its three terms along SYMMETRIC, in pixels per NA."""
    guess, na, optics = trial.guess, illumination_na(trial.guess.setup), trial.guess.setup.microscope
    moments, change = np.linspace(-0.5, 0.5, len(na)), np.zeros(3)
    if guess.free.shifts:
        seen = trial.frames[trial.patch.detailed[trial.frames]]
        with_leds, with_time = (na[seen] @ SYMMETRIC).reshape(3, -1).T, np.kron(np.vander(moments[seen], 3), np.eye(2))
        design = np.r_[np.c_[with_leds, with_time], 0.3 * np.eye(4, 9, 3)]  # where both explain it, the stage was still
        change -= np.linalg.lstsq(design, np.r_[guess.shifts[seen, :2].ravel(), np.zeros(4)])[0][:3]
    pace = np.linalg.lstsq(na - na.mean(0), moments)[0]  # time per NA
    if np.var(na @ pace) > IN_STEP**2 * np.var(moments) and trial.patch.detailed.mean() > SHARP:
        change = _sharpest(trial, change, np.tensordot(SYMMETRIC, np.outer(pace, pace)) / np.hypot(*pace) / 2)
    if not change.any():
        return guess
    terms, depths_um = (
        np.pad(optics.aberrations_rad, (0, max(2 - len(optics.aberrations_rad), 0))),
        change * optics.pixel_um,
    )
    terms[:2] += np.pi / 6**0.5 * optics.objective_na**2 / optics.wavelength_um * depths_um[1:]
    setup = guess.setup.focused(optics.defocus_um - depths_um[0] * optics.medium_index)
    shifts = guess.shifts.copy() if len(guess.shifts) else np.zeros((len(na), 3))
    shifts[:, :2] += na @ np.tensordot(change, SYMMETRIC, 1)
    shifts[:, :2] -= shifts[:, :2].mean(0)
    return replace(guess, setup=setup.with_microscope(aberrations_rad=terms.tolist()), shifts=shifts)


@torch.no_grad()
def _sharpest(trial: Trial, still: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """The M that gives the sharpest sample, or `still`. `drift` is that of a steady drift by one pixel."""
    physics, grid, is_moving = trial.estimate.physics, trial.estimate.physics.grid, trial.guess.free.shifts
    y, x = ((torch.arange(n) - n // 2) * step for n, step in zip(grid.spectrum, grid.step_na, strict=True))
    bowls = (
        grid.radians_per_shift[0]
        / 2
        * torch.stack([x**2 + y[:, None] ** 2, 2 * x * y[:, None], x**2 - y[:, None] ** 2], -1)
    )
    spectrum = trial.estimate.spectrum * physics.measured_band()
    upsampling = math.ceil(len(y) / grid.cell[0] / grid.coarsening)
    smooth = blurred(physics.render(spectrum, upsampling), trial.guess.setup.microscope.resolution_px * upsampling)

    def roughness(extra: np.ndarray) -> float:
        """Of the amplitude too, into which a blur turns a clear sample's phase."""
        sample = physics.render(spectrum * phasor(bowls @ torch.tensor(still + extra).float()), upsampling)
        return sum(float(total_variation(part, 1e-3)[0]) for part in (sample / smooth.sgn(), sample.abs()))

    extra = min(np.outer(DRIFTS_PX, drift), key=roughness)
    if not (extra.any() or is_moving):
        return still
    simplex = {"initial_simplex": extra + 0.7 * drift[0] * np.eye(4, 3, -1), "maxfev": 45}
    best = optimize.minimize(roughness, extra, method="Nelder-Mead", options=simplex)
    # A stained sample looks sharpest a little out of focus, so only the astigmatism is believed.
    pixels = best.x[1:] @ drift[1:] / drift[0] ** 2
    is_real = (0 if is_moving else LEAST_PX) < abs(pixels) < DRIFTS_PX[-1] and best.fun < SHARPER * roughness(0 * drift)
    return still + np.r_[pixels * drift[0], best.x[1:]] if is_real else still

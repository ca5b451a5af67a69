"""ePIE with pupil recovery: visit the frames one by one, and give the predicted field the measured amplitude.

    u = F⁻¹[P · S(f − k)],    Δ = F[ sqrt(I) · u / |u| − u ],    S(f − k) += step · conj(P) · Δ

That is a gradient step on one frame's misfit. Maiden and Rodenburg, Ultramicroscopy 109, 1256 (2009); Ou, Zheng and
Yang, Opt. Express 22, 4960 (2014). The step is halved whenever a sweep stops paying: Zuo, Sun and Chen, Opt. Express
24, 20724 (2016). Unlike in those, the pupil is updated once a sweep, by least squares over all frames, since the
textbook step is scaled by the spectrum's peak and hardly moves it:

    P += step · Σ conj(S) · Δ / Σ |S|²
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from napari_fpm.inverse import weighting
from napari_fpm.inverse.estimate import Derivatives, Estimate, Estimates, Wanted
from napari_fpm.inverse.fused import driver
from napari_fpm.inverse.objective import Objective
from napari_fpm.methods.options import EpieOptions
from napari_fpm.methods.stages import Stage
from napari_fpm.physics.fourier import phasor
from napari_fpm.physics.imaging import Physics

MAX_SWEEPS = 60  # about four times what converging takes
PAYING = 0.03  # a sweep that lowers the misfit by less has its step halved
LAST_STEP = 0.1  # of the first
SETTLING_SWEEPS = 2  # before the fit says anything about the pupil or a frame
BRIGHTEST_PUPIL = 1.2  # times its mean: the step assumes that it passes little more light than a clear one


def stages(options: EpieOptions, sparse: bool) -> list[Stage]:
    weigh = (weighting.by_pixel if sparse else weighting.by_frame) if options.robust else None
    return [Sweeps(options.iterations, weigh, options.recover_pupil, options.step, options.adaptive_step)]


@dataclass(frozen=True)
class Sweeps:
    count: int | None  # until converged if None
    weigh: weighting.Weighting | None = None
    recover_pupil: bool = False
    step: float = 1.0
    adaptive_step: bool = True

    def __call__(self, objective: Objective, estimate: Estimate) -> Estimates:
        estimate = replace(estimate, spectrum=estimate.spectrum.clone(), stage="sweeps")
        step = torch.full_like(estimate.gain[:, 0], self.step)
        running, last_error, groups = torch.ones_like(step, dtype=torch.bool), None, frame_groups(objective.physics)
        for number in range(self.count or MAX_SWEEPS):
            found = sweep(objective, estimate, groups, step * running)
            error, weight = torch.where(running[:, None], found.squared_error, estimate.squared_error), estimate.weight
            estimate = replace(estimate, squared_error=error)
            if self.recover_pupil and number + 1 >= SETTLING_SWEEPS:
                damping = 0.01 * found.lighting.flatten(1).median(1).values + 1e-20  # for pixels that no light reaches
                change = -found.transfer / (found.lighting + damping[:, None, None])
                estimate = _with_pupil(estimate, (step * running)[:, None, None] * change)
            if self.weigh and number > SETTLING_SWEEPS:
                estimate = self.weigh(objective, estimate)
            if last_error is not None:
                stalled = (weight * error).sum(1) > (1 - PAYING) * (weight * last_error).sum(1)
                if self.adaptive_step:
                    step = torch.where(stalled, step / 2, step)
                    stalled = step < LAST_STEP * self.step
                if self.count is None:
                    running &= ~stalled
            last_error = error
            yield estimate
            if not running.any():
                return


def sweep(objective: Objective, estimate: Estimate, groups: list[np.ndarray], step: Tensor) -> Derivatives:
    """Update the spectrum in place, a group of frames at a time. A (tile,) step of 1 replaces the amplitude.

    Gives sums over the frames, each from before its update.
    """
    physics = estimate.physics
    steps = -step[:, None] / (2 * physics.layers * estimate.gain * step.new_tensor(_crowding(physics)))
    if objective.fused:
        order = np.concatenate(groups)
        return driver.visit(objective.measurements, estimate, Wanted(pupil=True), estimate.spectrum, order, steps)
    error, by_pupil, lighting = torch.zeros_like(estimate.gain), step.new_zeros(()), step.new_zeros(())
    for frames in groups:
        found = objective.select(frames).differentiate(estimate.select(frames), Wanted(pupil=True), steps[:, frames])
        estimate.spectrum.add_(found.spectrum)
        error[:, frames], by_pupil, lighting = found.squared_error, by_pupil + found.transfer, lighting + found.lighting
    return replace(found, squared_error=error, transfer=by_pupil, lighting=lighting)


def _crowding(physics: Physics) -> np.ndarray:
    """(frame,) the most of its LEDs that may correct the same frequency, and so must share the step."""
    lights, most = physics.illumination, np.ones(physics.illumination.frame_count)
    for frame in np.flatnonzero(lights.counts > 1):
        na = lights.central_na[lights.frame_of_led == frame]
        most[frame] = (cdist(na, na) < 2 * physics.pupil.objective_na).sum(1).max()
    return most


def frame_groups(physics: Physics) -> list[np.ndarray]:
    """From the axis outwards, each frame after the nearest one within. A GPU takes a group at once: none overlap."""
    lights = physics.illumination
    order, na = np.argsort(lights.obliquity, kind="stable"), lights.central_na
    if lights.multiplexed:
        return list(order[:, None])
    na = na[np.argsort(lights.frame_of_led)][order]
    distances, group = cdist(na, na), np.zeros(len(na), int)
    overlap = distances < 2.1 * physics.pupil.objective_na + 2 * physics.grid.edge_na
    for n in range(1, len(na)):
        taken = np.bincount(group[:n][overlap[n, :n]], minlength=n + 1)
        after = group[distances[n, :n].argmin()]
        group[n] = after + taken[after:].argmin()
    return [order[group == number] for number in range(group.max() + 1)]


def _with_pupil(estimate: Estimate, change: Tensor) -> Estimate:
    """Take a change of the pupil, less what it can trade with the sample: a scale, a piston, and a tilt."""
    physics, pupil, grid = estimate.physics, estimate.physics.pupil, estimate.physics.grid
    aperture, correction = pupil.aperture()[:, 0], pupil.correction + change * pupil.known.conj()

    def mean(picture: Tensor) -> Tensor:
        return (aperture * picture).sum((1, 2), keepdim=True) / aperture.sum((1, 2), keepdim=True)

    correction = correction / mean(correction.abs())
    correction = correction / (correction.abs() / BRIGHTEST_PUPIL).clamp(min=1)
    (y, x), defocus = grid.box_na(physics.device), pupil.basis[0] - mean(pupil.basis[0])
    tilt_y, tilt_x, depth = (mean(correction.angle() * term) / mean(term**2) for term in (y, x, defocus))
    traded = mean(correction.angle()) + tilt_y * y + tilt_x * x + pupil.focus_known * depth * defocus
    # A tilt of the pupil is a shift of the sample.
    rows, columns = (
        (torch.arange(n, device=physics.device) - n // 2) * step
        for n, step in zip(grid.spectrum, grid.step_na, strict=True)
    )
    layers = estimate.spectrum.view(len(change), -1, *grid.spectrum)
    layers.mul_(phasor(tilt_y * rows[:, None])[:, None]).mul_(phasor(tilt_x * columns)[:, None])
    return replace(estimate, physics=physics.with_pupil(correction=correction * phasor(-traded)))

"""A method is a list of stages, each of which takes an estimate further. All start from the bright-field image."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from napari_fpm.inverse.estimate import Estimate, Estimates
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.weighting import unjudged
from napari_fpm.physics.fourier import resized, to_field, to_spectrum
from napari_fpm.progress import check_cancelled

Stage = Callable[[Objective, Estimate], Estimates]
INNER_REACH, FEWEST_INNER = 1.3, 21  # pupil radii, and LEDs: the bright ones and a ring of dark ones


def run(stages: Iterable[Stage], objective: Objective, start: Estimate | None = None) -> Estimates:
    """The estimate after every step of every stage."""
    estimate = start or first_guess(objective)
    for stage in stages:
        for estimate in stage(objective, estimate):  # noqa: B020
            check_cancelled()
            yield estimate


def solve(stages: Iterable[Stage], objective: Objective, start: Estimate | None = None) -> Estimate:
    """The last estimate."""
    for estimate in run(stages, objective, start):  # noqa: B007
        pass
    return estimate


@dataclass(frozen=True)
class Inner:
    """Runs stages on the innermost frames alone. They hold the slow phase and the pupil, and need a small spectrum."""

    stages: Sequence[Stage]
    most: int | None = None  # frames; of more, an even choice is taken

    def __call__(self, objective: Objective, estimate: Estimate) -> Estimates:
        frames, narrow = inner_part(objective, self.most)
        for part in run(self.stages, narrow, estimate.narrowed(frames)):
            yield estimate.widened(frames, part)


def inner_part(objective: Objective, most: int | None = None) -> tuple[np.ndarray, Objective]:
    physics, lights = objective.physics, objective.physics.illumination
    enough = np.sort(lights.obliquity[lights.frame_of_led])[:FEWEST_INNER][-1]
    frames = np.flatnonzero(lights.obliquity <= max(INNER_REACH * physics.pupil.objective_na, enough))
    if most and len(frames) > most:
        outwards = frames[np.argsort(lights.obliquity[frames], kind="stable")]
        frames = np.sort(outwards[np.linspace(0, len(frames) - 1, most).round().astype(int)])
    return frames, replace(
        objective, physics=physics.narrowed(frames), measurements=objective.measurements.select(frames)
    )


def starting_at(objective: Objective, spectrum: torch.Tensor) -> Estimate:
    """With the microscope as known, and nothing explained yet."""
    measured, zeros = objective.measurements, torch.zeros_like(objective.measurements.gain)
    unexplained = measured.power * measured.pixels
    return unjudged(objective, Estimate(objective.physics, spectrum, measured.gain, zeros, zeros, zeros, unexplained))


def first_guess(objective: Objective) -> Estimate:
    """The bright-field image, with no phase of its own."""
    physics, grid, measured = objective.physics, objective.physics.grid, objective.measurements
    leds = physics.illumination.by_frame(physics.pupil.aperture_at(physics.illumination.na.norm(dim=-1)) ** 2).clamp(
        min=1
    )
    signal, weighted = measured.signal * measured.used / leds, starting_at(objective, torch.zeros(0))
    share = (signal >= 0.5 * signal.amax(1, keepdim=True)) * weighted.weight
    frames = np.flatnonzero(share.any(0).cpu())
    bright = measured.select(frames)
    lit = (bright.amplitude**2 - bright.floor[..., None, None]) / (bright.gain * leds[:, frames])[..., None, None]
    share = share[:, frames, None, None] * bright.valid
    total, share = (lit * share).sum(1, keepdim=True), share.sum(1, keepdim=True)
    near = [torch.nn.functional.avg_pool2d(part, 3, 1, 1) for part in (total, share)]  # fills unmeasured pixels
    image = torch.where(share > 0, total / share, near[0] / near[1].clamp(min=1e-9))
    (top, left), (height, width) = grid.border, grid.window
    padding = left, grid.cell[1] - width - left, top, grid.cell[0] - height - top
    amplitude = torch.nn.functional.pad(image.clamp(min=0).sqrt(), padding, mode="replicate")[:, 0]
    # On the spectrum's own grid, which the incident wave's curvature cannot alias.
    return replace(weighted, spectrum=physics.spectrum_of(to_field(resized(to_spectrum(amplitude), grid.spectrum))))

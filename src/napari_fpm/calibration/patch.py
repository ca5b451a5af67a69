"""One informative tile, on which candidate setups are solved and judged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from napari_fpm.core.region import Region
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.frames.response import bright_leds, measure
from napari_fpm.frames.survey import Survey
from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.priors import total_variation
from napari_fpm.methods import gradient
from napari_fpm.methods.epie import Sweeps
from napari_fpm.methods.stages import solve
from napari_fpm.model import geometry
from napari_fpm.model.calibration import Response, Slices
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import Setup
from napari_fpm.physics.imaging import Physics
from napari_fpm.physics.multislice import Multislice
from napari_fpm.physics.thin import ThinSample

HELD_OUT, SPARSE_HELD_OUT = (0.1, 8), (0.02, 2)  # the share of the pixels, and the side of its squares
ROOM_TO_MOVE = 0.25  # pupil radii by which a fit may move an LED
INNER_FRAMES = 29  # on a usual grid, the bright ones and a ring and a half of dark ones
FEWEST_FRAMES = 4  # to fit a sample to
SPARSE_SMOOTHING = 1e-3  # the middle of the sparse methods' schedule


@dataclass(frozen=True)
class Patch:
    window: Region
    measured: Measurements
    point_um: np.ndarray
    stated: Setup
    response: Response
    lit: np.ndarray  # (frame,) whether unscattered light fills it
    inner: np.ndarray  # the frames of the innermost LEDs
    focus_known: bool

    def recut(self, decoded: DecodedStack, **changes: Any) -> Self:
        """With another window, or another reading of the frames."""
        new = replace(self, **changes)
        measured = measure(decoded, new.stated, new.response, new.window, new.stated.coarsening)
        return replace(new, measured=measured, point_um=decoded.point_um(new.stated, new.window))

    @cached_property
    def sparse(self) -> bool:
        return coverage(self.stated).sparse

    @property
    def few(self) -> bool:
        """Whether the frames can support only a few parameters, each of which must win clearly."""
        return self.sparse or self.stated.multiplexed

    @cached_property
    def detailed(self) -> np.ndarray:
        """(frame,) whether it varies by clearly more than its noise."""
        by_chance = 5 / self.measured.pixels.sqrt()
        return ((self.measured.detail > by_chance.clamp(min=0.05)) & self.measured.used)[0].numpy()

    @cached_property
    def half_bright(self) -> np.ndarray:
        """(frame,) whether the unscattered light fills some of the window and misses the rest."""
        light = self.measured.amplitude[0] ** 2 / self.measured.gain[0, :, None, None]
        parts = torch.nn.functional.adaptive_avg_pool2d(light, 4).flatten(1)
        parts = parts / parts[torch.from_numpy(self.lit)].median(0).values
        return ((parts.amax(1) > 0.3) & (parts.amin(1) < 0.7 * parts.amax(1))).numpy()

    @cached_property
    def telling(self) -> np.ndarray:
        """The frames that are worth fitting. Undersampled ones vary without sharing it between pixels."""
        used, variance = self.measured.used[0].numpy(), self.measured.variance[0].numpy()
        return np.union1d(self.inner, np.flatnonzero(self.detailed | used & (variance > 3 * variance[used].min())))

    def inner_without(self, misleading: np.ndarray) -> np.ndarray:
        """The inner frames less some, marked along them. All of them if too few would be left to fit."""
        kept = self.inner[~misleading]
        return kept if len(kept) >= FEWEST_FRAMES else self.inner

    def physics(self, setup: Setup, frames: np.ndarray | None = None, slices: Slices | None = None) -> Physics:
        na = geometry.illumination_na(setup, self.point_um)
        na = na if frames is None else na[np.isin(setup.frame_of_led, frames)]
        room = np.abs(na) + ROOM_TO_MOVE * setup.microscope.objective_na
        farthest_um = abs(geometry.defocus_um(setup, self.point_um)) + (slices.thickness_um / 2 if slices else 0)
        physics: Physics = ThinSample.at(
            setup,
            self.window.shape,
            [self.point_um],
            setup.microscope.blur_px(farthest_um),
            room,
            coarsening=self.stated.coarsening,
        )
        physics = Multislice.of(physics, slices.count, slices.spacing_um) if slices else physics
        return (physics if frames is None else physics.select(frames)).with_pupil(focus_known=self.focus_known)

    def objective(self, physics: Physics, gains: np.ndarray, frames: np.ndarray) -> Objective:
        """Of these frames, which `physics` holds, without the pixels that are held out."""
        gain = torch.tensor(gains, dtype=torch.float32)[None]
        measured = replace(self.measured, gain=gain.where(gain > 0, 1)).select(frames)
        measured.signed.masked_fill_(self._held[frames], 0)
        return Objective(physics, measured)

    def held_out_errors(self, estimate: Estimate, frames: np.ndarray) -> torch.Tensor:
        """(frame,) mean squared error of the pixels never seen."""
        objective = Objective(estimate.physics, self.measured.select(frames))
        objective.measurements.signed.mul_(self._held[frames])
        return objective.mean_squared_error(objective.checked(estimate))[0]

    def held_out_error(self, estimate: Estimate, frames: np.ndarray) -> float:
        """Geometric mean share of the frames' variance that is missed on pixels never seen; half from bright ones."""
        share = self.held_out_errors(estimate, frames) / (self.measured.variance[0, frames] + 1e-9)
        lit = torch.from_numpy(self.lit[frames])
        return float(torch.stack([share[group].log().mean() for group in (lit, ~lit)]).nanmean().exp())

    @torch.no_grad()
    def unexplained(self, setup: Setup) -> float:
        """After a few sweeps over the inner frames, the typical share of a frame's variance that is left over."""
        objective = Objective(self.physics(setup, self.inner), self._searched)
        estimate = solve([Sweeps(5)] if self.sparse else gradient.WARM_UP, objective)
        if self.sparse:
            return self._cost(objective, estimate)
        share = objective.mean_squared_error(estimate) / (self._searched.variance + 1e-12)
        return float(share.clamp(1e-3, 1.5).log().mean().exp())

    def _cost(self, objective: Objective, start: Estimate) -> float:
        """Sparse frames fit almost any geometry; what the wrong one cannot do is fit them with a simple sample."""
        estimate = solve(gradient.easing([(SPARSE_SMOOTHING, 12)], slow_phase=False), objective, start)
        variation = total_variation(estimate.physics.render(estimate.spectrum, 2), 1e-3)[0]
        per_resolution = 2 * self.stated.microscope.resolution_px
        cost = objective.mean_squared_error(estimate).sum() + SPARSE_SMOOTHING * per_resolution * variation
        return float(cost / objective.measurements.variance.sum())

    @cached_property
    def _searched(self) -> Measurements:
        measured = self.measured.select(self.inner)
        # Until gains are fitted, a bright frame's mean is the best guess at its LED's brightness.
        signal = measured.signal / torch.from_numpy(bright_leds(self.stated)[self.inner]).float()
        relative = signal / signal[signal >= 0.6 * signal.max()].median()
        return replace(measured, gain=measured.gain * torch.where(relative > 0.6, relative, 1))

    @property
    def _held(self) -> torch.Tensor:
        return self.measured.held_out(*SPARSE_HELD_OUT if self.sparse else HELD_OUT)


def inner_frames(survey: Survey, setup: Setup) -> np.ndarray:
    """The bright frames, or some spread over them, and the dark ones nearest to those."""
    usable, lit = np.flatnonzero(survey.usable), np.flatnonzero(survey.lit > 0.5)
    if setup.multiplexed:
        crowded = lit[bright_leds(setup)[lit] > 1]
        if len(crowded) >= 3:  # they hold all that calibration can learn quickly
            return crowded[:INNER_FRAMES]
        nearest = usable[np.argsort(-survey.brightness[usable], kind="stable")]
    else:
        na = geometry.illumination_na(setup)
        nearest = usable[np.argsort(np.hypot(*(na[usable] - np.median(na[lit], 0)).T), kind="stable")]
    dark = nearest[~np.isin(nearest, lit)][: 18 if len(lit) < 3 else max(INNER_FRAMES - len(lit), 16)]
    return np.sort(np.r_[lit[np.unique(np.linspace(0, len(lit) - 1, 21).round().astype(int))], dark])

"""The one fit: a hypothesis's unknowns move with the sample, and it is then tried on the pixels that were held out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from napari_fpm.calibration import pose
from napari_fpm.calibration.orders import Order
from napari_fpm.calibration.patch import Patch
from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.priors import OneMaterial, TotalVariation, total_variation
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods import gradient, multislice, stages
from napari_fpm.methods.epie import Sweeps
from napari_fpm.model import geometry
from napari_fpm.model.calibration import Slices
from napari_fpm.model.setup import Setup
from napari_fpm.physics.fourier import resized
from napari_fpm.physics.grid import BORDER_PX, Grid
from napari_fpm.physics.imaging import Physics
from napari_fpm.physics.multislice import Multislice
from napari_fpm.physics.thin import ThinSample

STEPS, MORE_STEPS = (4, 11), (10,)  # from scratch, and from an earlier fit. Frames are weighted afresh before each run
SMOOTHING = 0.15  # of the usual. Total variation weakens fine detail, and the dark frames' gains would make up for it
SPARSE_SMOOTHING = 1e-3  # the middle of the sparse methods' schedule
BRIGHT_NOISE = 3.0  # times the least error of any frame
ROOM_TO_MOVE = 0.25  # pupil radii by which one fit may move an LED or the pupil's edge


@dataclass(frozen=True)
class Hypothesis:
    setup: Setup
    order: Order
    free: Unknowns  # what a fit may change
    gains: np.ndarray  # (frame,)
    shifts: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # (frame, xyz), or none
    slices: Slices | None = None

    def freeing(self, **unknowns: Any) -> Self:
        return replace(self, free=replace(self.free, **unknowns))

    def with_microscope(self, **changes: Any) -> Self:
        return replace(self, setup=self.setup.with_microscope(**changes))


class Trial(NamedTuple):
    guess: Hypothesis  # as fitted
    patch: Patch
    frames: np.ndarray
    estimate: Estimate
    errors: np.ndarray  # (frame,) mean squared error of the held-out pixels

    @property
    def unexplained(self) -> float:
        """The median share of a bright frame's variance that is mispredicted, noise aside."""
        measured, bright = self.patch.measured, self.patch.bright[self.frames]
        noise = BRIGHT_NOISE * min(self.errors.min(), float(measured.grain[0, self.frames].median()))
        return float(np.median(((self.errors - noise) / (measured.variance[0, self.frames].numpy() + 1e-9))[bright]))

    def continued(self, guess: Hypothesis | None = None, steps: Sequence[int] = MORE_STEPS) -> "Trial":
        return fit(self.patch, guess or self.guess, self.frames, steps, self.estimate)


def objective_of(patch: Patch, guess: Hypothesis, frames: np.ndarray, like: Grid | None = None) -> Objective:
    """Of these frames, without the pixels that are held out. Its cell is `like` another grid's, or fits the blur."""
    gain = torch.tensor(guess.gains, dtype=torch.float32)[None]
    measured = replace(patch.measured, gain=gain.where(gain > 0, 1)).select(frames)
    measured.signed.masked_fill_(patch.held_out[frames], 0)
    setup, slices, point = guess.setup, guess.slices, patch.point_um
    na = geometry.illumination_na(setup, point)[np.isin(setup.frame_of_led, frames)]
    room = np.abs(na) + ROOM_TO_MOVE * setup.microscope.objective_na
    blur = setup.microscope.blur_px(abs(geometry.defocus_um(setup, point)) + (slices.thickness_um / 2 if slices else 0))
    blur = (like.border[0] - BORDER_PX) * like.coarsening if like else blur
    physics = ThinSample.at(setup, patch.window.shape, [point], blur, room, coarsening=patch.stated.coarsening)
    physics = physics.with_pupil(focus_known=patch.focus_known).with_shifts(guess.shifts).select(frames)
    return Objective(Multislice.of(physics, slices.count, slices.spacing_um) if slices else physics, measured)


@torch.no_grad()
def fit(
    patch: Patch, guess: Hypothesis, frames: np.ndarray, steps: Sequence[int] = STEPS, after: Estimate | None = None
) -> Trial:
    """Without `steps`, only the sample is found, by a few sweeps. Rivals must start alike to compare fairly."""
    objective = objective_of(patch, guess, frames, after.physics.grid if after else None)
    if patch.sparse:
        return _by_simplicity(patch, guess, frames, objective)
    if after and after.physics.grid.cell == objective.physics.grid.cell:
        start = stages.starting_at(objective, resized(after.spectrum, objective.physics.grid.spectrum))
        if after.haze.shape == start.haze.shape:
            start = replace(start, haze=after.haze, squared_error=after.squared_error, stage=after.stage)
        else:  # there are new frames
            start = stages.solve([Sweeps(2)], objective, start)
    else:
        warm_up: Sequence[stages.Stage] = multislice.WARM_UP if guess.slices else gradient.WARM_UP
        if len(frames) > 1.5 * len(patch.inner_frames(guess.setup)):
            warm_up = stages.Inner(warm_up), Sweeps(1 if guess.slices else 2)
        start = stages.solve(warm_up, objective)
    free, priors = replace(guess.free, haze=True), _of_one_material
    if patch.dense:
        priors = partial(gradient.dense_priors, smoothing=multislice.SMOOTHING if guess.slices else SMOOTHING)
    if steps:
        start = stages.solve([gradient.Descent(count, free, priors) for count in steps], objective, start)
        guess = as_fitted(patch, guess, frames, objective.physics, start)
        shared = (start.gain / torch.from_numpy(guess.gains[frames]).float()).median()  # goes to the sample
        start = replace(
            start, spectrum=start.spectrum * shared ** (0.5 / start.physics.layers), gain=start.gain / shared
        )
    held = Objective(start.physics, patch.measured.select(frames))
    held.measurements.signed.mul_(patch.held_out[frames])
    return Trial(guess, patch, frames, start, held.mean_squared_error(held.checked(start))[0].numpy())


def _of_one_material(objective: Objective, estimate: Estimate) -> Objective:
    """A few frames cannot tell a defocus or an offset from absorbance, unless that follows the phase."""
    objective = gradient.dense_priors(objective, estimate)
    (usual,) = (prior for prior in objective.priors if isinstance(prior, TotalVariation))
    return replace(
        objective,
        priors=(
            replace(usual, weight=2 * SMOOTHING * usual.weight, of_amplitude_too=False),
            OneMaterial(2 * usual.weight, usual.knee),
        ),
    )


def _by_simplicity(patch: Patch, guess: Hypothesis, frames: np.ndarray, objective: Objective) -> Trial:
    """Sparse frames fit almost any geometry; what the wrong one cannot do is fit them with a simple sample."""
    estimate = stages.solve([Sweeps(5), *gradient.easing([(SPARSE_SMOOTHING, 12)], slow_phase=False)], objective)
    variation = total_variation(estimate.physics.render(estimate.spectrum, 2), 1e-3)[0]
    penalty = SPARSE_SMOOTHING * 2 * patch.stated.microscope.resolution_px * variation
    error = float(objective.mean_squared_error(estimate).sum() + penalty)
    return Trial(guess, patch, frames, estimate, np.full(len(frames), error))


def as_fitted(patch: Patch, guess: Hypothesis, frames: np.ndarray, before: Physics, estimate: Estimate) -> Hypothesis:
    """The guess with what a fit changed."""
    setup, free, after = guess.setup, guess.free, estimate.physics
    if free.aberrations:
        terms = after.pupil.aberrations[0, 1 : max(free.aberrations, 1 + len(setup.microscope.aberrations_rad))]
        change_um = float((after.pupil.aberrations - before.pupil.aberrations)[0, 0])
        setup = setup.focused(setup.microscope.defocus_um + change_um)
        setup = setup.with_microscope(aberrations_rad=terms.tolist())
    if free.stop and after.pupil.stop_na is not None:
        x, y, radius, edge = after.pupil.stop_na[0].tolist()
        setup = setup.with_microscope(stop_offset_na=(x, y), stop_radius_na=abs(radius), stop_edge_na=edge)
    moves, leds = (
        (after.illumination.na - before.illumination.na)[0].double().numpy(),
        np.isin(setup.frame_of_led, frames),
    )
    if free.pose:
        motions, on_edge = pose.motions(setup, patch.point_um)[: free.pose, leds], before.on_edge[0].numpy()
        away = ~on_edge | on_edge.all()
        amounts = np.linalg.lstsq(motions[:, away].reshape(free.pose, -1).T, moves[away].ravel())[0]
        moves -= np.tensordot(amounts, motions, 1)
        growth = float((after.pupil.radius_na / before.pupil.radius_na).clamp(1 - ROOM_TO_MOVE, 1 + ROOM_TO_MOVE))
        radius = min(setup.microscope.objective_na * growth, setup.microscope.largest_na)
        setup = pose.moved(setup, pose.small_move(amounts)).with_microscope(objective_na=radius)
    if free.leds == "all":
        corrections = np.zeros((len(leds), 2)) + (setup.illumination.corrections_na or 0.0)
        corrections[leds] += moves
        setup = setup.with_illumination(corrections_na=corrections.tolist())
    gains, shifts = guess.gains.copy(), guess.shifts
    if free.gains:
        fitted, stated = estimate.gain[0].double().numpy(), np.array(patch.response.gains)[frames]
        # The factor that the bright frames share belongs to the sample's brightness.
        bright = (after.illumination.by_frame(after.bright & ~after.on_edge)[0].numpy() > 0) & (stated > 0)
        ratios = fitted[bright] / stated[bright]
        gains[frames] = fitted * (stated > 0) / (ratios[ratios > 0.6 * ratios.max()].mean() if bright.any() else 1)
    if free.shifts:
        shifts = between(frames, after.illumination.shifts[0].numpy(), len(gains))
    slices = guess.slices and guess.slices.replace(spacing_um=abs(float(after.spacing_um)))  # type: ignore[arg-type]
    return replace(guess, setup=setup, gains=gains, shifts=shifts, slices=slices)


def between(frames: np.ndarray, shifts: np.ndarray, count: int) -> np.ndarray:
    """(frame, xyz) from the shifts of some frames. The others follow those taken just before and after them."""
    return np.transpose([np.interp(np.arange(count), frames, axis) for axis in shifts.T])

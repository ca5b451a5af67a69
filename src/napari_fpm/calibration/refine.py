"""Gradients through the forward model: from a setup that is roughly right to one that is precise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from napari_fpm.calibration import pose
from napari_fpm.calibration.patch import SPARSE_SMOOTHING, Patch
from napari_fpm.inverse import weighting
from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods import gradient, multislice, stages
from napari_fpm.methods.epie import Sweeps
from napari_fpm.methods.wirtinger import as_absorber
from napari_fpm.model.calibration import Slices
from napari_fpm.model.setup import Setup
from napari_fpm.physics.fourier import resized

FAR_BETTER = 0.5  # of the sweeps' residual, before a start without phase is taken
SMOOTHING = 0.15  # of the usual. Total variation weakens fine detail, and the dark frames' gains would make up for it
STEPS = 6, 12
MOST_RADIUS_CHANGE = 0.2  # in one fit, whose grid was made for the old radius
STILL_MOVING, MOST_REFITS = 0.02, 4  # the radius's change in one fit


@dataclass(frozen=True)
class Hypothesis:
    setup: Setup
    gains: np.ndarray
    drift_px: tuple[float, float] = (0.0, 0.0)
    slices: Slices | None = None


class Judged(NamedTuple):
    error: float  # see `Patch.held_out_error`
    guess: Hypothesis
    estimate: Estimate


@torch.no_grad()
def solve(
    patch: Patch,
    guess: Hypothesis,
    unknowns: Unknowns,
    frames: np.ndarray,
    steps: tuple[int, ...] = STEPS,
    after: Estimate | None = None,
) -> Estimate:
    """Frames are weighted afresh before each run of steps.

    It starts from scratch, so that hypotheses compare fairly, unless it goes on `after` the fit that gave the guess.
    """
    physics = patch.physics(guess.setup, frames, guess.slices).with_illumination(
        drift_px=torch.tensor([guess.drift_px])
    )
    objective = patch.objective(physics, guess.gains, frames)
    if patch.sparse:
        swept = stages.solve(gradient.SPARSE_WARM_UP, objective)
        absorber, priors = as_absorber(objective, swept), partial(gradient.sparse_priors, least=SPARSE_SMOOTHING)
        start = absorber if objective.residual(absorber) < FAR_BETTER * objective.residual(swept) else swept
        descent = gradient.Descent(0, replace(unknowns, slow_phase=None), priors, weigh=weighting.by_pixel)
    else:
        if after and after.physics.grid.cell == physics.grid.cell:
            start = stages.starting_at(objective, resized(after.spectrum, physics.grid.spectrum))
            start = replace(start, haze=after.haze, squared_error=after.squared_error, stage=after.stage)
        else:
            start = stages.solve(warm_up(patch, guess, frames), objective)
        descent = gradient.Descent(
            0,
            replace(unknowns, haze=True),
            partial(
                gradient.dense_priors, smoothing=1 if patch.few else multislice.SMOOTHING if guess.slices else SMOOTHING
            ),
        )
    return stages.solve([replace(descent, steps=count) for count in steps], objective, start) if steps else start


def warm_up(patch: Patch, guess: Hypothesis, frames: np.ndarray) -> Sequence[stages.Stage]:
    first = multislice.WARM_UP if guess.slices else gradient.WARM_UP
    return (stages.Inner(first), Sweeps(1 if guess.slices else 2)) if len(frames) > 1.5 * len(patch.inner) else first


def judged(
    patch: Patch,
    guess: Hypothesis,
    unknowns: Unknowns,
    frames: np.ndarray,
    steps: tuple[int, ...] = STEPS,
    after: Estimate | None = None,
) -> Judged:
    """Refine the unknowns, and measure the error on held-out pixels."""
    return interpreted(patch, guess, unknowns, frames, solve(patch, guess, unknowns, frames, steps, after))


def settled(patch: Patch, found: Judged, before: Setup, unknowns: Unknowns, frames: np.ndarray) -> Judged:
    """The pupil's radius and the board's height make up for each other, so a fit takes them only part of the way."""
    for _ in range(MOST_REFITS):
        if abs(found.guess.setup.microscope.objective_na / before.microscope.objective_na - 1) < STILL_MOVING:
            break
        before, found = found.guess.setup, judged(patch, found.guess, unknowns, frames)
    return found


def interpreted(patch: Patch, guess: Hypothesis, unknowns: Unknowns, frames: np.ndarray, estimate: Estimate) -> Judged:
    """The guess with what a fit found."""
    setup = guess.setup
    before, after = patch.physics(setup, frames, guess.slices), estimate.physics
    if unknowns.aberrations:
        change = float((after.pupil.aberrations - before.pupil.aberrations)[0, 0])
        terms = after.pupil.aberrations[0, 1 : max(unknowns.aberrations, 1 + len(setup.microscope.aberrations_rad))]
        defocus_um = float(np.clip(setup.microscope.defocus_um + change, -5000, 5000))
        setup = setup.with_microscope(defocus_um=defocus_um, aberrations_rad=terms.tolist())
        setup = setup.with_microscope(
            stop_offset_na=None if after.pupil.stop_na is None else after.pupil.stop_na[0].tolist()
        )
    shifts = (after.illumination.na - before.illumination.na)[0].double().numpy()
    leds = np.isin(setup.frame_of_led, frames)
    if unknowns.pose:
        motions, on_edge = pose.motions(setup, patch.point_um)[: unknowns.pose, leds], before.on_edge[0].numpy()
        away = ~on_edge | on_edge.all()
        amounts = np.linalg.lstsq(motions[:, away].reshape(unknowns.pose, -1).T, shifts[away].ravel())[0]
        shifts -= np.tensordot(amounts, motions, 1)
        growth = float(
            (after.pupil.radius_na / before.pupil.radius_na - 1).clamp(-MOST_RADIUS_CHANGE, MOST_RADIUS_CHANGE)
        )
        radius = min(setup.microscope.objective_na * (1 + growth), setup.microscope.largest_na)
        setup = pose.moved(setup, pose.small_move(amounts)).with_microscope(objective_na=radius)
    if unknowns.leds == "all":
        corrections = np.zeros((len(leds), 2)) + (setup.illumination.corrections_na or 0.0)
        corrections[leds] += shifts
        setup = setup.with_illumination(corrections_na=corrections.tolist())
    gains = guess.gains.copy()
    if unknowns.gains:
        fitted, stated = estimate.gain[0].double().numpy(), np.array(patch.response.gains)[frames]
        # The factor that the bright frames share belongs to the sample's brightness.
        bright = (after.illumination.by_frame(after.bright & ~after.on_edge)[0].numpy() > 0) & (stated > 0)
        ratios = fitted[bright] / stated[bright]
        gains[frames] = fitted * (stated > 0) / (ratios[ratios > 0.6 * ratios.max()].mean() if bright.any() else 1)
    drift_x, drift_y = after.illumination.drift_px[0].tolist()
    slices = guess.slices and guess.slices.replace(spacing_um=abs(float(after.spacing_um)))  # type: ignore[arg-type]
    return Judged(
        patch.held_out_error(estimate, frames), Hypothesis(setup, gains, (drift_x, drift_y), slices), estimate
    )

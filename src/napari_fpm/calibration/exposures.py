"""Exposures that nobody stated. Labs often expose dark-field frames longer, by far more than a gradient can find."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree

from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.refine import Hypothesis, judged
from napari_fpm.core.engine import Engine
from napari_fpm.frames.response import bright_leds
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods.epie import Sweeps
from napari_fpm.methods.gradient import WARM_UP
from napari_fpm.methods.stages import solve, starting_at
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import Setup

RING = 0.45  # pupil radii. Nearly all the light of the next ring's frames then comes from frequencies already known
ALIKE = 0.72  # correlation of a frame with its prediction, below which it shows too little to tell its gain
FALLOFFS = 0, 4, 8  # powers of the cosine that are tried
STEP = 1.8  # a smaller factor is left to the fit, since this estimate's own errors add up from ring to ring


@torch.no_grad()
def rough_gains(patch: Patch, setup: Setup, frames: np.ndarray | None = None, thick: bool = False) -> np.ndarray:
    """Ring by ring from the axis outwards, each frame's contrast over what the inner rings predict of it."""
    stated = np.array(patch.response.gains)
    if patch.few or thick:
        signal = patch.measured.signal[0].numpy() / bright_leds(setup)
        return stated * np.where(patch.lit, signal / np.median(signal[patch.lit]), 1).clip(0.5, 2)
    na, factors = illumination_na(setup, patch.point_um) / setup.microscope.objective_na, np.ones(len(stated))
    radii, signal = np.hypot(*na.T), patch.measured.signal[0].numpy()
    wanted = (stated > 0) & np.isin(np.arange(len(stated)), np.arange(len(stated)) if frames is None else frames)
    known = wanted & (radii < 1) & patch.lit
    if not known.any():
        return stated
    # A bright frame's mean is the best guess at its LED's brightness.
    factors[known] = np.where(radii[known] < 0.9, signal[known] / np.median(signal[known]), 1).clip(0.5, 2)
    physics, estimate, reach = patch.physics(setup), None, 1.0
    while (waiting := wanted & ~known).any():
        reach = max(reach, radii[waiting].min()) + RING
        inner, ring = np.flatnonzero(known), np.flatnonzero(waiting & (radii < reach))
        objective = patch.objective(physics.select(inner), stated * factors, inner)
        estimate = solve(
            [Sweeps(2)] if estimate else [*WARM_UP, Sweeps(2)],
            objective,
            estimate and starting_at(objective, estimate.spectrum),
        )
        outer = Objective(physics.select(ring), patch.measured.select(ring))
        ratio, alike = _compared(outer, outer.predict(starting_at(outer, estimate.spectrum)))
        factors[ring] = factors[inner][KDTree(na[inner]).query(na[ring], [1, 2, 3][: len(inner)])[1]].max(1)
        factors[ring] = np.where((alike > ALIKE) & (radii[ring] > 1.03), ratio, factors[ring])
        factors[ring] = np.where(np.abs(np.log(factors[ring])) > np.log(STEP), factors[ring], 1)
        known[ring] = True
    return stated * factors


def cosines(patch: Patch, setup: Setup) -> np.ndarray:
    """(frame,) of the angle of its LEDs, over that of the frame nearest the axis."""
    frames, squares = setup.frame_of_led, (illumination_na(setup, patch.point_um) ** 2).sum(1)
    cosine = np.sqrt(1 - np.bincount(frames, squares) / np.bincount(frames))
    return cosine / cosine.max()


def with_falloff(patch: Patch, guess: Hypothesis, engine: Engine) -> Hypothesis:
    """Oblique LEDs are dimmer, by about cos⁴. Weaker detail mimics that so well that a gradient hardly finds it."""
    cosine = cosines(patch, guess.setup)
    if patch.few or guess.slices:  # they cannot tell, so a board gets what physics suggests
        return replace(guess, gains=guess.gains * cosine ** (FALLOFFS[1] * (not guess.setup.illumination.plane_waves)))
    trials = [replace(guess, gains=guess.gains * cosine**power) for power in FALLOFFS]
    errors = engine.map(lambda trial: judged(patch, trial, Unknowns(), patch.telling, ()).error, trials)
    bend, slope, _ = np.polyfit(FALLOFFS, np.log(errors), 2)
    power = -slope / (2 * bend) if bend > 0 else FALLOFFS[int(np.argmin(errors))]
    power = max(power, 0) if power <= FALLOFFS[-1] else FALLOFFS[1]  # without a minimum, no more than physics suggests
    return replace(guess, gains=guess.gains * cosine**power) if min(errors) < 0.99 * errors[0] else guess


def _compared(objective: Objective, predicted: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Of each frame: its contrast over the prediction's, and their correlation. Pixels are pooled against noise."""
    measured = objective.measurements
    pair = torch.cat([measured.amplitude, predicted * measured.valid]) ** 2
    pair = torch.nn.functional.avg_pool2d(pair, 4) / torch.nn.functional.avg_pool2d(measured.valid.float(), 4).clamp(
        0.01
    )
    seen, expected = (pair - torch.nn.functional.avg_pool2d(pair, 7, 1, 3, count_include_pad=False)).flatten(2)
    ratio = seen.norm(dim=1) / (expected.norm(dim=1) + 1e-20)
    alike = torch.nn.functional.cosine_similarity(seen, expected, 1, 1e-20)
    return (ratio * alike).clamp(1e-2, 1e3).numpy(), alike.numpy()

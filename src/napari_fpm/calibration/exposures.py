"""The frames' gains that a gradient does not find: unstated exposures, and the LEDs' falloff with their angle."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree
from torch.nn.functional import avg_pool2d, cosine_similarity

from napari_fpm.calibration.evidence import gain
from napari_fpm.calibration.fit import Hypothesis, Trial, objective_of
from napari_fpm.calibration.patch import Patch
from napari_fpm.frames.response import bright_leds
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods.epie import Sweeps
from napari_fpm.methods.gradient import WARM_UP
from napari_fpm.methods.stages import solve, starting_at
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import Setup
from napari_fpm.physics.illumination import FALLOFF

RING = 0.45  # pupil radii. Nearly all the light of the next ring's frames then comes from frequencies already known
ALIKE = 0.72  # correlation of a frame with its prediction, below which it shows too little to tell its gain
STEP = 1.8  # a smaller factor is left to the fit, since this estimate's own errors add up from ring to ring
FALLOFF_SPREAD = 3.0  # from a dome's, which has next to none, to that of LEDs with a narrow beam


@torch.no_grad()
def rough_gains(patch: Patch, guess: Hypothesis, frames: np.ndarray) -> np.ndarray:
    """A bright frame's from its mean. Then ring by ring, each frame's contrast over what the inner rings predict."""
    stated, setup = np.array(patch.response.gains), guess.setup
    na = illumination_na(setup, patch.point_um) / setup.microscope.objective_na
    signal, radii = patch.measured.signal[0].numpy() / bright_leds(setup), np.hypot(*na.T)
    # The pupil's edge dims some frames, which a fit of a thin sample allows for.
    inside = patch.bright & (radii < 0.9) if patch.dense and not guess.slices else patch.bright
    factors = np.where(inside, signal / np.median(signal[patch.survey.bright]), 1).clip(0.1, 10)
    wanted = (stated > 0) & np.isin(np.arange(len(stated)), frames)
    if not patch.dense or guess.slices or not (known := wanted & (radii < 1) & patch.bright).any():
        return stated * factors
    whole, spectrum = objective_of(patch, replace(guess, gains=stated), np.arange(len(stated))), None
    whole = replace(whole, physics=whole.physics.with_pupil(grid=whole.physics.narrowed(frames).grid))
    reach = 1.0
    while (waiting := wanted & ~known).any():
        reach = max(reach, radii[waiting].min()) + RING
        inner, ring = np.flatnonzero(known), np.flatnonzero(waiting & (radii < reach))
        within, outer = whole.select(inner), Objective(whole.physics.select(ring), patch.measured.select(ring))
        within.measurements.gain.mul_(torch.from_numpy(factors[inner]))
        if spectrum is None:
            spectrum = solve(WARM_UP, within).spectrum
        spectrum = solve([Sweeps(2)], within, starting_at(within, spectrum)).spectrum
        ratio, alike = _compared(outer, outer.predict(starting_at(outer, spectrum)))
        nearby = factors[inner][KDTree(na[inner]).query(na[ring], [1, 2, 3][: len(inner)])[1]].max(1)
        factors[ring] = np.where((alike > ALIKE) & (radii[ring] > 1.03), ratio, nearby)
        factors[ring] = np.where(np.abs(np.log(factors[ring])) > np.log(STEP), factors[ring], 1)
        known[ring] = True
    return stated * factors


def cosines(patch: Patch, setup: Setup) -> np.ndarray:
    """(frame,) of the angle of its LEDs, over that of the bright frames. Theirs is 1, as their gains are known."""
    frames, squares = setup.frame_of_led, (illumination_na(setup, patch.point_um) ** 2).sum(1)
    cosine = np.sqrt(1 - np.bincount(frames, squares) / np.bincount(frames))
    return np.where(patch.bright, 1, cosine / np.median(cosine[patch.bright]))


def falloff(inner: Trial, guess: Hypothesis) -> float:
    """The power of the cosine. Weaker detail mimics it so well that it is scanned, and few frames cannot tell it."""
    usual = 0.0 if guess.setup.illumination.plane_waves else FALLOFF
    if not inner.patch.dense or guess.slices:
        return usual
    powers, cosine = FALLOFF * np.arange(3), cosines(inner.patch, guess.setup)
    guesses = [replace(guess, free=Unknowns(), gains=guess.gains * cosine**power) for power in powers]
    trials = inner.patch.engine.map(partial(inner.continued, steps=(8,)), guesses)
    odds = [gain(one, trials[0])[0] for one in trials] - ((powers - usual) / FALLOFF_SPREAD) ** 2 / 2
    bend, slope, _ = np.polyfit(powers, odds, 2)
    return float(np.clip(-slope / (2 * bend), 0, powers[-1]) if bend < 0 else powers[odds.argmax()])


def _compared(objective: Objective, predicted: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Of each frame: its contrast over the prediction's, and their correlation. Pixels are pooled against noise."""
    measured = objective.measurements
    pair = torch.cat([measured.amplitude, predicted * measured.valid]) ** 2
    pair = avg_pool2d(pair, 4) / avg_pool2d(measured.valid.float(), 4).clamp(0.01)
    seen, expected = (pair - avg_pool2d(pair, 7, 1, 3, count_include_pad=False)).flatten(2)
    ratio, alike = seen.norm(dim=1) / (expected.norm(dim=1) + 1e-20), cosine_similarity(seen, expected, 1, 1e-20)
    return (ratio * alike).clamp(1e-2, 1e3).numpy(), alike.numpy()

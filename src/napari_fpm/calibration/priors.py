"""How far real microscopes stray from what their owners state. A cost is −log of a prior's odds, in nats."""

import numpy as np

from napari_fpm.calibration.fit import Trial
from napari_fpm.calibration.pose import move_between
from napari_fpm.model.setup import Setup
from napari_fpm.model.tone import gamma, reading

# What a bench that was put together by hand is usually off by. The tails are Cauchy's, since blunders happen too.
USUAL_TURN_DEG, USUAL_OFFSET, USUAL_HEIGHT, USUAL_NA = 3.0, 0.2, 0.06, 0.03  # then pupil radii, and shares
USUAL_EXPOSURE = 0.3  # of the dark frames' brightness
# Of each thing that most stacks do without: about one in three has it, one in seven, or one in twenty.
COMMON, UNUSUAL, RARE = 1.0, 2.0, 3.0
THICK = 12.0  # slices are whole pictures of unknowns, which soak up any other fault
FLATTER = 60.0  # a curve that is flatter than linear, or no steeper than a stated one. Real frames' faults feign it
LARGEST_FACTOR = 1.7  # on the NA or the height. Objectives and boards differ by more, but are not mistaken for others


def cost(trial: Trial) -> float:
    guess, listed = trial.guess, trial.guess.order.listed
    move, optics, frames = move_between(listed, guess.setup), guess.setup.microscope, guess.setup.frames
    reread = reading(guess.setup) != reading(listed)
    turns, stated_gamma = round(move.rotation_deg / 90), gamma(listed.frames)
    strays = [
        (move.rotation_deg - 90 * turns) / USUAL_TURN_DEG,
        np.hypot(*move.shift) / optics.objective_na / USUAL_OFFSET,
        np.log(move.scale or 1) / USUAL_HEIGHT,
        np.log(optics.objective_na / listed.microscope.objective_na) / USUAL_NA,
    ]
    choices = [
        (move.mirrored or turns % 2, UNUSUAL),
        (guess.order.words, RARE),
        (guess.order.slip, UNUSUAL),  # on top of that, since it may start anywhere
        (reread, RARE),
        (frames.curve != listed.frames.curve, UNUSUAL),  # on top of that, since most cameras follow a standard
        (reread and gamma(frames) < (1.1 * stated_gamma if stated_gamma > 1.01 else 0.9), FLATTER),
        (guess.slices, THICK),
        (guess.free.shifts, UNUSUAL),
        (guess.free.stop, UNUSUAL),
        (optics.pupil_edge_na != listed.microscope.pupil_edge_na, COMMON),
        (guess.free.leds == "all", 2 * UNUSUAL),  # boards are printed, and so many unknowns soak up other errors
    ]
    chosen = sum(nats for is_chosen, nats in choices if is_chosen)
    return float(np.log1p(np.square(strays)).sum()) + chosen + exposure_cost(trial) + _noise_cost(trial)


def odd_exposure(trial: Trial) -> float:
    """The logarithm of how much brighter the dark frames are than their stated exposures make them."""
    patch = trial.patch
    dark = trial.frames[(patch.detailed & ~patch.bright & (trial.guess.gains > 0))[trial.frames]]
    return float(np.log(trial.guess.gains[dark] / np.array(patch.response.gains)[dark]).mean()) if len(dark) else 0.0


def exposure_cost(trial: Trial) -> float:
    """Dark frames are often exposed longer than stated, and hardly ever shorter."""
    odd = odd_exposure(trial) / USUAL_EXPOSURE
    return float(np.log1p(odd**2)) * (1 if odd > 0 else 6)


def _noise_cost(trial: Trial) -> float:
    """Photon noise is the same in every amplitude, and a camera's own adds most to the dark ones. Under too steep a
    curve, the bright frames are far noisier. It counts as far as they show noise, and not the specimen."""
    measured, bright = trial.patch.measured, trial.patch.bright
    noise, dark = measured.grain[0].numpy(), trial.patch.survey.usable & ~bright
    excess = np.log(np.median(noise[bright]) / np.median(noise[dark]) / 3) if dark.any() else 0
    share = np.median(noise[bright] / (measured.variance[0].numpy()[bright] + 1e-12))
    return float(5 * np.clip(excess, 0, 2) ** 2 * np.clip(5 * share - 0.5, 0, 1))


def is_possible(stated: Setup, found: Setup) -> bool:
    """Whether a real microscope could be so far from its description. If not, the fit has followed bad frames."""
    factors = found.microscope.objective_na / stated.microscope.objective_na, move_between(stated, found).scale or 1
    return bool(np.abs(np.log(factors)).max() < np.log(LARGEST_FACTOR))

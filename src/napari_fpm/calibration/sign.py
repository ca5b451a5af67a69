"""Which way up is the board? Turned by 180°, it gives the same frames from the opposite phase under the opposite wave.

So the frames cannot settle the sign, and three priors do. A board's waves diverge by a known amount, unless a meniscus
or the objective bends them. Most specimens stand above their glass. And what absorbs light mostly delays it too. All
odds here are logarithms, and say that the board is right way up as it is. How it was described is no evidence.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage, stats

from napari_fpm.calibration import priors
from napari_fpm.calibration.evidence import gain
from napari_fpm.calibration.fit import Hypothesis, Trial, fit
from napari_fpm.calibration.pose import aimed, move_between
from napari_fpm.model.calibration import Calibration, flipped
from napari_fpm.model.geometry import curvature_per_um, illumination_na
from napari_fpm.model.setup import Setup
from napari_fpm.physics import glass
from napari_fpm.physics.unwrap import unwrapped_phase

USUAL_CURVATURE = 1 / 90e3  # per µm, for a table of angles: most boards lie 60 to 180 mm away
CURVATURES = np.linspace(-4, 4, 161)  # times the board's own
BENT = 0.2  # share of benches on which something else bends the wave
OWN_BOWL_RAD = 0.15  # that a specimen may well have, at the window's edge
FLAT_SAMPLE = 0.4  # of the usual evidence, since a fit that takes the sample as flat is only roughly right
SPECIMEN_ODDS, SETTLING_ODDS = np.log(30), np.log(5)  # the most that each of its two signs can give; and what is enough
BY_SPECIMEN = (
    "The wave does not show the phase's sign, so the specimen's phase was taken to be positive. For bubbles, flip it."
)


def right_way_up(trial: Trial, found: Calibration) -> tuple[Trial, Calibration]:
    """Also `found` with what is known of the sign."""
    (wave, ways), stated = _by_wave(trial), _by_statement(trial.guess.order.listed, trial.guess.setup)
    odds = wave + stated + _by_patch(trial)
    settled, side, guess = abs(odds) > SETTLING_ODDS, 1 if odds >= 0 else -1, ways[0 if odds >= 0 else 1]
    words = [BY_SPECIMEN] if settled and side * (wave + stated) < SETTLING_ODDS else []
    found = found.replace(wave_odds=side * wave, turn_settled=settled, corrections=words)
    if guess is trial.guess or guess.slices or not trial.patch.dense:
        return trial._replace(guess=guess), found
    return fit(trial.patch, guess, trial.frames, (4, 20)), found


def _by_wave(trial: Trial) -> tuple[float, list[Hypothesis]]:
    """The odds, and the guess for either way up: as it is and turned, each with its likeliest curvature."""
    guess, patch, ways = trial.guess, trial.patch.wide, [trial.guess, _turned(trial)]
    if not patch.dense:  # a wide source hardly shows its curvature, and sparse frames fit any
        return 0.0, ways
    if guess.slices:  # under the opposite board, light would meet the slices in the opposite order
        same, opposite = patch.engine.map(lambda way: fit(trial.patch, way, trial.frames), ways)
        return 2 * FLAT_SAMPLE * gain(same, opposite)[0], [same.guess, opposite.guess]
    optics, own = guess.setup.microscope, curvature_per_um(guess.setup)
    expected, evidence, best = own or USUAL_CURVATURE, {0.0: 0.0}, 0.0
    # A second stop darkens frames as a curved wave does.
    vignetted = trial.estimate.physics.vignetted[0].numpy()
    frames = trial.frames[~vignetted] if vignetted.mean() < 0.5 else trial.frames

    def under(times: float) -> Trial:  # sweeps hardly move low-frequency phase, so they take the sample to lie flat
        return fit(patch, _curved(guess, times * expected, trial.patch.point_um), frames, ())

    plane = under(0)
    for steps in (-3, -2, -1, 1, 2, 3), (-0.5, 0.5), (-0.25, 0.25):
        for step, one in zip(steps, patch.engine.map(under, [best + step for step in steps]), strict=True):
            evidence[best + step] = FLAT_SAMPLE * gain(one, plane, half_bright=True)[0]
        best = max(evidence, key=evidence.__getitem__)
    likelihood = np.exp(np.interp(CURVATURES, *np.transpose(sorted(evidence.items()))) - evidence[best])
    bowl_rad = abs(np.pi * expected * (min(patch.window.shape) * optics.pixel_um / 2) ** 2 / optics.wavelength_um)
    doubt = np.hypot(0.1 if own else 0.3, OWN_BOWL_RAD / bowl_rad)
    plain, bent = (stats.norm.pdf(CURVATURES, 1, spread) for spread in (doubt, np.hypot(doubt, 2)))
    chances = [[(1 - BENT) * plain @ side, BENT * bent @ side] for side in (likelihood, likelihood[::-1])]
    for way, (side, (as_built, is_bent)) in enumerate(zip((1, -1), chances, strict=True)):
        if is_bent > 5 * as_built or (not own and evidence[best] > priors.RARE):
            ways[way] = _curved(ways[way], side * best * expected, trial.patch.point_um)
    return float(np.log(sum(chances[0]) / sum(chances[1]))), ways


def by_specimen(sums: np.ndarray, seen: glass.Glass | None) -> float:
    """From a picture's `glass.block_sums`, and the glass that was found in them."""
    known, amplitude = sums[0] > 0, sums[1] / sums[0].clip(1e-9)
    if not known.any() or (seen and seen.only_absorbs):
        return 0.0
    phase, dark = (part - ndimage.gaussian_filter(part, 2) for part in (sums[2] / sums[1].clip(1e-9), 1 - amplitude))
    weight = amplitude.clip(0, 1) ** 2 * ndimage.minimum_filter(known, 9)  # opaque parts have no phase
    along, phases, darks = (np.average(part, weights=weight + 1e-12) for part in (phase * dark, phase**2, dark**2))
    # A small error of the focus turns a little of any phase into absorbance, of either sign.
    odds = 2 * along / np.sqrt((phases + 0.01**2) * (darks + 0.01 * phases + 0.01**2))
    odds = np.clip(odds, -1, 1) * phases / (phases + darks + 1e-12)  # what only absorbs has a phase only by error
    if not seen:
        return float(SPECIMEN_ODDS * odds)
    # By cubes, since errors of the zero are wide and low, and a specimen is tall.
    above, below = ((part.clip(0) ** 3).sum() + 1e-12 for part in (seen.relief, -seen.relief))
    clarity = seen.height_rad**2 / (seen.height_rad**2 + glass.LEAST_CUT_RAD**2)
    return float(SPECIMEN_ODDS * (odds + clarity * np.tanh(np.log(above / below) / 2)))


def _by_patch(trial: Trial) -> float:
    """The specimen's odds, from as much of it as the patch holds."""
    physics, resolution_px = trial.estimate.physics, trial.guess.setup.microscope.resolution_px
    upsampling = math.ceil(glass.SAMPLES / resolution_px)
    field = physics.render(trial.estimate.spectrum * physics.measured_band(), upsampling)[0].numpy()
    sums = glass.block_sums(np.abs(field) ** 2, unwrapped_phase(field), resolution_px * upsampling)
    return by_specimen(sums, glass.find_glass(sums))


def _by_statement(listed: Setup, found: Setup) -> float:
    """Infinite if the sign was stated as known, unless the board's orientation proved wrong in another way."""
    move = move_between(listed, found)
    along = np.cos(np.deg2rad(move.rotation_deg))
    return np.inf * along if listed.microscope.sign_known and not move.mirrored and abs(along) > 0.7 else 0.0


def _turned(trial: Trial) -> Hypothesis:
    """By 180°, with exactly the opposite angles on the patch."""
    guess, point = trial.guess, trial.patch.point_um
    setup = aimed(flipped(guess.setup), -illumination_na(guess.setup, point), point)
    return replace(guess, setup=setup, shifts=guess.shifts * [1, 1, -1])


def _curved(guess: Hypothesis, curvature: float, point_um: np.ndarray) -> Hypothesis:
    """With this curvature in all, and the same angles at the point."""
    bend = guess.setup.microscope.pupil_shift_na_per_mm + (curvature - curvature_per_um(guess.setup)) * 1e3
    bent = guess.setup.with_microscope(pupil_shift_na_per_mm=float(np.clip(bend, -1, 1)))
    return replace(guess, setup=aimed(bent, illumination_na(guess.setup, point_um), point_um))

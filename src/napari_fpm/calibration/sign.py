"""Which way up is the board? Turned by 180°, it gives the same frames from the opposite phase under the opposite wave.

So the frames tell only the wave's curvature and the specimen's phase, each times an unknown sign. The curvature shows
in half-bright frames, and as a bowl that a flat sample cannot have. A board's waves diverge by a known amount, unless
a meniscus or the objective bends them; and most specimens delay the light.
"""

import math
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import stats

from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.pose import aimed, move_between
from napari_fpm.calibration.refine import Hypothesis, judged, solve
from napari_fpm.core.engine import Engine
from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.model.calibration import flipped
from napari_fpm.model.geometry import curvature_per_um, illumination_na
from napari_fpm.model.setup import Setup
from napari_fpm.physics import glass
from napari_fpm.physics.unwrap import unwrapped_phase

Grounds = Literal["stated", "wave", "specimen", "none"]
USUAL_CURVATURE = 1 / 90e3  # per µm, for a table of angles: most boards lie 60 to 180 mm away
WIDEST = 4  # times the expected curvature, either way, that is tried
TELLING = 0.04  # share of the error that makes a curvature e times less likely; it varies by less from chance
OWN_BOWL_RAD = 0.15  # that a specimen may well have, at the window's edge
BENT = 0.1  # share of benches on which something else bends the wave
SPECIMEN_ODDS = 30.0  # that one which stands clear of its glass lies above it
SETTLING_ODDS = 5.0
BY_SPECIMEN = "The wave does not show the phase's sign, so the specimen was put above its glass. For bubbles, flip it."


def right_way_up(patch: Patch, guess: Hypothesis, stated: Setup, engine: Engine) -> tuple[Hypothesis, Grounds]:
    """With the wave's curvature as found, if that clearly is not the board's."""
    setup, point = guess.setup, patch.point_um
    if setup.multiplexed:  # a wide source hardly shows its curvature
        turn, grounds = choose(stated, setup, 0.0, _glass(patch, guess))
        setup = turned(setup, point) if turn else setup
        return replace(guess, setup=setup.with_microscope(sign_known=grounds != "none")), grounds
    own, radius_um = curvature_per_um(setup), min(patch.window.shape) * setup.microscope.pixel_um / 2
    expected = own or USUAL_CURVATURE
    bowl_rad = abs(np.pi * expected * radius_um**2 / setup.microscope.wavelength_um)

    def under(times: float) -> Hypothesis:
        return replace(guess, setup=_curved(setup, times * expected, point))

    # A second stop darkens frames as a curved wave does.
    physics = patch.physics(setup, patch.inner)
    misleading = (physics.illumination.by_frame(physics.vignetted)[0] > 0).numpy()
    if stopped := setup.microscope.stop_offset_na is not None:
        misleading |= patch.half_bright[patch.inner]
    frames = patch.inner_without(misleading)
    # Sweeps hardly move slow phase, so they take the sample to lie flat.
    errors: dict[float, float] = {}
    best = 0.0
    for steps in range(-WIDEST, WIDEST + 1), (-0.5, 0.5), (-0.25, 0.25):
        tried = [best + step for step in steps]
        found = engine.map(lambda times: judged(patch, under(times), Unknowns(), frames, ()).error, tried)
        errors |= dict(zip(tried, np.log(found), strict=True))
        best = min(errors, key=errors.__getitem__)
    seen = _glass(patch, under(best))
    specimen = seen or (_glass(patch, under(np.sign(best))) if abs(best) > 1.5 else None)

    # Were the board right way up, the best curvature would be the expected one, and otherwise its opposite.
    times = np.linspace(-WIDEST, WIDEST, 161)
    likelihood = np.exp((errors[best] - np.interp(times, *np.array(sorted(errors.items())).T)) / TELLING)
    doubt = np.hypot(0.1 if own else 0.3, OWN_BOWL_RAD / bowl_rad)
    prior = (1 - BENT) * stats.norm.pdf(times, 1, doubt) + BENT * stats.norm.pdf(times, 1, np.hypot(doubt, 2))
    turn, grounds = choose(stated, setup, float(np.log((likelihood @ prior) / (likelihood @ prior[::-1]))), specimen)

    side, angles = -1 if turn else 1, illumination_na(setup, point)
    plain, setup = side * bool(own), flipped(setup) if turn else setup
    far_off = abs(best - plain) * bowl_rad > 6 * OWN_BOWL_RAD
    if errors[plain] - errors[best] > 3 * TELLING and (seen or (far_off and not stopped)):
        setup = _curved(setup, side * best * expected, point)
    setup = aimed(setup, side * angles, point) if turn else setup
    return replace(guess, setup=setup.with_microscope(sign_known=grounds != "none")), grounds


def choose(stated: Setup, found: Setup, by_wave: float, seen: glass.Glass | None) -> tuple[bool, Grounds]:
    """Whether to turn the found board. `by_wave` is the logarithm of the odds that it is right way up."""
    move = move_between(stated, found)
    is_turned = abs(move.rotation_deg) > 90
    as_stated = not move.mirrored and abs(np.cos(np.deg2rad(move.rotation_deg))) > 0.7  # but for a turn by 180°
    if stated.microscope.sign_known and as_stated:
        return is_turned, "stated"
    by_specimen = np.sign(seen.height_rad) * np.log(SPECIMEN_ODDS) if seen and seen.one_sided else 0
    if abs(by_wave) > max(abs(by_specimen) * (by_wave * by_specimen < 0), np.log(SETTLING_ODDS)):
        return by_wave < 0, "wave"
    if by_specimen:
        return bool(by_specimen < 0), "specimen"
    # A setup whose orientation proved wrong says nothing of the sign, so even a slight lean of the wave is better.
    return (is_turned if as_stated or not by_wave else by_wave < 0), "none"


def turned(setup: Setup, point_um: np.ndarray) -> Setup:
    """By 180°, with exactly the opposite angles at the point."""
    return aimed(flipped(setup), -illumination_na(setup, point_um), point_um)


def _curved(setup: Setup, curvature: float, point_um: np.ndarray) -> Setup:
    """With this curvature in all, and the same angles at the point."""
    bend = setup.microscope.pupil_shift_na_per_mm + (curvature - curvature_per_um(setup)) * 1e3
    bent = setup.with_microscope(pupil_shift_na_per_mm=float(np.clip(bend, -1, 1)))
    return aimed(bent, illumination_na(setup, point_um), point_um)


def _glass(patch: Patch, guess: Hypothesis) -> glass.Glass | None:
    return glass_in(solve(patch, guess, Unknowns(), patch.inner, steps=(6, 20)), guess.setup)


def glass_in(estimate: Estimate, setup: Setup) -> glass.Glass | None:
    resolution_px = setup.microscope.resolution_px
    upsampling = math.ceil(glass.SAMPLES / resolution_px)
    field = estimate.physics.render(estimate.spectrum * estimate.physics.measured_band(), upsampling)[0].numpy()
    return glass.in_picture(np.abs(field) ** 2, unwrapped_phase(field), resolution_px * upsampling)

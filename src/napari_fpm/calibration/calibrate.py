"""Frames and a setup in, a better setup out. A correction is kept only if it better predicts held-out pixels."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from napari_fpm.calibration import describe, diagnosis, geometry_search, turn
from napari_fpm.calibration.field import over_the_field
from napari_fpm.calibration.probe import Probe, inner_frames
from napari_fpm.calibration.record import Calibration, flipped
from napari_fpm.calibration.refine import Freedom, Hypothesis, refined, solve
from napari_fpm.calibration.response import measure, measure_response
from napari_fpm.calibration.source import Source
from napari_fpm.calibration.survey import Survey, survey
from napari_fpm.mosaic.engine import Engine
from napari_fpm.optics.coverage import coverage
from napari_fpm.optics.geometry import has_plane_waves
from napari_fpm.optics.setup import MAX_ZERNIKES, Setup
from napari_fpm.progress import Progress, report
from napari_fpm.tune import P

PROBE_PX = 128
PROBES_PER_SIDE = 3
WORTHWHILE = 0.97  # a correction must leave at most this share of the held-out error
WORTHWHILE_WHEN_SPARSE = 0.85
DEAD = 0.04  # of the brightness that the LEDs nearby have
TABLE_HEIGHTS_MM = 250.0, 160.0, 115.0, 90.0, 70.0, 50.0


def calibrate(source: Source, stated: Setup, engine: Engine, geometry: bool = True) -> Calibration:
    """Without `geometry`, the board and the focus are trusted, and only the levels and the pupil are found."""
    report(Progress("Looking at the frames"))
    seen = survey(source, stated, engine)
    windows = seen.informative_windows((PROBE_PX, PROBE_PX), PROBES_PER_SIDE)
    response = measure_response(source, stated, seen, windows[0])
    inner = inner_frames(seen.brightness, seen.usable)
    probes = [
        Probe(*measure(source, stated, response, window), source.point_um(stated, window), response, inner)
        for window in windows
    ]
    probe, expected = probes[0], np.array(response.gains)
    sparse = coverage(stated).sparse
    margin = WORTHWHILE_WHEN_SPARSE if sparse else WORTHWHILE
    freedom = Freedom(aberrations=3) if sparse else Freedom(aberrations=1 + MAX_ZERNIKES, gains=True)
    starts = [(Hypothesis(stated, expected), freedom)]

    evidence_of_turn, settled = 0, True
    if geometry:
        report(Progress("Finding the board and the focus"))
        diagnosis.check_pattern(seen, stated)
        evidence = geometry_search.gather(source, stated, seen, windows[0], probe)
        as_stated, best = geometry_search.rough_setup(evidence, stated, engine)
        freedom = replace(freedom, motions=4)
        rough, evidence_of_turn = _right_way_up(probe, seen, stated, best.setup)
        settled = evidence_of_turn != 0
        starts = [(Hypothesis(as_stated.setup, expected), starts[0][1]), (Hypothesis(rough, expected), freedom)]

    report(Progress("Refining the geometry and the pupil" if geometry else "Finding the pupil and the frames' gains"))
    fitted = engine.map(partial(_refine_and_judge, probe), starts)
    if P('v',0): print('geom',[f[0] for f in fitted], geometry and (as_stated[0],best[0]), evidence_of_turn)
    error, found = fitted[-1] if fitted[-1][0] < margin * fitted[0][0] or evidence_of_turn < 0 else fitted[0]
    if geometry and P('v',0):
        print('diag', probe.unexplained(found.setup), diagnosis.with_other_values(probe, stated).unexplained(found.setup), [probe.unexplained(x) for x in geometry_search.search.other_orientations(found.setup)], evidence.circles and evidence.circle_fit(stated).agreement, diagnosis.falloff(seen,stated))

    report(Progress("Checking each correction"))
    plain_pupil = found.setup.with_microscope(aberrations_rad=stated.microscope.aberrations_rad)
    if found.setup.illumination == stated.illumination and sparse:
        plain_pupil = stated
    trials = [(replace(found, gains=expected), Freedom()), (replace(found, setup=plain_pupil), Freedom())]
    if geometry and not sparse:
        trials.append((found, replace(freedom, leds=True)))
    without_gains, without_pupil, *with_leds = engine.map(partial(_refine_and_judge, probe), trials)
    if P('v',0): print('ablate',error,without_gains[0],without_pupil[0],[x[0] for x in with_leds])
    if with_leds and with_leds[0][0] < margin * error:
        found = with_leds[0][1]
    if error >= margin * without_gains[0]:
        found, freedom = replace(found, gains=expected), replace(freedom, gains=False)
    if error >= margin * without_pupil[0]:
        kept = found.setup.with_microscope(aberrations_rad=stated.microscope.aberrations_rad)
        found = replace(found, setup=stated if plain_pupil is stated else kept)
    if evidence_of_turn and has_plane_waves(stated.illumination):
        found = _with_height(probe, found, engine)

    report(Progress("Following the focus over the field"))
    found, pupils = over_the_field(probes, found, freedom, engine)
    gains = np.where(_dead(seen, found.setup), 0, found.gains)
    relative = np.where(expected > 0, gains / np.maximum(expected, 1), np.nan)
    return Calibration(
        stated=stated,
        setup=found.setup,
        response=response.replace(gains=gains.tolist()),
        pupils=pupils,
        corrections=describe.corrections(stated, found.setup, relative),
        turn_settled=settled,
    )


@torch.no_grad()
def _refine_and_judge(probe: Probe, start: tuple[Hypothesis, Freedom]) -> tuple[float, Hypothesis]:
    guess, freedom = start
    if freedom.aberrations and not freedom.leds:
        # The inner frames are cheap, and bring the outer ones within reach of their gradients.
        low_orders = replace(freedom, aberrations=min(freedom.aberrations, 12))
        for _ in range(3 if freedom.motions else 1):
            guess = refined(probe, guess, low_orders, probe.inner)
    if freedom != Freedom():
        guess = refined(probe, guess, freedom)
    return probe.held_out_error(guess.setup, solve(probe, guess, Freedom(), steps=(6, 10))), guess


def _right_way_up(probe: Probe, seen: Survey, stated: Setup, found: Setup) -> tuple[Setup, int]:
    """The setup or its turn by 180°, and what the half-bright frames said of the first."""
    evidence = turn.half_bright_evidence(seen, found)
    if evidence:
        return flipped(found) if evidence < 0 else found, evidence
    if geometry_search.reoriented(stated, found):
        # Neither turn is the stated one. The wrong one must bend the sample's phase to undo the wave's curvature.
        other = flipped(found)
        return other if probe.unexplained(other) < 0.97 * probe.unexplained(found) else found, 0
    return found, 0


def _with_height(probe: Probe, found: Hypothesis, engine: Engine) -> Hypothesis:
    """Half-bright frames prove that the waves of a table of angles are curved. Find by how much."""
    heights = [(replace(found, setup=found.setup.with_illumination(height_mm=height))) for height in TABLE_HEIGHTS_MM]
    errors = engine.map(partial(_edge_error, probe), [found, *heights])
    if P('v',0): print('heights',errors)
    return heights[int(np.argmin(errors[1:]))] if min(errors[1:]) < WORTHWHILE * errors[0] else found


def _edge_error(probe: Probe, guess: Hypothesis) -> float:
    estimate = solve(probe, guess, Freedom(), probe.inner, steps=(8, 8))
    return float(estimate.squared_error.sum())


def _dead(seen: Survey, setup: Setup) -> np.ndarray:
    """Frames far darker than those of all the LEDs around them."""
    if len(setup.frame_of_led) != setup.frame_count or setup.frame_count < 9:
        return np.zeros(setup.frame_count, bool)
    figures = coverage(setup)
    distances = np.linalg.norm(figures.na[:, None] - figures.na, axis=-1)
    around = seen.brightness[np.argsort(distances, 1)[:, 1:5]]
    inside = np.hypot(*figures.na.T) < 0.85 * setup.microscope.objective_na
    least = np.where(inside, 1, around.min(1) * (around.min(1) > 1e-3))
    return seen.usable & (seen.brightness < DEAD * least)

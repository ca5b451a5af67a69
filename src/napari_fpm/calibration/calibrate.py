"""Frames and a setup in, a better setup out. docs/calibration.md has the model, the priors and the rule."""

from dataclasses import replace

import numpy as np

from napari_fpm.calibration import board, contests, describe, exposures, motion, sign, sparse, thickness, tone
from napari_fpm.calibration.evidence import winner
from napari_fpm.calibration.field import by_quarters, over_the_field
from napari_fpm.calibration.fit import Trial, fit
from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.pose import moved_alike, with_instrument
from napari_fpm.core.engine import Engine
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.frames.response import clear_level
from napari_fpm.frames.survey import unlit_frames
from napari_fpm.model.calibration import Calibration, Instrument, Response
from napari_fpm.model.setup import MAX_ZERNIKES, Setup
from napari_fpm.progress import Percent, report

CLEARER = 1.1  # than the bright-field image's clear level, before the reconstruction's is preferred


def calibrate(
    decoded: DecodedStack,
    stated: Setup,
    engine: Engine,
    geometry: bool = True,
    instrument: Instrument | None = None,
    thick: bool | None = None,
) -> Calibration:
    """Given the `instrument`, only the slide's state is found. Without `geometry`, the board and the focus are trusted.

    `thick` says whether to find slices; by default the frames do.
    """
    start, with_board = with_instrument(stated, instrument) if instrument else stated, geometry and not instrument
    patch, *others = Patch.most_informative(decoded, start, engine, focus_known=not geometry)
    kept = instrument.model_dump(include={"falloff", "wave_odds", "turn_settled"}) if instrument else {}
    found = Calibration(stated=stated, setup=start, response=patch.response, **kept)
    warnings = describe.blind_spots(patch)
    if patch.detailed[patch.inner_frames(start)].mean() < 0.2:
        return found.replace(warnings=warnings or ([describe.NO_DETAIL] if geometry else []), checked=False)

    report(Percent("Finding the board and the focus" if with_board else "Finding the focus", 5))
    best, impossible = _on_inner_frames(patch, with_board, instrument)
    if with_board and patch.dense:
        report(Percent("Checking the camera's curve", 20))
        curve, is_close = tone.better_curve(best)
        warnings += (describe.OPEN_CURVE,) if is_close else ()
        if curve:
            patch, *others = Patch.most_informative(decoded, start.replace(frames=curve), engine, focus_known=False)
            best, impossible = _on_inner_frames(patch, with_board, instrument)
    found = found.replace(depth_ignored=thick is False and geometry and thickness.is_suspect(best))
    if thickness.is_suspect(best) if thick is None else thick:
        report(Percent("Looking for depth", 30))
        best = thickness.sliced(best, bool(thick)) or best
    if with_board and patch.dense:
        report(Percent("Finding the sign of the phase", 40))
        best, found = sign.right_way_up(best, found)

    report(Percent("Refining on all frames", 55))
    best, falloff = _on_all_frames(best, with_board, instrument)
    if with_board and not patch.dense:
        best, found = sign.right_way_up(best, found)
    guess = best.guess
    if not (patch.sparse or guess.slices):
        report(Percent("Checking each correction", 75))
        guess = contests.pruned(best, motion.with_hidden_motion(best) if geometry and patch.dense else guess)

    report(Percent("Following the pupil over the field", 85))
    guess, pupils = over_the_field([patch, *others], guess)
    guess, uneven = by_quarters(best, guess)
    setup, gains = guess.setup, np.where(unlit_frames(patch.survey, guess.setup, guess.gains), 0, guess.gains)
    gains[list(setup.frames.exclude)] = 0
    found = found.replace(
        setup=setup.with_microscope(sign_known=found.turn_settled) if geometry else setup,
        pupils=instrument.pupils if instrument and instrument.pupils else pupils,
        falloff=falloff,
        response=_with_clear_gaps(best).replace(gains=gains.tolist()),
        shifts=guess.shifts.round(4).tolist(),
        steady=guess.order.steady and moved_alike(guess.order.steady, guess.order.listed, setup),
        uneven=uneven,
        slices=guess.slices,
        checked=geometry,
    )
    listed = stated if instrument else guess.order.listed.replace(frames=stated.frames)
    lines = guess.order.words, *describe.corrections(listed, found, decoded), *found.corrections
    warnings += describe.impossible(listed, impossible) if impossible else ()
    return found.replace(corrections=[*filter(None, lines)], warnings=warnings or describe.wrong_scale(listed, setup))


def _on_inner_frames(patch: Patch, with_board: bool, instrument: Instrument | None) -> tuple[Trial, Setup | None]:
    """Also the setup that fitted better, if no microscope can be like that."""
    best, impossible = board.first_fit(patch, with_board, pupil_known=bool(instrument))
    if patch.dense and not patch.focus_known:
        best = contests.with_unknowns(best)
        best = contests.with_edge(best) if best.guess.free.pose else best
    return best, impossible


def _on_all_frames(inner: Trial, with_board: bool, instrument: Instrument | None) -> tuple[Trial, float]:
    """From the fit of the inner frames. Also the LEDs' falloff."""
    patch, guess, frames = inner.patch, inner.guess, inner.patch.informative_frames(inner.frames)
    guess = replace(guess, gains=exposures.rough_gains(patch, guess, np.arange(len(guess.gains))))
    falloff = instrument.falloff if instrument else exposures.falloff(inner, guess)
    guess = replace(guess, gains=guess.gains * exposures.cosines(patch, guess.setup) ** falloff)
    if patch.sparse:
        rough = inner._replace(guess=guess)
        return rough if patch.focus_known else sparse.refined(rough, with_board), falloff
    if guess.slices:  # one fit at most, since it costs as much as dozens under the thin model
        if thickness.shows_board(patch):
            return fit(patch, guess.freeing(radius=False, spacing=True), frames, (3, 9)), falloff
        return inner._replace(guess=guess), falloff
    guess.gains[inner.frames] = inner.guess.gains[inner.frames]
    if not instrument:
        guess = guess.freeing(aberrations=1 + MAX_ZERNIKES if patch.dense else 3)
    if len(frames) == len(inner.frames) and not patch.dense:
        return inner.continued(guess, (20,)), falloff
    guess = guess.freeing(pose=4 if guess.free.pose else 0, slow_phase=None)
    if not patch.dense or patch.focus_known:
        return fit(patch, guess, frames, (2, 12), inner.estimate), falloff
    starts = motion.starts(inner, guess, frames)
    best = winner([fit(patch, one, frames, (2, 6), inner.estimate) for one in starts])
    best = best.continued(steps=(30,)) if guess.free.leds == "all" else best  # the outer ones have only begun to move
    return contests.with_unknowns(best, steps=7), falloff


def _with_clear_gaps(best: Trial) -> Response:
    """In a crowded sample, only the reconstruction resolves the clear gaps."""
    response, inner = best.patch.response, np.isin(best.frames, best.patch.inner_frames(best.guess.setup))
    estimate = best.estimate.narrowed(np.flatnonzero(inner))
    gaps = clear_level(estimate.physics.render(estimate.spectrum, 3)[0].abs().numpy() ** 2)
    if gaps < CLEARER or best.patch.decoded.blank or best.guess.slices:
        return response
    return response.replace(clear=response.clear * gaps, noise=response.noise / gaps)

"""The camera's curve, from stored values to intensities: a standard one, or any that is smooth.

The sample makes up for most of a change of the curve, so a joint gradient hardly moves it. Instead the sample is fitted
afresh under each of a few small bends, and Gauss-Newton combines them: variable projection, after Golub and Pereyra,
SIAM J. Numer. Anal. 10, 413 (1973).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from napari_fpm.calibration import priors
from napari_fpm.calibration.contests import PLAIN_TO_SEE, converged
from napari_fpm.calibration.evidence import frame_weights, lead, nats
from napari_fpm.calibration.exposures import rough_gains
from napari_fpm.calibration.fit import Hypothesis, Trial, fit
from napari_fpm.calibration.patch import Patch
from napari_fpm.frames.response import measure_response
from napari_fpm.inverse.objective import Objective
from napari_fpm.model.setup import Frames
from napari_fpm.model.tone import full_scale, reading, to_intensity, to_stored

SHARES = np.linspace(0, 1, 41) ** 2  # of the stored values' range, at which a curve has rows
MIDDLES = (SHARES[1:] + SHARES[:-1]) / 2
# Changes of the slope's logarithm, each of a usual size: the gamma, a shoulder, a toe, and a shoulder's very end.
BENDS = np.array([0.5 * np.log(MIDDLES + 0.02), MIDDLES**3, 0.7 * np.exp(-MIDDLES / 0.06), MIDDLES**9])
PROBE, LONGEST_STEP, MOST_STEPS = 0.25, 1.2, 3  # in those sizes


def better_curve(best: Trial) -> tuple[Frames | None, bool]:
    """The frames' keys with another curve, if one wins. Also whether one lost only by its prior, and would have
    explained odd exposures."""
    stated, bent = best.patch.stated.frames, _gauss_newton(best, 2)
    if not bent and abs(priors.odd_exposure(best)) < 2 * priors.USUAL_EXPOSURE:
        return None, False
    # Each curve is judged on a fit from scratch, since the incumbent's has had longer. No camera gives 16 bits of sRGB.
    names = ["intensity", "amplitude", *([] if best.patch.decoded.store.dtype.itemsize == 2 else ["srgb"])]
    curves = dict.fromkeys([stated, *(stated.replace(values=name, curve=()) for name in names)])
    found, *standards = best.patch.engine.map(partial(_under_standard, best), [*curves])
    found = converged(found)
    for trial in standards:
        if _lead(trial, found) > -PLAIN_TO_SEE and _lead(trial := converged(trial), found) > 0:
            found = trial
            bent = bent if priors.exposure_cost(found) > priors.COMMON else None  # go on from the one that is nearer
    for _ in range(MOST_STEPS):
        if not (further := _gauss_newton(bent or found, len(BENDS))):
            break
        bent = further
    ahead = _lead(converged(fit(bent.patch, bent.guess, bent.frames)), found) if bent else -np.inf
    frames = (bent if bent and ahead > 0 else found).patch.stated.frames
    if frames != stated or not bent:
        return None if frames == stated else frames, False
    odd, explained = (abs(priors.odd_exposure(one)) / priors.USUAL_EXPOSURE for one in (found, bent))
    return None, odd > 2 and explained < odd - 1 and ahead > (-priors.RARE - priors.UNUSUAL if explained < 1 else -1)


def _read_as(patch: Patch, frames: Frames) -> Patch:
    setup = patch.stated.replace(frames=frames)
    response = measure_response(patch.decoded, setup, patch.survey, patch.window, local=True)
    return replace(patch, stated=setup, response=response)


def _with_reading(trial: Trial, patch: Patch, gains: np.ndarray) -> Hypothesis:
    return replace(trial.guess, setup=trial.guess.setup.with_frames(**reading(patch.stated)), gains=gains)


def _under_standard(best: Trial, frames: Frames) -> Trial:
    patch = _read_as(best.patch, frames)
    guess = _with_reading(best, patch, best.guess.gains)
    return fit(patch, replace(guess, gains=rough_gains(patch, guess, best.frames)), best.frames)


def _gauss_newton(trial: Trial, count: int) -> Trial | None:
    """Under the curve that the first `count` bends point to, if that is better by a nat."""
    still, *probes = trial.patch.engine.map(partial(_bent, trial), [*PROBE * np.eye(count + 1, count, -1)])
    frame, residual = _residuals(still, still)
    scale = (nats(still) * frame_weights(still) / np.bincount(frame, residual**2, len(still.frames)).clip(1e-30)) ** 0.5

    def terms(one: Trial) -> np.ndarray:
        """Their squares add up to nats."""
        odd = np.sign(priors.odd_exposure(one)) * priors.exposure_cost(one) ** 0.5
        return np.r_[scale[frame] * _residuals(one, still)[1], odd]

    here = terms(still)
    slopes = np.transpose([terms(probe) - here for probe in probes]) / PROBE
    step = -np.linalg.solve(slopes.T @ slopes + np.eye(count) / 2, slopes.T @ here)
    if np.sum((here + slopes @ step) ** 2) > here @ here - 1:
        return None
    # The sample has not fully followed a probe, so the step falls short.
    steps = [factor * step / max(1, factor * np.linalg.norm(step) / LONGEST_STEP) for factor in (1.3, 5)]
    moved = min(
        trial.patch.engine.map(lambda one: _bent(trial, one).continued(), steps),
        key=lambda one: np.sum(terms(one) ** 2),
    )
    return moved if np.sum(terms(moved) ** 2) < np.sum(terms(still.continued()) ** 2) - 1 else None


def _bent(trial: Trial, amounts: np.ndarray) -> Trial:
    """Fitted on under its curve, bent by these amounts of the first BENDS."""
    before, decoded = trial.patch, trial.patch.decoded
    values = decoded.unstretched(decoded.store.read(before.window), None)[before.survey.usable, ::5, ::5]
    low, high = np.quantile(values[np.isfinite(values)], [1e-3, 0.9999])
    stored = low + (high - low) * SHARES
    rises = np.diff(to_intensity(stored, before.stated.frames, full_scale(decoded.store.dtype)))
    light = np.r_[0, (rises * np.exp(amounts @ BENDS[: len(amounts)])).cumsum()]
    curve = np.c_[stored, light * (high - low) / light[-1]].tolist()
    patch = _read_as(before, before.stated.frames.replace(curve=curve) if amounts.any() else before.stated.frames)
    # The dark frames' light goes as the square of the bright frames' contrast, and their gains take up the rest.
    factors = (patch.measured.signal / before.measured.signal.clamp(1e-12))[0].numpy()
    contrast = (patch.measured.variance / before.measured.variance.clamp(1e-12))[0, before.bright].median().item()
    gains = trial.guess.gains * np.where(before.bright, factors, factors / contrast).clip(0.02, 50)
    return fit(patch, _with_reading(trial, patch, gains), trial.frames, (8,), trial.estimate)


def _residuals(trial: Trial, like: Trial) -> tuple[np.ndarray, np.ndarray]:
    """Each held-out pixel's frame, and its error as `like` reads the frames: only on one scale do curves compare."""
    measured, white = trial.patch.measured.select(trial.frames), full_scale(trial.patch.decoded.store.dtype)
    held = trial.patch.held_out[trial.frames] & (like.patch.measured.signed[0, trial.frames] > 0)
    predicted, frame = Objective(trial.estimate.physics, measured).predict(trial.estimate), held.nonzero()[:, 0].numpy()
    own, other = (
        (one.background - one.floor)[0].numpy()[trial.frames[frame]]
        for one in (trial.patch.measured, like.patch.measured)
    )
    light = (np.array([predicted[0][held], measured.signed[0][held]]) ** 2 + own) * trial.patch.response.clear
    light = to_intensity(to_stored(light, trial.patch.stated.frames, white), like.patch.stated.frames, white)
    amplitudes = np.sqrt(np.maximum(light / like.patch.response.clear - other, 0))
    return frame, amplitudes[0] - amplitudes[1]


def _lead(challenger: Trial, incumbent: Trial) -> float:
    """Each was fitted on its own scale and does best there, so both scales count alike."""

    def on_both_scales(trial: Trial) -> Trial:
        pairs = (_residuals(trial, like) for like in (challenger, incumbent))
        errors = [np.bincount(frame, residual**2, len(trial.frames)) + 1e-12 for frame, residual in pairs]
        return trial._replace(errors=np.sqrt(errors[0] * errors[1]))

    return lead(on_both_scales(challenger), on_both_scales(incumbent))

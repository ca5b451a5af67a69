"""The unknowns that only some microscopes need, and how they come and go by the rule."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from napari_fpm.calibration import priors
from napari_fpm.calibration.evidence import gain, lead, winner
from napari_fpm.calibration.fit import Hypothesis, Trial, fit
from napari_fpm.calibration.pose import Move, move_between, moved
from napari_fpm.inverse.unknowns import Unknowns

MOST_REFITS, STILL = 6, 0.03  # a fit has settled once it moves the focus by less, in depths of field
SOFT_EDGES = 0.06, 0.12  # in pupil radii
# Of the bright frames' detail, that is left unexplained: not worth a costly contest; a wrong model; a failed fit.
LITTLE, SUSPECT, POOR = 0.01, 0.06, 0.25
PLAIN_TO_SEE = 20.0  # a lead after the sweeps alone, that no gradient undoes


def contest(trial: Trial, starts: Sequence[Hypothesis], steps: int = 10) -> Trial:
    """The best of some starts, if it wins. All take as many steps, and as many again if the outcome is in doubt."""
    go_on, engine = partial(Trial.continued, steps=(steps,)), trial.patch.engine
    plain, *rivals = engine.map(partial(go_on, trial), [trial.guess, *starts])
    best = max(rivals, key=lambda one: gain(one, plain)[0])
    if -2 * gain(best, plain)[1] < lead(best, plain) <= 0:
        plain, best = engine.map(go_on, [plain, best])
    if lead(best, plain) > 0:
        return converged(best, steps)
    return converged(plain, steps) if lead(plain, trial) > 2 * priors.RARE else plain


def with_unknowns(trial: Trial, steps: int = 10) -> Trial:
    """With the frames' shifts and single LEDs' moves, if they win. They can look alike, so the best is first."""
    kinds: list[dict] = [{"shifts": True}, {"leds": "all"}] if trial.guess.free.pose else [{"shifts": True}]
    while starts := [one for kind in kinds if (one := trial.guess.freeing(**kind)).free != trial.guess.free]:
        before, trial = trial.guess.free, contest(trial, starts, steps)
        if trial.guess.free == before:
            break
    return trial


def with_edge(trial: Trial) -> Trial:
    """Wide LEDs soften the pupil's edge, and a second stop cuts it on one side."""
    radius = trial.guess.setup.microscope.objective_na
    if trial.unexplained > POOR:  # where nothing fits, whatever blurs the prediction wins
        return trial
    if trial.unexplained > LITTLE:
        starts = [_with_stop(trial.guess, 1j**turn) for turn in range(4)]
        trial = contest(trial, starts, 20 if trial.unexplained > SUSPECT / 2 else 10)  # the worse, the further to go
    fixed = trial.guess.freeing(radius=False)  # a soft edge does not tell its radius, and a wider one always fits
    return contest(trial, [fixed.with_microscope(pupil_edge_na=share * radius) for share in SOFT_EDGES])


def _with_stop(guess: Hypothesis, side: complex) -> Hypothesis:
    """A start. Without the stop, a fit takes a cat's eye for a smaller pupil around its middle."""
    optics, radius = guess.setup.microscope, guess.setup.microscope.objective_na
    lost = np.clip(guess.order.listed.microscope.objective_na / radius - 1, 0, 0.15)
    shift, centre = radius * (0.03 + 1.3 * lost) * side, radius * (0.15 + 2 * lost) * side
    size = min(radius * (1.02 + lost), optics.largest_na)
    x, y, stop, edge = optics.stop_na or (centre.real, centre.imag, size, 0.15 * radius)
    guess = replace(guess, setup=moved(guess.setup, Move(shift=(shift.real, shift.imag)))).freeing(stop=True)
    return guess.with_microscope(objective_na=size, stop_offset_na=(x, y), stop_radius_na=stop, stop_edge_na=edge)


def restarted(trial: Trial) -> Trial:
    """Tall cells trap a fit whose LEDs start on the wrong side of the pupil's edge. A new start fits far better."""
    for _ in range(MOST_REFITS):
        if trial.unexplained < SUSPECT:
            break
        starts = [replace(trial.guess, setup=moved(trial.guess.setup, Move(scale=scale))) for scale in (1, 0.96)]
        trials = trial.patch.engine.map(partial(fit, trial.patch, frames=trial.frames, steps=(4, 24)), starts)
        trial, before = winner([trial, *trials]), trial
        if lead(trial, before) < 2 * priors.RARE:
            break
    return trial


def converged(trial: Trial, steps: int = 10) -> Trial:
    """Fitted on for as long as that pays clearly, or moves the focus."""
    for _ in range(MOST_REFITS):
        trial, before = trial.continued(steps=(steps,)), trial
        optics = trial.guess.setup.microscope
        moved_um = abs(optics.defocus_um - before.guess.setup.microscope.defocus_um)
        if lead(trial, before) < priors.RARE and moved_um < STILL * optics.depth_of_field_um:
            break
    return trial


def pruned(best: Trial, found: Hypothesis) -> Hypothesis:
    """What the fit always corrects must still win against what was stated, or is put back."""
    patch, listed, stated = best.patch, found.order.listed, best.patch.stated.microscope
    move, inner = move_between(listed, found.setup), best.patch.inner_frames(listed)

    def unless_it_wins(undone: Hypothesis, frames: np.ndarray) -> Hypothesis:
        rivals = [replace(one, free=Unknowns(gains=not patch.dense)) for one in (found, undone)]
        for steps, enough in (((), PLAIN_TO_SEE), ((3, 7), 1)) if patch.dense else (((3, 12), 0),):
            if lead(*patch.engine.map(partial(fit, patch, frames=frames, steps=steps), rivals)) > enough:
                return found
        return undone

    if abs((size := found.setup.microscope.objective_na / stated.objective_na) - 1) > 0.005 and not found.free.stop:
        # The pupil and the angles can grow together almost unseen, and the NA is the better known.
        setup = moved(found.setup, Move(scale=1 / size)).focused(found.setup.microscope.defocus_um * size**2)
        found = unless_it_wins(
            replace(found, setup=setup).with_microscope(objective_na=stated.objective_na), best.frames
        )
    square = Move(move.mirrored, 90 * round(move.rotation_deg / 90))  # the nearest of the board's eight orientations
    if found.free.pose and abs(move.rotation_deg - square.rotation_deg) < 4 * priors.USUAL_TURN_DEG:
        lights = (moved(listed, square) if square != Move() else listed).illumination
        setup = found.setup.replace(illumination=lights).with_microscope(objective_na=stated.objective_na)
        found = unless_it_wins(replace(found, setup=setup), best.frames)
    for key in "aberrations_rad", "defocus_um":
        if (undone := found.with_microscope(**{key: getattr(stated, key)})).setup != found.setup:
            found = unless_it_wins(undone, inner)
    if patch.dense:
        return unless_it_wins(replace(found, gains=np.array(patch.response.gains)), best.frames)
    # A few frames' gains had made up for what was put back.
    return replace(found, gains=fit(patch, replace(found, free=Unknowns(gains=True)), best.frames).guess.gains)

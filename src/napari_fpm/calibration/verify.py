"""A correction is kept only if it better predicts pixels that were left out of the fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import compress

import numpy as np

from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.pose import Move, moved
from napari_fpm.calibration.refine import Hypothesis, Judged, judged, settled
from napari_fpm.core.engine import Engine
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.model import layouts
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import Setup

WORTHWHILE = 0.97  # of the error, that a correction may leave at most. That is measured to about 1%
LEAST_MOVE_PX = 0.25  # smaller moves of single LEDs only make up for the coarse pixels of the patch's own spectrum
EDGE_WIDTHS = 0.06, 0.12  # in pupil radii
STOP_DIRECTIONS, STOP_OFFSET = 6, 0.17  # the starts of a second stop, in pupil radii from the axis
STOP_WORTH_TRYING = 1.05  # under a sharp edge, a soft one is clearly worse
STEPS, MORE_STEPS, MANY_MORE_STEPS = (3, 7), (9,), (20,)
PLAIN_TO_SEE = 1.4  # times the error after the sweeps alone, beyond which no fit is needed to decide


def enriched(patch: Patch, found: Hypothesis, unknowns: Unknowns, extras: list[Unknowns], engine: Engine) -> Judged:
    """Refined by the unknowns, or by the best of some larger sets of them if that is worthwhile."""
    first = settled(patch, judged(patch, found, unknowns, patch.telling), found.setup, unknowns, patch.telling)

    def continued(earlier: Judged, some: Unknowns, steps: tuple[int, ...] = MORE_STEPS) -> Judged:
        return judged(patch, earlier.guess, some, patch.telling, steps, earlier.estimate)

    if not extras:
        return continued(first, unknowns)
    everything = replace(extras[-1], drift=any(some.drift for some in extras))
    plain, richest = engine.map(partial(continued, first), [unknowns, everything])
    if richest.error > WORTHWHILE * plain.error:
        return plain
    plain, *richer = engine.map(partial(continued, plain, steps=MANY_MORE_STEPS), [unknowns, *extras])
    step_na, before = max(plain.estimate.physics.grid.step_na), illumination_na(plain.guess.setup)
    for some, outcome in sorted(zip(extras, richer, strict=True), key=lambda pair: pair[1].error):
        leds = np.isin(found.setup.frame_of_led, patch.telling)
        moves = np.hypot(*(illumination_na(outcome.guess.setup) - before)[leds].T)
        if outcome.error < WORTHWHILE * plain.error and (
            some.leds != "all" or np.median(moves) > LEAST_MOVE_PX * step_na
        ):
            return continued(outcome, some, MANY_MORE_STEPS)
    return plain


def pruned(
    patch: Patch,
    found: Hypothesis,
    undoings: Sequence[Callable[[Hypothesis], Hypothesis]],
    frames: np.ndarray,
    engine: Engine,
) -> Hypothesis:
    """With each correction undone that is not worthwhile."""
    doubted, trials = [*undoings], [found, *(undo(found) for undo in undoings)]
    for steps, needed in ((), PLAIN_TO_SEE), (STEPS, 1 / WORTHWHILE):
        whole, *undone = engine.map(partial(judged, patch, unknowns=Unknowns(), frames=frames, steps=steps), trials)
        close = [outcome.error <= needed * whole.error or (patch.few and not steps) for outcome in undone]
        doubted, trials = [*compress(doubted, close)], [found, *compress(trials[1:], close)]
        if not doubted:
            break
    return reduce(lambda guess, undo: undo(guess), doubted, found)


def with_true_edge(patch: Patch, found: Hypothesis, unknowns: Unknowns, engine: Engine) -> Hypothesis:
    """Wide LEDs soften the pupil's edge, and a second stop cuts it on one side."""
    microscope, radius = found.setup.microscope, found.setup.microscope.objective_na
    # Half-bright frames would decide alone, though no edge that is the same over the patch can explain them.
    frames = patch.inner_without(patch.half_bright[patch.inner])

    def best_of(setups: list[Setup]) -> list[Judged]:
        return engine.map(lambda setup: judged(patch, replace(found, setup=setup), unknowns, frames), setups)

    widths = microscope.pupil_edge_na, *(share * radius for share in EDGE_WIDTHS)
    sharp, *others = best_of([found.setup.with_microscope(pupil_edge_na=width) for width in widths])
    if min(outcome.error for outcome in others) < STOP_WORTH_TRYING * sharp.error:
        stopped = []
        for x, y in layouts.rings([STOP_DIRECTIONS], [STOP_OFFSET * radius], [0]).tolist():
            # Without the stop, the fit took the cat's eye for a smaller pupil around its middle.
            setup = moved(sharp.guess.setup, Move(shift=(x / 4, y / 4)))
            stopped.append(
                setup.with_microscope(stop_offset_na=(x, y), objective_na=min(1.03 * radius, microscope.largest_na))
            )
        others += best_of(stopped)
    best = min(others, key=lambda outcome: outcome.error)
    return best.guess if best.error < WORTHWHILE * sharp.error else sharp.guess

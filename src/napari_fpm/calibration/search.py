"""The coarse search for stacks with too few bright frames for `weak_object`: solve briefly, and walk downhill."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.pose import Move, moved, small_move
from napari_fpm.core.engine import Engine
from napari_fpm.model.setup import Setup

FOCUS_REACH = 6.0  # depths of field, λ / NA², on either side of the stated focus: ±315 µm at NA 0.1
FOCUS_STEP, SPARSE_FOCUS_STEP = 0.4, 0.7  # a gradient finds the rest
CLEAR_WIN = 0.88  # of what is left unexplained
LOW_ORDERS = 7  # Zernike terms up to spherical aberration


class Candidate(NamedTuple):
    unexplained: float
    setup: Setup


def best_of(patch: Patch, setups: list[Setup], engine: Engine | None = None) -> Candidate:
    scores = engine.map(patch.unexplained, setups) if engine else [patch.unexplained(setup) for setup in setups]
    return Candidate(min(scores), setups[int(np.argmin(scores))])


def focused(patch: Patch, setup: Setup, engine: Engine | None = None, reach: float = FOCUS_REACH) -> Candidate:
    """Scan the whole range, since the misfit has false minima."""
    microscope = setup.microscope
    depth = microscope.depth_of_field_um
    step = SPARSE_FOCUS_STEP if patch.sparse else FOCUS_STEP
    steps = sorted(range(-round(reach / step), round(reach / step) + 1), key=abs)
    depths = np.clip(microscope.defocus_um + np.array(steps) * step * depth, -5000, 5000)
    return best_of(patch, [setup.with_microscope(defocus_um=defocus) for defocus in depths], engine)


def walked(patch: Patch, setup: Setup, engine: Engine) -> Setup:
    """The evidence is weak, so every change must win clearly."""

    def kept(current: Candidate, rival: Candidate) -> Candidate:
        return rival if rival.unexplained < CLEAR_WIN * current.unexplained else current

    best = best_of(patch, [setup])
    if setup.multiplexed:  # a wide source washes the detail out a few depths of field away
        best = kept(best, best_of(patch, other_orientations(setup), engine))
        return kept(best, focused(patch, best.setup, engine, FOCUS_REACH / 3)).setup
    best = kept(best, focused(patch, setup, engine))
    if patch.sparse:
        return kept(best, best_of(patch, other_orientations(best.setup), engine)).setup
    rivals = (focused(patch, other, engine) for other in other_orientations(best.setup))
    best = kept(best, min(rivals, key=lambda rival: rival.unexplained))
    return nudged_pupil(patch, nudged_board(patch, best, engine, (0.25, 0.25, 0.12, 0.06, 0.03)), engine).setup


def other_orientations(setup: Setup) -> list[Setup]:
    """Mirrored, transposed and turned by 90°; each stands for its turn by 180° too."""
    return [moved(setup, Move(mirrored, turn)) for mirrored, turn in ((True, 0), (True, 90), (False, 90))]


def nudged_board(patch: Patch, start: Candidate, engine: Engine, amounts: tuple[float, ...]) -> Candidate:
    """Along the shift x and y, rotation, scale, and the pupil's radius."""
    radius = start.setup.microscope.objective_na

    def change(axis: int, setup: Setup, amount: float) -> Setup:
        if axis == 4:
            return setup.with_microscope(
                objective_na=min(setup.microscope.objective_na * (1 + amount / 2), setup.microscope.largest_na)
            )
        return moved(setup, small_move(np.eye(4)[axis] * amount * (radius if axis < 2 else 0.4)))

    return _walk(patch, start, [partial(change, axis) for axis in range(5)], amounts, engine)


def nudged_pupil(patch: Patch, start: Candidate, engine: Engine) -> Candidate:
    """For aberrations too strong for a gradient to find from zero."""

    def change(term: int, setup: Setup, rms_rad: float) -> Setup:
        microscope = setup.microscope
        if term < 0:
            depth = microscope.depth_of_field_um
            return setup.with_microscope(defocus_um=microscope.defocus_um + rms_rad * depth)
        terms = [*microscope.aberrations_rad, *[0.0] * (LOW_ORDERS - len(microscope.aberrations_rad))]
        terms[term] += rms_rad
        return setup.with_microscope(aberrations_rad=terms)

    return _walk(patch, start, [partial(change, term) for term in (0, 1, -1, 2, 3, 6)], (0.6, 0.6, 0.3), engine)


def _walk(
    patch: Patch, best: Candidate, changes: list[Callable], amounts: tuple[float, ...], engine: Engine
) -> Candidate:
    for amount in amounts:
        for change in changes:
            tried = best_of(patch, [change(best.setup, amount), change(best.setup, -amount)], engine)
            if tried.unexplained < 0.98 * best.unexplained:
                best = tried
    return best

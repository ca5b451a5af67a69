"""From the stated setup to the roughly right one: the LEDs' order, the board's orientation and pose, and the focus."""

from dataclasses import replace
from functools import partial

import numpy as np

from napari_fpm.calibration import search, weak_object
from napari_fpm.calibration.exposures import rough_gains
from napari_fpm.calibration.order import Order
from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.pose import Move, move_between, moved
from napari_fpm.calibration.refine import STEPS, Hypothesis, Judged, judged, solve
from napari_fpm.core.engine import Engine
from napari_fpm.frames.decoded import DecodedStack, filled
from napari_fpm.frames.survey import Survey
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import Setup

WINDOW_PX = 256
RIVALS, NEARLY_AS_GOOD = 4, 1.25  # of the weak-object fits, which the full model then judges
NOT_WEAK, POOR = 0.2, 0.35  # misfits of both models, above which the slow search is needed after all
STATED_IS_LIKELIER = 0.97  # another order or orientation must predict this much better
STATED_SIZE_IS_LIKELIER, SIZES = 0.92, (0.87, 1.15)
OFF_CENTRE = 0.2  # pupil radii
# Of the misplaced frames' error, which falls tenfold when they hold any detail. It also falls by a little wherever
# fewer frames overlap them, so an order that takes the board further off centre must win clearly.
FAR_FRAMES_BETTER, FAR_FRAMES_CLEARLY_BETTER = 0.7, 0.3


def bright_frames(decoded: DecodedStack, survey: Survey, patch: Patch) -> weak_object.WeakObject | None:
    """None if there are too few of them."""
    frames = np.flatnonzero(survey.lit > 0.8)
    window = survey.area.around(patch.window.center, (WINDOW_PX, WINDOW_PX))
    if len(frames) < weak_object.FEWEST_FRAMES or patch.stated.multiplexed or min(window.shape) < 32:
        return None
    frames = frames[np.unique(np.linspace(0, len(frames) - 1, weak_object.MOST_FRAMES).round().astype(int))]
    values = filled(decoded.intensities(patch.stated, window, decoded.store.read(window, frames), frames))
    return weak_object.WeakObject(values, frames, patch.stated, decoded.point_um(patch.stated, window))


def focused(patch: Patch, bright: weak_object.WeakObject | None, setup: Setup, engine: Engine) -> Setup:
    return bright.fit(setup, board=False)[0][1] if bright else search.focused(patch, setup, engine).setup


def rough_board(
    patch: Patch, bright: weak_object.WeakObject | None, orders: list[Order], unknowns: Unknowns, engine: Engine
) -> tuple[Judged, Order]:
    distinct = [one for n, one in enumerate(orders) if not any(_alike(patch, one, other) for other in orders[:n])]
    if bright:
        fits = engine.map(lambda order: [(*fit, order) for fit in bright.fit(order.setup)], distinct)
        ranked = sorted((fit for some in fits for fit in some), key=lambda fit: fit[0])
        plain = [fit for fit in ranked if fit[1].microscope.objective_na == patch.stated.microscope.objective_na]
        chosen = [fit for fit in plain[:RIVALS] if fit[0] < NEARLY_AS_GOOD * plain[0][0]]
        rivals = [fit[1:] for fit in (*chosen, *ranked[: ranked[0] is not plain[0]])]
    else:
        rivals = [(search.walked(patch, order.setup, engine), order) for order in distinct]
    outcomes = engine.map(partial(tried, patch, unknowns), [setup for setup, _ in rivals])
    if bright and plain[0][0] > NOT_WEAK and min(outcome.error for outcome in outcomes) > POOR:
        rivals += [(search.walked(patch, order.setup, engine), order) for order in distinct[:2]]
        outcomes += engine.map(partial(tried, patch, unknowns), [setup for setup, _ in rivals[len(outcomes) :]])
    if not bright and not patch.few:  # the weak-object fit would have tried other sizes
        best = int(np.argmin([outcome.error for outcome in outcomes]))
        rivals += [(_resized(outcomes[best].guess.setup, size), rivals[best][1]) for size in SIZES]
        outcomes += engine.map(partial(tried, patch, unknowns), [setup for setup, _ in rivals[len(outcomes) :]])

    def doubt(n: int) -> float:
        move = move_between(rivals[n][1].setup, outcomes[n].guess.setup)
        departures = bool(rivals[n][1].correction) + (move.mirrored or abs(np.sin(np.deg2rad(move.rotation_deg))) > 0.7)
        resized = rivals[n][0].microscope.objective_na != patch.stated.microscope.objective_na
        # A frame late and a board off by one LED make up for each other, and are seldom both true.
        shift = np.hypot(*move_between(rivals[n][1].listed, outcomes[n].guess.setup).shift)
        twofold = bool(rivals[n][1].correction) and shift > OFF_CENTRE * patch.stated.microscope.objective_na
        departures += 4 * twofold
        return outcomes[n].error / STATED_IS_LIKELIER**departures / STATED_SIZE_IS_LIKELIER**resized

    best = min(range(len(rivals)), key=doubt)
    return outcomes[best], rivals[best][1]


def _resized(setup: Setup, size: float) -> Setup:
    """The pupil and the angles together, as a wrong magnification changes them. A fit hardly moves that way."""
    optics = setup.microscope
    radius, defocus_um = (
        min(size * optics.objective_na, optics.largest_na),
        np.clip(optics.defocus_um / size**2, -5e3, 5e3),
    )
    return moved(setup, Move(scale=size)).with_microscope(objective_na=radius, defocus_um=float(defocus_um))


def tried(patch: Patch, unknowns: Unknowns, setup: Setup, steps: tuple[int, ...] = STEPS) -> Judged:
    return judged(patch, Hypothesis(setup, rough_gains(patch, setup, patch.inner)), unknowns, patch.inner, steps)


def with_far_frames(patch: Patch, found: Hypothesis, chosen: Order, orders: list[Order]) -> tuple[Hypothesis, Order]:
    """A late frame looks like a board that is off centre, except at the ends of the rows."""
    found, radius = replace(found, gains=rough_gains(patch, found.setup)), found.setup.microscope.objective_na
    for twin in (order for order in orders if order is not chosen and _alike(patch, order, chosen)):
        lights = moved(twin.listed, move_between(twin.listed, found.setup, patch.inner)).illumination
        other = replace(found, setup=found.setup.replace(illumination=lights))
        apart = np.hypot(*(illumination_na(other.setup) - illumination_na(found.setup)).T)[patch.telling] > 0.3 * radius
        apart &= patch.detailed[patch.telling]
        if apart.any():
            errors = [
                solve(patch, one, Unknowns(), patch.telling, ()).squared_error[0, apart] for one in (other, found)
            ]
            there, here = (
                np.hypot(*move_between(order.listed, one.setup).shift)
                for order, one in ((twin, other), (chosen, found))
            )
            needed = FAR_FRAMES_CLEARLY_BETTER if there > here else FAR_FRAMES_BETTER
            if (errors[0] / errors[1]).log().mean().exp() < needed:
                return replace(other, gains=rough_gains(patch, other.setup)), twin
    return found, chosen


def _alike(patch: Patch, one: Order, other: Order) -> bool:
    """Whether the inner frames' LEDs lie the same under both orders, but for a move of the whole board."""
    back = moved(one.setup, move_between(one.setup, other.setup, patch.inner))
    apart = (illumination_na(back) - illumination_na(other.setup))[patch.inner]
    return bool(np.abs(apart).max() < 0.1 * one.setup.microscope.objective_na)

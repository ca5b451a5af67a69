"""From the stated setup to starts that a gradient can take home: the board's orientation and pose, and the focus."""

from dataclasses import replace
from functools import partial

import numpy as np

from napari_fpm.calibration import priors, weak_object
from napari_fpm.calibration.contests import POOR, converged, restarted
from napari_fpm.calibration.evidence import lead, winner
from napari_fpm.calibration.exposures import rough_gains
from napari_fpm.calibration.fit import Hypothesis, Trial, fit
from napari_fpm.calibration.orders import Order, likely_orders
from napari_fpm.calibration.patch import Patch, evenly
from napari_fpm.calibration.pose import Move, move_between, moved, sines, tangents
from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import SetOption
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods.gradient import TILE_TERMS
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import Setup

RIVALS, NEARLY_AS_GOOD = 3, 1.25  # of the weak-object fits, which the full model then judges
DEPTHS = np.arange(-12, 13) / 2  # that are scanned, in λ / NA² around the stated focus; a gradient finds the rest
SCALES, SHIFTS = np.geomspace(0.6, 1.6, 29), np.linspace(-0.3, 0.3, 13)  # of the disc of bright LEDs, in pupil radii
DRAWN_BACK = 0.15  # of the offset that was found
FEWEST_FRAMES = 12  # with fewer, the pattern of brightness proves nothing
SHUFFLED = (
    "The brightest frames do not come from neighbouring LEDs, in any usual order of the board. They are probably "
    "shuffled: check the file names and the LED table."
)


def first_fit(patch: Patch, with_board: bool, pupil_known: bool) -> tuple[Trial, Setup | None]:
    """The best order, and the best orientation under it. Also the setup that fitted better, if none can be so."""
    setup, terms = patch.stated, TILE_TERMS if patch.dense and not pupil_known else 1
    fixed = Unknowns(leds="none") if patch.sparse else Unknowns(aberrations=terms, gains=True)
    free = fixed if patch.sparse else replace(fixed, pose=4 if patch.dense else 3, radius=patch.dense)
    orders = [Order(setup)] if patch.sparse or patch.focus_known else likely_orders(patch, setup, with_board)

    def as_stated(order: Order) -> Trial:
        return _tried(patch, order, fixed, order.listed if patch.focus_known else focused(patch, order, order.listed))

    best, *rivals = _posed(patch, orders, free) if with_board else map(as_stated, orders)
    if rivals:  # orders differ most at the ends of the rows
        frames = np.unique(np.concatenate([patch.informative_frames(one.frames) for one in (best, *rivals)]))
        guesses = [replace(one.guess, gains=rough_gains(patch, one.guess, frames)) for one in (best, *rivals)]
        chosen = winner(patch.engine.map(partial(fit, patch, frames=frames, steps=(3, 4)), guesses)).guess.order
        best = next(one for one in (best, *rivals) if one.guess.order == chosen)
    if priors.exposure_cost(best) > priors.UNUSUAL:  # the exposures were guessed under a rough board
        best = winner([best, _tried(patch, best.guess.order, best.guess.free, best.guess.setup)])
    best = restarted(best) if with_board and patch.dense else best
    if with_board and patch.dense and best.unexplained > POOR:  # the sample is too strong for the weak-object fit
        other = restarted(_searched(patch, best.guess.order, free, _centred(patch, best.guess.order.listed)[0]))
        # Where nothing fits, what predicts least would win.
        best = winner([best, other]) if other.unexplained < 0.7 * best.unexplained else best
    if setup.multiplexed:  # the sample gives way to the focus only slowly
        best = _drawn_back(converged(best, 20))
    if priors.is_possible(best.guess.order.listed, best.guess.setup):
        return best, None
    return as_stated(best.guess.order), best.guess.setup


def _drawn_back(trial: Trial) -> Trial:
    """A fit that carries LEDs too far over the pupil's edge stays there, so a new start from nearer by takes part."""
    guess = trial.guess
    x, y = move_between(guess.order.listed, guess.setup).shift
    if np.hypot(x, y) < weak_object.EDGE * guess.setup.microscope.objective_na:
        return trial
    nearer = moved(guess.setup, Move(shift=(-DRAWN_BACK * x, -DRAWN_BACK * y)))
    return winner([trial, fit(trial.patch, replace(guess, setup=nearer), trial.frames, (4, 20, 20, 20, 20))])


def _posed(patch: Patch, orders: list[Order], free: Unknowns) -> list[Trial]:
    """The best fit of each order's board to its inner frames. Orders that the bright frames refute are left out."""
    discs, bright = [_centred(patch, order.listed) for order in orders], _bright_frames(patch)
    least = min(misplaced for _, misplaced in discs)
    if patch.stated.frame_count >= FEWEST_FRAMES and least > 1 + 0.45 * patch.survey.lit.sum():
        raise FpmError(SHUFFLED, SetOption("To reconstruct with the setup as it stands", "calibrate", False))

    def best_under(order: Order, setup: Setup) -> Trial:
        if not bright:
            return _searched(patch, order, free, setup)
        fits = sorted(bright.fit(setup), key=lambda entry: entry[0])
        plain = [entry for entry in fits if entry[1].microscope.objective_na == setup.microscope.objective_na]
        starts = _distinct([one for misfit, one in [fits[0], *plain[:RIVALS]] if misfit < NEARLY_AS_GOOD * plain[0][0]])
        if len(starts) > 1:  # it is not sure, so the stated board takes part
            starts += [bright.fit(one, board=False)[0][1] for one in _distinct([setup, order.listed])]
        return winner(patch.engine.map(partial(_tried, patch, order, free), starts))

    pairs = zip(orders, discs, strict=True)
    return [best_under(order, setup) for order, (setup, misplaced) in pairs if misplaced < least + 2]


def _searched(patch: Patch, order: Order, free: Unknowns, setup: Setup) -> Trial:
    """The slow way, by solving under each orientation and focus."""
    turns = [moved(setup, Move(*way)) for way in ((False, 0), (True, 0), (True, 90), (False, 90))]
    starts = [_scanned(patch, order, one) for one in (turns if patch.dense else turns[:1])]
    starts += [one.focused(starts[0].microscope.defocus_um) for one in turns[len(starts) :]]
    return winner(patch.engine.map(partial(_tried, patch, order, free), starts))


def focused(patch: Patch, order: Order, setup: Setup) -> Setup:
    bright = _bright_frames(patch)
    return bright.fit(setup, board=False)[0][1] if bright else _scanned(patch, order, setup)


def _tried(patch: Patch, order: Order, free: Unknowns, setup: Setup) -> Trial:
    frames = patch.inner_frames(order.listed)
    guess = Hypothesis(setup, order, free, np.array(patch.response.gains))
    return fit(patch, replace(guess, gains=rough_gains(patch, guess, frames)), frames)


def _distinct(setups: list[Setup]) -> list[Setup]:
    """Without those that a fit of an earlier one would reach anyway, be it turned by 180°."""
    angles = [illumination_na(setup) / setup.microscope.objective_na for setup in setups]
    sizes = [np.log(setup.microscope.objective_na) for setup in setups]

    def alike(n: int, m: int) -> bool:
        apart = min(np.abs(angles[n] - side * angles[m]).max() for side in (1, -1)) / np.abs(angles[n]).max()
        return apart + abs(sizes[n] - sizes[m]) < priors.USUAL_HEIGHT

    return [setup for n, setup in enumerate(setups) if not any(alike(n, m) for m in range(n))]


def _scanned(patch: Patch, order: Order, setup: Setup) -> Setup:
    """The whole range of focus, since the misfit has false minima. For too few bright frames for `weak_object`."""
    optics, frames = setup.microscope, patch.inner_frames(order.listed)
    guess = Hypothesis(setup, order, Unknowns(), np.array(patch.response.gains))
    guess, depths = replace(guess, gains=rough_gains(patch, guess, frames)), sorted(DEPTHS, key=abs)
    setups = [setup.focused(optics.defocus_um + depth * optics.depth_of_field_um) for depth in depths]
    trials = patch.engine.map(lambda one: fit(patch, replace(guess, setup=one), frames, ()), setups)
    best = max(trials, key=lambda trial: lead(trial, trials[0]))
    return best.guess.setup if lead(best, trials[0]) > priors.UNUSUAL else setup


def _bright_frames(patch: Patch) -> weak_object.WeakObject | None:
    """None if there are too few of them."""
    frames, wide = np.flatnonzero(patch.survey.lit > 0.8), patch.wide
    if wide.half_bright[frames].sum() <= (len(frames) - weak_object.FEWEST_FRAMES) / 2:
        frames = frames[~wide.half_bright[frames]]
    if len(frames) < weak_object.FEWEST_FRAMES or min(wide.window.shape) < 32:
        return None
    frames = evenly(frames, weak_object.MOST_FRAMES)
    return weak_object.WeakObject(wide.intensities(frames), frames, patch.stated, wide.point_um)


def _centred(patch: Patch, setup: Setup) -> tuple[Setup, float]:
    """Shifted and scaled so that the bright LEDs fill the pupil; and how many frames are still on its wrong side."""
    if setup.multiplexed:
        return setup, 0.0
    survey, radius = patch.survey, setup.microscope.objective_na
    slopes = tangents(illumination_na(setup, patch.decoded.point_um(setup, survey.area)))[survey.usable] @ [1, 1j]
    lit = survey.lit[survey.usable]
    middle = np.average(slopes, weights=lit + 1e-9) if lit.min() < 0.5 else 0
    centres, scales = np.r_[0, middle + radius * (SHIFTS + 1j * SHIFTS[:, None]).ravel()], np.r_[1, SCALES][:, None]
    radii = sines((np.abs(slopes - centres[:, None]) * scales[..., None]).astype("f4")[..., None])[..., 0] / radius
    misplaced = ((0.5 + 0.5 * np.tanh((1 - radii) / weak_object.EDGE) - lit) ** 2).sum(-1)
    # Of the many discs that hold the same LEDs, the one nearest to what was stated.
    doubt = 2 * np.log(scales) ** 2 + 0.1 * np.log1p(np.abs(centres / radius / priors.USUAL_OFFSET) ** 2)
    scale, centre = np.unravel_index((misplaced + doubt).argmin(), misplaced.shape)
    shift = -scales[scale, 0] * centres[centre]
    found = moved(setup, Move(scale=float(scales[scale, 0]), shift=(shift.real, shift.imag)))
    return found if scale or centre else setup, float(misplaced[scale, centre])

"""Frames and a setup in, a better setup out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_fpm.calibration import board, describe, sign, sparse, thickness, verify
from napari_fpm.calibration.drift import with_hidden_drift
from napari_fpm.calibration.exposures import rough_gains, with_falloff
from napari_fpm.calibration.field import is_uneven, over_the_field
from napari_fpm.calibration.order import Order, plausible_orders
from napari_fpm.calibration.patch import Patch, inner_frames
from napari_fpm.calibration.pose import Move, move_between, moved, with_instrument
from napari_fpm.calibration.refine import Hypothesis, Judged, judged, settled, solve
from napari_fpm.calibration.tone import best_tone
from napari_fpm.core.engine import Engine
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.frames.response import clear_level, measure, measure_response
from napari_fpm.frames.survey import survey, unlit_frames
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.model.calibration import Calibration, Response, flipped
from napari_fpm.model.coverage import coverage
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import MAX_ZERNIKES, Setup
from napari_fpm.progress import Percent, report

PATCH_PX, WIDE_PATCH_PX = 128, 256  # the wave's curvature shows as the square of the width
PATCHES_PER_SIDE = 3
FEWEST_DARK = 12  # frames with detail, to place the board under a thick specimen
CLEARER = 1.1  # than the bright-field image's clear level, before the reconstruction's is preferred
NO_DETAIL = "The frames show too little detail to calibrate on, so the setup was taken as stated."
NO_PHASE = (
    "Distrust the phase: no bright-field LED is oblique and the dark frames show little, so smooth or faint cells are "
    "missing from it. Light a few LEDs just inside the objective's NA; Simulate says where."
)
# What the inner frames support, and what all of them do. `sparse.refined` does more for sparse ones.
DENSE = Unknowns(aberrations=12, gains=True), Unknowns(aberrations=1 + MAX_ZERNIKES, gains=True)
SPARSE = Unknowns(leds="none"), Unknowns(leds="none")
CODED = Unknowns(aberrations=3, gains=True), Unknowns(aberrations=3, gains=True)


def calibrate(
    decoded: DecodedStack,
    stated: Setup,
    engine: Engine,
    geometry: bool = True,
    instrument: Calibration | None = None,
    thick: bool | None = None,
) -> Calibration:
    """Without `geometry`, the board and the focus are trusted. An `instrument` gives the board and the pupil.

    A sign that the instrument left open is sought again. `thick` says whether to find slices; by default the frames do.
    """
    start = stated
    if instrument:
        focus = stated.microscope.model_dump(include={"defocus_um", "focus_tilt_um_per_mm"})
        same_camera = instrument.stated.frames.values == stated.frames.values
        frames = stated.frames.replace(values=instrument.setup.frames.values) if same_camera else stated.frames
        start = with_instrument(stated, instrument, frames).with_microscope(**focus)
    run = _Calibrating(decoded, start, engine, geometry, thick)
    if instrument and not instrument.turn_settled:
        run.grounds = "none"
    if run.patch.detailed[run.patch.inner].mean() < 0.2:
        return Calibration(
            stated=stated,
            setup=start,
            response=run.patch.response,
            warnings=run.blind_spot or (NO_DETAIL,) * geometry,
            turn_settled=run.grounds != "none",
            checked=False,
        )
    with_board = geometry and not instrument
    found = run.checked(run.with_board() if with_board else run.with_focus(), with_board)

    _step("Following the pupil over the field", 85)
    unknowns = replace(run.unknowns[1], pose=2 * with_board)
    found, pupils = over_the_field(decoded, run.patch, run.windows[1:], found, unknowns, engine)
    response = run.patch.response if decoded.blank or found.slices else _with_clear_gaps(run.patch, found)
    gains = np.where(unlit_frames(run.survey, found.setup, found.gains), 0, found.gains)
    calibration = Calibration(
        stated=stated,
        setup=found.setup,
        response=response.replace(gains=gains.tolist()),
        pupils=pupils,
        drift_px=found.drift_px,
        uneven=is_uneven(decoded, run.patch, found, engine),
        slices=found.slices,
        depth_ignored=run.depth_ignored,
        checked=geometry,
        turn_settled=run.grounds != "none",
    )
    listed = stated.replace(illumination=run.order.listed.illumination)
    lines = (
        run.order.correction,
        *describe.corrections(listed, calibration, decoded),
        sign.BY_SPECIMEN if run.grounds == "specimen" else "",
    )
    return calibration.replace(
        corrections=tuple(filter(None, lines)), warnings=(*describe.doubts(listed, found.setup), *run.blind_spot)
    )


class _Calibrating:
    """The steps on the most informative patch."""

    def __init__(self, decoded: DecodedStack, start: Setup, engine: Engine, geometry: bool, thick: bool | None) -> None:
        self.decoded, self.engine, self.geometry, self.thick = decoded, engine, geometry, thick
        self.order = Order(start, "", 0, start)
        self.grounds: sign.Grounds = "stated"
        self.depth_ignored = False
        self._look(start, start)
        self.unknowns = SPARSE if self.patch.sparse else CODED if start.multiplexed else DENSE

    def _look(self, setup: Setup, board: Setup) -> None:
        """Read the frames as `setup` says. The inner ones are those of `board`."""
        decoded, self.survey = self.decoded, survey(self.decoded, setup, self.engine)
        self.windows = window, *_ = self.survey.informative_windows(_square(PATCH_PX, setup), PATCHES_PER_SIDE)
        response, inner = measure_response(decoded, setup, self.survey, window), inner_frames(self.survey, board)
        seen = window, measure(decoded, setup, response, window, setup.coarsening), decoded.point_um(setup, window)
        self.patch = Patch(*seen, setup, response, self.survey.lit > 0.5, inner, not self.geometry)

    @property
    def blind_spot(self) -> tuple[str, ...]:
        """Without oblique bright-field light, phase shows only where it scatters into the dark field."""
        dark_detail = (self.patch.detailed & ~self.patch.lit).sum()
        return (NO_PHASE,) * bool(dark_detail < sparse.FEWEST_DETAILED and not coverage(self.patch.stated).oblique)

    def with_focus(self) -> Hypothesis:
        _step("Finding the focus, the pupil and the frames' gains", 5)
        patch, setup = self.patch, self.patch.stated
        if self.geometry:
            setup = board.focused(patch, board.bright_frames(self.decoded, self.survey, patch), setup, self.engine)
        best = board.tried(patch, self.unknowns[0], setup)
        seek_sign = self.geometry and self.grounds == "none"
        if found := self._sliced(best, self.unknowns[0], patch.stated if seek_sign else None):
            return found
        found = self._right_way_up(best.guess, patch.stated, self.unknowns[0]) if seek_sign else best.guess
        return replace(found, gains=rough_gains(patch, found.setup))

    def _right_way_up(self, guess: Hypothesis, listed: Setup, moving: Unknowns) -> Hypothesis:
        patch = self.patch
        if patch.sparse:  # only the finished picture can tell
            return guess
        _step("Finding the sign of the phase", 35)
        found, self.grounds = sign.right_way_up(self.wide, guess, listed, self.engine)
        # Off centre, where the curvature shows too.
        before, after = (illumination_na(one.setup, patch.point_um + 100) for one in (guess, found))
        return found if np.allclose(before, after) else judged(patch, found, moving, patch.inner).guess

    @property
    def wide(self) -> Patch:
        window = self.survey.area.around(self.patch.window.center, _square(WIDE_PATCH_PX, self.patch.stated))
        return self.patch.recut(self.decoded, window=window)

    def _sliced(self, thin: Judged, moving: Unknowns, listed: Setup | None = None) -> Hypothesis | None:
        """With slices, if the specimen needs them. Given the `listed` board, also the right way up."""
        suspect = not self.patch.few and thickness.is_suspect(self.patch, thin)
        self.depth_ignored = suspect and self.thick is False and self.geometry
        if not (suspect if self.thick is None else self.thick):
            return None
        _step("Looking for depth", 22)
        patch, wide, moving = self.patch, self.wide, replace(moving, leds="none")
        if not self._has_dark_detail:
            # The thin model then bends the board to mimic depth, so only its orientation is kept.
            move = move_between(listed or thin.guess.setup, thin.guess.setup)
            setup = moved(listed or thin.guess.setup, Move(move.mirrored, move.rotation_deg))
            guess = replace(thin.guess, setup=setup.with_microscope(defocus_um=thin.guess.setup.microscope.defocus_um))
            patch, wide = (replace(one, inner=one.inner[one.lit[one.inner]]) for one in (patch, wide))
            thin, moving = judged(patch, guess, Unknowns(), patch.inner), Unknowns(leds="none")
        if not (best := thickness.sliced(patch, thin, wide, moving, self.engine, bool(self.thick))):
            return None
        found = best.guess
        if listed:
            _step("Finding the sign of the phase", 45)
            found, self.grounds = thickness.right_way_up(patch, best, listed, moving, self.engine)
        return replace(found, gains=rough_gains(patch, found.setup, thick=True))

    @property
    def _has_dark_detail(self) -> bool:
        return bool((self.patch.detailed & ~self.patch.lit).sum() >= FEWEST_DARK)

    def with_board(self) -> Hypothesis:
        _step("Finding the board and the focus", 5)
        decoded, engine, stated = self.decoded, self.engine, self.patch.stated
        moving = self.unknowns[0] if self.patch.few else replace(self.unknowns[0], pose=4, radius=True)
        best, order, orders = self._rough_board(moving)
        _step("Checking the camera's response", 20)
        values = (
            stated.frames.values
            if self.patch.few
            else best_tone(decoded, self.survey, self.patch, best, moving, engine)
        )
        if values != stated.frames.values:
            self._look(stated.with_frames(values=values), best.guess.setup)
            best, order, orders = self._rough_board(moving)
        if found := self._sliced(best, moving, order.listed):
            self.order = order
            return found
        found = settled(self.patch, best, stated, moving, self.patch.inner).guess

        _step("Refining the geometry and the pupil", 25)
        patch, self.grounds = self.patch, "stated" if stated.microscope.sign_known else "none"
        if not patch.few:
            found = verify.with_true_edge(patch, found, moving, engine)
        found = self._right_way_up(found, order.listed, moving)
        _step("Finding the exposures", 47)
        found, self.order = board.with_far_frames(patch, found, order, orders)
        return found

    def _rough_board(self, moving: Unknowns) -> tuple[Judged, Order, list[Order]]:
        stated = self.patch.stated
        orders = [Order(stated, "", 0, stated)]
        if not stated.multiplexed:
            orders = plausible_orders(self.survey, stated, self.decoded.point_um(stated, self.survey.area))
            self.patch = replace(self.patch, inner=inner_frames(self.survey, orders[0].setup))
        bright = board.bright_frames(self.decoded, self.survey, self.patch)
        return *board.rough_board(self.patch, bright, orders, moving, self.engine), orders

    def _refined_slices(self, rough: Hypothesis, with_board: bool) -> Hypothesis:
        """One fit on all frames, since each costs as much as dozens under the thin model."""
        patch = self.patch
        if not self._has_dark_detail:
            return rough
        unknowns = replace(self.unknowns[0], pose=4 * with_board, spacing=True, leds="none")
        return judged(patch, rough, unknowns, patch.telling, (3, 9)).guess

    def checked(self, rough: Hypothesis, with_board: bool) -> Hypothesis:
        """Refined on all frames that tell anything. Then each kind of correction must earn its place."""
        _step("Refining on all frames", 52)
        patch, engine, stated = self.patch, self.engine, self.patch.stated.microscope
        if patch.sparse:
            return sparse.refined(patch, with_falloff(patch, rough, engine), with_board) if self.geometry else rough
        if rough.slices:
            return self._refined_slices(with_falloff(patch, rough, engine), with_board)
        # Where many LEDs light every frame, a move of the board only tilts the phase.
        moves = with_board and not (patch.stated.multiplexed and patch.lit[patch.telling].all())
        unknowns = replace(self.unknowns[1], pose=4 * moves, radius=moves and not patch.few)
        extras = [replace(unknowns, drift=True)] * self.geometry + [replace(unknowns, leds="all")] * with_board
        best = verify.enriched(patch, with_falloff(patch, rough, engine), unknowns, [] if patch.few else extras, engine)
        found = with_hidden_drift(best.guess, best.estimate) if self.geometry and not patch.few else best.guess

        def as_stated(*keys: str) -> Callable[[Hypothesis], Hypothesis]:
            return lambda guess: replace(guess, setup=guess.setup.with_microscope(**stated.model_dump(include={*keys})))

        def unmoved(guess: Hypothesis) -> Hypothesis:
            turned = abs(move_between(self.order.listed, guess.setup).rotation_deg) > 90
            lights = (flipped(self.order.listed) if turned else self.order.listed).illumination
            return as_stated("objective_na")(replace(guess, setup=guess.setup.replace(illumination=lights)))

        def as_exposed(guess: Hypothesis) -> Hypothesis:
            return replace(guess, gains=np.array(patch.response.gains))

        _step("Checking each correction", 70)
        found = verify.pruned(
            patch, found, [unmoved] * with_board + [as_exposed] * unknowns.gains, patch.telling, engine
        )
        return verify.pruned(patch, found, [as_stated("aberrations_rad"), as_stated("defocus_um")], patch.inner, engine)


def _square(side: int, setup: Setup) -> tuple[int, int]:
    """Oversampled frames need a wider one, but vignetting, which single LEDs show most, then changes across it."""
    side = round(side * (setup.coarsening if setup.multiplexed else max(1, setup.coarsening / 2)))
    return side, side


def _step(stage: str, percent: int) -> None:
    report(Percent(stage, percent))


def _with_clear_gaps(patch: Patch, found: Hypothesis) -> Response:
    """In a crowded sample, only the reconstruction resolves the clear gaps."""
    estimate, response = solve(patch, found, Unknowns(), patch.inner, steps=(10,)), patch.response
    gaps = clear_level(estimate.physics.render(estimate.spectrum, 3)[0].abs().numpy() ** 2)
    return response.replace(clear=response.clear * gaps, noise=response.noise / gaps) if gaps > CLEARER else response

"""What changes over the field: the focus, the aberrations, and where the pupil's edge seems to lie."""

from dataclasses import replace
from itertools import product

import numpy as np

from napari_fpm.calibration import board, priors
from napari_fpm.calibration.contests import LITTLE, POOR
from napari_fpm.calibration.evidence import lead
from napari_fpm.calibration.exposures import rough_gains
from napari_fpm.calibration.fit import Hypothesis, Trial, fit
from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.pose import Move, move_between, moved
from napari_fpm.core.region import Region
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods.gradient import TILE_TERMS
from napari_fpm.model import geometry
from napari_fpm.model.calibration import LocalPupil
from napari_fpm.model.setup import MAX_ZERNIKES, Setup

LEAST_PX = 96  # of a patch that can be quartered


def over_the_field(patches: list[Patch], first: Hypothesis) -> tuple[Hypothesis, tuple[LocalPupil, ...]]:
    """Refine on the other patches what was found on the first, and fit the trends through them all."""
    setup, frames = first.setup, patches[0].inner_frames(first.order.listed)
    if len(patches) < 2 or not patches[0].dense or first.slices:
        return first, ()
    free = Unknowns(aberrations=min(first.free.aberrations, TILE_TERMS), gains=True, pose=min(first.free.pose, 2))

    def local(patch: Patch) -> Hypothesis:
        guess = replace(
            first, setup=setup if patch.focus_known else board.focused(patch, first.order, setup), free=free
        )
        return fit(patch, replace(guess, gains=rough_gains(patch, guess, frames)), frames, (4, 16)).guess

    guesses, gains = [first, *patches[0].engine.map(local, patches[1:])], first.gains.copy()
    gains[frames] = np.median([guess.gains[frames] for guess in guesses], 0)
    found, points = [guess.setup for guess in guesses], np.array([one.point_um for one in patches])
    pupils = np.array([_pupil(one, point) for one, point in zip(found, points, strict=True)])
    away = (points - points.mean(0)) / 1e3
    if free.pose:  # if each patch wants the board somewhere else, in step with its place, the pupil shifts
        shifts = np.array([move_between(setup, one).shift for one in found])
        slope = float((away * shifts).sum() / (away**2).sum())
        scatter = (shifts - shifts.mean(0) - slope * away).std() + 0.002 * setup.microscope.objective_na
        if abs(slope) < (2 * priors.UNUSUAL) ** 0.5 * scatter / np.linalg.norm(away):  # it must pay for its prior
            slope = 0.0
        x, y = np.median(shifts - slope * points / 1e3, 0)
        bend = setup.microscope.pupil_shift_na_per_mm + slope
        setup = moved(setup, Move(shift=(x, y))).with_microscope(pupil_shift_na_per_mm=bend)
    if not patches[0].focus_known:  # patches along a line say nothing of the tilt across it
        tilt = np.linalg.lstsq(away, pupils[:, 0] - pupils[:, 0].mean(), rcond=0.2)[0]
        setup = setup.focused(pupils[:, 0].mean() - tilt @ points.mean(0) / 1e3)
        setup = setup.with_microscope(focus_tilt_um_per_mm=tilt.tolist())
    terms = np.median(pupils[:, 1 : 1 + len(setup.microscope.aberrations_rad)], 0)
    setup = setup.with_microscope(aberrations_rad=terms.tolist())
    return replace(first, setup=setup, gains=gains), tuple(
        LocalPupil(point_um=point.tolist(), change=(pupil - _pupil(setup, point)).tolist())
        for point, pupil in zip(points, pupils, strict=True)
    )


def by_quarters(best: Trial, guess: Hypothesis) -> tuple[Hypothesis, bool]:
    """Also whether the corners of a tile, each a quarter of a patch, are better explained by pupils of their own.

    They may differ in focus, or in the place of a second stop: one that lies far from the pupil moves over the field.
    """
    patch, optics = best.patch, guess.setup.microscope
    (_, _, height, width), frames = patch.window, patch.inner_frames(guess.order.listed)
    if not patch.dense or guess.slices or patch.focus_known or min(height, width) < LEAST_PX:
        return guess, False
    if best.unexplained < LITTLE:
        return guess, False
    radius = max(optics.objective_na, patch.stated.microscope.objective_na)
    # A start that just dims the pupil's rim, so that a gradient can move it.
    centred = {"stop_offset_na": (0, 0), "stop_radius_na": 1.03 * radius, "stop_edge_na": 0.2 * radius}
    stopped = guess if optics.stop_na else guess.with_microscope(objective_na=radius, pupil_edge_na=0, **centred)

    def leads(corner: tuple[int, int]) -> list[float]:
        quarter = replace(patch, window=Region(*corner, height // 2, width // 2))
        swept = fit(quarter, replace(guess, free=Unknowns()), frames, (3,))
        rivals = swept.guess.freeing(aberrations=1, pose=2), replace(stopped, free=Unknowns(aberrations=1, stop=True))
        plain = swept.continued(steps=(14,))
        return [lead(swept.continued(rival, (14,)), plain) for rival in rivals]

    top, left, rows, columns = patch.wide.window  # about as large as a tile
    corners = list(product((top, top + rows - height // 2), (left, left + columns - width // 2)))
    by_focus, by_stop = np.mean(patch.engine.map(leads, corners), 0)
    if by_stop > max(by_focus + priors.UNUSUAL, 0) and best.unexplained < POOR:  # where nothing fits, any blur wins
        return stopped, True
    return guess, bool(by_focus > 2 * priors.RARE)


def _pupil(setup: Setup, point_um: np.ndarray) -> np.ndarray:
    terms = setup.microscope.aberrations_rad
    return np.pad([geometry.defocus_um(setup, point_um), *terms], (0, MAX_ZERNIKES - len(terms)))

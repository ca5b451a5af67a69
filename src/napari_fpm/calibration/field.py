"""What changes over the field: focus, aberrations, and where the pupil's edge seems to lie."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from napari_fpm.calibration import search
from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.pose import Move, move_between, moved
from napari_fpm.calibration.refine import Hypothesis, judged
from napari_fpm.core.engine import Engine
from napari_fpm.core.region import Region
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.model import geometry
from napari_fpm.model.calibration import LocalPupil
from napari_fpm.model.setup import MAX_ZERNIKES, Setup

LOCAL_FOCUS_REACH = 2.4  # depths of field
LEAST_QUARTER_PX = 48
UNEVEN = 0.85  # of the error; on an even field the extra freedom gains a few percent
LEAST_SHIFT = 0.02  # pupil radii between the patches, below which the pupil is taken to stay put


def over_the_field(
    decoded: DecodedStack, patch: Patch, others: list[Region], first: Hypothesis, unknowns: Unknowns, engine: Engine
) -> tuple[Hypothesis, tuple[LocalPupil, ...]]:
    """Refine in the other windows what was found on the patch, and fit the trends through them all."""
    if not others or patch.few or first.slices:
        return first, ()
    unknowns = replace(unknowns, pose=min(unknowns.pose, 2), radius=False)
    found = [first, *engine.map(partial(_refine_locally, decoded, patch, first, unknowns), others)]
    points = np.array([decoded.point_um(patch.stated, window) for window in (patch.window, *others)])
    pupils = np.array([_pupil(guess.setup, point) for guess, point in zip(found, points, strict=True)])
    setup = first.setup
    if unknowns.pose:
        setup = _with_pupil_shift(setup, [guess.setup for guess in found], points)
    if not patch.focus_known:
        setup = _with_focus_plane(setup, pupils[:, 0], points)
    terms = len(setup.microscope.aberrations_rad)
    setup = setup.with_microscope(aberrations_rad=np.median(pupils[:, 1 : 1 + terms], 0).tolist())
    local = tuple(
        LocalPupil(point_um=point.tolist(), change=(pupil - _pupil(setup, point)).tolist())
        for point, pupil in zip(points, pupils, strict=True)
    )
    return replace(first, setup=setup, gains=np.median([guess.gains for guess in found], 0)), local


def is_uneven(decoded: DecodedStack, patch: Patch, found: Hypothesis, engine: Engine) -> bool:
    """Whether the quarters of a patch are much better explained by a focus and a pupil's shift of their own."""
    (top, left, height, width), steps = patch.window, (3, 8)
    if patch.few or found.slices or patch.focus_known or min(height, width) < 2 * LEAST_QUARTER_PX:
        return False

    def gain(corner: tuple[int, int]) -> float:
        quarter = patch.recut(decoded, window=Region(*corner, height // 2, width // 2))
        own, shared = (
            judged(quarter, found, some, patch.inner, steps).error
            for some in (Unknowns(aberrations=1, pose=2), Unknowns())
        )
        return own / shared

    gains = engine.map(gain, list(product((top, top + height // 2), (left, left + width // 2))))
    return bool(np.exp(np.log(gains).mean()) < UNEVEN)


def _refine_locally(
    decoded: DecodedStack, patch: Patch, first: Hypothesis, unknowns: Unknowns, window: Region
) -> Hypothesis:
    patch, guess = patch.recut(decoded, window=window), first
    if not patch.focus_known:
        start = search.focused(patch, first.setup, reach=LOCAL_FOCUS_REACH)
        guess = judged(patch, replace(first, setup=start.setup), unknowns, patch.inner).guess
    return judged(patch, guess, unknowns, patch.telling, (3, 7)).guess


def _pupil(setup: Setup, point_um: np.ndarray) -> np.ndarray:
    terms = setup.microscope.aberrations_rad
    return np.pad([geometry.defocus_um(setup, point_um), *terms], (0, MAX_ZERNIKES - len(terms)))


def _with_focus_plane(setup: Setup, defocus_um: np.ndarray, points_um: np.ndarray) -> Setup:
    middle = points_um.mean(0)
    # Probes along a line say nothing of the tilt across it.
    tilt = np.linalg.lstsq((points_um - middle) / 1e3, defocus_um - defocus_um.mean(), rcond=0.2)[0]
    return setup.with_microscope(
        defocus_um=float(np.clip(defocus_um.mean() - tilt @ middle / 1e3, -5000, 5000)),
        focus_tilt_um_per_mm=tilt.tolist(),
    )


def _with_pupil_shift(setup: Setup, local: list[Setup], points_um: np.ndarray) -> Setup:
    """If each patch wanted the board somewhere else, in step with its position, the pupil shifts over the field."""
    shifts = np.array([move_between(setup, other).shift for other in local])
    away, off = (points_um - points_um.mean(0)) / 1e3, shifts - shifts.mean(0)
    slope = float((away * off).sum() / (away**2).sum())
    large = abs(slope) * np.ptp(away, axis=0).max() > LEAST_SHIFT * setup.microscope.objective_na
    if len(local) < 3 or not large or ((off - slope * away) ** 2).sum() > 0.4 * (off**2).sum():
        slope = 0.0
    x, y = np.median(shifts - slope * points_um / 1e3, 0)
    shifted = moved(setup, Move(shift=(x, y)))
    return shifted.with_microscope(pupil_shift_na_per_mm=setup.microscope.pupil_shift_na_per_mm + slope)

"""What the finished pictures tell of a sign that calibration, which sees only a patch of them, left open."""

from collections.abc import Collection, Sequence

import numpy as np

from napari_fpm.calibration.sign import BY_SPECIMEN
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.result import Plane, PlaneRecord
from napari_fpm.model.setup import Setup
from napari_fpm.progress import Note, report

SAME_WAY = 0.7  # cosine of the turn between two boards


def with_signs(planes: Sequence[PlaneRecord], above_glass: Collection[Plane]) -> list[PlaneRecord]:
    """A specimen that stands clear above its glass settles the sign.

    A colour's time points share one board. So the last whose sign is settled vouches for those that were solved with
    the board the same way round, and leaves any others open.
    """
    found = {entry.plane: entry.calibration for entry in planes}
    if by_specimen := [plane for plane in above_glass if not found[plane].turn_settled]:
        report(Note(BY_SPECIMEN))
    for plane in by_specimen:
        found[plane] = _with_sign(found[plane], True).replace(corrections=(*found[plane].corrections, BY_SPECIMEN))
    last = {plane.colour: one.setup for plane, one in found.items() if one.turn_settled and one.checked}
    for plane, one in found.items():
        if (board := last.get(plane.colour)) and np.array_equal(board.frame_of_led, one.setup.frame_of_led):
            found[plane] = _with_sign(one, _same_way(one.setup, board))
    return [entry.replace(calibration=found[entry.plane]) for entry in planes]


def _with_sign(found: Calibration, settled: bool) -> Calibration:
    if found.turn_settled == settled:
        return found
    return found.replace(setup=found.setup.with_microscope(sign_known=settled), turn_settled=settled)


def _same_way(one: Setup, other: Setup) -> bool:
    first, second = illumination_na(one), illumination_na(other)
    return bool(np.vdot(first, second) >= SAME_WAY * np.linalg.norm(first) * np.linalg.norm(second))

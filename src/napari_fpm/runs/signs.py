"""The sign of the phase, from the finished pictures. Calibration sees only a patch, and only one time point."""

from collections.abc import Mapping, Sequence

import numpy as np

from napari_fpm.calibration.sign import BY_SPECIMEN, SETTLING_ODDS
from napari_fpm.model.calibration import Calibration, conjugated
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.result import Plane, PlaneRecord
from napari_fpm.model.setup import Setup
from napari_fpm.progress import Note, report

TURNED = "The board was turned by 180° for the sign that the finished pictures suggest."
LEANING_ODDS = np.log(2)  # of a whole picture against its patch, from which on it overrules that


def rests_on_a_patch(planes: Sequence[PlaneRecord], given: Sequence[Calibration]) -> bool:
    """Whether a given calibration is these frames' own, and has its sign from no more than a patch of the specimen."""
    return any(one.calibration in given and one.calibration.corrections[-1:] == (BY_SPECIMEN,) for one in planes)


def with_signs(
    planes: Sequence[PlaneRecord], by_specimen: Mapping[Plane, float], flip: bool, has_depths: bool
) -> tuple[list[PlaneRecord], set[Plane]]:
    """The records, and the planes whose phase must be negated. `by_specimen` has the logarithms of their odds.

    All planes share one board, so the clearest settles the sign for all. `flip` asks for the opposite of that.
    A result that `has_depths` cannot be negated, since those would be too, so its sign is left open instead.
    """
    odds = {entry.plane: entry.calibration.wave_odds + by_specimen[entry.plane] for entry in planes}
    clearest = max(planes, key=lambda entry: abs(odds[entry.plane]))
    for_patch, board = -odds[clearest.plane] if flip else odds[clearest.plane], clearest.calibration.setup
    side, is_clear = 1 if for_patch > -LEANING_ODDS else -1, abs(for_patch) > SETTLING_ODDS
    negated = {entry.plane for entry in planes if side * _alignment(entry.calibration.setup, board) < 0}
    if negated and has_depths:
        return [_settled(entry, flip) if entry.plane in negated else entry for entry in planes], set()
    if not (negated or is_clear or flip) and clearest.calibration.turn_settled:
        return list(planes), set()
    if negated or (is_clear and not planes[0].calibration.turn_settled):
        report(Note(TURNED if negated else BY_SPECIMEN))
    turned = [_negated(entry) if entry.plane in negated else entry for entry in planes]
    return [_settled(entry, is_clear or flip) for entry in turned], negated


def _negated(entry: PlaneRecord) -> PlaneRecord:
    tiles = [tile.replace(aberrations=conjugated(tile.aberrations)) for tile in entry.residual.by_tile]
    return entry.replace(calibration=entry.calibration.flipped(TURNED), residual=entry.residual.replace(by_tile=tiles))


def _settled(entry: PlaneRecord, settled: bool) -> PlaneRecord:
    if (found := entry.calibration).turn_settled == settled:
        return entry
    setup = found.setup.with_microscope(sign_known=settled)
    lines = (*found.corrections, BY_SPECIMEN) if settled else found.corrections
    return entry.replace(calibration=found.replace(setup=setup, turn_settled=settled, corrections=lines))


def _alignment(one: Setup, other: Setup) -> float:
    """Positive if the boards lie the same way round. Colours may light different numbers of LEDs."""
    first, second = illumination_na(one), illumination_na(other)
    return float(np.vdot(first, second)) if first.shape == second.shape else 1.0

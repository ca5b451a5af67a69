"""Moving any kind of board as a whole, and measuring how one has been moved."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from napari_fpm.core.errors import FpmError
from napari_fpm.model.calibration import Instrument
from napari_fpm.model.geometry import illumination_na, led_positions_mm, rotated
from napari_fpm.model.setup import HalfBoard, LedTable, Setup
from napari_fpm.model.tone import reading


class Move(NamedTuple):
    """Applied to the tangents of the angles, in this order."""

    mirrored: bool = False
    rotation_deg: float = 0.0
    scale: float = 1.0
    shift: tuple[float, float] = (0.0, 0.0)


def tangents(na: np.ndarray) -> np.ndarray:
    return na / np.sqrt(1 - (na**2).sum(-1, keepdims=True))


def sines(tangent: np.ndarray) -> np.ndarray:
    return tangent / np.sqrt(1 + (tangent**2).sum(-1, keepdims=True))


def moved(setup: Setup, move: Move) -> Setup:
    if isinstance(setup.illumination, HalfBoard):  # its keys are angles, which a move would no longer match
        setup = setup.replace(illumination=setup.illumination.as_table())
    lights = setup.illumination
    corrections = rotated(np.reshape(lights.corrections_na, (-1, 2)), move.mirrored, move.rotation_deg).tolist()
    if isinstance(lights, LedTable) and lights.angles_na:  # no pose can hold a scale, so the rows themselves change
        plain = illumination_na(setup.with_illumination(corrections_na=()))
        angles = sines(move.scale * rotated(tangents(plain), move.mirrored, move.rotation_deg) + move.shift)
        return setup.with_illumination(
            angles_na=angles.tolist(), mirrored=False, rotation_deg=0, offset_mm=(0, 0), corrections_na=corrections
        )
    height = float(np.median(led_positions_mm(lights)[:, 2])) / move.scale
    heights = (
        {"positions_mm": np.divide(lights.positions_mm, (1, 1, move.scale)).tolist()}
        if isinstance(lights, LedTable)
        else {"height_mm": height}
    )
    rotation = move.rotation_deg + (-1 if move.mirrored else 1) * lights.rotation_deg
    offset = rotated(np.array(lights.offset_mm), move.mirrored, move.rotation_deg) - height * np.array(move.shift)
    return setup.with_illumination(
        mirrored=lights.mirrored != move.mirrored,
        rotation_deg=(rotation + 180) % 360 - 180,
        offset_mm=offset.tolist(),
        corrections_na=corrections,
        **heights,
    )


def aimed(setup: Setup, na: np.ndarray, point_um: np.ndarray) -> Setup:
    """Shifted so that its LEDs light the point from these (LED, xy) angles, on the whole."""
    x, y = np.median(tangents(na) - tangents(illumination_na(setup, point_um)), 0)
    return moved(setup, Move(shift=(x, y)))


def small_move(amounts: np.ndarray) -> Move:
    """From shift x, shift y, rotation in radians and log scale."""
    x, y, rotation, scale = map(float, np.pad(amounts, (0, 4 - len(amounts))))
    return Move(False, float(np.rad2deg(rotation)), float(np.exp(scale)), (x, y))


def moved_alike(setup: Setup, listed: Setup, found: Setup) -> Setup:
    """Other LEDs of the `listed` board, on the microscope as it was `found`."""
    return moved(setup, move_between(listed, found)).replace(microscope=found.microscope)


def with_instrument(stated: Setup, instrument: Instrument) -> Setup:
    """The microscope as calibrated, at the stated focus. Other LEDs of its board are moved as its own were."""
    focus = stated.microscope.model_dump(include={"defocus_um", "focus_tilt_um_per_mm"})
    listed, found = instrument.stated, instrument.setup.with_microscope(**focus)
    frames = stated.frames.replace(**reading(found)) if reading(listed) == reading(stated) else stated.frames
    if stated.frame_count == found.frame_count:
        return found.replace(frames=frames)
    if _among(stated, found) and not _among(stated, listed):  # they come from the calibrated setup
        return stated.replace(microscope=found.microscope, frames=frames)
    off = illumination_na(found) - illumination_na(moved_alike(listed, listed, found))
    if np.abs(off).max() > 0.25 * found.microscope.objective_na:
        raise FpmError(
            "That calibration changed the LEDs' order, so it cannot serve other LEDs. Put the order into its setup, "
            "and calibrate again."
        )
    setup = moved_alike(stated, listed, found).replace(frames=frames)
    apart, same = KDTree(illumination_na(listed)).query(illumination_na(stated))
    corrections = (off[same] * (apart < 1e-3)[:, None]).round(6) + (setup.illumination.corrections_na or 0.0)
    return setup.with_illumination(corrections_na=corrections.tolist()) if found.illumination.corrections_na else setup


def _among(some: Setup, board: Setup) -> bool:
    return bool(KDTree(illumination_na(board)).query(illumination_na(some))[0].max() < 1e-4)


def motions(setup: Setup, point_um: np.ndarray) -> np.ndarray:
    """(4, LED, xy) change of the angles per unit of each amount of `small_move`."""
    still, tiny = illumination_na(setup, point_um), 1e-5
    return np.array(
        [(illumination_na(moved(setup, small_move(tiny * one)), point_um) - still) / tiny for one in np.eye(4)]
    )


def move_between(before: Setup, after: Setup) -> Move:
    """The move that comes closest to turning one board into the other."""
    start, end = (tangents(illumination_na(setup)) @ [1, 1j] for setup in (before, after))
    fits = []
    for mirrored, points in (False, start), (True, -start.conj()):
        design = np.c_[points, np.ones(len(points))]
        factor, shift = np.linalg.lstsq(design, end)[0]
        move = Move(mirrored, float(np.angle(factor, deg=True)), float(abs(factor)), (shift.real, shift.imag))
        fits.append((float(np.linalg.norm(design @ [factor, shift] - end)) + 1e-9 * mirrored, move))
    return min(fits)[1]

"""What tells that a setup describes another microscope than the one that was calibrated. Does not import torch."""

import math
from collections.abc import Sequence

import numpy as np

from napari_fpm.model.calibration import flipped
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import Model, Setup

# Shares by which two values may differ. Calibration fits the NA and the height, so two of one microscope scatter.
ROUNDED, FITTED = 0.002, 0.05
OPTICS = {
    "wavelength_um": ("wavelength", " µm", ROUNDED),
    "objective_na": ("NA", "", FITTED),
    "magnification": ("magnification", "×", ROUNDED),
    "camera_pixel_um": ("camera's pixel", " µm", ROUNDED),
    "medium_index": ("medium's index", "", ROUNDED),
}
BOARD = {"pitch_mm": ("LEDs' pitch", " mm", ROUNDED), "height_mm": ("board's height", " mm", FITTED)}
SAME_LED = 0.25  # pupil radii; neighbours on a dense board lie twice as far apart


def other_optics(setup: Setup, known: Sequence[Setup]) -> list[str]:
    """Each value that is none of the `known` ones, such as those that were stated and found, in words."""
    return _differences(setup.microscope, [one.microscope for one in known], OPTICS)


def other_board(setup: Setup, known: Sequence[Setup]) -> list[str]:
    """Likewise of the LEDs. More or fewer frames may come from the same board, but as many must be lit alike."""
    lines = _differences(setup.illumination, [one.illumination for one in known], BOARD)
    if lines or setup.frame_count != known[0].frame_count:
        return lines
    angles, limit = illumination_na(setup), SAME_LED * setup.microscope.objective_na
    for one in (*known, *map(flipped, known)):
        if (
            np.array_equal(one.frame_of_led, setup.frame_of_led)
            and np.hypot(*(illumination_na(one) - angles).T).max() < limit
        ):
            return []
    return ["the LEDs lie elsewhere, or are lit in another order"]


def _differences(ours: Model, known: Sequence[Model], keys: dict[str, tuple[str, str, float]]) -> list[str]:
    lines = []
    for key, (name, unit, share) in keys.items():
        value, others = getattr(ours, key, None), [other for one in known if (other := getattr(one, key, None))]
        if value and others and not any(math.isclose(value, other, rel_tol=share) for other in others):
            lines.append(f"the {name} is {value:g}{unit}, not {others[0]:g}{unit}")
    return lines

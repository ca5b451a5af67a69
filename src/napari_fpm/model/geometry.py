"""From a setup to illumination angles, wavefront curvature and focus, anywhere in the field."""

import numpy as np
from numpy.typing import ArrayLike

from napari_fpm.model.setup import AnyBoard, Setup


def rotated(points: np.ndarray, mirrored: bool, rotation_deg: float) -> np.ndarray:
    """(..., xy) points mirrored in x if asked, then rotated from +x towards +y."""
    moved = ((-1 if mirrored else 1) * points[..., 0] + 1j * points[..., 1]) * np.exp(1j * np.deg2rad(rotation_deg))
    return np.stack([moved.real, moved.imag], -1)


def led_positions_mm(lights: AnyBoard) -> np.ndarray:
    """(LED, xyz) with the board's pose applied."""
    board = lights.unposed_mm()
    return np.c_[rotated(board[:, :2], lights.mirrored, lights.rotation_deg) + lights.offset_mm, board[:, 2]]


def illumination_na(setup: Setup, point_um: ArrayLike = (0.0, 0.0)) -> np.ndarray:
    """(LED, xy) direction sines at a point (x, y) of the sample."""
    lights, point_mm = setup.illumination, np.asarray(point_um, float) / 1e3
    leds = led_positions_mm(lights)
    across = (0 if lights.plane_waves else point_mm) - leds[:, :2]
    distance, height = np.hypot(*across.T)[:, None], leds[:, 2:]
    # A ray covers height * tan(angle) in the air, and a little more in the slide, by Snell's law.
    in_air = np.ones_like(distance)
    for _ in range(8 if lights.slide_thickness_mm else 0):
        tangent = distance * in_air / height
        bent = np.sqrt(lights.slide_index**2 * (1 + tangent**2) - tangent**2)
        in_air = height / (height + lights.slide_thickness_mm / bent)
    na = across * in_air / np.hypot(distance * in_air, height)
    return na + np.array(lights.corrections_na or 0.0) + setup.microscope.pupil_shift_na_per_mm * point_mm


def curvature_per_um(setup: Setup) -> float:
    """1 / radius of the wave from the most central LED; also the change of its NA per µm of field."""
    lights, per_mm = setup.illumination, setup.microscope.pupil_shift_na_per_mm
    if not lights.plane_waves:
        leds = led_positions_mm(lights)
        height = leds[np.argmin(np.hypot(*leds[:, :2].T) / leds[:, 2]), 2]
        per_mm += 1 / (height + lights.slide_thickness_mm / lights.slide_index)
    return float(per_mm) / 1e3


def defocus_um(setup: Setup, point_um: ArrayLike = (0.0, 0.0)) -> float:
    microscope = setup.microscope
    return microscope.defocus_um + float(np.dot(microscope.focus_tilt_um_per_mm, np.asarray(point_um))) / 1e3


def point_um(setup: Setup, frame_shape: tuple[int, ...], row: float, column: float) -> np.ndarray:
    """(x, y) on the sample of a position in the frames, given in pixels."""
    from_center = np.array([column - (frame_shape[1] - 1) / 2, row - (frame_shape[0] - 1) / 2])
    return (from_center + setup.frames.center_offset_px) * setup.microscope.pixel_um

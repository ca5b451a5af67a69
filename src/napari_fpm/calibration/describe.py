"""Each correction in plain words and units."""

import numpy as np

from napari_fpm.calibration.pose import move_between
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.frames.survey import exposures
from napari_fpm.model import geometry
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.setup import LedTable, Setup

ZERNIKE_NAMES = ("astigmatism",) * 2 + ("coma",) * 2 + ("trefoil",) * 2 + ("spherical aberration",)


WRONG_SCALE = 0.08  # more than a nominal magnification and a measured height are ever off together
TONES = {"intensity": "intensities", "amplitude": "amplitudes", "srgb": "sRGB"}


def corrections(stated: Setup, found: Calibration, decoded: DecodedStack) -> tuple[str, ...]:
    return (*_board(stated, found.setup), *_objective(stated, found.setup), *_frames(stated, found, decoded))


def doubts(stated: Setup, found: Setup) -> tuple[str, ...]:
    """The pupil and the angles are both measured in cycles per pixel, so a wrong pixel size changes both alike."""
    ratio, scale = found.microscope.objective_na / stated.microscope.objective_na, move_between(stated, found).scale
    scale = scale or 1  # a single LED has none
    if min(abs(np.log(ratio)), abs(np.log(scale))) < WRONG_SCALE or abs(np.log(ratio / scale)) > WRONG_SCALE:
        return ()
    return (
        f"The pupil and the LEDs' angles are both {ratio - 1:+.0%} from the stated ones, so the pixel size is probably "
        f"wrong, and every length and mass with it. The frames suggest a magnification of "
        f"{stated.microscope.magnification / ratio:.2f}×; check it and the wavelength.",
    )


def _board(stated: Setup, found: Setup) -> list[str]:
    move, lines, lights = move_between(stated, found), [], found.illumination
    if move.mirrored:
        lines.append("The board is mirrored from the stated one.")
    if abs(move.rotation_deg) >= 0.05:
        lines.append(f"The board is turned by {move.rotation_deg:+.2f}°.")
    height = float(np.median(geometry.led_positions_mm(lights)[:, 2]))
    by_angle = lights.plane_waves or (isinstance(lights, LedTable) and lights.angles_na)
    if np.hypot(*move.shift) >= 2e-4:
        x, y = move.shift
        lines.append(
            f"The angles are offset by {x:+.4f} in na_x and {y:+.4f} in na_y."
            if by_angle
            else f"The board is offset by {-x * height:+.2f} mm in x and {-y * height:+.2f} mm in y."
        )
    if abs(move.scale - 1) >= 0.002:
        lines.append(
            f"The angles are {move.scale - 1:+.1%} from the stated ones."
            if by_angle
            else f"The board acts as if {height:.1f} mm from the sample, not {height * move.scale:.1f} mm."
        )
    if lights.corrections_na != stated.illumination.corrections_na:
        typical = np.sqrt((np.array(lights.corrections_na) ** 2).sum(1).mean())
        lines.append(f"Single LEDs lie off the pattern by {typical:.4f} in NA (RMS).")
    return lines


def _objective(stated: Setup, found: Setup) -> list[str]:
    before, after, lines = stated.microscope, found.microscope, []
    ratio = after.objective_na / before.objective_na
    if abs(ratio - 1) >= 0.005:
        lines.append(f"The pupil's radius is NA {after.objective_na:.4f}, not {before.objective_na:g}.")
    if abs(ratio - 1) >= 0.05:
        lines[-1] += (
            f" If the NA is right, the magnification is {before.magnification / ratio:.2f}×;"
            " the result keeps the stated pixel size."
        )
    if abs(after.defocus_um - before.defocus_um) >= 0.02 * before.depth_of_field_um:
        lines.append(f"The defocus is {after.defocus_um:+.1f} µm, not {before.defocus_um:+g} µm.")
    if np.hypot(*np.subtract(after.focus_tilt_um_per_mm, before.focus_tilt_um_per_mm)) >= 1:
        lines.append("The focus tilts by {:+.0f} µm per mm in x and {:+.0f} in y.".format(*after.focus_tilt_um_per_mm))
    if after.pupil_edge_na != before.pupil_edge_na:
        lines.append(f"The pupil's edge is soft, over {after.pupil_edge_na:.4f} in NA.")
    if after.stop_offset_na and not before.stop_offset_na:
        lines.append(
            "A second stop vignettes the pupil, from {:+.3f} in na_x and {:+.3f} in na_y.".format(*after.stop_offset_na)
        )
    if after.pupil_shift_na_per_mm != before.pupil_shift_na_per_mm:
        bend = after.pupil_shift_na_per_mm - before.pupil_shift_na_per_mm
        lines.append(f"The wave is curved by {bend:+.4f} more in NA per mm, as by a meniscus, vignetting or near LEDs.")
    terms = np.array(after.aberrations_rad)
    if after.aberrations_rad != before.aberrations_rad and np.linalg.norm(terms) >= 0.05:
        largest = int(np.abs(terms).argmax())
        name = ZERNIKE_NAMES[largest] if largest < len(ZERNIKE_NAMES) else "a higher order"
        lines.append(f"Aberrations are {np.linalg.norm(terms):.2f} rad RMS, of which the largest is {name}.")
    return lines


def _frames(stated: Setup, found: Calibration, decoded: DecodedStack) -> list[str]:
    relative, lines = np.array(found.response.gains) / exposures(stated), []
    if found.response.stretches:
        lines.append("Every frame had been stretched to its own maximum, which was undone.")
    if (values := found.setup.frames.values) != stated.frames.values:
        lines.append(f"The stored values are {TONES[values]}, not {TONES[stated.frames.values]}.")
    if decoded.defects:
        lines.append(
            f"{decoded.defects.read(decoded.store.area).sum()} dead, stuck, hot or masked pixels were ignored."
        )
    if np.abs(relative[relative > 0] - 1).max(initial=0) >= 0.01:
        lines.append(
            f"Frames are {relative[relative > 0].min():.2f} to {relative.max():.2f} times as bright as expected."
        )
    if len(dead := np.setdiff1d(np.flatnonzero(relative == 0), stated.frames.exclude)):
        lines.append(f"Left out as unlit or empty: frame{'s' * (len(dead) > 1)} {', '.join(map(str, dead))}.")
    if found.slices:
        first, *_, last = found.slices.depths_um(found.setup.microscope.defocus_um)
        lines.append(f"The specimen's depth takes {found.slices.count} slices, from {first:+.1f} to {last:+.1f} µm.")
    if found.uneven:
        lines.append("The focus or the pupil changes within a tile, so smaller tiles each find their own.")
    if any(found.drift_px):
        lines.append("The specimen drifts by {:+.1f} pixels in x and {:+.1f} in y.".format(*found.drift_px))
    return lines

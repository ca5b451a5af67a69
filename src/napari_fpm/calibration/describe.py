"""Each correction and each doubt, in plain words and units."""

import numpy as np

from napari_fpm.calibration.patch import Patch, evenly
from napari_fpm.calibration.pose import move_between
from napari_fpm.calibration.sparse import FEWEST_DETAILED
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.frames.noise import detail_beyond
from napari_fpm.frames.survey import exposures
from napari_fpm.model import geometry
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import LedTable, Setup
from napari_fpm.model.tone import gamma

ZERNIKE_NAMES = ("astigmatism",) * 2 + ("coma",) * 2 + ("trefoil",) * 2 + ("spherical aberration",)
WRONG_SCALE = 0.08  # more than a nominal magnification and a measured height are ever off together
BEYOND_CUTOFF = 0.05  # of the bright frames' detail. Saturation and JPEG put under 1% there
NO_DETAIL = "The frames show too little detail to calibrate on, so the setup was taken as stated."
OPEN_CURVE = (
    "Distrust heights and masses: the frames cannot tell whether the camera is linear, or the dark frames were exposed "
    "otherwise than stated. Switch the camera's gamma off, and state each frame's exposure."
)
NO_PHASE = (
    "Distrust the phase: no bright-field LED is oblique and the dark frames show little, so smooth or faint cells are "
    "missing from it. Light a few LEDs just inside the objective's NA; Simulate says where."
)
TONES = {"intensity": "intensities", "amplitude": "amplitudes", "srgb": "sRGB"}


def corrections(stated: Setup, found: Calibration, decoded: DecodedStack) -> tuple[str, ...]:
    return (*_board(stated, found.setup), *_objective(stated, found.setup), *_frames(stated, found, decoded))


def blind_spots(patch: Patch) -> tuple[str, ...]:
    """What the frames show of themselves, before any fit."""
    optics, cutoff = patch.stated.microscope, 2 / patch.stated.microscope.resolution_px
    finest, beyond = detail_beyond(patch.intensities(evenly(np.flatnonzero(patch.bright), 6)), 1.1 * cutoff)
    if beyond > BEYOND_CUTOFF:
        least_um = optics.pixel_um * finest / cutoff
        return (
            f"The pixel size is probably wrong, and every length and mass with it: {beyond:.0%} of the frames' detail "
            f"is finer than this objective can pass. A pixel is at least {least_um:.3g} µm on the "
            f"sample, not {optics.pixel_um:.3g} µm. Check the camera's binning, the magnification and the NA.",
        )
    # Without oblique bright-field light, phase shows only where it scatters into the dark field.
    few = (patch.detailed & ~patch.bright).sum() < FEWEST_DETAILED
    return (NO_PHASE,) if few and not coverage(patch.stated).oblique else ()


def impossible(stated: Setup, found: Setup) -> tuple[str]:
    return (
        f"The frames fit best with an NA of {found.microscope.objective_na:.2f} and angles "
        f"{move_between(stated, found).scale:.1f} times the stated ones, which is more likely a fault of the frames, "
        "so the board was taken as stated. Check that they are not saturated, clipped or edited, then the setup.",
    )


def wrong_scale(stated: Setup, found: Setup) -> tuple[str, ...]:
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
    if after.stop_na and not before.stop_na:
        lines.append(
            "A second stop at {:+.3f}, {:+.3f} cuts the pupil to NA {:.3f}, over {:.3f}.".format(*after.stop_na)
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
    if found.setup.frames.curve != stated.frames.curve and found.setup.frames.curve:
        lines.append(f"The camera's curve is not a standard one. Its gamma is about {gamma(found.setup.frames):.2f}.")
    elif (values := found.setup.frames.values) != stated.frames.values:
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
    spans = np.ptp(np.quantile(found.shifts or [(0, 0, 0)], [0.02, 0.98], axis=0), axis=0)
    if max(*spans[:2], 3 * spans[2] / stated.microscope.depth_of_field_um) >= 0.3:
        lines.append(
            "The specimen drifts or shakes by {:.1f} pixels in x, {:.1f} in y, and {:.1f} µm in focus.".format(*spans)
        )
    return lines

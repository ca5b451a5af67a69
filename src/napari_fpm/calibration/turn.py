"""Which way up is the board? Turned by 180°, it gives nearly the same frames from a sample of the opposite phase."""

import numpy as np

from napari_fpm.calibration.level import slopes
from napari_fpm.calibration.pose import move_between
from napari_fpm.calibration.probe import Probe
from napari_fpm.calibration.record import flipped
from napari_fpm.calibration.refine import Hypothesis
from napari_fpm.calibration.survey import Survey
from napari_fpm.optics.geometry import has_plane_waves, illumination_na
from napari_fpm.optics.setup import Setup

NEAR_EDGE = 0.15  # pupil radii
# Change of brightness across the field, relative to a bright frame's. Defocus moves a fully bright frame's picture
# sideways, which mimics a gentle slope.
CLEAR_SLOPE, CLEAR_SLOPE_WHEN_BRIGHT = 0.22, 0.4


def right_way_up(probe: Probe, survey: Survey, found: Setup) -> tuple[Setup, int]:
    """The setup or its turn by 180°, and what the half-bright frames said of the first."""
    if evidence := half_bright_evidence(survey, found):
        return flipped(found) if evidence < 0 else found, evidence
    move = move_between(probe.stated, found)
    if (move.mirrored or abs(move.rotation_deg) > 45) and not has_plane_waves(found.illumination):
        # Neither turn is the stated one. The wrong one must bend the sample's phase to undo the wave's curvature.
        gains = np.array(probe.response.gains)
        return min(found, flipped(found), key=lambda setup: abs(slopes(probe, Hypothesis(setup, gains))[2])), 0
    return found, 0


def half_bright_evidence(survey: Survey, setup: Setup) -> int:
    """+1 if frames on the pupil's edge grow darker towards +na, as they must; -1 if the reverse; 0 if none tells."""
    if len(setup.frame_of_led) != setup.frame_count:
        return 0
    na = illumination_na(setup)
    radii = np.hypot(*na.T)
    near = np.abs(radii / setup.microscope.objective_na - 1) < NEAR_EDGE
    # Dividing by the sum of the bright frames takes out the sample and any shading.
    usual = survey.means[survey.brightness > 0.25].mean(0)
    usual = np.maximum(usual, 0.2 * usual.mean())
    y, x = np.meshgrid(*(np.linspace(-0.5, 0.5, side) for side in usual.shape), indexing="ij")
    found = []
    for frame in np.flatnonzero(near & survey.usable & (survey.brightness > 0.05)):
        outwards = (x * na[frame, 0] + y * na[frame, 1]) / radii[frame]
        slope = (survey.means[frame] / usual * outwards).sum() / max((outwards**2).sum(), 1e-9)
        if abs(slope) > (CLEAR_SLOPE if survey.brightness[frame] < 0.8 else CLEAR_SLOPE_WHEN_BRIGHT):
            found.append(slope)
    telling = np.array(found)
    if not len(telling) or abs(telling.sum()) < 0.6 * np.abs(telling).sum():
        return 0
    return -int(np.sign(telling.sum()))

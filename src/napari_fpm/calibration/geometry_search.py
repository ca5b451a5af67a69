"""From the stated setup to the roughly right one: orientation, pose, pupil radius and focus."""

from dataclasses import dataclass

import numpy as np

from napari_fpm.calibration import diagnosis, search
from napari_fpm.calibration.circles import CircleFit, Circles
from napari_fpm.calibration.pose import move_between, moved
from napari_fpm.calibration.probe import Probe
from napari_fpm.calibration.search import Candidate
from napari_fpm.calibration.source import Source, filled
from napari_fpm.calibration.survey import Survey
from napari_fpm.mosaic.engine import Engine
from napari_fpm.optics.geometry import illumination_na
from napari_fpm.optics.setup import Setup
from napari_fpm.region import Region
from napari_fpm.tune import P

CIRCLE_WINDOW_PX = 256
CONVINCING = 0.85  # agreement of the circles, above which no other pose need be tried
WELL_EXPLAINED = 0.1


@dataclass(frozen=True)
class Evidence:
    probe: Probe
    circles: Circles | None
    circle_frames: np.ndarray
    circle_point_um: np.ndarray

    def circle_fit(self, setup: Setup) -> CircleFit | None:
        return self.circles and self.circles.fit(illumination_na(setup, self.circle_point_um)[self.circle_frames])


def gather(source: Source, setup: Setup, survey: Survey, window: Region, probe: Probe) -> Evidence:
    frames = np.flatnonzero(survey.brightness > 0.45)
    frames = frames[np.unique(np.linspace(0, len(frames) - 1, 25).round().astype(int))]
    window = survey.area.around(window.center, (min(CIRCLE_WINDOW_PX, *survey.area.shape),) * 2)
    circles, microscope = None, setup.microscope
    if len(frames) >= 3 and len(setup.frame_of_led) == setup.frame_count and window.height >= 32:
        values = filled(source.intensities(setup, window, source.store.read(window, frames), frames))
        step_na = microscope.wavelength_um / (window.height * microscope.pixel_um)
        circles = Circles(values / np.float32(probe.response.clear), step_na, microscope.objective_na)
    return Evidence(probe, circles, frames, source.point_um(setup, window))


def rough_setup(evidence: Evidence, stated: Setup, engine: Engine) -> tuple[Candidate, Candidate]:
    """The stated geometry in focus, and the best geometry. Raises if none explains the frames."""
    probe = evidence.probe
    best = as_stated = search.focused(probe, stated, engine)
    fit = evidence.circle_fit(stated)
    if fit:
        best = min(best, _on_circles(probe, stated, fit, engine), key=_worse)
    convinced = bool(fit and fit.agreement > CONVINCING)
    if convinced and best.unexplained < WELL_EXPLAINED:
        return as_stated, best

    # The same search under the other orders of a grid. A snake and a raster light up alike.
    for other in diagnosis.other_orders(stated)[:1] if not convinced else []:
        other_fit = evidence.circle_fit(other)
        rivals = [search.focused(probe, other, engine)]
        rivals += [_on_circles(probe, other, other_fit, engine)] if other_fit else []
        if min(rivals, key=_worse).unexplained < 0.7 * best.unexplained and (not fit or not other_fit or other_fit.agreement > fit.agreement):
            raise diagnosis.wrong_order(stated, other)

    if not convinced:
        turned = [search.focused(probe, setup, engine) for setup in search.other_orientations(best.setup)]
        rival = min(turned, key=_worse)
        best = rival if rival.unexplained < 0.9 * best.unexplained else best
        best = search.nudged_board(probe, best, engine)
    return as_stated, search.nudged_pupil(probe, best, engine)


def reoriented(stated: Setup, found: Setup) -> bool:
    move = move_between(stated, found)
    return move.mirrored or abs(move.rotation_deg) > 45


def _on_circles(probe: Probe, setup: Setup, fit: CircleFit, engine: Engine) -> Candidate:
    return search.focused(probe, moved(setup, fit.move).with_microscope(objective_na=min(fit.radius_na, 0.99)), engine)


def _worse(candidate: Candidate) -> float:
    return candidate.unexplained

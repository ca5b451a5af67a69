"""From the stated setup to the roughly right one: orientation, pose, pupil radius and focus."""

from dataclasses import dataclass

import numpy as np

from napari_fpm.calibration import diagnosis, search
from napari_fpm.calibration.circles import Circles
from napari_fpm.calibration.pose import moved
from napari_fpm.calibration.probe import Probe
from napari_fpm.calibration.search import Candidate
from napari_fpm.calibration.source import Source, filled
from napari_fpm.calibration.survey import Survey
from napari_fpm.mosaic.engine import Engine
from napari_fpm.optics.geometry import illumination_na
from napari_fpm.optics.setup import Setup
from napari_fpm.region import Region

CIRCLE_WINDOW_PX = 256
CONVINCING = 0.85  # agreement of the circles, above which no other pose need be tried
CERTAIN = 0.97
WELL_EXPLAINED = 0.1
UNEXPLAINED = 0.4
CLEAR_WIN = 0.88


@dataclass(frozen=True)
class Evidence:
    probe: Probe
    circles: Circles | None
    circle_frames: np.ndarray
    circle_point_um: np.ndarray


def gather(source: Source, survey: Survey, window: Region, probe: Probe) -> Evidence:
    setup, frames = probe.stated, np.flatnonzero(survey.brightness > 0.45)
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
    as_stated, best, agreement = _first_look(evidence, stated, engine)
    if probe.sparse and agreement <= CONVINCING:
        return _rough_when_sparse(probe, stated, as_stated, engine)
    if agreement > CONVINCING and best.unexplained < WELL_EXPLAINED:
        return as_stated, best

    if diagnosis.with_other_values(probe, stated).unexplained(best.setup) < 0.55 * best.unexplained:
        raise diagnosis.wrong_values(stated)
    if agreement < CERTAIN:
        for other in diagnosis.other_orders(stated)[:1]:  # a snake and a raster light up alike
            _, rival, rival_agreement = _first_look(evidence, other, engine)
            if rival.unexplained < 0.6 * best.unexplained and rival_agreement >= agreement:
                raise diagnosis.wrong_order(stated, other)
    if agreement > CONVINCING:
        return as_stated, search.nudged_pupil(probe, best, engine)

    turned = [search.focused(probe, setup, engine) for setup in search.other_orientations(best.setup)]
    worst, rival = max(best, *turned, key=_worse), min(turned, key=_worse)
    best = search.nudged_board(probe, rival if rival.unexplained < 0.9 * best.unexplained else best, engine)
    best = search.nudged_pupil(probe, best, engine)
    if best.unexplained > max(UNEXPLAINED, 0.7 * worst.unexplained):
        raise diagnosis.shuffled(f"The best leaves {min(best.unexplained, 1):.0%} of their detail unexplained.")
    return as_stated, best


def _rough_when_sparse(probe: Probe, stated: Setup, focused: Candidate, engine: Engine) -> tuple[Candidate, Candidate]:
    """The evidence is weak, so every change must win clearly."""

    def kept(current: Candidate, rival: Candidate) -> Candidate:
        return rival if rival.unexplained < CLEAR_WIN * current.unexplained else current

    as_stated = kept(search.best_of(probe, [stated]), focused)
    best = kept(as_stated, search.best_of(probe, search.other_orientations(as_stated.setup), engine))
    return as_stated, kept(best, search.nudged_board(probe, best, engine, (0.2, 0.1, 0.05)))


def _first_look(evidence: Evidence, setup: Setup, engine: Engine) -> tuple[Candidate, Candidate, float]:
    """The setup in focus; the better of that and what the circles suggest; and how well the circles agree."""
    as_given = search.focused(evidence.probe, setup, engine)
    if not evidence.circles:
        return as_given, as_given, 0.0
    fit = evidence.circles.fit(illumination_na(setup, evidence.circle_point_um)[evidence.circle_frames])
    suggested = moved(setup, fit.move).with_microscope(objective_na=min(fit.radius_na, 0.99))
    return as_given, min(as_given, search.focused(evidence.probe, suggested, engine), key=_worse), fit.agreement


def _worse(candidate: Candidate) -> float:
    return candidate.unexplained

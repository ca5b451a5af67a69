"""What a run reports, besides `progress.Progress` and `progress.Note`. Its last event is the Result."""

from dataclasses import dataclass

import numpy as np

from napari_fpm.core.region import Region
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.result import Layout, Plane
from napari_fpm.progress import Event


@dataclass(frozen=True)
class Calibrated(Event):
    colour: int
    calibration: Calibration


@dataclass(frozen=True)
class Planned(Event):
    """Tiles are about to be solved."""

    layout: Layout
    method: str  # what `auto` chose
    tiles: int


@dataclass(frozen=True)
class Convergence(Event):
    """One step on the first tile."""

    step: int
    stage: str
    residual: float


@dataclass(frozen=True, eq=False)
class TilePreview(Event):
    """A tile before stitching: on its way, or solved."""

    plane: Plane
    place: Region  # in the result's pixels
    image: np.ndarray  # (2, y, x) intensity and phase
    pupil: np.ndarray  # complex


@dataclass(frozen=True, eq=False)
class FirstLook(Event):
    """A rough picture from the stated setup, before calibration."""

    layout: Layout
    tile: TilePreview

"""What a setup can resolve, and how well its frames overlap and sample the image."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import Setup

SPARSE_OVERLAP = 0.3


@dataclass(frozen=True)
class Coverage:
    na: np.ndarray  # (LED, xy) at the centre of the field
    bright: np.ndarray  # (LED,) whether the unscattered light enters the objective
    synthetic_na: float
    resolution_um: float  # the finest period resolved, λ / synthetic NA
    overlap: float  # median share of a pupil that the nearest LED also covers
    sampling: float  # λ / (2 NA) over the pixel on the sample; below 1 the frames are undersampled
    oblique: bool  # whether a bright-field LED lies far enough off the axis to show slowly varying phase
    upsampling: int  # result pixels per camera pixel

    @property
    def sparse(self) -> bool:
        """Too little overlap for the frames alone to settle the phase, let alone a pupil or gains."""
        return self.overlap < SPARSE_OVERLAP


def overlap(na: np.ndarray, objective_na: float) -> float:
    nearest = np.minimum(KDTree(na).query(na, 2)[0][:, 1] / (2 * objective_na), 1)
    return float(np.median(2 / np.pi * (np.arccos(nearest) - nearest * np.sqrt(1 - nearest**2))))


def coverage(setup: Setup) -> Coverage:
    microscope = setup.microscope
    na, radius = illumination_na(setup), microscope.objective_na
    used = na[~np.isin(setup.frame_of_led, setup.frames.exclude)]
    synthetic_na = float(np.hypot(*used.T).max()) + radius
    return Coverage(
        na=na,
        bright=np.hypot(*na.T) < radius,
        synthetic_na=synthetic_na,
        resolution_um=microscope.wavelength_um / synthetic_na,
        overlap=overlap(used, radius),
        sampling=microscope.wavelength_um / (2 * radius * microscope.pixel_um),
        oblique=bool((np.abs(np.hypot(*used.T) / radius - 0.7) < 0.3).any()),
        # A tenth over Nyquist, so that the finest period can be seen as well as stored.
        upsampling=math.ceil(2.2 * synthetic_na * microscope.pixel_um / microscope.wavelength_um),
    )

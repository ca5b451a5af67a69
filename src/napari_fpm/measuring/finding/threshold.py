"""Outlines where a signal passes the user's threshold, parted at their waists by a watershed."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import ndimage
from skimage import measure, morphology, segmentation

BLUR = 0.08  # of λ / NA: about the finest detail that a result holds
HOLE, WAIST = 0.2, 0.05  # of a typical cell: the largest area of a hole in one, and the depth of a waist between two


@dataclass(frozen=True)
class ThresholdFinder:
    """Signals are (2, y, x), and that which the threshold is not for is 0."""

    smallest: ClassVar[float] = 0.15

    threshold: float
    resolution_px: float
    diameter_px: float = 2.0

    def suited_to(self, signals: np.ndarray) -> "ThresholdFinder":
        """From the circles that fit into the mask, so that touching cells do not count as one, nor specks as many."""
        depth = ndimage.distance_transform_edt(np.pad(self._mask(signals), 1))
        radii = depth[(depth == ndimage.maximum_filter(depth, 5)) & (depth > 0)]
        if not len(radii):
            return self
        radius = float(np.quantile(radii, 0.5, weights=radii**2, method="inverted_cdf"))
        return ThresholdFinder(self.threshold, self.resolution_px, 2 * radius)

    def __call__(self, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels = self._labels(signals)
        return labels, np.ones(labels.max() + 1, bool)

    def _labels(self, signals: np.ndarray) -> np.ndarray:
        gaps = measure.label(~self._mask(signals), connectivity=1)
        mask = (gaps == 0) | (np.bincount(gaps.ravel()) < HOLE * np.pi / 4 * self.diameter_px**2)[gaps]
        if mask.all() or not mask.any():
            return mask.astype(np.int32)
        depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask).astype(np.float32), 1)
        # Cut off by the depth of a waist, peaks with no waist between them share one plateau.
        plateaus = morphology.reconstruction(depth - WAIST * self.diameter_px, depth)
        seeds = measure.label(morphology.local_maxima(plateaus) & mask)
        return segmentation.watershed(-depth, seeds, mask=mask)

    def _mask(self, signals: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(np.nan_to_num(signals.sum(0)), BLUR * self.resolution_px) > self.threshold

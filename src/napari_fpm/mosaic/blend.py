"""From stitched tiles to any piece of the result."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_fpm.core.region import Region
from napari_fpm.model.result import UncertaintyRecord
from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.levelling import Levelling
from napari_fpm.mosaic.plan import TilePlan
from napari_fpm.mosaic.stitch import correction_over

LEAST_WEIGHT = 1e-3  # beside a hole; with less, a pixel lies at its tile's very rim


@dataclass(frozen=True)
class Blender:
    plan: TilePlan
    checkpoints: Checkpoints
    phase_corrections: Mapping[Region, np.ndarray]
    shifts: Mapping[Region, np.ndarray] | None = None  # (y, x) result pixels that register a colour with the others
    levelling: Levelling | None = None
    sign_odds: float = 0.0  # their logarithm, by the specimen
    uncertainty: UncertaintyRecord | None = None
    brightness: float = 1.0  # of the glass, where none is seen but an earlier time point's is known
    negated: bool = False  # the phase, as the board turned by 180° would have given it

    def piece(self, wanted: Region) -> np.ndarray:
        """(2, y, x). Phase is blended unwrapped, so no 2π step can appear between tiles. What was not seen is NaN."""
        blended, total = np.zeros((2, *wanted.shape), np.float32), np.zeros(wanted.shape, np.float32)
        for tile, coefficients in self.phase_corrections.items():
            placed = self.plan.in_result(tile)
            if part := placed.intersection(wanted):
                image, inside = self.checkpoints.image(tile), part.within(placed).slices
                unseen = image[0, *inside] == 0  # as the solver marks a wide masked area
                if self.shifts:
                    image = np.stack([ndimage.shift(channel, self.shifts[tile], mode="nearest") for channel in image])
                    image[0] = np.maximum(image[0], 0)
                image = np.array(image[:, *inside])
                image[1] += correction_over(coefficients, placed, part)
                image[:, unseen] = np.nan
                weights, here = self.plan.blending_weights(tile)[inside], part.within(wanted).slices
                blended[:, *here] += image * weights
                total[here] += weights
        if self.plan.holes:
            blended /= np.where(total > LEAST_WEIGHT, total, np.nan)
        if self.levelling:
            self.levelling.apply(blended, wanted)
        blended[0] /= self.brightness
        if self.negated:
            blended[1] *= -1
        return blended

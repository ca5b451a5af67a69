"""Reading a result one block of one plane at a time."""

import numpy as np

from napari_fpm.core.region import Region
from napari_fpm.model.result import Layout, Plane, Result

DARKEST = 1e-3  # of the glass; below it there is only noise, and the logarithm has no bound


def measured_planes(layout: Layout, colour: int) -> list[Plane]:
    return [plane for plane in layout.planes if plane.colour == colour]


def block_of(result: Result, plane: Plane, channel: int, block: Region) -> np.ndarray:
    """Of intensity (0) or phase (1)."""
    return np.asarray(result.levels[0][*result.layout.index(plane, channel), *block.slices])


def absorbance(intensity: np.ndarray) -> np.ndarray:
    return -np.log10(np.maximum(intensity, DARKEST))


def resolution_px(result: Result, colour: int) -> float:
    """λ / NA in the result's pixels."""
    return result.record.calibrations[colour].setup.microscope.resolution_px * result.layout.upsampling

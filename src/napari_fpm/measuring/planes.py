"""Reading a result one block of one plane at a time."""

from dataclasses import replace

import numpy as np

from napari_fpm.core.region import Region
from napari_fpm.model.result import Layout, Plane, Result

DARKEST = 1e-3  # of the glass; below it there is only noise, and the logarithm has no bound
# Real smears have an absorbance of 0.14 at 0.24 rad and more. An unstained cell only refracts light out of the
# objective, which darkened a real one by 0.065 for each radian.
DARK, DARKER_PER_RAD = 0.08, 0.08


def in_focus(result: Result) -> Result:
    """A thick specimen's slices as one picture: the product of their intensities, and the sum of their phases.

    Phase leaks between slices, so a cell's mass lies only in the sum. Lazy if the result is. Any other result,
    a stack of guesses at the focus included, is returned as it is.
    """
    record, axes = result.record, list(result.layout.sizes)
    if not record.holds_slices or "z" not in axes:
        return result
    colours, before = len(result.layout.colours) or 1, (slice(None),) * axes.index("c")
    levels = [
        np.concatenate([level[*before, :colours].prod(-3), level[*before, colours:].sum(-3)], len(before))
        for level in result.levels
    ]
    planes = tuple(entry for entry in record.planes if entry.plane.depth == 0)
    return replace(
        result, levels=levels, record=record.replace(layout=result.layout.replace(defocus_um=()), planes=planes)
    )


def measured_planes(layout: Layout, colour: int) -> list[Plane]:
    return [plane for plane in layout.planes if plane.colour == colour]


def block_of(result: Result, plane: Plane, channel: int, block: Region) -> np.ndarray:
    """Of intensity (0) or phase (1)."""
    return np.asarray(result.levels[0][*result.layout.index(plane, channel), *block.slices])


def absorbance(intensity: np.ndarray) -> np.ndarray:
    return -np.log10(np.maximum(intensity, DARKEST))


def is_dark(absorbances: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """Darker than refraction explains."""
    return absorbances > DARK + DARKER_PER_RAD * np.abs(phase)


def resolution_px(result: Result, colour: int) -> float:
    """λ / NA in the result's pixels."""
    return result.record.calibrations[colour].setup.microscope.resolution_px * result.layout.upsampling

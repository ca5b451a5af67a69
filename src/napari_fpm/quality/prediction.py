"""A measured frame beside the one that a result predicts."""

from dataclasses import dataclass

import numpy as np
import torch

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.model import geometry
from napari_fpm.model.result import PlaneRecord, Result, TileResidual
from napari_fpm.model.stack import Stack
from napari_fpm.model.tone import full_scale, to_stored
from napari_fpm.physics.thin import ThinSample
from napari_fpm.quality.doubts import UNSOLVED

LARGEST_PX = 512


@dataclass(frozen=True, eq=False)
class FramePair:
    region: Region  # of the camera's frames
    measured: np.ndarray  # both in the stack's own values
    predicted: np.ndarray


def predict_frame(
    result: Result, stack: Stack, frame: int, near: tuple[float, float] | None = None, plane: int = 0
) -> FramePair:
    """Over at most LARGEST_PX around a camera row and column. `plane` counts along `result.record.planes`."""
    entry, area = result.record.planes[plane], result.layout.region
    region, response = area.around(near or area.center, (LARGEST_PX, LARGEST_PX)), entry.calibration.response
    predicted, margins = np.zeros(region.shape), np.full(region.shape, -1)
    for tile in entry.residual.by_tile:
        if (part := tile.region.intersection(region)) and not tile.doubt.startswith(UNSOLVED):
            if tile.sliced:
                raise FpmError("One plane cannot predict the frames of a thick specimen. See its verdict instead.")
            # Where tiles overlap, each pixel goes to the one whose edge is furthest.
            y, x = (np.minimum(np.arange(n), np.arange(n)[::-1]) for n in tile.region.shape)
            margin, here = np.minimum.outer(y, x)[part.within(tile.region).slices], part.within(region).slices
            intensity = _predict_tile(result, entry, tile, frame)[part.within(tile.region).slices]
            predicted[here] = np.where(margin > margins[here], intensity, predicted[here])
            margins[here] = np.maximum(margin, margins[here])
    predicted = response.clear * (predicted * (response.gains[frame] or 1) + entry.residual.frame_backgrounds[frame])
    predicted = to_stored(predicted, entry.calibration.setup.frames, full_scale(stack.frames.dtype))
    predicted *= response.stretches[frame] if response.stretches else 1
    return FramePair(region, np.asarray(stack.frames[frame, *region.slices]), predicted)


@torch.no_grad()
def _predict_tile(result: Result, entry: PlaneRecord, tile: TileResidual, frame: int) -> np.ndarray:
    layout, setup = result.layout, entry.calibration.setup
    point = geometry.point_um(setup, result.record.frame_shape, *tile.region.center)
    physics = ThinSample.at(setup, tile.region.shape, [point], setup.microscope.blur_px(tile.aberrations[0]))
    physics, grid = physics.with_pupil(aberrations=torch.tensor([tile.aberrations])), physics.grid
    physics = physics.with_shifts(entry.calibration.shifts)
    cell = Region(tile.region.top - grid.border[0], tile.region.left - grid.border[1], *grid.cell)
    known = cell.intersection(layout.region)
    assert known
    pixels, inside = (known.within(outer).scaled(layout.upsampling) for outer in (layout.region, cell))
    intensity, phase = (np.asarray(result.levels[0][*layout.index(entry.plane, c), *pixels.slices]) for c in (0, 1))
    padding = [
        (part.start, side * layout.upsampling - part.stop) for part, side in zip(inside.slices, grid.cell, strict=True)
    ]
    field = np.nan_to_num(np.sqrt(intensity) * np.exp(1j * phase), nan=1)  # glass stands in for a hole next door
    sample = np.pad(field, padding, "reflect").astype(np.complex64)
    return physics.select(np.array([frame])).predict(physics.spectrum_of(torch.from_numpy(sample)[None]))[0, 0].numpy()

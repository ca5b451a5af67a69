"""A result's resolution, from two reconstructions of half the frames' pixels each.

Every frame's pixels are dealt out at random, so each half keeps all LEDs, with their overlap and band. Dealing out
LEDs instead would measure a sparser board. Each half starts from its own pixels; they share only the calibration.
ePIE solves both, since it has no prior: total variation would draw the same sharp edges in both, whatever the data.
"""

from dataclasses import replace

import dask.array as da
import numpy as np

from napari_fpm.comparison.entries import compared_plane, result_entry
from napari_fpm.comparison.run import outcome
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.job import Job
from napari_fpm.methods import METHODS
from napari_fpm.model import geometry
from napari_fpm.model.result import Record, Result
from napari_fpm.model.stack import Stack
from napari_fpm.quality.frc import ring_correlation

WINDOW_PX = 128  # fits in one tile, so that no seam is common to both halves
Curve = tuple[np.ndarray, np.ndarray]  # frequencies in cycles/µm, and their correlation


def is_learned(record: Record) -> bool:
    """A network made the result, or the estimate that it started from."""
    names = record.method, record.options.get("start")
    return any(METHODS[name].learned for name in names if name in METHODS)


def halves(stack: Stack, window: Region) -> list[Stack]:
    """The stack twice, with each pixel of the window in just one of them, and NaN elsewhere."""
    frames = stack.frames[:, *window.slices].compute().astype(np.float32)
    dealt = np.random.default_rng(0).integers(2, size=frames.shape, dtype=np.uint8)
    around = [(part.start, side - part.stop) for part, side in zip(window.slices, stack.frames.shape[1:], strict=True)]
    kept = (da.from_array(np.where(dealt == half, frames, np.nan), (-1, -1, -1)) for half in range(2))
    return [replace(stack, frames=da.pad(part, [(0, 0), *around], constant_values=np.nan)) for part in kept]


def half_correlation(result: Result, stack: Stack | None, region: Region, template: Job | None = None) -> Curve:
    """In the middle of `region`. `template` says where to compute. An FpmError says why there is no curve."""
    record, plane = result.record, compared_plane(result)
    calibration, setup = plane.calibration, plane.calibration.setup
    if is_learned(record):
        raise FpmError("FRC withheld: a learned prior would make the halves agree.")
    if any(tile.sliced for tile in plane.residual.by_tile):
        raise FpmError("FRC withheld: its halves would be solved as one plane, and this result was solved in slices.")
    if not stack or (stack.name, *stack.frames.shape) != (record.stack_name, setup.frame_count, *record.frame_shape):
        raise FpmError(f"FRC needs the stack {record.stack_name}.")
    if record.frames_digest and not record.is_of(stack):
        raise FpmError(f"FRC needs the stack {record.stack_name} that the result was made from, and this is another.")
    window = region.around(region.center, (WINDOW_PX, WINDOW_PX))
    job = replace(
        template or Job(()),
        method="epie",
        options=record.options if record.method == "epie" else {},
        region=window,
        calibrations=(calibration.replace(origin="any"),),
    )
    first, second = (
        result_entry("half", outcome(replace(job, stacks=(half,)), f"Resolution, half {number} of 2: "))
        for number, half in enumerate(halves(replace(stack, setup=calibration.stated), window), 1)
    )
    na = geometry.illumination_na(setup, geometry.point_um(setup, record.frame_shape, *window.center))
    used = np.array(calibration.response.gains)[setup.frame_of_led] > 0
    pixel_um = setup.microscope.pixel_um / first.upsampling
    return ring_correlation(first.field(window), second.field(window), pixel_um, setup, na[used])

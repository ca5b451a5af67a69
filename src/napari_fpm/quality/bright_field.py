"""What an ordinary microscope would see."""

import dask.array as da
import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.stacks import require_setup
from napari_fpm.model.coverage import coverage
from napari_fpm.model.stack import Stack
from napari_fpm.model.tone import full_scale, to_intensity


def bright_frames(stack: Stack, region: Region | None = None) -> da.Array:
    """(frame, y, x) intensities of the frames whose unscattered light enters the objective."""
    setup = require_setup(stack)
    chosen = np.setdiff1d(setup.frame_of_led[coverage(setup).bright], setup.frames.exclude)
    if not len(chosen):
        raise FpmError("No frame is bright-field: every LED lies outside the objective's NA. Check the setup.")
    frames = stack.frames[:, *region.slices] if region else stack.frames
    return (
        frames[chosen].astype(np.float32).map_blocks(to_intensity, setup.frames, full_scale(frames.dtype), dtype="f4")
    )

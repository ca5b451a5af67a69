"""The map of each point's depth, from those of the tiles."""

import math

import numpy as np

from napari_fpm.model.result import DepthRecord
from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.plan import TilePlan

MOST_PIXELS = 768  # along a side, since the map is stored in the result's record


def depth_record(plan: TilePlan, checkpoints: Checkpoints) -> DepthRecord:
    """Each point is given by the tile that weighs most there: a blend of two depths would be neither."""
    step = math.ceil(max(plan.region.shape) / MOST_PIXELS)
    depth_um, most = np.zeros((2, *(-(-side // step) for side in plan.region.shape)), np.float32)
    for tile in plan.tiles:
        top, left = tile.within(plan.region)[:2]
        some = np.s_[-top % step :: step, -left % step :: step]
        own, weight = (
            checkpoints.depth_um(tile)[some],
            plan.blending_weights(tile)[:: plan.upsampling, :: plan.upsampling][some],
        )
        here = tuple(
            slice(first, first + side)
            for first, side in zip((-(-top // step), -(-left // step)), own.shape, strict=True)
        )
        depth_um[here], most[here] = np.where(weight >= most[here], own, depth_um[here]), np.maximum(weight, most[here])
    return DepthRecord.of(depth_um, step * plan.upsampling)

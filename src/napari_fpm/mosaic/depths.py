"""A thick specimen's slices and the map of each point's depth, from those of the tiles."""

import math
from itertools import product

import numpy as np

from napari_fpm.model.calibration import Calibration
from napari_fpm.model.result import DepthRecord, Plane, Record
from napari_fpm.mosaic.assemble import Solved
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


def by_slice(record: Record, solved: dict[Plane, Solved], sliced: Calibration) -> tuple[Record, dict[Plane, Solved]]:
    """The record and the tiles of the slices along z, from those of the pictures in focus."""
    assert sliced.slices
    depths = sliced.slices.depths_um(sliced.setup.microscope.defocus_um)
    planes, tiles = [], {}
    for entry, number in product(record.planes, range(len(depths))):
        plane, whole = entry.plane._replace(depth=number), solved[entry.plane]
        planes.append(entry.replace(plane=plane, **({"depth": None, "uncertainty": None} if number else {})))
        tiles[plane] = whole._replace(checkpoints=whole.checkpoints.at_depth(number))
    return record.replace(layout=record.layout.replace(defocus_um=depths), planes=planes), tiles

"""The last stage: stitch the solved tiles, level their glass, blend them, and write the pyramid."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr

from napari_fpm.core.engine import Engine
from napari_fpm.core.region import Region
from napari_fpm.io import ome_zarr
from napari_fpm.io.pyramids import chunks_of
from napari_fpm.model.result import Layout, Plane, PlaneRecord
from napari_fpm.mosaic.blend import Blender
from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.levelling import find_levelling
from napari_fpm.mosaic.plan import TilePlan
from napari_fpm.mosaic.register import colour_shifts
from napari_fpm.mosaic.stitch import phase_corrections
from napari_fpm.progress import counting


class Solved(NamedTuple):
    plan: TilePlan
    checkpoints: Checkpoints
    resolution_px: float  # λ / NA in the result's pixels


def stitch(layout: Layout, solved: Mapping[Plane, Solved], engine: Engine, flat_glass: bool) -> dict[Plane, Blender]:
    """How each plane's tiles fit together, and its glass."""
    blenders = {}
    step = counting("Stitching", sum(len(plan.neighbours()) + len(plan.tiles) for plan, *_ in solved.values()))
    for plane, (plan, checkpoints, resolution_px) in solved.items():
        middle = plane._replace(colour=len(layout.colours) // 2)
        shifts = None if plane == middle else colour_shifts(plan, solved[middle].checkpoints, checkpoints, engine)
        corrections = phase_corrections(plan, checkpoints, engine, step)
        levelling, odds, errors = find_levelling(
            plan, checkpoints, corrections, resolution_px, flat_glass, engine, step
        )
        blenders[plane] = Blender(plan, checkpoints, corrections, shifts, levelling, odds, errors)
    return blenders


def with_earlier_glass(blenders: Mapping[Plane, Blender], planes: Sequence[PlaneRecord]) -> dict[Plane, Blender]:
    """A time point without glass takes the intensity's scale from the last that had some, unless a blank gave it."""
    scaled, clear = dict(blenders), {}
    for entry in planes:
        blender, response, same = blenders[entry.plane], entry.calibration.response, entry.plane._replace(time=0)
        if blender.levelling:
            seen = blender.levelling.glass
            clear[same] = response.clear * float(np.average(seen.intensity, weights=seen.weight))
        elif same in clear and not response.flat_fielded:
            scaled[entry.plane] = replace(blender, brightness=clear[same] / response.clear)
    return scaled


def assemble(layout: Layout, blenders: Mapping[Plane, Blender], path: Path, engine: Engine) -> list[zarr.Array]:
    """The pyramid."""
    levels = ome_zarr.create_levels(path, layout)
    chunks = [chunks_of(level) for level in levels]
    step = counting("Blending", len(blenders) * (2 * sum(map(len, chunks)) - len(chunks[0])))
    for plane, blender in blenders.items():
        indices = [layout.index(plane, channel) for channel in (0, 1)]
        engine.map(partial(_write_chunk, blender, levels[0], indices), chunks[0], step)
        for finer, coarser, places in zip(levels, levels[1:], chunks[1:], strict=False):
            engine.map(partial(ome_zarr.write_halved, finer, coarser), list(itertools.product(indices, places)), step)
    return levels


def _write_chunk(blender: Blender, array: Any, indices: list[tuple[int, ...]], chunk: Region) -> None:
    for index, image in zip(indices, blender.piece(chunk), strict=True):
        array[*index, *chunk.slices] = image

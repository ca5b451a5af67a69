"""The last stage: stitch the solved tiles, level their glass, blend them, and write the pyramid."""

import itertools
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import zarr

from napari_fpm.core.engine import Engine
from napari_fpm.core.region import Region
from napari_fpm.io import ome_zarr
from napari_fpm.io.pyramids import chunks_of
from napari_fpm.model.result import Layout, Plane
from napari_fpm.mosaic.blend import Blender
from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.levelling import Levelling, find_levelling
from napari_fpm.mosaic.plan import TilePlan
from napari_fpm.mosaic.register import colour_shifts
from napari_fpm.mosaic.stitch import phase_corrections
from napari_fpm.progress import counting


class Solved(NamedTuple):
    plan: TilePlan
    checkpoints: Checkpoints
    resolution_px: float  # λ / NA in the result's pixels


def assemble(
    layout: Layout, solved: Mapping[Plane, Solved], path: Path, engine: Engine, flat_glass: bool
) -> tuple[list[zarr.Array], dict[Plane, Levelling | None]]:
    """The pyramid, and each plane's glass."""
    levellings = {}
    levels = ome_zarr.create_levels(path, layout)
    chunks = [chunks_of(level) for level in levels]
    tasks = sum(len(plan.neighbours()) + flat_glass * len(plan.tiles) for plan, *_ in solved.values())
    step = counting("Stitching", tasks + len(solved) * (2 * sum(map(len, chunks)) - len(chunks[0])))
    for plane, (plan, checkpoints, resolution_px) in solved.items():
        middle = plane._replace(colour=len(layout.colours) // 2)
        shifts = None if plane == middle else colour_shifts(plan, solved[middle].checkpoints, checkpoints, engine)
        corrections = phase_corrections(plan, checkpoints, engine, step)
        levellings[plane] = (
            find_levelling(plan, checkpoints, corrections, resolution_px, engine, step) if flat_glass else None
        )
        blender = Blender(plan, checkpoints, corrections, shifts, levellings[plane])
        indices = [layout.index(plane, channel) for channel in (0, 1)]
        engine.map(partial(_write_chunk, blender, levels[0], indices), chunks[0], step)
        for finer, coarser, places in zip(levels, levels[1:], chunks[1:], strict=False):
            engine.map(partial(ome_zarr.write_halved, finer, coarser), list(itertools.product(indices, places)), step)
    return levels, levellings


def levellings_of(solved: Mapping[Plane, Solved], engine: Engine) -> dict[Plane, Levelling | None]:
    """Each plane's glass alone, without a picture."""
    return {
        plane: find_levelling(plan, checkpoints, phase_corrections(plan, checkpoints, engine), resolution_px, engine)
        for plane, (plan, checkpoints, resolution_px) in solved.items()
    }


def _write_chunk(blender: Blender, array: Any, indices: list[tuple[int, ...]], chunk: Region) -> None:
    for index, image in zip(indices, blender.piece(chunk), strict=True):
        array[*index, *chunk.slices] = image

"""Levelling a finished result again, on the glass that its user drew."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from scipy import ndimage
from skimage.transform import resize

from napari_fpm.core.errors import FpmError
from napari_fpm.io.failures import by
from napari_fpm.io.pyramids import CHUNK, chunks_of
from napari_fpm.measuring.planes import block_of, resolution_px
from napari_fpm.model.result import GlassRecord, Plane, Result, UncertaintyRecord
from napari_fpm.physics import glass
from napari_fpm.progress import Progress, report
from napari_fpm.quality.doubts import NO_GLASS, UNCERTAIN, warnings_about

MOST_BLOCKS = 1024  # along a side, which bounds the time and the memory


def glass_of(result: Result) -> tuple[np.ndarray, float]:
    """The mask of the first time and the middle colour, empty if no glass was found, and the side of its pixels."""
    found = [entry.glass for entry in result.record.planes if entry.glass and entry.plane.time == _first_time(result)]
    if found:
        return found[len(found) // 2].mask, found[len(found) // 2].block_px
    shape = result.levels[0].shape[-2:]
    block_px = max(resolution_px(result, 0), max(shape) / MOST_BLOCKS, 1)
    return np.zeros([int((side - 1) / block_px) + 1 for side in shape], bool), block_px


def level_on_glass(result: Result, mask: Any) -> Result:
    """A new result, with a phase of 0 and an intensity of 1 on the glass, at every time, colour and depth.

    `mask` is (y, x) and true on empty glass. It has the result's pixels, or those of `record.planes[0].glass.mask`.
    A smooth surface through the glass is taken away. The new result of one on disk reads from the same file.
    Of an analysis it keeps the labels and the settings, but not the table.
    """
    (blocks, block_px), mask, shape = glass_of(result), np.asarray(mask) > 0, result.levels[0].shape[-2:]
    if mask.shape == shape:
        mask = _block_sums(mask, 0, 0, 1, block_px)[1] > _block_sums(~mask, 0, 0, 1, block_px)[1]
    elif mask.shape in [entry.glass.shape for entry in result.record.planes if entry.glass]:
        mask = resize(mask, blocks.shape, order=0)  # each colour has blocks of its own
    if mask.shape != blocks.shape:
        raise FpmError(f"The glass is {by(mask.shape)}, but the result is {by(shape)}. Give a mask of that shape.")
    if not mask.any():
        raise FpmError(f"No glass is marked. Mark some that is at least {block_px * result.pixel_um:.2g} µm wide.")
    surfaces, planes = {}, []
    for done, entry in enumerate(result.record.planes):
        report(Progress("Levelling", done, len(result.record.planes)))
        roughness_rad = entry.glass.roughness_rad if entry.glass else 0.0
        if not (seen := glass.drawn_glass(_sums(result, entry.plane, mask.shape, block_px), mask, roughness_rad)):
            planes.append(entry)
            continue
        for channel, surface in enumerate((seen.intensity, seen.phase)):
            surfaces[result.layout.index(entry.plane, channel)] = channel, surface.astype(np.float32)
        record = GlassRecord(
            block_px=block_px,
            shape=mask.shape,
            packed=GlassRecord.pack(mask),
            roughness_rad=roughness_rad,
            only_absorbs=seen.only_absorbs,
        )
        if errors := entry.uncertainty:
            (own, earlier), zero = resize(errors.parts, (2, *mask.shape), order=0), errors.zero_factor * seen.sd_rad
            if entry.glass:  # the earlier glass still holds, as far as the new one agrees with it
                zero = np.minimum(zero, np.hypot(earlier, seen.phase))
            errors = UncertaintyRecord.of(np.array([own, zero]), seen.relief, block_px, errors.zero_factor)
        planes.append(entry.replace(glass=record, uncertainty=errors))
    if not surfaces:
        raise FpmError("The glass is marked only where the result is NaN. Mark some where it was solved.")
    levels = [_levelled(level, surfaces, block_px / 2**number) for number, level in enumerate(result.levels)]
    kept = [line for line in result.record.warnings if NO_GLASS not in line and UNCERTAIN not in line]
    changed = result.record.replace(
        planes=tuple(planes), fingerprint="", warnings=[*dict.fromkeys([*kept, *warnings_about(planes, True)])]
    )
    return replace(result, levels=levels, record=changed, analysis=result.analysis and result.analysis.outdated())


def _first_time(result: Result) -> int:
    return result.record.planes[0].plane.time


def _sums(result: Result, plane: Plane, shape: tuple[int, ...], block_px: float) -> np.ndarray:
    """As `glass.block_sums`, a chunk at a time."""
    sums, detail_px = np.zeros((glass.TERMS, *shape)), resolution_px(result, plane.colour)
    step = max(1, int(detail_px / glass.SAMPLES))
    for block in chunks_of(result.levels[0]):
        report(Progress("Levelling"))
        intensity, phase = (block_of(result, plane, n, block)[::step, ::step] for n in range(2))
        if min(phase.shape) > 1:  # a gradient needs two pixels
            terms = glass.pixel_terms(np.nan_to_num(intensity).clip(0), np.nan_to_num(phase), detail_px / step)
            if (unknown := np.isnan(intensity + phase)).any():
                reach = ceil(glass.DETAIL * detail_px / step)  # of the terms' blur
                terms *= ~ndimage.maximum_filter(unknown, 2 * reach + 1)
            place, part = _block_sums(terms, block.top, block.left, step, block_px)
            sums[:, *place] += part
    return sums


def _block_sums(values: np.ndarray, top: int, left: int, step: int, block_px: float) -> tuple[list[slice], np.ndarray]:
    """The blocks that these pixels lie in, and each one's sum."""
    place = []
    for axis, first in (-2, top), (-1, left):
        blocks = ((first + step * np.arange(values.shape[axis])) / block_px).astype(int)
        values = np.add.reduceat(values, np.unique(blocks, return_index=True)[1], axis, np.float32)
        place.append(slice(blocks[0], blocks[0] + values.shape[axis]))
    return place, values


def _levelled(level: Any, surfaces: Mapping[tuple[int, ...], tuple[int, np.ndarray]], block_px: float) -> Any:
    """Lazy if the level is."""

    def levelled(picture: np.ndarray, index: tuple[int, ...], corner: tuple[int, int]) -> np.ndarray:
        if index not in surfaces:
            return picture
        (channel, surface), offset = surfaces[index], (np.array(corner) + 0.5) / block_px - 0.5
        under = ndimage.affine_transform(surface, [1 / block_px] * 2, offset, picture.shape[-2:], None, 1, "nearest")
        return picture - under if channel else picture / under

    def in_chunk(chunk: np.ndarray, block_info: Any = None) -> np.ndarray:
        *index, top, left = (start for start, _ in block_info[0]["array-location"])
        return levelled(chunk, tuple(index), (top, left))

    if isinstance(level, da.Array):
        chunked = level.rechunk((*[1] * (level.ndim - 2), CHUNK, CHUNK))
        return chunked.map_blocks(in_chunk, meta=np.empty((0,) * level.ndim, np.float32), name=f"level-{uuid4().hex}")
    copy = np.empty_like(level)
    for index in np.ndindex(level.shape[:-2]):
        copy[index] = levelled(level[index], index, (0, 0))
    return copy

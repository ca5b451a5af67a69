"""The empty glass of a whole stitched plane, and the surfaces that bring it to a phase of 0 and an intensity of 1."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_fpm.calibration.sign import by_specimen
from napari_fpm.core.engine import Engine
from napari_fpm.core.region import Region
from napari_fpm.model.result import GlassRecord, UncertaintyRecord
from napari_fpm.mosaic import uncertainty
from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.plan import TilePlan
from napari_fpm.mosaic.stitch import correction_over
from napari_fpm.physics import glass

MOST_BLOCKS = 1024  # along a side. Beyond that they grow, which bounds the time and the memory


@dataclass(frozen=True)
class Levelling:
    glass: glass.Glass
    block_px: float  # in the result's pixels

    @property
    def record(self) -> GlassRecord:
        seen = self.glass
        return GlassRecord(
            block_px=self.block_px,
            shape=seen.weight.shape,
            packed=GlassRecord.pack(seen.weight > 0.25),
            roughness_rad=round(seen.roughness_rad, 4),
            only_absorbs=seen.only_absorbs,
        )

    def apply(self, image: np.ndarray, place: Region) -> None:
        """To (2, y, x) intensity and phase, in place."""
        phase, intensity = self.glass.phase, self.glass.intensity
        rows, columns = (self._taps(span, count) for span, count in zip(place.slices, phase.shape, strict=True))
        image[0] /= rows @ intensity.astype(np.float32) @ columns.T
        image[1] -= rows @ phase.astype(np.float32) @ columns.T

    def _taps(self, span: slice, count: int) -> np.ndarray:
        """(pixel, block) of linear interpolation."""
        at = np.clip((np.arange(span.start, span.stop) + 0.5) / self.block_px - 0.5, 0, count - 1)
        return np.maximum(1 - np.abs(at[:, None] - np.arange(count)), 0).astype(np.float32)


def find_levelling(
    plan: TilePlan,
    checkpoints: Checkpoints,
    corrections: Mapping[Region, np.ndarray],
    resolution_px: float,
    flat_glass: bool,
    engine: Engine,
    on_done: Callable | None = None,
) -> tuple[Levelling | None, float, UncertaintyRecord]:
    """None without glass or `flat_glass`; the logarithm of the odds that its phase has the right sign; and its error.

    `resolution_px` is λ / NA in the result's pixels.
    """
    block_px = max(resolution_px, max(plan.shape) / MOST_BLOCKS, 1)
    sums = np.zeros((glass.TERMS + 3, *(int((side - 1) / block_px) + 1 for side in plan.shape)))
    for top, left, part in engine.map(
        partial(_block_sums, plan, checkpoints, resolution_px, block_px), [*corrections.items()], on_done
    ):
        sums[:, top : top + part.shape[1], left : left + part.shape[2]] += part
    sums, squares = np.split(sums, [glass.TERMS])
    seen = glass.find_glass(sums)
    errors = uncertainty.of_plane(sums, squares, seen, flat_glass, block_px)
    return Levelling(seen, block_px) if seen and flat_glass else None, by_specimen(sums, seen), errors


def _block_sums(
    plan: TilePlan, checkpoints: Checkpoints, resolution_px: float, block_px: float, entry: tuple[Region, np.ndarray]
) -> tuple[int, int, np.ndarray]:
    """A tile's share, and the first block that it covers."""
    (tile, coefficients), step = entry, max(1, int(resolution_px / glass.SAMPLES))
    placed, some = plan.in_result(tile), np.s_[::step, ::step]
    intensity, phase = checkpoints.image(tile)
    phase = phase[some] + correction_over(coefficients, placed, placed)[some].astype(np.float32)
    weights = np.where(intensity[some] > 0, plan.blending_weights(tile)[some].clip(0), 0)  # 0 marks a masked area
    terms = glass.pixel_terms(intensity[some], phase, resolution_px / step) * weights
    firsts = []
    for axis, span in enumerate(placed.slices, 1):
        blocks = (np.arange(span.start, span.stop, step) / block_px).astype(int)
        terms = np.add.reduceat(terms, np.unique(blocks, return_index=True)[1], axis)
        firsts.append(int(blocks[0]))
    return firsts[0], firsts[1], np.r_[terms, terms[0] * uncertainty.variances(checkpoints.fit(tile), terms.shape[1:])]

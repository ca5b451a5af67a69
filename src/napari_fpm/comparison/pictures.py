"""Pictures of any size and pixel, read only in patches. Positions are in camera pixels of the whole frames."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import ndimage

from napari_fpm.core.region import Region

SPLINE_REACH_PX = 6


@dataclass(frozen=True)
class Patch:
    """A grid of points."""

    top: float
    left: float
    step: float
    shape: tuple[int, int]

    @classmethod
    def over(cls, region: Region, upsampling: int, most_px: int | None = None) -> Self:
        """A result's pixels in the region, halved until no side has more than `most_px`."""
        patch = cls(region.top, region.left, 1 / upsampling, region.scaled(upsampling).shape)
        while most_px and max(patch.shape) > most_px:
            patch = patch.halved()
        return patch

    @property
    def rows(self) -> np.ndarray:
        return self.top + self.step * np.arange(self.shape[0])[:, None]

    @property
    def columns(self) -> np.ndarray:
        return self.left + self.step * np.arange(self.shape[1])

    def halved(self) -> Self:
        shape = -(-self.shape[0] // 2), -(-self.shape[1] // 2)
        return replace(self.moved(self.step / 2, self.step / 2), step=2 * self.step, shape=shape)

    def moved(self, down: float, right: float) -> Self:
        return replace(self, top=self.top + down, left=self.left + right)


Painter = Callable[[Patch], np.ndarray]


@dataclass(frozen=True, eq=False)
class Picture:
    """A Painter over a pyramid, which reads no finer a level and no larger a part than the patch needs."""

    levels: Sequence[Any]  # (y, x), finest first
    origin: tuple[float, float]  # the centre of the first pixel
    step: float  # of the finest level

    def __call__(self, patch: Patch) -> np.ndarray:
        """0 where the picture is NaN."""
        return self._sampled(patch, np.nan_to_num)

    def has_gaps(self, patch: Patch) -> bool:
        return bool(self._sampled(patch, np.isnan).max() > 0.5)

    def _sampled(self, patch: Patch, of_values: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        depth = min(int(math.log2(max(patch.step / self.step, 1)) + 1e-6), len(self.levels) - 1)
        level, size = self.levels[depth], self.step * 2**depth
        first = (np.array([patch.top, patch.left]) - self.origin - (size - self.step) / 2) / size
        stride = patch.step / size
        last = first + stride * (np.array(patch.shape) - 1)
        low = np.clip(first.astype(int) - SPLINE_REACH_PX, 0, np.array(level.shape) - 1)
        high = np.clip(last.astype(int) + SPLINE_REACH_PX + 1, low + 1, level.shape)
        block = of_values(np.asarray(level[low[0] : high[0], low[1] : high[1]])).astype(np.float32)
        on_grid = np.allclose([stride, *first], np.rint([stride, *first]), 0, 1e-6)
        order = 0 if on_grid else 3
        return ndimage.affine_transform(block, [stride] * 2, first - low, patch.shape, order=order, mode="nearest")

"""Oversampled frames on wider pixels, which loses nothing but the noise beyond the objective's band."""

from functools import lru_cache

import numpy as np
import torch

from napari_fpm.frames.decoded import filled
from napari_fpm.physics.fourier import filtered
from napari_fpm.physics.grid import coarse_side

# Of a wide pixel's area, that make the whole of it so. Scattered gaps are well filled from the pixels around them.
UNKNOWN, SATURATED = 0.7, 0.2


def coarsened(
    frames: np.ndarray, saturated: np.ndarray | None, coarsening: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """(frame, y, x) intensities, NaN where unknown, and which of them are saturated."""
    sharp, soft = zip(*(_taps(side, coarsening) for side in frames.shape[1:]), strict=True)

    def tainted(mask: np.ndarray, share: float) -> np.ndarray:
        found, some = np.zeros(coarse.shape, bool), mask.any((1, 2))
        found[some] = filtered(torch.from_numpy(mask[some]).float(), *soft) > share
        return found

    coarse = filtered(torch.from_numpy(filled(frames)), *sharp).numpy()
    coarse[tainted(np.isnan(frames), UNKNOWN)] = np.nan
    return coarse, None if saturated is None else tainted(saturated, SATURATED)


@lru_cache(maxsize=16)
def _taps(side: int, coarsening: float) -> tuple[torch.Tensor, torch.Tensor]:
    """(wide, camera) weights: a band-limited fit, which unlike an FFT does not wrap; and a plain mean."""
    camera = np.arange(side) / coarsening
    apart = np.arange(coarse_side(side, coarsening))[:, None] - camera
    sharp = np.linalg.solve(np.sinc(camera[:, None] - camera) + 1e-3 * np.eye(side), np.sinc(apart).T).T
    both = (torch.tensor(taps / taps.sum(1, keepdims=True)).float() for taps in (sharp, (1 - abs(apart)).clip(0)))
    return next(both), next(both)

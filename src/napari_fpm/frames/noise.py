"""The camera's noise and each frame's background, read from the frames themselves."""

from functools import cache

import numpy as np
import torch
from scipy import fft, stats

LOW, MIDDLE = 0.05, 0.4  # the quantiles from which a frame's background is read
PATCH_PX = 8


def darkest_quarter(means: np.ndarray) -> np.ndarray:
    return np.argsort(means, kind="stable")[: max(1, len(means) // 4)]


def some_pixels(frames: np.ndarray) -> np.ndarray:
    """(frame, pixel), a few thousand of each. The step is odd, to meet every colour of a Bayer pattern."""
    step = 1 if min(frames.shape[1:]) < 64 else max(3, min(frames.shape[1:]) // 56 | 1)
    return frames[:, ::step, ::step].copy().reshape(len(frames), -1)


def read_noise(frames: np.ndarray) -> float:
    """Median RMS noise of (frame, y, x), from the corners of their spectra, where the objective passes least."""
    height, width = frames.shape[1:]
    window = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1]).astype(np.float32)
    if len(frames) > 1:  # differences are free of hot pixels
        frames = np.diff(frames, axis=0) / np.float32(2**0.5)
    centered = frames - frames.mean((1, 2), keepdims=True)
    corners = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)) > 0.55
    power = np.abs(fft.rfft2(centered * window)[:, corners]) ** 2
    return float(np.sqrt(np.median(power.mean(1)) / (window**2).sum()))


def detail_beyond(frames: np.ndarray, cutoff: float) -> tuple[float, float]:
    """The finest detail in which (frame, y, x) differ, in cycles per pixel, and the share of it beyond a cutoff."""
    height, width = frames.shape[1:]
    spectra = fft.rfft2(
        (frames / frames.mean((1, 2), keepdims=True) - 1) * np.outer(np.hanning(height), np.hanning(width))
    )
    cycles, power = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)), spectra.var(0)
    rings = np.bincount((32 * cycles).astype(int).ravel())
    power = np.bincount((32 * cycles).astype(int).ravel(), power.ravel()) / rings
    # Twice the weakest ring, since a camera's own processing colours its noise.
    detail, edges = (power - 2 * power[:-1].min()).clip(0) * rings + 1e-30, np.arange(len(rings)) / 32
    if len(frames) < 2 or detail.sum() < power.min() * rings.sum():
        return 0.0, 0.0
    return edges[np.searchsorted(detail.cumsum(), 0.998 * detail.sum())] + 1 / 32, detail[
        edges > cutoff
    ].sum() / detail.sum()


def backgrounds(frames: np.ndarray, noise: float, dark: np.ndarray) -> np.ndarray:
    """Camera offset plus stray light of each of (frame, y, x), of which the `dark` are dark-field frames.

    Scattered light is speckle, whose intensity is exponential and so comes close to zero all over a frame. Two low
    quantiles then give both the speckle's mean and the level that it stands on.
    """
    if not dark.any():
        return np.zeros(len(frames), np.float32)
    ordered = np.sort(some_pixels(frames), axis=1)  # NaN sorts last
    last = np.maximum(np.isfinite(ordered).sum(1) - 1, 0)
    low, middle = (np.nan_to_num(ordered[np.arange(len(frames)), (q * last).astype(int)]) for q in (LOW, MIDDLE))
    spreads, lows = _speckle_quantiles()
    spread = (middle - low) / noise
    own = low - noise * (
        np.interp(spread, spreads, lows) + np.maximum(spread - spreads[-1], 0) * lows[-1] / spreads[-1]
    )
    own = np.minimum(own, _darkest_patches(frames, noise))
    # Strong speckle blurs the reading, so such frames lean towards the level that the weakest ones share.
    weakest = np.flatnonzero(dark)[darkest_quarter((middle - low)[dark])]
    shared = np.median(own[weakest])
    scatter, doubt = 1.5 * np.median(np.abs(own[weakest] - shared)), 0.1 * (middle - low) + 1e-30
    lean = dark / (1 + (doubt / np.maximum(scatter, np.abs(own - shared) - 2 * doubt).clip(1e-3 * doubt)) ** 2)
    return (shared + lean * (own - shared)).astype(np.float32)


def _darkest_patches(frames: np.ndarray, noise: float) -> np.ndarray:
    """A bound on each background that holds for coarsely quantised or clipped noise too, where quantiles mislead."""
    rows = torch.from_numpy(frames).unfold(1, PATCH_PX, PATCH_PX).mean(3)
    patches = rows.unfold(2, PATCH_PX, PATCH_PX).mean(3).flatten(1)
    return (patches.nanquantile(0.1, 1) + 1.28 * noise / PATCH_PX).nan_to_num(np.inf).numpy()


@cache
def _speckle_quantiles() -> tuple[np.ndarray, np.ndarray]:
    """For exponential speckle of growing mean under unit noise: MIDDLE − LOW quantile, and the LOW quantile."""
    low, middle = stats.exponnorm.ppf([[LOW], [MIDDLE]], np.geomspace(0.05, 100, 24))
    return middle - low, low

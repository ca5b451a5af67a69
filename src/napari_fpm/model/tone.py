"""The curves between a camera's intensities and the values that a stack stores."""

from typing import Any

import numpy as np

from napari_fpm.model.setup import Frames, Setup


def full_scale(dtype: np.dtype) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def reading(setup: Setup) -> dict[str, Any]:
    """The keys of its frames that make up the curve."""
    return setup.frames.model_dump(include={"values", "curve"})


def to_intensity(stored: np.ndarray, frames: Frames, white: float) -> np.ndarray:
    """`white` is the stored value of sRGB's white."""
    if frames.curve:
        return _along(stored, *np.transpose(frames.curve))
    if frames.values == "srgb":
        share = stored / white
        return white * np.where(share < 0.04045, share / 12.92, ((abs(share) + 0.055) / 1.055) ** 2.4)
    return stored * abs(stored) if frames.values == "amplitude" else stored


def to_stored(intensity: np.ndarray, frames: Frames, white: float) -> np.ndarray:
    if frames.curve:
        return _along(intensity, *np.transpose(frames.curve)[::-1])
    if frames.values == "srgb":
        share = np.maximum(intensity / white, 0)
        return white * np.where(share < 0.0031308, 12.92 * share, 1.055 * share ** (1 / 2.4) - 0.055)
    return np.sqrt(np.maximum(intensity, 0)) if frames.values == "amplitude" else intensity


def gamma(frames: Frames) -> float:
    """Of the power law that meets its curve at a quarter of the range."""
    low, high = (frames.curve[0][0], frames.curve[-1][0]) if frames.curve else (0, 1)
    black, quarter, white = to_intensity(np.array([low, 0.75 * low + 0.25 * high, high]), frames, 1)
    return float(np.log((white - black) / (quarter - black)) / np.log(4))


def _along(values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Straight between the rows, and far beyond the first and the last."""
    x, y = (np.r_[one[0] + 1e4 * (one[0] - one[1]), one, one[-1] + 1e4 * (one[-1] - one[-2])] for one in (x, y))
    return np.interp(values, x, y).astype(np.float32)

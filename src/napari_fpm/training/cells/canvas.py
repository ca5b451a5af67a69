"""What every drawing is made of."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage

SIDE = 384
SHAPE = SIDE, SIDE


class Drawing(NamedTuple):
    phase: np.ndarray  # rad
    absorbance: np.ndarray
    labels: np.ndarray


def blank() -> np.ndarray:
    return np.zeros(SHAPE, np.float32)


def spread(rng: np.random.Generator, least: float, most: float) -> float:
    """Uniform in its logarithm."""
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def sometimes(rng: np.random.Generator, share: float, least: float, most: float) -> float:
    return rng.uniform(least, most) if rng.random() < share else 0.0


def ramp(values: np.ndarray) -> np.ndarray:
    return np.clip(values, 0, 1)


def blur(image: np.ndarray, sigma_px: ArrayLike) -> np.ndarray:
    """Periodic, and as quick for any width."""
    return fft.irfft2(ndimage.fourier_gaussian(fft.rfft2(image), sigma_px, SIDE), SHAPE).astype(np.float32)


def texture(rng: np.random.Generator, grain_px: ArrayLike) -> np.ndarray:
    """With a mean of 0 and an RMS of 1."""
    noise = blur(rng.standard_normal(SHAPE, np.float32), np.minimum(grain_px, SIDE / 5))
    return (noise - noise.mean()) / max(noise.std(), 1e-12)


def spots(rng: np.random.Generator, cover: np.ndarray | float, sigma_px: float) -> np.ndarray:
    """Gaussian dots, up to 1 high, on about this share of the area."""
    area = 2 * np.pi * max(sigma_px, 0.6) ** 2
    chance = rng.random(SHAPE, np.float32) * area / np.maximum(cover, 1e-9)
    return blur(np.where(chance < 1, 0.3 + 0.7 * chance, 0).astype(np.float32), max(sigma_px, 0.6)) * area


def debris(rng: np.random.Generator, radius_px: float) -> np.ndarray:
    """Specks that are far smaller than a cell, and are no cells."""
    return sum((spots(rng, spread(rng, 1e-4, 3e-3), radius_px * spread(rng, 0.04, 0.13)) for _ in range(2)), blank())

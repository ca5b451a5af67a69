"""Intensity as the eye would see it through the microscope."""

import numpy as np

GAMMA = 1 / 2.2  # a screen raises its values to the power of 2.2, so it then gives out the light that the slide passed
WHITE = 1.1  # a little over empty glass, so that its noise is not clipped


def as_seen(intensity: np.ndarray, limits: tuple[float, float] = (0, WHITE)) -> np.ndarray:
    """A screen's values, from 0 to 1."""
    return stretched(intensity, limits) ** GAMMA


def stretched(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """From 0 at the first limit to 1 at the second. What is missing is 0."""
    low, high = limits
    return np.nan_to_num((values - low) / (high - low), copy=False).clip(0, 1)

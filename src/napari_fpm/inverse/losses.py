"""How a predicted frame is compared with a measured one."""

from collections.abc import Callable

import torch
from torch import Tensor

from napari_fpm.inverse.measurements import Measurements

# From (tile, frame, y, x) predicted amplitudes and each frame's limit of a plausible error, to (tile, frame) sums.
Loss = Callable[[Tensor, Measurements, Tensor], Tensor]


def amplitude_error(predicted: Tensor, measured: Measurements) -> Tensor:
    """Nothing where no pixel was measured, and only a shortfall where the camera saturated."""
    error = predicted - measured.amplitude
    return torch.where(measured.signed > 0, error, error.clamp(max=0))  # "at least 0" says nothing


def amplitude_loss(predicted: Tensor, measured: Measurements, limit: Tensor) -> Tensor:
    """Σ_pixels huber(sqrt(gain · predicted intensity + floor) − measured amplitude), linear beyond the limit.

    Amplitudes have the same photon noise in bright and dark frames: Yeh and others, Opt. Express 23, 33214 (2015).
    """
    error, limit = amplitude_error(predicted, measured), limit[..., None, None]
    clipped = error.clamp(-limit, limit)
    return (clipped * (2 * error - clipped)).sum((2, 3))

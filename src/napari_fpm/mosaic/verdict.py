"""Whether a solved tile can be trusted, judged by what it predicts of pixels that it never saw."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.losses import amplitude_error
from napari_fpm.inverse.measurements import FLOOR_IN_NOISES
from napari_fpm.inverse.objective import Objective

# The share that is held out, and the side of its squares. Few frames can spare little.
DENSE, SPARSE, CODED = (0.025, 6), (0.01, 1), (0.012, 3)
JUDGES = 48  # innermost frames; those beyond hold little but noise
SMOOTH_PX = 16  # shading and stray light vary over more than this, and hardly harm the result
# Held out in all. Few may lie too near a small region's rim, so they judge only where nothing better can.
ENOUGH_PIXELS, FEWEST_PIXELS = 500, 100
ABOVE_NOISE = 2.5  # a frame that varies by less than this times the noise has nothing to predict


class Judges(NamedTuple):
    frames: np.ndarray
    whole: Objective  # of those frames, with all their pixels
    held: Tensor  # (tile, frame, y, x) the pixels that the fit never saw


def set_aside(whole: Objective, sparse: bool) -> tuple[Objective, Judges]:
    """What to fit, and what to judge the fit by. The first takes over the memory of `whole`."""
    frames = whole.physics.illumination.obliquity.argsort()[:JUDGES]
    judged = whole.select(frames)
    held = judged.measurements.held_out(
        *(SPARSE if sparse else CODED if whole.physics.illumination.multiplexed else DENSE)
    )
    whole.measurements.signed[:, frames] = judged.measurements.without(held).signed
    return replace(whole, measurements=replace(whole.measurements)), Judges(
        frames, judged, held & judged.measurements.valid
    )


def unexplained(fitted: Objective, estimate: Estimate, judges: Judges) -> tuple[Tensor, Tensor]:
    """(tile, 2) twice, of the typical bright and dark frame: the share of its detail that is mispredicted, noise aside,
    and that detail's variance."""
    error = fitted.mean_squared_error(estimate).where(fitted.measurements.used, torch.inf)
    # Bright frames' photon noise is up to twice the least error. Sparse frames are fitted below the camera's noise.
    camera = fitted.measurements.floor.amin(1, keepdim=True) / (2 * FLOOR_IN_NOISES) ** 2
    noise, (frames, judged, held) = 2 * error.amin(1, keepdim=True).maximum(camera), judges
    measured, estimate = judged.measurements, estimate.select(frames)
    judged, physics = replace(judged, physics=estimate.physics), judged.physics
    if physics.illumination.multiplexed:
        noise = 1.2 * measured.grain
    elif physics.bright.float().mean() > 0.8:  # without dark frames, even the least error may be all the model's
        noise = noise.minimum(3 * measured.grain)
    valid, held = measured.signed.abs().sign_(), held.float()
    missed, detail = (
        _fine(part, valid) for part in (amplitude_error(judged.predict(estimate), measured), measured.amplitude)
    )
    # Over the same few pixels, since a sparse specimen may happen to lie under them or not.
    missed, detail = ((part * held).square().sum((2, 3)) / held.sum((2, 3)).clamp(min=1) for part in (missed, detail))
    share = ((missed - noise) / (detail - noise)).clamp(0, 2).nan_to_num()
    telling = measured.used & ~fitted.doubted[:, frames] & (detail > ABOVE_NOISE * noise)
    bright = physics.illumination.by_frame(physics.bright) > 0
    # Weighted by contrast, so that neither the strongest frame nor the many faint ones decide alone.
    weights = torch.stack([(telling & group) * detail.sqrt() for group in (bright, ~bright)], 1)
    pixels = (weights > 0).float() @ held.sum((2, 3))[..., None]
    needed = torch.where(pixels.amax(1, keepdim=True) >= ENOUGH_PIXELS, ENOUGH_PIXELS, FEWEST_PIXELS)
    weights = weights.where(pixels >= needed, 0)
    weights = weights / weights.sum(2, keepdim=True)
    return (weights * share[:, None]).sum(2), (weights * detail[:, None]).sum(2)


def _fine(pictures: Tensor, valid: Tensor) -> Tensor:
    total, count = (functional.avg_pool2d(part, SMOOTH_PX, ceil_mode=True) for part in (pictures, valid))
    return pictures - functional.interpolate(total / count.clamp(min=1e-6), pictures.shape[2:], mode="bilinear")

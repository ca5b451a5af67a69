"""A batch of tiles' frames, as a solver takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

HALF_BRIGHT = 0.75  # of a frame's usual light, on its darkest sixteenth
FLOOR_IN_NOISES = 4.0  # noise then hardly ever makes a pixel negative, so none needs clipping


@dataclass(frozen=True, eq=False)
class Measurements:
    """Pictures are (tile, frame, y, x) and the rest (tile, frame). Intensities are relative to a clear pixel."""

    # One number a pixel: sqrt(intensity − background + floor), 0 where nothing was measured, negated where saturated.
    signed: Tensor
    gain: Tensor  # the LED's brightness times the exposure
    used: Tensor  # False leaves a frame out for good
    floor: Tensor  # added to model and measurement alike
    background: Tensor  # the camera's offset and stray light, which were taken off
    black: Tensor  # share of the camera's pixels at the frame's lowest value

    @classmethod
    def of(cls, intensity: Tensor, noise: Tensor | float, gain: Tensor | float = 1.0) -> Self:
        """From intensities without background, NaN where unknown, which are overwritten, and a dark pixel's RMS.

        A gain of 0 leaves a frame unused.
        """
        ones = torch.ones_like(intensity[..., 0, 0])
        floor, gain = FLOOR_IN_NOISES * noise * ones, gain * ones
        amplitude = (
            intensity.add_(floor[..., None, None]).clamp_(min=floor[..., None, None] / 100).sqrt_().nan_to_num_(0)
        )
        return cls(amplitude.contiguous(), torch.where(gain > 0, gain, 1), gain > 0, floor, 0 * ones, 0 * ones)

    @classmethod
    def joined(cls, tiles: Sequence[Self], device: torch.device) -> Self:
        parts = ([getattr(tile, field.name).to(device) for tile in tiles] for field in fields(cls))
        return cls(*(torch.cat(part) if part[1:] else part[0] for part in parts))

    @property
    def amplitude(self) -> Tensor:
        return self.signed.abs()

    @property
    def valid(self) -> Tensor:
        return self.signed.bool()

    @property
    def saturated(self) -> Tensor:
        """Where the amplitude is only a lower bound."""
        return self.signed.signbit() & self.valid

    def select(self, frames: np.ndarray) -> Self:
        chosen = torch.as_tensor(frames, device=self.gain.device)
        return type(self)(*(getattr(self, field.name).index_select(1, chosen) for field in fields(self)))

    def held_out(self, share: float, side_px: int) -> Tensor:
        """(frame, y, x) a share of the pixels, in squares. Large ones cannot be guessed from their own frame."""
        return _squares(self.signed.shape[1:], share, side_px, self.gain.device)

    def half_bright(self, bright: Tensor) -> Tensor:
        """(tile, frame) those of the `bright` ones whose light fails on a part of the tile, as by vignetting."""
        if min(self.signed.shape[2:]) < 64:  # a sixteenth would show the specimen, and not the light
            return torch.zeros_like(bright)
        parts = torch.nn.functional.adaptive_avg_pool2d(self.signed[..., ::3, ::3].square(), 4).flatten(2)
        parts = parts / torch.nn.functional.adaptive_avg_pool2d(self.signed[..., ::3, ::3].bool().float(), 4).flatten(2)
        usual = parts.where(bright[..., None], torch.nan).nanmedian(1, keepdim=True).values
        parts = parts / usual.where(
            usual > 0.5 * usual.nan_to_num().amax(2, keepdim=True), torch.nan
        )  # not where opaque
        return bright & (parts.nan_to_num(torch.inf).amin(2) < HALF_BRIGHT * parts.nanmedian(2).values)

    def without(self, pixels: Tensor) -> Self:
        return replace(self, signed=self.signed.masked_fill(pixels, 0))

    @cached_property
    def pixels(self) -> Tensor:
        """How many are valid."""
        return self._moments[0] * self.signed[0, 0].numel()

    @cached_property
    def power(self) -> Tensor:
        """Mean squared amplitude, floor included."""
        return self._moments[2] / self._moments[0]

    @cached_property
    def variance(self) -> Tensor:
        return (self.power - (self._moments[1] / self._moments[0]) ** 2).clamp(min=0)

    @cached_property
    def signal(self) -> Tensor:
        """Mean intensity that the sample sends to the camera, per unit of gain."""
        return (self.power - self.floor).clamp(min=0) / self.gain

    @cached_property
    def detail(self) -> Tensor:
        """Share of the fine variation that neighbouring pixels have in common: an image's, and not the noise's."""
        rows = self.signed[..., :: max(2, self.signed.shape[2] // 48 | 1), :].abs()
        around = rows.addcmul_(rows.sign(), (self._moments[1] / self._moments[0])[..., None, None], value=-1)
        # Less what pixels further apart share too, which is shading.
        around = around.flatten(2)[:, :, None]
        own, near, far = ((around[..., lag : lag - 6] @ around[..., :-6].mT)[..., 0, 0] for lag in (0, 1, 5))
        return (near - far) / (own - far + 1e-12)

    @cached_property
    def grain(self) -> Tensor:
        """The variance of an amplitude's noise, or more where the finest detail is strong.

        From second differences along both axes: Immerkær, Comput. Vis. Image Underst. 64, 300 (1996).
        """
        top, left = (max(side // 2 - 48, 0) for side in self.signed.shape[2:])
        middle = self.signed[..., top : top + 96, left : left + 96]
        known = middle.abs().where(middle != 0, torch.nan)
        steps = [(known[..., ::n, ::n].diff(2, 2).diff(2, 3)).abs().flatten(2).nanmedian(2).values for n in (1, 2)]
        return (steps[0].where(steps[0].isfinite(), steps[1]).nan_to_num() / (6 * 0.6745)) ** 2 + 1e-9

    @cached_property
    def _moments(self) -> tuple[Tensor, Tensor, Tensor]:
        """Means of the amplitude's powers 0 to 2. Some rows are plenty; an odd step meets every Bayer colour."""
        rows = self.signed[..., :: max(3, self.signed.shape[2] // 48 | 1), :].abs().flatten(2)
        mean, square = rows.mean(2), rows.norm(dim=2) ** 2 / rows.shape[2]
        return rows.sign_().mean(2).clamp(min=1e-9), mean, square


@lru_cache(maxsize=4)
def _squares(shape: tuple[int, ...], share: float, side_px: int, device: torch.device) -> Tensor:
    count, height, width = shape
    squares = np.random.default_rng(0).random((count, -(-height // side_px), -(-width // side_px))) < share
    return torch.as_tensor(squares.repeat(side_px, 2)[..., :width].repeat(side_px, 1)[:, :height], device=device)

"""The LEDs as a batch of tiles sees them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

FALLOFF = 4.0  # a flat board's power of the cosine: two for the distance, one for the LED and one for the slide


@dataclass(frozen=True)
class Illumination:
    na: Tensor  # (tile, LED, xy) at each tile's centre
    central_na: np.ndarray  # (LED, xy) at the centre of the field, for choices that must not depend on the batch
    frame_of_led: np.ndarray  # (LED,)
    moments: np.ndarray  # (LED,) when it was lit, from −0.5 in the first frame to 0.5 in the last
    shifts: Tensor  # (tile, LED, xyz) of the sample when it was lit: x and y in camera pixels, the defocus in µm
    curvature_per_um: float  # 1 / radius of the incident wave
    falloff: float  # the power of their angle's cosine by which the LEDs of one frame differ

    @property
    def frame_count(self) -> int:
        return int(self.frame_of_led.max()) + 1

    @property
    def obliquity(self) -> np.ndarray:
        """(frame,) mean NA of a frame's LEDs."""
        return np.bincount(self.frame_of_led, np.hypot(*self.central_na.T)) / self.counts

    @property
    def counts(self) -> np.ndarray:
        """(frame,) of LEDs."""
        return np.bincount(self.frame_of_led)

    @property
    def multiplexed(self) -> bool:
        return len(self.frame_of_led) > self.frame_count

    @property
    def amplitudes(self) -> np.ndarray:
        """(LED,) over the RMS of its frame's LEDs. The frame's gain holds what they share."""
        light = (1 - np.square(self.central_na).sum(1)) ** (self.falloff / 2)
        return np.sqrt(light / (np.bincount(self.frame_of_led, light) / self.counts)[self.frame_of_led])

    @property
    def differ(self) -> bool:
        """Whether LEDs need `Physics.ramps`: for a sample that moves, or for unequal light within a frame."""
        return self.shifts.requires_grad or bool(self.shifts.any()) or (self.multiplexed and self.falloff > 0)

    def by_frame(self, per_led: Tensor) -> Tensor:
        """(tile, frame, ...) sums over each frame's LEDs, whose light adds incoherently."""
        if np.array_equal(self.frame_of_led, np.arange(len(self.frame_of_led))):
            return per_led.float()
        frames = per_led.new_zeros(len(per_led), self.frame_count, *per_led.shape[2:], dtype=torch.float32)
        return frames.index_add(1, torch.as_tensor(self.frame_of_led, device=per_led.device), per_led.float())

    def select(self, frames: np.ndarray) -> Self:
        """Only these frames, renumbered in the order given."""
        place = np.full(self.frame_count, -1)
        place[frames] = np.arange(len(frames))
        leds = np.flatnonzero(place[self.frame_of_led] >= 0)
        return replace(
            self,
            na=self.na[:, leds],
            central_na=self.central_na[leds],
            frame_of_led=place[self.frame_of_led[leds]],
            moments=self.moments[leds],
            shifts=self.shifts[:, leds],
        )

    def motions(self) -> Tensor:
        """(tile, 4, LED, xy) change of `na` with the board's shift in x and y, rotation in radians, and log scale."""
        na = self.na[:, None]
        cosine = (1 - na.square().sum(-1, keepdim=True)).sqrt()
        shifts = torch.eye(2, device=na.device)[:, None] * cosine
        moves = torch.cat([shifts, torch.stack([-na[..., 1], na[..., 0]], -1), na], 1)  # of the tangents, times cosine
        return moves - na * (moves * na).sum(-1, keepdim=True)

"""What a solver has found so far, and the misfit's derivatives there."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from napari_fpm.physics.fourier import resized
from napari_fpm.physics.grid import Grid
from napari_fpm.physics.imaging import Physics

BY_FRAME = "gain", "haze", "weight", "limit", "squared_error"


@dataclass(frozen=True)
class Estimate:
    """Its spectrum may change in place once the stage that yielded it is resumed."""

    physics: Physics  # with the pupil and the angles found so far
    spectrum: Tensor  # (tile, ..., y, x)
    gain: Tensor  # (tile, frame), like the rest
    haze: Tensor  # stray light beyond the measurements' background
    weight: Tensor  # of each frame in the misfit
    limit: Tensor  # amplitude error beyond which a pixel counts linearly
    squared_error: Tensor  # of the amplitudes, summed over pixels
    stage: str = "start"

    def select(self, frames: Any) -> Self:
        chosen: dict[str, Any] = {name: getattr(self, name)[:, frames] for name in BY_FRAME}
        return replace(self, physics=self.physics.select(frames), **chosen)

    def narrowed(self, frames: np.ndarray) -> Self:
        """Of these frames, on a spectrum that is no larger than they need."""
        physics = self.physics.narrowed(frames)
        return replace(self.select(frames), physics=physics, spectrum=resized(self.spectrum, physics.grid.spectrum))

    def widened(self, frames: np.ndarray, part: Self) -> Self:
        """With all that was found in a `narrowed` part."""
        lights, found = self.physics.illumination, part.physics.illumination
        na, shifts, leds = (
            lights.na.clone(),
            lights.shifts.clone(),
            np.flatnonzero(np.isin(lights.frame_of_led, frames)),
        )
        na[:, leds], shifts[:, leds] = found.na, found.shifts
        changed = {name: getattr(self, name).clone() for name in BY_FRAME}
        for name, values in changed.items():
            values[:, frames] = getattr(part, name)
        physics = part.physics.with_pupil(grid=self.physics.grid)
        physics = replace(physics, illumination=replace(lights, na=na, shifts=shifts))
        return replace(part, physics=physics, spectrum=resized(part.spectrum, physics.grid.spectrum), **changed)

    def detached(self) -> Self:
        return _zipped(self, self, lambda tensor, _: tensor.detach())

    def where(self, chosen: Tensor, other: Self) -> Self:
        """This estimate for the (tile,) chosen, and `other` for the rest."""
        return _zipped(self, other, lambda a, b: torch.where(chosen.view(-1, *[1] * (a.ndim - 1)), a, b))


Estimates = Iterator[Estimate]


class Wanted(NamedTuple):
    """Which derivatives are needed. The fast path leaves the others out."""

    spectrum: bool = True
    pupil: bool = False
    geometry: bool = False  # the LEDs' angles, the frames' shifts, the pupil's radius and the slices' spacing


@dataclass(frozen=True)
class Derivatives:
    """The misfit and its gradient, in torch's convention for complex numbers."""

    misfit: Tensor  # (tile,)
    squared_error: Tensor  # (tile, frame) summed over pixels, not weighted
    spectrum: Tensor
    transfer: Tensor  # the pupil's, whose slopes count as constants
    gain: Tensor
    haze: Tensor
    na: Tensor
    shifts: Tensor
    radius_na: Tensor
    spacing_um: Tensor
    lighting: Tensor  # the curvature along each pixel of the pupil

    def by(self, parameters: Sequence[Tensor], estimate: Estimate) -> tuple[Tensor, ...]:
        """The chain rule: the gradient by parameters from which `estimate` was computed under autograd."""
        lights, pupil = estimate.physics.illumination, estimate.physics.pupil
        outputs: tuple = estimate.spectrum, pupil.transfer, estimate.gain, estimate.haze, lights.na, lights.shifts
        outputs = (*outputs, pupil.radius_na, estimate.physics.spacing_um)
        pairs = zip(outputs, (getattr(self, field.name) for field in fields(self)[2:-1]), strict=True)
        live, seeds = zip(*(pair for pair in pairs if pair[0] is not None and pair[0].requires_grad), strict=True)
        return torch.autograd.grad(live, parameters, seeds)


def _zipped(mine: Any, theirs: Any, combine: Callable[[Tensor, Tensor], Tensor]) -> Any:
    """Apply a function to every tensor and its counterpart."""
    if is_dataclass(mine) and not isinstance(mine, Grid | type):
        return type(mine)(*(_zipped(getattr(mine, f.name), getattr(theirs, f.name), combine) for f in fields(mine)))
    return combine(mine, theirs) if isinstance(mine, Tensor) else mine

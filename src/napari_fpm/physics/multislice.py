"""A thick sample is a stack of thin ones, and the wave travels from each to the next:

    ψ_1 = t_1,    ψ_{s+1} = t_{s+1} · F⁻¹[ H(f + na / λ) · F ψ_s ],    H(f) = exp(2πi Δ (sqrt(n²/λ² − f²) − n/λ))

ψ is the wave's envelope, without its carrier, so the angles are exact. Tian and Waller, Optica 2, 104 (2015).
Slices are held by rising z, the defocus that makes each sharp, and light meets the last one first. The pupil's defocus
is that of their middle.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_fpm.model.setup import Pair
from napari_fpm.physics.fourier import phasor
from napari_fpm.physics.grid import FFT_SIZES
from napari_fpm.physics.imaging import Physics
from napari_fpm.physics.lanes.propagation import ThroughSlices
from napari_fpm.physics.thin import ThinSample

FRAMES_AT_ONCE = 8
# In pupil radii: how far light may stray between slices, around the unscattered wave and beyond what the pupil passes.
AROUND_DIRECT, AROUND_PUPIL = 1.25, 0.15


@dataclass(frozen=True)
class Multislice(ThinSample):
    """Its `spectrum` is (tile, slice, y, x)."""

    count: int = 1

    @classmethod
    def of(cls, physics: Physics, count: int, spacing_um: float) -> Self:
        return cls(physics.illumination, physics.pupil, torch.full_like(physics.pupil.radius_na, spacing_um), count)

    @property
    def layers(self) -> int:
        return self.count

    def chunks(self) -> list[np.ndarray]:
        """Neighbours, which need only a small part of the spectrum between them."""
        lights = self.illumination
        places = np.stack([np.bincount(lights.frame_of_led, axis) / lights.counts for axis in lights.central_na.T], 1)
        waiting, chunks = [np.arange(len(places))], []
        while waiting:
            frames = waiting.pop()
            if len(frames) == 1 or lights.counts[frames].sum() <= FRAMES_AT_ONCE:
                chunks.append(np.sort(frames))
            else:
                along = places[frames, np.ptp(places[frames], axis=0).argmax()]
                waiting += np.array_split(frames[along.argsort(kind="stable")], 2)
        return chunks

    def exit_waves(self, spectrum: Tensor) -> Tensor:
        assert self.spacing_um is not None
        grid, na, spacing = self.grid, self.illumination.na[..., None, None], self.spacing_um[:, None, None, None]
        (rows, at_rows), (columns, at_columns) = (self._band(axis) for axis in (0, 1))
        pads = [
            pad for band, size in zip((columns, rows), grid.spectrum[::-1], strict=True) for pad in _pads(band, size)
        ]
        part = torch.nn.functional.pad(spectrum, pads).roll((int(rows.min()), int(columns.min())), (2, 3))

        def travel(y: Tensor, x: Tensor, distance: Tensor) -> Tensor:
            squared = (y[..., None] * grid.step_na[0] + na[:, :, 1]) ** 2 + (
                x[..., None, :] * grid.step_na[1] + na[:, :, 0]
            ) ** 2
            return distance * grid.radians_per_um(squared)

        through = ThroughSlices.apply if self.device.type == "cpu" else through_slices
        wave = torch.stack([*map(through, part, travel(rows, columns, spacing))])
        places = (at_rows % len(rows))[..., None] * len(columns) + (at_columns % len(columns))[..., None, :]
        parts = torch.view_as_real(wave.flatten(2))
        picked = torch.view_as_complex(parts.gather(2, places.flatten(2)[..., None].expand(-1, -1, -1, 2)))
        return picked.view(places.shape) * phasor(travel(at_rows, at_columns, -spacing * (self.count - 1) / 2))

    def _band(self, axis: int) -> tuple[Tensor, Tensor]:
        """Along one axis, in Fourier pixels from zero: those carried, in an FFT's order, and each LED's box."""
        grid, radius = self.grid, self.pupil.objective_na / self.grid.step_na[axis]
        size = grid.spectrum[axis]
        boxes = self.placement[0][..., axis, None] - size // 2 + torch.arange(grid.box[axis], device=self.device)
        low = min(int(boxes.min()) - round(AROUND_PUPIL * radius), -round(AROUND_DIRECT * radius))
        high = max(int(boxes.max()) + round(AROUND_PUPIL * radius), round(AROUND_DIRECT * radius))
        length = next(side for side in FFT_SIZES if side > high - low and side % 16 == 0)
        low = (low + high + 1 - length) // 2
        return (torch.arange(length, device=self.device) - low) % length + low, boxes

    def curvature(self, shape: tuple[int, ...], first_px: Pair | None = None, share: float = 1.0) -> Tensor:
        """Each slice takes an equal share: a sample is thin beside the wave's radius."""
        return super().curvature(shape, first_px, share / self.count)

    def spectrum_of(self, sample: Tensor) -> Tensor:
        """From (tile, slice, y, x), or from one picture whose absorbance and phase the slices share equally."""
        if sample.ndim == 3:
            sample = (sample.abs() ** (1 / self.count) * phasor(sample.angle() / self.count))[:, None]
        return super().spectrum_of(sample).expand(-1, self.count, -1, -1).contiguous()

    def render(self, spectrum: Tensor, upsampling: int) -> Tensor:
        """Everything in focus."""
        return self.render_slices(spectrum, upsampling).prod(1)

    def render_slices(self, spectrum: Tensor, upsampling: int) -> Tensor:
        return super().render(spectrum, upsampling)


def through_slices(spectra: Tensor, radians: Tensor) -> Tensor:
    """(LED, y, x) the wave behind the (slice, y, x) spectra, given the phase that each LED's gains between two."""
    wave, hop = spectra[-1].expand_as(radians), phasor(radians)
    for layer in torch.fft.ifft2(spectra, norm="forward").flip(0)[1:]:
        wave = torch.fft.fft2(torch.fft.ifft2(hop * wave) * layer)
    return wave


def _pads(frequencies: Tensor, size: int) -> tuple[int, int]:
    """Before and after a centred spectrum, to leave these."""
    return -int(frequencies.min()) - size // 2, int(frequencies.max()) + 1 - size // 2

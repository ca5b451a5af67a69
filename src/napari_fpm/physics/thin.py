"""A thin sample multiplies the incident wave, so an LED only shifts its spectrum:

    E_LED(f) = S(f − na / λ),    S = F[ sample · the incident wave's curvature ]

Zheng, Horstmeyer and Yang, Nature Photonics 7, 739 (2013).
"""

import numpy as np
import torch
from torch import Tensor

from napari_fpm.physics.fourier import phasor, resized, to_field, to_spectrum
from napari_fpm.physics.imaging import Physics


class ThinSample(Physics):
    def exit_waves(self, spectrum: Tensor) -> Tensor:
        return self.boxes(spectrum)

    def spectrum_of(self, sample: Tensor) -> Tensor:
        spectrum = resized(to_spectrum(sample * self.curvature(sample.shape[-2:], (0, 0))), self.grid.spectrum)
        return self._shifted(spectrum, (self.grid.first_sample_px,) * 2).contiguous()

    def render(self, spectrum: Tensor, upsampling: int) -> Tensor:
        grid, (top, left) = self.grid, self.grid.border
        shape = tuple(round(side * grid.coarsening) * upsampling for side in grid.cell)
        field = to_field(
            resized(self._shifted(spectrum, (top - grid.first_sample_px, left - grid.first_sample_px)), shape)
        )
        window = np.s_[..., : grid.camera_window[0] * upsampling, : grid.camera_window[1] * upsampling]
        return field[window] * self.curvature(shape, (top, left))[window].conj()

    def _shifted(self, spectrum: Tensor, pixels: tuple[float, float]) -> Tensor:
        """The spectrum of the same field, with its origin moved along y and x."""
        sizes = zip(self.grid.spectrum, self.grid.cell, pixels, strict=True)
        y, x = (
            phasor((torch.arange(n, device=self.device) - n // 2) * (2 * np.pi * by / cell)) for n, cell, by in sizes
        )
        return spectrum * (y[:, None] * x) if any(pixels) else spectrum

"""How a tile is sampled: its window of camera pixels, the border around it, and the spectrum behind it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.fft import next_fast_len

from napari_fpm.model.setup import Pair, Setup

Shape = tuple[int, int]
BORDER_PX = 8  # unconstrained camera pixels on each side of an in-focus tile
# What the fused kernel transforms quickly.
FFT_SIZES = sorted(2**a * 3**b * 5**c for a in range(1, 14) for b in range(4) for c in range(3))


def fft_size(at_least: float, coarsening: float = 1.0) -> int:
    """In coarse pixels, and a whole number of the camera's."""
    return next(size for size in FFT_SIZES if size >= at_least and size * coarsening % 1 == 0)


def coarse_side(camera_px: int, coarsening: float) -> int:
    return int((camera_px - 1) / coarsening) + 1


@dataclass(frozen=True)
class Grid:
    """Shapes are (y, x). The periodic cell is wider than the window, so the sample need not be periodic.

    A pixel is the camera's, or `coarsening` times that where the frames are oversampled. The first ones share a centre.
    """

    camera_window: Shape
    coarsening: float
    cell: Shape  # pixels in one period
    binning: int  # field samples per camera pixel along each axis; above 1 a pixel integrates over its area
    box: Shape  # Fourier pixels around the pupil, odd
    spectrum: Shape  # Fourier pixels of the object, zero frequency at shape // 2
    pixel_um: float
    wavelength_um: float
    index: float  # of the medium
    edge_na: float  # width of the aperture's edge: a Fourier pixel, unless the objective's is softer

    @classmethod
    def around(cls, setup: Setup, window: Shape, blur: float, na: np.ndarray, coarsening: float = 1.0) -> Self:
        """The smallest grid for a window, given the blur in camera pixels and every (..., xy) angle it must hold."""
        microscope = setup.microscope
        pixel, wavelength = microscope.pixel_um * coarsening, microscope.wavelength_um
        border = BORDER_PX + round(blur / coarsening)
        cell = np.array([fft_size(coarse_side(side, coarsening) + 2 * border, coarsening) for side in window])
        step = wavelength / (cell * pixel)
        edge = max(float(step.max()), microscope.pupil_edge_na)
        box = 2 * np.ceil((microscope.objective_na + edge / 2) / step + 0.5).astype(int) + 1
        binning = math.ceil(2 * microscope.objective_na * pixel / wavelength)
        binning = next(n for n in sorted((1, 3, *FFT_SIZES)) if n >= binning and (n * cell >= box).all())
        return cls(
            window,
            coarsening,
            _shape(cell),
            binning,
            _shape(box),
            (0, 0),
            pixel,
            wavelength,
            microscope.medium_index,
            edge,
        ).holding(na)

    def holding(self, na: np.ndarray) -> Self:
        """With the smallest spectrum that has room for these (..., xy) angles."""
        reach = np.ceil(np.abs(na).reshape(-1, 2).max(0)[::-1] / self.step_na).astype(int) + np.array(self.box) // 2 + 3
        return replace(self, spectrum=_shape(np.array([2 * next_fast_len(n, real=True) for n in reach])))

    @property
    def window(self) -> Shape:
        """The measured pixels."""
        return coarse_side(self.camera_window[0], self.coarsening), coarse_side(self.camera_window[1], self.coarsening)

    @property
    def border(self) -> Shape:
        """Pixels of the cell before the window."""
        return (self.cell[0] - self.window[0]) // 2, (self.cell[1] - self.window[1]) // 2

    @property
    def samples(self) -> Shape:
        """Size of the transform that forms a frame."""
        return self.cell[0] * self.binning, self.cell[1] * self.binning

    @property
    def step_na(self) -> tuple[float, float]:
        """A Fourier pixel in NA, (y, x)."""
        return self.wavelength_um / (self.cell[0] * self.pixel_um), self.wavelength_um / (self.cell[1] * self.pixel_um)

    @property
    def reach_na(self) -> tuple[float, float]:
        """The largest (x, y) angle whose pupil the spectrum holds."""
        y, x = ((n // 2 - k // 2 - 3) * d for n, k, d in zip(self.spectrum, self.box, self.step_na, strict=True))
        return x, y

    @property
    def radians_per_shift(self) -> tuple[float, float, float]:
        """Across the pupil: per NA and camera pixel of a shift in x and in y, and per NA² and µm of one in z."""
        sideways = -2 * np.pi * self.pixel_um / self.coarsening / self.wavelength_um
        return sideways, sideways, -np.pi / self.wavelength_um / self.index

    @property
    def first_sample_px(self) -> float:
        """Where the first sample of a camera pixel lies, from that pixel's centre."""
        return (1 / self.binning - 1) / 2

    def radians_per_um(self, squared_na: torch.Tensor) -> torch.Tensor:
        """By which a plane wave falls behind the axial one as it travels along the axis."""
        axial = (self.index**2 - squared_na).clamp(min=1e-6).sqrt()
        return -2 * np.pi / self.wavelength_um * squared_na / (self.index + axial)

    def box_na(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """NA of the box's rows as a column, and of its columns as a row."""
        y, x = ((torch.arange(n, device=device) - n // 2) * d for n, d in zip(self.box, self.step_na, strict=True))
        return y[:, None].float(), x[None, :].float()

    def positions_um(self, shape: tuple[int, ...], device: torch.device, first_px: Pair) -> list[torch.Tensor]:
        """y (a column) and x (a row) from the window's centre, of the cell sampled at `shape` from `first_px` on."""
        y, x = (
            torch.arange(n, device=device) * (cell / n) + first - border - (side - 1) / 2 / self.coarsening
            for n, cell, first, border, side in zip(
                shape, self.cell, first_px, self.border, self.camera_window, strict=True
            )
        )
        return [y[:, None].float() * self.pixel_um, x[None, :].float() * self.pixel_um]


def _shape(pair: np.ndarray) -> Shape:
    return int(pair[0]), int(pair[1])

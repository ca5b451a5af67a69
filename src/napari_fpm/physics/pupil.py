"""The objective's pupil: a disc with a soft edge, defocus, and Zernike aberrations.

P(f) = aperture(f) · stop(f) · exp(i [2π d (sqrt(n²/λ² − f²) − n/λ) + Σ a_j Z_j(f λ / NA)])
       · correction(f)
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import comb, isqrt

import numpy as np
import torch
from torch import Tensor

from napari_fpm.physics.fourier import phasor
from napari_fpm.physics.grid import Grid

FIRST_NOLL = 5  # piston and tilt cannot be measured, and defocus has its own exact term


@dataclass(frozen=True)
class Pupil:
    """Of a batch of tiles. Pictures cover the grid's box."""

    grid: Grid
    objective_na: float  # the disc on which the Zernike terms are defined
    radius_na: Tensor  # (tile,) the aperture's edge; objective_na, except while calibration moves it
    aberrations: Tensor  # (tile, term): defocus in µm, then Zernike terms in radians
    correction: Tensor  # (tile, y, x) complex, free in every pixel; 1 unless ePIE has recovered it
    stop_na: Tensor | None = None  # (tile, [x, y, radius, width of the edge]) of a second stop, which vignettes
    focus_known: bool = False  # no solver may move the defocus

    @property
    def basis(self) -> Tensor:
        """(term, y, x) radians per unit of each aberration."""
        # The spectrum's size does not matter to the pupil; leaving it out lets grids share one cached basis.
        grid = replace(self.grid, spectrum=(0, 0))
        return _wavefront_basis(grid, self.objective_na, self.aberrations.shape[1], self.aberrations.device)

    @cached_property
    def wavefront(self) -> Tensor:
        """(tile, y, x) radians."""
        return torch.tensordot(self.aberrations, self.basis, 1)

    @cached_property
    def known(self) -> Tensor:
        """(tile, y, x) the part of `transfer` that a few parameters describe."""
        y, x = self.grid.box_na(self.aberrations.device)
        return phasor(self.wavefront) * (1 if self.stop_na is None else self.through_stop(x[None], y[None]))

    def through_stop(self, x: Tensor, y: Tensor) -> Tensor:
        """The second stop's transmission at (tile, ..., ...) angles."""
        assert self.stop_na is not None
        centre_x, centre_y, radius, edge = self.stop_na.T[..., None, None]
        away = ((x - centre_x) ** 2 + (y - centre_y) ** 2 + 1e-12).sqrt()
        return ((radius - away) / edge + 0.5).clamp(1e-3, 1)

    @cached_property
    def transfer(self) -> Tensor:
        """(tile, y, x) complex, without the aperture, which each LED sees at its own fraction of a pixel."""
        return self.known * self.correction

    @cached_property
    def slopes(self) -> Tensor:
        """(tile, yx, y, x) radians per Fourier pixel, to move the wavefront by such a fraction."""
        return torch.stack(torch.gradient(self.wavefront.detach(), dim=(1, 2)), 1)

    def aperture(self, fractions: Tensor | None = None) -> Tensor:
        """(tile, LED, y, x) for (tile, LED, yx) fractions of a Fourier pixel; one centred LED by default."""
        if fractions is None:
            fractions = self.radius_na.new_zeros(len(self.radius_na), 1, 2)
        y, x = self.grid.box_na(fractions.device)
        moved = (fractions * fractions.new_tensor(self.grid.step_na))[..., None, None]
        return self.aperture_at(torch.sqrt((y + moved[:, :, 0]) ** 2 + (x + moved[:, :, 1]) ** 2 + 1e-12))

    def aperture_at(self, na: Tensor) -> Tensor:
        """Its transmission at (tile, ...) distances from the axis."""
        return ((self.radius_na.view(-1, *[1] * (na.ndim - 1)) - na) / self.grid.edge_na + 0.5).clamp(0, 1)

    def resampling(self, fractions: Tensor) -> Tensor:
        """(tile, LED, y, x) the factor that turns `transfer` into the pupil that each LED sees."""
        return self.aperture(fractions) * phasor(torch.einsum("tlk,tkyx->tlyx", fractions, self.slopes))

    def all_aberrations(self) -> Tensor:
        """With the smooth part of the correction's phase. Its grain only fits a tile's free border."""
        inside = self.aperture()[0, 0].cpu() > 0.5
        design, phase = self.basis.cpu()[:, inside].T, self.correction.cpu().angle()[:, inside].T
        design = (design - design.mean(0)) * (torch.arange(len(design.T)) >= self.focus_known)
        return self.aberrations.cpu() + (torch.linalg.pinv(design) @ phase).T


def zernike(noll: int, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Noll's polynomial, with an RMS of 1 over the unit disc."""
    n = (isqrt(8 * noll - 7) - 1) // 2
    m = n % 2 + 2 * ((noll - n * (n + 1) // 2 - n % 2) // 2)
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    radial = sum(
        (-1) ** k * comb(n - k, k) * comb(n - 2 * k, (n - m) // 2 - k) * radius ** (n - 2 * k)
        for k in range((n - m) // 2 + 1)
    )
    if m == 0:
        return np.sqrt(n + 1) * radial
    return np.sqrt(2 * n + 2) * radial * (np.sin(m * angle) if noll % 2 else np.cos(m * angle))


@lru_cache(maxsize=16)
def _wavefront_basis(grid: Grid, objective_na: float, terms: int, device: torch.device) -> Tensor:
    y, x = np.broadcast_arrays(*(axis.numpy() for axis in grid.box_na(torch.device("cpu"))))
    maps = [grid.radians_per_um(torch.from_numpy(x**2 + y**2).clamp(max=grid.index**2)).numpy()]
    maps += [zernike(FIRST_NOLL + k, x / objective_na, y / objective_na) for k in range(terms - 1)]
    return torch.tensor(np.array(maps), dtype=torch.float32, device=device)

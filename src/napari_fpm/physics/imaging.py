"""The one forward model: batched over tiles, differentiable, on any torch device.

    frame = pixel_average( Σ_LEDs |F⁻¹[ P(f) · E_LED(f) ]|² )

E is the spectrum of the wave that leaves the sample, which a subclass of `Physics` supplies. It is cropped at the
nearest Fourier pixel and the pupil P is evaluated at the remaining fraction of a pixel, which makes the angles exact:
the leftover carrier does not change an intensity.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from napari_fpm.model import geometry
from napari_fpm.model.setup import MAX_ZERNIKES, Pair, Setup
from napari_fpm.physics.fourier import phasor
from napari_fpm.physics.grid import Grid, Shape
from napari_fpm.physics.illumination import FALLOFF, Illumination
from napari_fpm.physics.pupil import Pupil

LEDS_AT_ONCE = 40


@dataclass(frozen=True)
class Physics(ABC):
    """A microscope as a batch of tiles sees it. A `spectrum` is (tile, ..., y, x); the subclass chooses the rest."""

    illumination: Illumination
    pupil: Pupil
    spacing_um: Tensor | None = None  # (tile,) between the layers of a thick sample

    @abstractmethod
    def exit_waves(self, spectrum: Tensor) -> Tensor:
        """(tile, LED, y, x) the spectrum of each LED's wave behind the sample, over the pupil's box."""

    @abstractmethod
    def spectrum_of(self, sample: Tensor) -> Tensor:
        """What `predict` takes, from a (tile, y, x) complex sample that covers the cell from its first pixel."""

    @abstractmethod
    def render(self, spectrum: Tensor, upsampling: int) -> Tensor:
        """(tile, y, x) complex sample, whose first pixel shares its centre with the window's first camera pixel."""

    @classmethod
    def at(
        cls,
        setup: Setup,
        window: Shape,
        points_um: Sequence[np.ndarray],
        blur: float | None = None,
        room_na: np.ndarray | None = None,
        device: torch.device | str = "cpu",
        coarsening: float = 1.0,
    ) -> Self:
        """For tiles of `window` camera pixels, centred on these (x, y) points of the sample.

        `blur` is the border in camera pixels beyond the least, by default the defocus blur. `room_na` holds the
        (..., xy) angles that the spectrum must have room for, by default the tiles' own.
        """
        microscope, count = setup.microscope, len(points_um)
        na = np.array([geometry.illumination_na(setup, point) for point in points_um])
        defocus = [geometry.defocus_um(setup, point) for point in points_um]
        blur = setup.microscope.blur_px(max(map(abs, defocus))) if blur is None else blur
        grid = Grid.around(setup, window, blur, na if room_na is None else room_na, coarsening)
        zernikes = [*microscope.aberrations_rad, *[0.0] * (MAX_ZERNIKES - len(microscope.aberrations_rad))]
        angles, radii, aberrations = (
            torch.tensor(np.array(values), dtype=torch.float32, device=device)
            for values in (na, [microscope.objective_na] * count, [[depth, *zernikes] for depth in defocus])
        )
        clear = torch.ones(count, *grid.box, dtype=torch.complex64, device=device)
        stop = radii.new_tensor([microscope.stop_na] * count) if microscope.stop_na else None
        central, curvature = geometry.illumination_na(setup), geometry.curvature_per_um(setup)
        moments = setup.frame_of_led / max(setup.frame_count - 1, 1) - 0.5
        still = angles.new_zeros(count, len(central), 3)
        falloff = 0.0 if setup.illumination.plane_waves else FALLOFF
        lights = Illumination(angles, central, setup.frame_of_led, moments, still, curvature, falloff)
        return cls(lights, Pupil(grid, microscope.objective_na, radii, aberrations, clear, stop))

    @property
    def grid(self) -> Grid:
        return self.pupil.grid

    @property
    def device(self) -> torch.device:
        return self.illumination.na.device

    @property
    def layers(self) -> int:
        return 1

    def chunks(self) -> list[np.ndarray]:
        """The frames, in groups small enough for autograd's memory."""
        count = self.illumination.frame_count
        return np.array_split(np.arange(count), min(-(-len(self.illumination.moments) // LEDS_AT_ONCE), count))

    def with_pupil(self, **changes: Any) -> Self:
        return replace(self, pupil=replace(self.pupil, **changes))

    def with_illumination(self, **changes: Any) -> Self:
        return replace(self, illumination=replace(self.illumination, **changes))

    def with_shifts(self, by_frame: ArrayLike) -> Self:
        """From (frame, xyz) rows of `Illumination.shifts`. Without any, the sample stands still."""
        lights, rows = self.illumination, np.reshape(by_frame, (-1, 3))
        if not len(rows):
            return self
        return self.with_illumination(shifts=lights.na.new_tensor(rows[lights.frame_of_led]).expand_as(lights.shifts))

    def select(self, frames: np.ndarray) -> Self:
        """Only these frames, renumbered in the order given."""
        return replace(self, illumination=self.illumination.select(frames))

    def narrowed(self, frames: np.ndarray) -> Self:
        """Only these frames, on a spectrum that is no larger than they need."""
        some, radius = self.select(frames), self.pupil.objective_na
        # From the angles at the field's centre, so that a tile's grid does not depend on its batch.
        spread = np.subtract(self.grid.reach_na, np.abs(self.illumination.central_na).max(0))
        grid = self.grid.holding(np.abs(some.illumination.central_na) + np.maximum(spread, 0.1 * radius))
        return some.with_pupil(grid=grid) if np.less_equal(grid.spectrum, self.grid.spectrum).all() else some

    def predict(self, spectrum: Tensor) -> Tensor:
        """(tile, frame, y, x) intensity at the camera; 1 where a bright-field LED lights a clear sample."""
        return self.frames_from(self.pupil_waves(spectrum))

    def pupil_waves(self, spectrum: Tensor) -> Tensor:
        """(tile, LED, y, x) the spectra behind the pupil."""
        return self.led_pupils() * self.exit_waves(spectrum)

    def led_pupils(self) -> Tensor:
        """(tile, LED, y, x) the pupil as each LED's wave meets it, with its brightness and its frame's shift."""
        pupils = self.pupil.resampling(self.placement[1]) * self.pupil.transfer[:, None]
        if self.illumination.differ:
            ramp_y, ramp_x = self.ramps()
            pupils = pupils * (ramp_y[..., None] * ramp_x[..., None, :])
        return pupils

    def frames_from(self, waves: Tensor) -> Tensor:
        grid = self.grid
        (top, left), (height, width), n = grid.border, grid.window, grid.binning
        fields = torch.fft.ifft2(waves, s=grid.samples, norm="forward")
        fields = fields[..., top * n : (top + height) * n, left * n : (left + width) * n]
        intensity = torch.addcmul(fields.real**2, fields.imag, fields.imag)
        return self.illumination.by_frame(torch.nn.functional.avg_pool2d(intensity, n) if n > 1 else intensity)

    def ramps(self) -> tuple[Tensor, Tensor]:
        """(tile, LED, row) and (tile, LED, column) factors over the box, which dim, shift and defocus an LED's wave.

        The defocus is small, so it is taken as paraxial, which parts it into rows and columns.
        """
        grid, fractions = self.grid, self.placement[1].detach()
        radians = self.illumination.shifts * fractions.new_tensor(grid.radians_per_shift)
        y, x = (na.ravel() + fractions[..., n, None] * grid.step_na[n] for n, na in enumerate(grid.box_na(self.device)))
        along_x, along_y, focus = radians[..., None].unbind(2)
        amplitudes = fractions.new_tensor(self.illumination.amplitudes)[:, None]
        return amplitudes * phasor((along_y + focus * y) * y), phasor((along_x + focus * x) * x)

    @cached_property
    def placement(self) -> tuple[Tensor, Tensor]:
        """Each LED's box in the spectrum: its first pixel, and the fraction left over. Both (tile, LED, yx)."""
        grid, na = self.grid, self.illumination.na
        shift = na.flip(-1) / na.new_tensor(grid.step_na)
        whole = shift.detach().round()
        centered = na.new_tensor([n // 2 - k // 2 for n, k in zip(grid.spectrum, grid.box, strict=True)])
        return (centered - whole).long(), shift - whole

    def boxes(self, spectrum: Tensor) -> Tensor:
        """(tile, LED, y, x) the pieces of a (tile, y, x) spectrum that the LEDs bring to the pupil."""
        grid, corners = self.grid, self.placement[0].expand(len(spectrum), -1, -1)
        rows, columns = (torch.arange(n, device=self.device) for n in grid.box)
        first = corners[..., 0] * grid.spectrum[1] + corners[..., 1]
        indices = first[..., None, None] + (rows[:, None] * grid.spectrum[1] + columns)
        # Through real views, since not every device gathers complex numbers.
        picked = torch.view_as_real(spectrum.flatten(1)).gather(1, indices.flatten(1)[..., None].expand(-1, -1, 2))
        return torch.view_as_complex(picked).view(indices.shape)

    def curvature(self, shape: tuple[int, ...], first_px: Pair | None = None, share: float = 1.0) -> Tensor:
        """(y, x) phasor of the incident wave's curvature, over the cell sampled at `shape` from `first_px` on."""
        y, x = self.grid.positions_um(shape, self.device, first_px or (self.grid.first_sample_px,) * 2)
        scale = share * np.pi * self.illumination.curvature_per_um / self.grid.wavelength_um
        return phasor(scale * y**2) * phasor(scale * x**2)

    @cached_property
    def bright(self) -> Tensor:
        """(tile, LED) whether the unscattered light enters the objective."""
        return self.illumination.na.norm(dim=-1) < self.pupil.radius_na[:, None]

    @cached_property
    def on_edge(self) -> Tensor:
        """(tile, LED) whether the unscattered light passes so near the pupil's edge that small errors matter."""
        grid, lights = self.grid, self.illumination
        spread = abs(lights.curvature_per_um) * max(grid.window) * grid.pixel_um / 2
        near = max(grid.step_na) + grid.edge_na / 2 + spread
        return (lights.na.norm(dim=-1) - self.pupil.radius_na[:, None]).abs() < near

    @cached_property
    def vignetted(self) -> Tensor:
        """(tile, LED) whether the unscattered light is cut by a second stop, somewhere on the tile."""
        x, y = self.illumination.na[..., None].unbind(2)
        if self.pupil.stop_na is None:
            return torch.zeros_like(self.bright)
        return (self.bright | self.on_edge) & (self.pupil.through_stop(1.08 * x, 1.08 * y)[..., 0] < 1)

    def redundancy(self, weights: Tensor, margin_px: float = 0.0) -> Tensor:
        """(tile, y, x) sum of the (tile, frame) weights of the LEDs that see each pixel of the spectrum."""
        shape, corners = self.grid.spectrum, self.placement[0]
        points = weights.new_zeros(len(weights), shape[0] * shape[1])
        points.scatter_add_(1, corners[..., 0] * shape[1] + corners[..., 1], weights[:, self.illumination.frame_of_led])
        aperture = replace(self.pupil, radius_na=self.pupil.radius_na + margin_px * self.grid.step_na[0]).aperture()
        product = torch.fft.rfft2(points.unflatten(1, shape)) * torch.fft.rfft2(aperture[:, 0], shape)
        return torch.fft.irfft2(product, shape).clamp(min=0)

    def measured_band(self, margin_px: float = 0.0, used: Tensor | float = 1.0) -> Tensor:
        """(tile, y, x) pixels of the spectrum that some (tile, frame) used frame brings through the pupil."""
        ones = torch.ones(len(self.illumination.na), self.illumination.frame_count, device=self.device)
        return self.redundancy(ones * used, margin_px) > 0.5

"""How a network sees a tile, whatever the microscope.

Everything is resampled to a fixed number of pixels per λ / NA, so one set of weights serves any wavelength,
objective and camera. A network reads the features of a rough estimate and returns a correction to it.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_fpm.methods.base import Estimate, Tiles
from napari_fpm.optics import forward

PIXELS_PER_RESOLUTION = 12  # holds a synthetic NA of six times the objective's; finer detail passes by unchanged
MULTIPLE = 16  # of which a network's input sides must be
FRAME_STRIDE = 4  # frames hold so little detail that they enter at a quarter of the size
FIELD_FEATURES, CORRECTIONS = 5, 3
SMOOTH_PX = 5.0


def sparse_rings() -> np.ndarray:
    """(37, xy) in pupil radii: rings of 1, 6, 12 and 18 that leave no gap out to five radii."""
    rings = zip((0, 1.55, 2.95, 4.35), (1, 6, 12, 18), strict=True)
    points = np.concatenate([radius * np.exp(2j * np.pi * np.arange(count) / count) for radius, count in rings])
    return np.c_[points.real, points.imag]


def _reference(field: Tensor) -> Tensor:
    """Nearly a unit phasor with the field's smoothed phase: dividing by it leaves nothing that can wrap."""
    taps = torch.exp(-0.5 * (torch.arange(-12, 13, device=field.device) / SMOOTH_PX) ** 2)
    parts = functional.pad(torch.view_as_real(field).movedim(-1, 1), (12,) * 4, "replicate")
    for shape in (2, 1, -1, 1), (2, 1, 1, -1):
        parts = functional.conv2d(parts, (taps / taps.sum()).repeat(2).view(shape), groups=2)
    parts = parts / (parts.square().sum(1, keepdim=True) + 1e-3).sqrt()
    return torch.complex(parts[:, 0], parts[:, 1])


@dataclass(frozen=True)
class View:
    """A (tile, y, x) complex field, taken apart for a network."""

    field: Tensor  # with an RMS of 1
    reference: Tensor
    level: Tensor

    @classmethod
    def of(cls, field: Tensor) -> "View":
        level = field.abs().square().mean((1, 2), keepdim=True).sqrt().clamp(min=1e-6)
        return cls(field / level, _reference(field / level), level)

    def features(self) -> Tensor:
        """(tile, FIELD_FEATURES, y, x), the same whatever the field's brightness and phase offset."""
        local, reference = self.field * self.reference.conj(), self.reference
        slopes = [(torch.gradient(reference, dim=axis)[0] * reference.conj()).imag for axis in (1, 2)]
        return torch.stack([3 * (local.real - 1), 5 * local.imag, 3 * (local.abs() - 1), *(30 * s for s in slopes)], 1)

    def corrected(self, correction: Tensor) -> Tensor:
        """The correction's channels are added in phase and in quadrature, and the third turns the phase."""
        added = 0.2 * torch.complex(correction[:, 0], correction[:, 1]) * self.reference
        return (self.field + added) * forward.phasor(0.5 * correction[:, 2]) * self.level


def frame_slots(amplitudes: Tensor, angles: np.ndarray) -> Tensor:
    """(37, y, x): for each LED of `sparse_rings`, the frame lit from nearest to it, or zeros if none is near.

    `angles` are (frame, xy) in pupil radii; `amplitudes` are relative to the field's RMS.
    """
    distances = np.linalg.norm(sparse_rings()[:, None] - angles, axis=-1)
    near = amplitudes.new_tensor(distances.min(1) < 1)
    return 3 * amplitudes[distances.argmin(1)].sqrt() * near[:, None, None]


def frame_amplitudes(tiles: Tiles) -> Tensor:
    """(tile, frame, y, x) as the sample alone would give them. Unmeasured pixels take their neighbours' mean."""
    known, levels = (tiles.measured != 0).float(), tiles.levels
    intensity = (tiles.measured**2 - levels.floor[..., None, None]).clamp(min=0) / levels.gain[..., None, None]
    near = functional.avg_pool2d(intensity, 3, 1, 1) / functional.avg_pool2d(known, 3, 1, 1).clamp(min=0.01)
    return torch.where(known > 0, intensity, near).sqrt()


def frame_angles(tiles: Tiles) -> np.ndarray:
    """(tile, frame, xy) in pupil radii; far away for frames that are left out or lit by several LEDs."""
    optics = tiles.optics
    single = (optics.by_frame(torch.ones_like(optics.na[..., 0])) == 1) & (tiles.levels.weight > 0)
    return torch.where(single[..., None], optics.by_frame(optics.na) / optics.objective_na, 99).cpu().numpy()


class Canvas:
    """An estimate on the networks' grid, cut to its window, and the way back."""

    def __init__(self, estimate: Estimate, per_camera_pixel: float | None = None) -> None:
        self.estimate, optics, grid = estimate, estimate.optics, estimate.optics.grid
        zoom = per_camera_pixel or PIXELS_PER_RESOLUTION * optics.objective_na * grid.pixel_um / grid.wavelength_um
        room = [
            min(cell * zoom, window * zoom + MULTIPLE - 1) for cell, window in zip(grid.cell, grid.window, strict=True)
        ]
        sides = [max(1, int(side) // MULTIPLE) * MULTIPLE for side in room]
        cells = [max(2 * round(cell * zoom / 2), side) for cell, side in zip(grid.cell, sides, strict=True)]
        self.shape = cells[0], cells[1]
        top, left = (
            min(max(round((border + window / 2) * zoom - side / 2), 0), cell - side)
            for border, window, side, cell in zip(grid.border, grid.window, sides, cells, strict=True)
        )
        self.inside = np.s_[..., top : top + sides[0], left : left + sides[1]]
        self.padding = left, cells[1] - left - sides[1], top, cells[0] - top - sides[0]
        self.carrier = optics.carrier(self.shape)
        self.whole = forward.to_field(forward.resized(estimate.spectrum, self.shape)) * self.carrier.conj()
        self.view = View.of(self.whole[self.inside])

    def frames(self, amplitudes: Tensor) -> Tensor:
        """(tile, frame, y, x) over the window, as they lie under the view at FRAME_STRIDE."""
        grid, (height, width) = self.estimate.optics.grid, self.view.field.shape[1:]
        (top, left), (rows, columns) = grid.border, grid.window
        cell = functional.pad(
            amplitudes, (left, grid.cell[1] - columns - left, top, grid.cell[0] - rows - top), "replicate"
        )
        start_y, start_x = self.padding[2], self.padding[0]
        y, x = (
            (start + FRAME_STRIDE * (torch.arange(side // FRAME_STRIDE) + 0.5) - 0.5) * 2 / whole + 1 / pixels - 1
            for start, side, whole, pixels in zip(
                (start_y, start_x), (height, width), self.shape, grid.cell, strict=True
            )
        )
        places = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).to(cell).expand(len(cell), -1, -1, -1)
        return functional.grid_sample(cell, places, align_corners=False) / self.view.level[:, None]

    def spectrum(self, correction: Tensor) -> Tensor:
        """The estimate's spectrum after the correction, whose turn of the phase carries on into the border."""
        turn = forward.phasor(0.5 * functional.pad(correction[:, 2:], self.padding, "replicate")[:, 0])
        corrected = self.whole * turn
        corrected[self.inside] = self.view.corrected(correction)
        change = forward.to_spectrum((corrected - self.whole) * self.carrier)
        return self.estimate.spectrum + forward.resized(change, self.estimate.optics.grid.spectrum)

"""Drawings as a reconstruction shows them, at any scale, with what the finder should make of them.

The errors are those seen in our results: a limited band, a little defocus, lost low-frequency phase, uneven or
over-levelled glass, noise and fringes. Modelling them takes milliseconds, where a reconstruction takes seconds.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, fft
from torch.nn import functional

from napari_fpm.networks.finder import CELL_PX
from napari_fpm.physics.fourier import phasor
from napari_fpm.training.cells.canvas import SHAPE, SIDE, Drawing

VIEW_PX = 192
MOST_LABELS = 1024


def as_tensors(drawing: Drawing) -> dict[str, Tensor]:
    """A batch of one."""
    labels = np.unique(np.r_[0, drawing.labels.ravel()], return_inverse=True)[1][1:].reshape(SHAPE)
    labels[labels >= MOST_LABELS] = 0
    diameters = 2 * np.sqrt(np.bincount(labels.ravel(), minlength=MOST_LABELS) / np.pi)
    cells = diameters[1:]
    typical = np.quantile(cells, 0.5, weights=cells, method="inverted_cdf") if cells.any() else CELL_PX
    return {
        "signals": torch.from_numpy(np.array([[drawing.phase, drawing.absorbance]], np.float16)),
        "labels": torch.from_numpy(labels[None].astype(np.int16)),
        "diameters": torch.from_numpy(diameters[None].astype(np.float32)),
        "typical": torch.tensor([float(typical)]),
    }


class Views(NamedTuple):
    """Each is (picture, y, x), with (y, x) as a second axis for `offset`."""

    phase: Tensor
    absorbance: Tensor
    known: Tensor
    labels: Tensor
    offset: Tensor  # to the centre of the cell's visible part
    diameter: Tensor


@dataclass(frozen=True)
class _Dice:
    """A (picture, 1, 1) number from each throw."""

    count: int
    generator: torch.Generator

    def uniform(self, least: float = 0, most: float = 1) -> Tensor:
        unit = torch.rand(self.count, 1, 1, generator=self.generator, device=self.generator.device)
        return least + (most - least) * unit

    def spread(self, least: float, most: float) -> Tensor:
        return self.uniform(math.log(least), math.log(most)).exp()

    def chance(self, share: float) -> Tensor:
        return self.uniform() < share

    def sometimes(self, share: float, least: float, most: float) -> Tensor:
        return torch.where(self.chance(share), self.uniform(least, most), 0)

    def noise(self, transfer: Tensor) -> Tensor:
        """With an RMS of about 1, and this half spectrum."""
        white = torch.randn(self.count, *SHAPE, generator=self.generator, device=self.generator.device)
        return _filtered(white, transfer / transfer.square().mean((1, 2), keepdim=True).sqrt())


def _filtered(image: Tensor, transfer: Tensor) -> Tensor:
    return fft.irfft2(fft.rfft2(image) * transfer, SHAPE)


def _frequency(device: torch.device) -> Tensor:
    steps = fft.fftfreq(SIDE, device=device)
    return torch.hypot(steps, steps[:, None])


def _gaussian(sigma_px: Tensor) -> Tensor:
    return (-2 * (math.pi * sigma_px * _frequency(sigma_px.device)[:, : SIDE // 2 + 1]) ** 2).exp()


@torch.no_grad()
def views_of(batch: dict[str, Tensor], generator: torch.Generator) -> Views:
    dice, typical = _Dice(len(batch["labels"]), generator), batch["typical"][:, None, None]
    labels = torch.where(dice.chance(0.03), 0, batch["labels"])  # bare glass
    signals = torch.where(labels.flatten(1).any(1)[:, None, None, None], batch["signals"].float(), 0)
    phase, absorbance = _reconstructed(signals[:, 0], signals[:, 1], labels > 0, typical, dice)
    # Far from its best scale, the network need only tell the cells' size, from which that scale is found.
    far = torch.where(dice.chance(0.55), dice.spread(0.1, 0.6), dice.spread(1.6, 8))
    zoom = CELL_PX * torch.where(dice.chance(0.83), dice.spread(0.68, 1.6), far) / typical
    zoom = torch.where((typical > 3 * CELL_PX) & dice.chance(0.4), dice.spread(0.4, 2), zoom.clamp(max=3))
    softened = _gaussian(0.42 * (zoom**-2 - 1).clamp(min=0).sqrt())
    pictures = torch.stack([_filtered(phase, softened), _filtered(absorbance, softened)], 1)
    grid = _grid(zoom, dice)
    phase, absorbance = functional.grid_sample(pictures, grid, "bicubic", "border", False).unbind(1)
    known = (grid.abs() < 0.96).all(-1)  # the filters wrap around the canvas
    labels = functional.grid_sample(labels[:, None].float(), grid, "nearest", "zeros", False)[:, 0].long() * known
    diameter = batch["diameters"].gather(1, labels.flatten(1)).view_as(labels) * zoom
    return Views(phase, absorbance, known.float(), labels, _offsets(labels), diameter.clamp(min=1))


def _reconstructed(
    phase: Tensor, absorbance: Tensor, inside: Tensor, typical: Tensor, dice: _Dice
) -> tuple[Tensor, Tensor]:
    def height(signal: Tensor, least: float) -> Tensor:
        return ((signal.abs() * inside).sum((1, 2), True) / (inside.sum((1, 2), True) + 1)).clamp(min=least)

    phase, absorbance = phase * dice.spread(0.75, 1.33), absorbance * dice.spread(0.75, 1.33)
    high, dense = height(phase, 0.1), height(absorbance, 0)
    stained, both = dense > 0.05 * high, dice.chance(0.85)
    radius = _frequency(phase.device) * typical / dice.spread(3, 45)  # 1 at the edge of the measured band
    band = ((1 - radius) * dice.spread(3, 60)).clamp(0, 1)
    half_band = band[..., : SIDE // 2 + 1]
    smooth = _filtered(phase, half_band)
    blurring = band * phasor(dice.sometimes(0.3, -3, 3) * radius.clamp(max=1) ** 2)
    field = fft.ifft2(fft.fft2(10 ** (-absorbance / 2) * phasor(phase)) * blurring)
    coherent = dice.chance(0.65)  # the priors restore some of what lies beyond the band
    phase = torch.where(coherent, smooth + (field * phasor(-smooth)).angle(), smooth)
    absorbance = torch.where(coherent, -2 * field.abs().clamp(min=0.03).log10(), _filtered(absorbance, half_band))

    # Low-frequency phase is lost, as a halo, or under the cells alone where the glass was levelled.
    near = _filtered(inside.float(), _gaussian(typical * dice.spread(0.03, 0.2))).clamp(0, 1)
    free = torch.where(dice.chance(0.55), near, 1)
    lost = dice.sometimes(0.45, 0, 0.7) * _filtered(phase, _gaussian(typical * dice.spread(0.3, 2.5)))
    swell = dice.noise(_gaussian(typical * dice.spread(0.25, 2.5)))
    phase = phase - lost * free + high * swell * (dice.spread(0.003, 0.08) + dice.sometimes(0.4, 0, 0.1) * near)
    # The glass is uneven by a few hundredths of a radian however faint the cells are, and most of all without any.
    uneven = torch.minimum(dice.spread(0.003, 0.12), torch.where(inside.any((1, 2), True), 0.2 * high, 0.05))
    phase = phase + uneven * dice.noise(_gaussian(typical * dice.spread(0.12, 1.5)))
    phase = phase + dice.sometimes(0.12, -0.6, 0.3) * high
    erased = dice.sometimes(0.15, 0, 0.12) * high
    phase = phase - torch.maximum(torch.minimum(phase, erased), -erased)

    # Each signal leaks into the other, and the one that shows a specimen less is the less reliable.
    detail = smooth - _filtered(smooth, _gaussian(typical * dice.spread(0.01, 0.15)))
    leak = dice.sometimes(0.3, -0.5, 0.5) * detail + dice.sometimes(0.25, -0.05, 0.15) * smooth / high.clamp(min=1)
    phase = phase + dice.sometimes(0.2, -0.8, 0.8) * absorbance.clamp(max=1.5)
    phase = phase * torch.where(stained & dice.chance(0.12), -1, 1)
    absorbance = absorbance + leak * torch.where(stained, dense / high, 1)
    shading = dice.noise(_gaussian(typical * dice.spread(0.3, 4)))
    absorbance = absorbance + dice.spread(0.01, 0.12) * (dense + 0.05) * shading + dice.sometimes(0.15, -1, 0.5) * dense

    grain = half_band * (radius[..., : SIDE // 2 + 1] + 0.05) ** dice.uniform(-1, 1)
    first, second, fringes = dice.noise(grain), dice.noise(grain), _fringes(typical, swell, dice)
    noisy = high.sqrt() * dice.spread(0.002, 0.06) * 10 ** (absorbance.clamp(0, 2) / 2)
    phase = phase + noisy * torch.where(stained, 2.5, 1) * first + high * fringes
    absorbance = absorbance + dice.spread(0.01, 0.12) * (dense + 0.15) * second + (dense + 0.05) * fringes
    phase = phase + 2 * math.pi * ((absorbance > dice.spread(0.7, 4)) & (second > 1))  # unwrapping slips in the dark
    # A user may have the finder go by one signal alone.
    without_phase = ~both & stained & dice.chance(0.8)
    return torch.where(without_phase, 0, phase), torch.where(~both & ~without_phase, 0, absorbance.clamp(max=3))


def _fringes(typical: Tensor, swell: Tensor, dice: _Dice) -> Tensor:
    wave = phasor(dice.uniform(0, 7)) * 2 * math.pi * dice.spread(1.5, 8) / typical
    places = torch.arange(SIDE, device=swell.device)
    return dice.sometimes(0.2, 0, 0.08) * swell.clamp(0, 2) * (wave.real * places + wave.imag * places[:, None]).cos()


def _grid(zoom: Tensor, dice: _Dice) -> Tensor:
    """(picture, y, x, xy) for `grid_sample`: anywhere on the canvas, mirrored or transposed."""
    half = VIEW_PX / zoom / SIDE
    steps = (torch.arange(VIEW_PX, device=zoom.device) * 2 + 1) / VIEW_PX - 1
    x, y = (
        torch.where(dice.chance(0.5), half, -half) * along + dice.uniform(-1.1, 1.1).clamp(-1, 1) * (0.96 - half).abs()
        for along in (steps.expand(VIEW_PX, -1), steps[:, None].expand(-1, VIEW_PX))
    )
    return torch.where(dice.chance(0.5)[..., None], torch.stack([x, y], -1), torch.stack([y, x], -1))


def _offsets(labels: Tensor) -> Tensor:
    """A curved cell's centroid may lie outside it, so its centre is its own pixel nearest to that."""
    numbers = labels.flatten(1) + MOST_LABELS * torch.arange(len(labels), device=labels.device)[:, None]
    pixels = (labels.flatten(1) > 0).nonzero(as_tuple=True)
    owner, places = numbers[pixels], torch.stack([pixels[1] // VIEW_PX, pixels[1] % VIEW_PX], 1).float()
    empty = places.new_zeros(len(labels) * MOST_LABELS, 2)

    def mean(weight: Tensor) -> Tensor:
        sums = empty.index_add(0, owner, places * weight)
        return (sums / empty.index_add(0, owner, weight.expand(-1, 2)))[owner]

    distance = (places - mean(torch.ones_like(places[:, :1]))).norm(dim=1)
    least = empty[:, 0].scatter_reduce(0, owner, distance, "amin", include_self=False)[owner]
    nearest = mean((distance <= least + 0.01).float()[:, None])
    centre = torch.where(least[:, None] < 1, mean(torch.ones_like(places[:, :1])), nearest)
    offsets = places.new_zeros(*numbers.shape, 2).index_put(pixels, centre - places)
    return offsets.view(*labels.shape, 2).movedim(-1, 1)

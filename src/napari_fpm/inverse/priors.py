"""What a sample is expected to look like."""

from dataclasses import dataclass
from functools import cached_property, reduce

import torch
from torch import Tensor

from napari_fpm.physics.fourier import blurred, filtered, gaussian_taps


class Prior:
    """This one expects nothing."""

    def differentiate(self, sample: Tensor) -> tuple[Tensor, Tensor]:
        """The (tile,) penalty of a complex (tile, ..., y, x) sample over the cell, and its gradient."""
        return sample.real.new_zeros(len(sample)), torch.zeros_like(sample)

    def stiffness(self, y: Tensor, x: Tensor) -> Tensor | float:
        """(tile, y, x) rough curvature along waves of these radians per pixel. It only speeds the fit."""
        return 0.0


@dataclass(frozen=True)
class TotalVariation(Prior):
    """weight · mean( sqrt(|∇sample|² + knee²) − knee ). Rudin, Osher and Fatemi, Physica D 60, 259 (1992)."""

    weight: Tensor  # (tile,)
    knee: float  # the step between pixels below which the penalty turns quadratic
    of_amplitude_too: bool = False  # tells amplitude from phase, which the variation of the complex field cannot
    slow_phase: Tensor | None = None  # a phasor that is divided out first, so that smooth hills cost nothing
    shares: Tensor | None = None  # of the weight, by pixel

    def differentiate(self, sample: Tensor) -> tuple[Tensor, Tensor]:
        sample = sample if self.slow_phase is None else sample * self._without_slow_phase
        value, gradient = total_variation(sample, self.knee, self.weight, self.shares)
        if self.of_amplitude_too:
            amplitude = (sample * sample.conj()).real.add(1e-6).sqrt_()
            more, by_amplitude = total_variation(amplitude, self.knee, self.weight)
            value, gradient = value + more, gradient.add_(sample * by_amplitude.div_(amplitude))
        return value, gradient if self.slow_phase is None else gradient.mul_(self.slow_phase)

    @cached_property
    def _without_slow_phase(self) -> Tensor:
        assert self.slow_phase is not None
        return self.slow_phase.conj_physical()

    def stiffness(self, y: Tensor, x: Tensor) -> Tensor:
        return (2 * self.weight / self.knee)[:, None, None] * ((y / 2).sin() ** 2 + (x / 2).sin() ** 2)


@dataclass(frozen=True)
class OneMaterial(TotalVariation):
    """The total variation of the part of the absorbance that does not follow the phase in one fixed ratio."""

    @torch.enable_grad()
    def differentiate(self, sample: Tensor) -> tuple[Tensor, Tensor]:
        sample = sample.detach().requires_grad_()
        here, others = sample[..., :-1, :-1], torch.stack([sample[..., 1:, :-1], sample[..., :-1, 1:]])
        amplitude, phase = (others.abs() - here.abs()), (others * here.conj()).imag
        ratio = (amplitude * phase).sum((0, -2, -1), keepdim=True) / (
            phase.square().sum((0, -2, -1), keepdim=True) + 1e-12
        )
        size = ((amplitude - ratio * phase).square().sum(0) + self.knee**2).sqrt()
        value = self.weight * (size.flatten(1).mean(1) - self.knee)
        return value.detach(), torch.autograd.grad(value.sum(), sample)[0]


class FlatGlass(Prior):
    """mean( w · |∇phase|² ) of the sample at the objective's resolution, where w is large only on what looks empty.

    w = strength / (v + flatness²) / (1 + (v / (5 contrast · flatness)²)²), and v is the squared change over λ / NA
    around each point of an earlier estimate. The frames hold slow phase weakly, so small errors of the model would bend
    the glass. The contrast is the specimen's, since faint cells change less than the glass between strong ones.
    """

    BLUR, SPACING = 0.35, 2 / 3  # in λ / NA
    STRONG, FAINTEST = 0.5, 0.4  # the change over λ / NA in a specimen of full contrast, and the least contrast

    def __init__(self, earlier: Tensor, resolution_px: float, strength: Tensor, flatness: float) -> None:
        self._blur_px, self._resolution_px = self.BLUR * resolution_px, resolution_px
        sides = [(n, round(n / resolution_px / self.SPACING)) for n in earlier.shape[-2:]]
        self._rows, self._columns = (gaussian_taps(*side, self._blur_px, earlier.device) for side in sides)
        coarse = filtered(earlier, self._rows, self._columns)
        grain = (filtered(earlier.abs().square(), self._rows, self._columns) - coarse.abs().square())[..., :-1, :-1]
        grain = (grain - grain.flatten(1).quantile(0.05, 1).view(-1, *[1] * (grain.ndim - 1))).clamp(min=0)
        steps = coarse.diff(dim=-2)[..., :-1].abs().square() + coarse.diff(dim=-1)[..., :-1, :].abs().square()
        change, by_tile = blurred(steps / self.SPACING**2 + grain, 1) / flatness**2, (-1, *[1] * (grain.ndim - 1))
        contrast = (change.flatten(1).quantile(0.9, 1).sqrt() * flatness / self.STRONG).clamp(self.FAINTEST, 1)
        strength = strength.view(by_tile) / (flatness * self.SPACING) ** 2
        self._weight = strength / (change + 1) / (1 + (change / contrast.view(by_tile) ** 2 / 25) ** 2)

    @torch.enable_grad()
    def differentiate(self, sample: Tensor) -> tuple[Tensor, Tensor]:
        coarse = filtered(sample, self._rows, self._columns).requires_grad_()
        here = coarse[..., :-1, :-1].conj()
        slopes = (coarse[..., 1:, :-1] * here).imag ** 2 + (coarse[..., :-1, 1:] * here).imag ** 2
        value = (self._weight * slopes).flatten(1).sum(1) / slopes.shape[-2:].numel()
        return value.detach(), filtered(torch.autograd.grad(value.sum(), coarse)[0], self._rows.T, self._columns.T)

    def stiffness(self, y: Tensor, x: Tensor) -> Tensor:
        weight, squared = self._weight.flatten(1).mean(1)[:, None, None], y**2 + x**2
        return weight / 2 * squared * (self._resolution_px * self.SPACING) ** 2 * (-squared * self._blur_px**2).exp()


def sparing_edges(earlier: Tensor, resolution_px: float, edge: Tensor) -> Tensor:
    """Shares of total variation that fall where an earlier estimate changes by more than (tile,) `edge` over λ / NA.

    Candès, Wakin and Boyd, J. Fourier Anal. Appl. 14, 877 (2008), reweight it so against its loss of contrast.
    """
    smooth = blurred(earlier, 0.15 * resolution_px)
    steps = smooth.diff(dim=-2)[..., :-1].abs().square() + smooth.diff(dim=-1)[..., :-1, :].abs().square()
    return 1 / (1 + blurred(steps, 0.2 * resolution_px).sqrt() * resolution_px / edge.view(-1, *[1] * (steps.ndim - 1)))


def total_variation(
    image: Tensor, knee: float, weight: Tensor | float = 1.0, shares: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Of a real or complex image, with its gradient. Written out, since autograd takes three times as long."""
    down, right = image[..., 1:, :-1] - image[..., :-1, :-1], image[..., :-1, 1:] - image[..., :-1, :-1]
    parts = [torch.view_as_real(step) if image.is_complex() else step[..., None] for step in (down, right)]
    size = reduce(torch.add, parts[0].square().addcmul_(parts[1], parts[1]).unbind(-1)).add_(knee**2).sqrt_()
    share = weight * size.new_ones(len(size)) / size.shape[-2:].numel()  # layers add up
    value = share * (size - knee if shares is None else (size - knee).mul_(shares)).flatten(1).sum(1)
    inverse = torch.div(share.view(-1, *[1] * (image.ndim - 1)), size, out=size)
    inverse = (inverse if shares is None else inverse.mul_(shares)).to(image.dtype)
    gradient = torch.zeros_like(image)
    gradient[..., 1:, :-1] = down.mul_(inverse)
    gradient[..., :-1, 1:] += right.mul_(inverse)
    gradient[..., :-1, :-1] -= down.add_(right)
    return value, gradient

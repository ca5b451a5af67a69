"""Centred spectra and Gaussian filters of complex images."""

import math

import torch
from torch import Tensor

COARSE_PX = 3.6  # just above the networks' blur, which must stay as they were trained on


def phasor(radians: Tensor) -> Tensor:
    return torch.complex(radians.cos(), radians.sin())


def per_layer(picture: Tensor, like: Tensor) -> Tensor:
    """A (tile, y, x) picture that broadcasts against any layers of a (tile, ..., y, x) one."""
    return picture.view(len(picture), *[1] * (like.ndim - 3), *picture.shape[1:])


def to_spectrum(field: Tensor) -> Tensor:
    """Scaled so that a clear sample has 1 at zero frequency."""
    return torch.fft.fftshift(torch.fft.fft2(field, norm="forward"), (-2, -1))


def to_field(spectrum: Tensor) -> Tensor:
    return torch.fft.ifft2(torch.fft.ifftshift(spectrum, (-2, -1)), norm="forward")


def resized(spectrum: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Padded or cropped to `shape`."""
    pads = []
    for have, want in zip(spectrum.shape[:-3:-1], shape[::-1], strict=True):
        before = want // 2 - have // 2
        pads += [before, want - have - before]
    return torch.nn.functional.pad(spectrum, pads)


def gaussian_taps(size: int, count: int, sigma_px: float, device: torch.device) -> Tensor:
    """(count, size) weights of Gaussians at `count` even places along `size` pixels."""
    places = (torch.arange(count, device=device)[:, None] + 0.5) * (size / count) - 0.5
    taps = torch.exp(-0.5 * ((places - torch.arange(size, device=device)) / sigma_px).square().clamp(max=40))
    return taps / taps.sum(1, keepdim=True)


def filtered(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """A real or complex (..., y, x) under separable taps. As products of matrices, which any device does quickly."""
    if not image.is_complex():
        return rows.to(image.dtype) @ image.contiguous() @ columns.T.to(image.dtype)

    def along_y(taps: Tensor, picture: Tensor) -> Tensor:
        parts = torch.view_as_real(picture.resolve_conj().contiguous())
        return torch.view_as_complex((taps.to(parts.dtype) @ parts.flatten(-2)).unflatten(-1, (-1, 2)))

    if len(rows) <= image.shape[-2]:  # the smaller picture is the one to transpose
        return along_y(columns, along_y(rows, image).mT).mT.contiguous()
    return along_y(rows, along_y(columns, image.mT).mT)


def blurred(image: Tensor, sigma_px: float) -> Tensor:
    """A wide blur goes by way of a coarse grid, in two halves, which costs far less."""
    shape, half = image.shape[-2:], sigma_px / 2**0.5
    if half < COARSE_PX:
        return filtered(image, *(gaussian_taps(n, n, sigma_px, image.device) for n in shape))
    down = [gaussian_taps(n, math.ceil(n / half), half, image.device) for n in shape]
    return filtered(filtered(image, *down), *((taps / taps.sum(0)).T for taps in down))

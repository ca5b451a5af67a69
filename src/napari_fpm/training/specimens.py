"""Random samples to train on: pairs of pictures, drawings, and maps of real cells."""

from collections.abc import Callable
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from napari_fpm.core.errors import FpmError
from napari_fpm.physics.fourier import phasor
from napari_fpm.simulation.specimens import unit_range
from napari_fpm.training import drawings
from napari_fpm.training.cells.mixture import any_specimen
from napari_fpm.training.cells.real import RealCells

PICTURE_SUFFIXES = ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"
LARGEST_PICTURE_PX = 512  # larger ones are thinned, so that a folder of photographs fits in memory
MOST_PICTURES = 5000
SHARES = {"cells": 0.33, "reliefs": 0.08, "stained": 0.21, "pictures": 0.38}
FRESH_DRAWINGS, MOST_DRAWINGS = 10, 1000


def read_pictures(folder: Path) -> list[np.ndarray]:
    """Gray, from 0 to 255."""
    paths = sorted(p for p in folder.rglob("*") if p.suffix.lower() in PICTURE_SUFFIXES and not p.name.startswith("."))
    if not paths:
        raise FpmError(f"{folder} holds no pictures. Give a folder of PNG, JPEG, TIFF or BMP files, or none at all.")
    pictures = []
    for path in paths[:: -(-len(paths) // MOST_PICTURES)]:
        try:
            picture = imageio.imread(path, index=0).astype(np.float32)
        except (OSError, ValueError) as error:
            raise FpmError(f"Cannot read the picture {path}. Remove it or save it again.") from error
        picture = picture[..., :3].mean(-1) if picture.ndim == 3 else picture
        step = -(-max(picture.shape) // LARGEST_PICTURE_PX)
        pictures.append((255 * unit_range(ndimage.uniform_filter(picture, step)[::step, ::step])).astype(np.uint8))
    return pictures


class Specimens:
    def __init__(self, pictures: list[np.ndarray], device: torch.device, real: RealCells | None = None) -> None:
        self.device, self._pictures = device, [torch.from_numpy(picture[None]).to(device) for picture in pictures]
        self._real, self._drawings = real, dict[Callable, list[Tensor]]()

    def __call__(self, side: int, pixel: float, rng: np.random.Generator) -> Tensor:
        """A square complex transmission, whose pixel is this many of the networks'."""
        kinds = [kind for kind in SHARES if kind != "pictures" or self._pictures]
        shares = np.array([SHARES[kind] for kind in kinds])
        kind = rng.choice(kinds, p=shares / shares.sum())
        if kind == "cells":
            step = pixel * rng.uniform(0.6, 1.4)
            absorbance, phase = _resampled(self._drawing(self._cells, rng), side, step, rng)
            amplitude = 10 ** (-absorbance / 2)
        elif kind == "reliefs":
            step = pixel * rng.uniform(0.5, 1.4)
            amplitude, phase = _resampled(self._drawing(drawings.relief, rng), side, step, rng)
        else:
            amplitude, phase = self._absorbing(kind == "stained", side, pixel, rng)
        sign = -1 if rng.random() < 0.07 else 1  # as from a board that is turned by 180°
        return amplitude * phasor(sign * phase)

    def _absorbing(self, drawn: bool, side: int, pixel: float, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The amplitude and the phase."""
        depth = rng.uniform(0.7, 0.99) if rng.random() < 0.78 else rng.uniform(0, 0.7)
        radians = rng.choice([rng.uniform(0.6, 1.4), rng.uniform(0, 0.6), rng.uniform(1.4, 5)], p=[0.72, 0.13, 0.15])
        # Thick samples are smooth, or they would scatter beyond any LED.
        gentle = pixel / max(1, radians / 1.4) ** 0.7
        if drawn:
            depth = 1 - 10 ** rng.uniform(-4, -1.2) if rng.random() < 0.6 else depth
            clear, delay = _resampled(self._drawing(drawings.stained, rng), side, gentle * rng.uniform(0.7, 1.5), rng)
            radians *= rng.uniform(1, 1.5)
        elif rng.random() < 0.15:  # stained tissue delays light where it absorbs
            clear = self._picture(side, gentle, rng)
            delay = 1 - clear + rng.uniform(0, 0.3) * self._picture(side, gentle, rng)
        else:
            clear, delay = self._picture(side, pixel, rng), self._picture(side, gentle, rng)
        return (1 - depth + depth * clear).sqrt(), radians * delay

    def _cells(self, rng: np.random.Generator) -> np.ndarray:
        drawing = any_specimen(rng, self._real)
        return np.stack([drawing.absorbance.clip(0), drawing.phase]).astype(np.float32)

    def _picture(self, side: int, pixel: float, rng: np.random.Generator) -> Tensor:
        picture = self._pictures[rng.integers(len(self._pictures))] / 255
        return _resampled(picture, side, pixel * np.exp(rng.uniform(np.log(0.5), np.log(1.6))), rng)[0]

    def _drawing(self, draw: Callable[[np.random.Generator], np.ndarray], rng: np.random.Generator) -> Tensor:
        """Drawing is slow, so the more there are, the more often one is used again, at another size and angle."""
        drawn = self._drawings.setdefault(draw, [])
        if len(drawn) < MOST_DRAWINGS and rng.random() * len(drawn) < FRESH_DRAWINGS:
            drawn.append(torch.from_numpy(draw(rng)).to(self.device).half())
            return drawn[-1].float()
        return drawn[rng.integers(len(drawn))].float()


def _resampled(images: Tensor, side: int, step: float, rng: np.random.Generator) -> Tensor:
    """(image, side, side) from anywhere in (image, y, x) and its mirror images, upright or at any angle."""
    turn = step * np.exp(0.5j * np.pi * (rng.integers(4) + rng.random() * rng.integers(2)))
    place = torch.arange(side, device=images.device) - side / 2
    points = torch.view_as_real(complex(turn) * (place + 1j * place[:, None]) + complex(*rng.random(2) * 2000))
    points = torch.stack([points[..., 0] * (2 / images.shape[2]), points[..., 1] * (2 / images.shape[1])], -1)
    least, most = images.amin((1, 2), keepdim=True), images.amax((1, 2), keepdim=True)  # bicubic curves overshoot
    return functional.grid_sample(images[None], points[None], "bicubic", "reflection", False)[0].clamp(least, most)

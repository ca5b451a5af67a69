"""Generated samples. Each is a complex transmission on a (y, x) grid of the given pixel size, 1 where clear."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

Shape = tuple[int, int]


def transmission(intensity: np.ndarray, phase: np.ndarray) -> np.ndarray:
    return (np.sqrt(intensity) * np.exp(1j * phase)).astype(np.complex64)


def unit_range(image: np.ndarray) -> np.ndarray:
    return (image - image.min()) / max(float(np.ptp(image)), 1e-12)


def bar_groups(shape: Shape, pixel_um: float, finest_um: float = 0.9, ratio: float = 2 ** (1 / 3)) -> list[tuple]:
    """(period, top, left) in µm of the elements of a USAF-style target that fit in the middle of the field."""
    side = 0.62 * min(shape) * pixel_um
    top, left = ((n * pixel_um - side) / 2 for n in shape)
    groups, y, x, period = [], 0.0, 0.0, finest_um
    while 6 * period <= side:
        if x + 6 * period > side:
            y, x = y + 3.6 * period / ratio, 0.0
        if y + 2.5 * period > side:
            break
        groups.append((period, top + y, left + x))
        x, period = x + 7.5 * period, period * ratio
    return groups


def bars(shape: Shape, pixel_um: float, rng: np.random.Generator, finest_um: float = 0.9) -> np.ndarray:
    """Each element is three upright bars, then three level ones, with exact grey levels at their edges."""
    cover = np.zeros(shape)

    def span(axis: int, start: float, length: float) -> np.ndarray:
        centers = np.arange(shape[axis]) * pixel_um
        inside = np.minimum(centers + pixel_um / 2, start + length) - np.maximum(centers - pixel_um / 2, start)
        return np.clip(inside / pixel_um, 0, 1)

    for period, top, left in bar_groups(shape, pixel_um, finest_um):
        for bar in np.arange(3) * period:
            cover += np.outer(span(0, top, 2.5 * period), span(1, left + bar, period / 2))
            cover += np.outer(span(0, top + bar, period / 2), span(1, left + 3.5 * period, 2.5 * period))
    return (1 - 0.8 * cover).astype(np.complex64)


def texture(shape: Shape, grain_px: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise with an RMS of 1."""
    noise = np.fft.irfft2(ndimage.fourier_gaussian(np.fft.rfft2(rng.normal(size=shape)), grain_px, shape[1]), shape)
    return noise / max(noise.std(), 1e-12)


def tissue(shape: Shape, pixel_um: float, rng: np.random.Generator, crowding: float = 0.55) -> np.ndarray:
    """Stained cells on a clear slide, with nuclei, nucleoli and granules that a low NA cannot show."""
    thickness, nuclei = np.zeros(shape), np.zeros(shape)
    wobble = [texture(shape, 3.5 / pixel_um, rng) * 0.7 for _ in range(2)]
    area_um2, centers = shape[0] * shape[1] * pixel_um**2, np.empty((0, 2))
    for _ in range(max(2, int(2 * crowding * area_um2 / 330))):
        center, radius = rng.uniform(0, 1, 2) * shape, rng.uniform(7.5, 12)
        if len(centers) and np.hypot(*(centers - center).T).min() * pixel_um < 19:
            continue
        centers, reach = np.vstack([centers, center]), 1.7 * radius / pixel_um
        near = tuple(
            slice(max(0, int(at - reach)), min(n, int(at + reach) + 1)) for at, n in zip(center, shape, strict=True)
        )
        y, x = (
            (axis - at) * pixel_um + bend[near] for axis, at, bend in zip(np.ogrid[near], center, wobble, strict=True)
        )
        turned, stretch = (x + 1j * y) * np.exp(2j * np.pi * rng.random()), rng.uniform(1, 1.3)
        point = turned.real / stretch + 1j * turned.imag * stretch
        thickness[near] = np.maximum(thickness[near], np.clip(1 - np.abs(point / radius) ** 2, 0, 1) ** 0.45)
        core = np.abs(point - complex(*rng.normal(0, 1.2, 2))) / (radius * rng.uniform(0.3, 0.42))
        nuclei[near] = np.maximum(nuclei[near], np.clip((1 - core) * 7, 0, 1))
    granules = np.clip(texture(shape, 0.4 / pixel_um, rng) - 1.4, 0, 1) * (thickness > 0.4) * (1 - nuclei)
    chromatin = nuclei * (1 + 0.3 * texture(shape, 0.45 / pixel_um, rng))
    absorbance = 0.3 * thickness + 0.75 * chromatin + 0.9 * granules
    return transmission(np.exp(-absorbance), 0.8 * thickness + 0.35 * chromatin + 0.5 * granules)


def cells(shape: Shape, pixel_um: float, rng: np.random.Generator, crowding: float = 0.38) -> np.ndarray:
    """Unstained cells in small colonies. Flat ones have a thin rim around their nucleus, and round ones are dense."""
    centers, radii, is_round = _colonies(np.multiply(shape, pixel_um), crowding, rng)
    wobble = [texture(shape, 6 / pixel_um, rng) for _ in range(2)]
    windows, reach, owner = [], np.ones(shape), np.full(shape, -1)
    for number, (center, radius) in enumerate(zip(centers, radii, strict=True)):
        ends = np.clip(np.add.outer(center, (-2 * radius, 2 * radius)) / pixel_um, 0, np.reshape(shape, (2, 1))).astype(
            int
        )
        near, (bend, stretch) = tuple(slice(*span) for span in ends), (0.3, 1.08) if is_round[number] else (1.2, 1.35)
        y, x = (
            axis * pixel_um - at + bend * by[near] for axis, at, by in zip(np.ogrid[near], center, wobble, strict=True)
        )
        turned, stretch = (x + 1j * y) * np.exp(2j * np.pi * rng.random()), rng.uniform(1, stretch)
        own_reach = np.abs(turned.real / stretch + 1j * turned.imag * stretch) / radius  # 1 on its outline
        owner[near][own_reach < reach[near]] = number  # neighbours press against each other
        reach[near] = np.minimum(reach[near], own_reach)
        windows.append(near)
    phase, nuclei = np.zeros(shape), np.zeros(shape)
    for number, near in enumerate(windows):
        inside, r = owner[near] == number, reach[near]
        rim = 1 - np.exp(-ndimage.distance_transform_edt(inside) * pixel_um / 1.2)
        if is_round[number]:
            phase[near] += rim * np.sqrt(1 - r**2) * 0.3 * radii[number] * rng.uniform(0.85, 1.1)
        else:
            phase[near] += rim * (0.25 + 0.85 * np.exp(-((r / 0.55) ** 2))) * rng.uniform(0.8, 1.3)
            nuclei[near] += inside * np.clip((0.38 - r) * 12, 0, 1)
    nucleoli = nuclei * np.clip(texture(shape, 1 / pixel_um, rng) - 0.7, 0, 1)
    granules = (1 - nuclei) * np.minimum(phase, 1) * np.clip(texture(shape, 0.6 / pixel_um, rng) - 1, 0, 1)
    return transmission(np.ones(shape), phase + 0.3 * nucleoli + 0.25 * granules)


def _colonies(field_um: np.ndarray, crowding: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Each cell's centre and radius in µm, and whether it is round. Most settle against an earlier one."""
    centers, radii, is_round = np.empty((0, 2)), np.empty(0), np.empty(0, bool)
    while np.pi * (radii**2).sum() < crowding * field_um.prod():
        rounded = rng.random() < 0.4
        radius, center = rng.uniform(5.5, 9) if rounded else rng.uniform(9, 16), rng.random(2) * field_um
        if len(radii) and rng.random() < 0.65:
            neighbour, angle = rng.integers(len(radii)), rng.uniform(0, 2 * np.pi)
            center = centers[neighbour] + 0.9 * (radii[neighbour] + radius) * np.array([np.sin(angle), np.cos(angle)])
        if ((center >= 0) & (center < field_um)).all() and (
            np.hypot(*(centers - center).T) > 0.85 * (radii + radius)
        ).all():
            centers, radii, is_round = np.vstack([centers, center]), np.r_[radii, radius], np.r_[is_round, rounded]
    return centers, radii, is_round


def thick(shape: Shape, pixel_um: float, rng: np.random.Generator) -> np.ndarray:
    """(layer, y, x) cells at three depths, by rising z."""
    return np.stack([tissue(shape, pixel_um, rng, 0.14) for _ in range(3)])


SPECIMENS: dict[str, Callable[[Shape, float, np.random.Generator], np.ndarray]] = {
    "tissue": tissue,
    "cells": cells,
    "bars": bars,
    "thick": thick,
}

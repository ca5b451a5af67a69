"""Generated samples to train on, beside the cells of `cells/`."""

import numpy as np
from scipy import ndimage

from napari_fpm.simulation import specimens
from napari_fpm.simulation.specimens import unit_range

SHAPE = 384, 384


def stained(rng: np.random.Generator) -> np.ndarray:
    """(2, y, x) from 0 to 1: the light that passes, and its delay."""
    kind = (_tissue, _smear, _section, _bars, _shapes)[rng.choice(5, p=[0.12, 0.33, 0.28, 0.14, 0.13])]
    return np.stack(kind(rng)).astype(np.float32)


def relief(rng: np.random.Generator) -> np.ndarray:
    """(2, y, x) the amplitude and the phase of etched glass, of fibres, or of a metal film with holes in it."""
    kind = rng.choice(["etched", "fibres", "metal"], p=[0.45, 0.3, 0.25])
    if kind == "fibres":
        height = _fibres(rng)
    elif rng.random() < 0.3:
        height = 1 - _bars(rng)[0]
    else:
        height = 1 - _scatter(rng, rng.uniform(20, 70), two_levels=kind == "metal" or rng.random() < 0.5)
    if kind == "metal":
        amplitude = 1 - height if rng.random() < 0.6 else height
        return np.stack([amplitude.clip(rng.uniform(0, 0.05)), 0 * height]).astype(np.float32)
    height = ndimage.gaussian_filter(height, rng.uniform(0, 1.5)) * np.exp(rng.uniform(np.log(0.2), np.log(2.6)))
    return np.stack([np.exp(-height * rng.choice([0, 0, 0.1])), height]).astype(np.float32)


def _fibres(rng: np.random.Generator) -> np.ndarray:
    """Round threads that wander and cross."""
    height, (y, x) = np.zeros(SHAPE, np.float32), np.indices(SHAPE)
    bend = rng.uniform(2, 25) * (specimens.texture(SHAPE, 40, rng) + 1j * specimens.texture(SHAPE, 40, rng))
    for _ in range(rng.integers(4, 30)):
        point = x + 1j * y + bend * rng.normal() - complex(*rng.random(2) * SHAPE)
        radius = np.exp(rng.uniform(np.log(1.2), np.log(9)))
        across = (point * np.exp(2j * np.pi * rng.random())).real / radius
        height += np.sqrt((1 - across**2).clip(0) * radius / 9)
    return height


def _grain(rng: np.random.Generator) -> np.ndarray:
    """Texture of two sizes, with an RMS of about 1."""
    fine, coarse = (specimens.texture(SHAPE, rng.uniform(*sizes), rng) for sizes in ((0.6, 1.8), (2.5, 7)))
    turn = rng.uniform(0.1, 1.4)
    return np.cos(turn) * fine + np.sin(turn) * coarse


def _section(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A slice of tissue with gaps of glass in it, and darker nuclei."""
    relief = specimens.texture(SHAPE, rng.uniform(20, 70), rng) + rng.uniform(0, 0.3) * specimens.texture(SHAPE, 8, rng)
    slab = np.clip((relief + rng.uniform(-0.3, 1.5)) * np.exp(rng.uniform(0.5, 3)), 0, 1)
    nuclei, radius = np.zeros(SHAPE, np.float32), rng.uniform(5, 14)
    for _ in range(int(np.prod(SHAPE) / radius**2 * rng.uniform(0.01, 0.12))):
        near, point = _patch(1.9 * radius, rng)
        stretch = rng.uniform(1, 1.5)
        distance = np.hypot(point.real / stretch, point.imag * stretch) / (radius * rng.uniform(0.7, 1.25))
        nuclei[near] = np.maximum(nuclei[near], np.clip((1 - distance) * rng.uniform(3, 12), 0, 1))
    grain, roughness = _grain(rng), rng.uniform(0.08, 0.5)
    stain = (1 + roughness * grain) * rng.uniform(0.1, 0.7) + nuclei * rng.uniform(0.5, 2) * (
        1 + roughness * _grain(rng)
    )
    mixed = grain if rng.random() < 0.7 else _grain(rng)
    delay = 1 + rng.uniform(0.1, 0.4) * (mixed + specimens.texture(SHAPE, 16, rng)) + nuclei * rng.uniform(-0.3, 1.2)
    return np.exp(-slab * stain.clip(0)), unit_range(slab * delay.clip(0))


def _tissue(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    cells = specimens.tissue(SHAPE, rng.uniform(0.25, 1), rng, rng.uniform(0.3, 3))
    return np.abs(cells) ** rng.uniform(1, 6), unit_range(np.angle(cells))


def _smear(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Round cells or beads from scattered to touching, domed or dimpled. A few may be deeply stained."""
    radius, dimple, roundness = (
        np.exp(rng.uniform(np.log(5), np.log(24))),
        rng.uniform(-0.3, 0.9),
        rng.uniform(0.1, 0.8),
    )
    thickness, spacing = np.zeros(SHAPE, np.float32), rng.uniform(-0.3, 0.6)
    deep, share = np.zeros(SHAPE, np.float32), rng.choice([0, 0.03, 0.1, 0.3])
    oval = rng.uniform(1.05, 1.4)
    for _ in range(int(np.prod(SHAPE) / radius**2 * rng.uniform(0.05, 0.9))):
        near, point = _patch(1.7 * radius, rng)
        size, stretch = radius * rng.uniform(0.85, 1.15), rng.uniform(1, oval)
        squared = ((point.real / stretch) ** 2 + (point.imag * stretch) ** 2) / size**2
        if not thickness[near][squared < 1 - spacing].any():
            hollow = 1 - dimple * rng.uniform(0.5, 1) * np.exp(-4 * squared)
            thickness[near] += np.clip(1 - squared, 0, 1) ** roundness * hollow * rng.uniform(0.75, 1)
            deep[near] += np.clip(3 * (rng.uniform(0.3, 1) - squared), 0, 1) * (rng.random() < share)
    thickness = unit_range(thickness * (1 + rng.uniform(0, 0.08) * specimens.texture(SHAPE, 2, rng)))
    clear = np.exp(-np.exp(rng.uniform(-1.4, 1.1)) * thickness - rng.uniform(1.5, 6) * deep)
    return clear, unit_range(thickness + rng.choice([0, rng.uniform(-1, 1)]) * deep)


def _bars(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    wide = specimens.bars((3 * SHAPE[0] // 2,) * 2, 1.0, rng, rng.uniform(3, 7)).real
    clear = unit_range(wide[SHAPE[0] // 4 :, SHAPE[1] // 4 :][: SHAPE[0], : SHAPE[1]]) ** 2
    return clear if rng.random() < 0.7 else 1 - clear, (1 - clear) * rng.choice([0, 0, 1])


def _shapes(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    clear = _scatter(rng)
    return clear, ndimage.gaussian_filter(_scatter(rng) if rng.random() < 0.4 else 1 - clear, rng.uniform(0, 2))


def _scatter(rng: np.random.Generator, widest: float = 30, two_levels: bool = False) -> np.ndarray:
    """Ellipses and rectangles of many sizes on a clear ground."""
    image = np.ones(SHAPE, np.float32)
    for _ in range(int(rng.integers(15, 150) * 30 / widest)):
        sides = np.exp(rng.uniform(np.log(2), np.log(widest)) + rng.normal(0, 0.4, 2))
        near, point = _patch(1.5 * sides.max(), rng)
        across = np.stack([point.real / sides[0], point.imag / sides[1]])
        radius = np.linalg.norm(across, np.inf if rng.random() < 0.4 else 2, axis=0)
        level = 0 if two_levels else rng.random()
        image[near] += np.clip((1 - radius) * sides.min() + 0.5, 0, 1) * (level - image[near])
    return image.clip(0, 1)


def _patch(reach: float, rng: np.random.Generator) -> tuple[tuple[slice, ...], np.ndarray]:
    """A random spot's surroundings, and their places relative to it as complex numbers, turned at random."""
    center = rng.random(2) * SHAPE
    near = tuple(
        slice(max(int(at - reach), 0), min(int(at + reach) + 2, n)) for at, n in zip(center, SHAPE, strict=True)
    )
    y, x = np.ogrid[near]
    return near, (x - center[1] + 1j * (y - center[0])) * np.exp(2j * np.pi * rng.random())

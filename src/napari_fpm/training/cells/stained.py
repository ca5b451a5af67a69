"""Drawings of stained specimens: smears, sections and whole cells."""

import numpy as np
from scipy import ndimage

from napari_fpm.training.cells import living
from napari_fpm.training.cells.canvas import SIDE, Drawing, blank, blur, debris, ramp, sometimes, spread, texture
from napari_fpm.training.cells.outlines import Cell, Shape, outlined, place


def smear(rng: np.random.Generator, radius: float) -> Drawing:
    """Red cells, apart, touching or in rolls, with white cells and platelets among them."""
    rolls, white = rng.random() < 0.45, sometimes(rng, 0.75, 0.01, 0.12)
    variety, oval, lobes = rng.uniform(0.03, 0.12), rng.uniform(0.03, 0.1 if rolls else 0.2), rng.uniform(0.005, 0.06)
    spiky, larger = sometimes(rng, 0.2, 0, 0.07), rng.uniform(0.95, 1.7)
    shapes = [
        Shape(radius * larger * rng.uniform(0.85, 1.15), rng.uniform(1, 1.15), lobes, firmness=1.3)
        if rng.random() < white
        else Shape(radius * np.exp(rng.normal(0, variety)), 1 + abs(rng.normal(0, oval)), lobes, 0, spiky)
        for _ in range(1 + int(spread(rng, 0.4 if rolls else 0.15, 1.3) * SIDE**2 / (np.pi * radius**2)))
    ]
    chain, social = (rng.uniform(0.36, 0.75), rng.uniform(0.3, 0.7)) if rolls else (None, rng.uniform(0, 0.6))
    placed = place(rng, shapes, rng.uniform(0.75, 1.15), social, chain)
    overlap = rng.uniform(0.1, 0.6) if rolls else sometimes(rng, 0.85, 0, 0.35)
    cells, labels = outlined(rng, placed, overlap, rng.uniform(0, 0.15))
    pallor, edge, power = sometimes(rng, 0.8, -0.3, 0.9), spread(rng, 2.5, 12), rng.choice([1, 2, 3, 5, 10])
    hollow, unevenness, share = rng.uniform(0.3, 0.7), rng.uniform(0.02, 0.2), rng.choice([0.3, 1, 1])
    summed, nuclei, bare = blank(), blank(), rng.random()
    for cell in cells:
        depth = cell.depth()
        body = ramp(edge * depth) ** 0.7 * np.exp(rng.normal(0, unevenness))
        if cell.shape.firmness > 1:
            nuclei[cell.near] += body if rng.random() < bare else _lobed_nucleus(rng, cell) * ramp(8 * depth)
            body *= rng.uniform(0.4, 1.3)
        elif rng.random() < share:
            centre = abs(cell.point - complex(*rng.normal(0, 0.07, 2))) / hollow
            body *= 1 - pallor * rng.uniform(0.5, 1) * np.exp(-(centre ** rng.uniform(2, 4)))
        summed[cell.near] += body**power
    body = summed ** (1 / power) * (1 + rng.uniform(0, 0.1) * texture(rng, radius * spread(rng, 0.06, 0.4)))
    nuclei *= 1 + rng.uniform(0, 0.2) * texture(rng, radius * spread(rng, 0.05, 0.2))
    absorbance = spread(rng, 0.06, 0.8) * (body + sometimes(rng, 0.6, 0.3, 2) * debris(rng, 1.5 * radius))
    phase = spread(rng, 0.15, 2) * body + rng.uniform(-1.8, 1.5) * nuclei
    return Drawing(phase, absorbance + spread(rng, 0.3, 1.8) * nuclei, labels)


def _lobed_nucleus(rng: np.random.Generator, cell: Cell) -> np.ndarray:
    count = rng.integers(1, 5)
    turns = np.exp(1j * (rng.uniform(0, 7) + np.arange(count) * rng.uniform(0.9, 1.6)))
    centres, size = (0.15 * turns, rng.uniform(0.55, 0.85)) if count == 1 else (0.42 * turns, rng.uniform(0.28, 0.42))
    return ramp(8 * (1 - abs(cell.point[..., None] - centres).min(-1) / size))


def section(rng: np.random.Generator, radius: float) -> Drawing:
    """Nuclei, which are what is outlined, in cytoplasm and fibres with gaps of glass."""
    relief = texture(rng, radius * spread(rng, 2, 10)) + rng.uniform(0, 0.3) * texture(rng, radius)
    relief += rng.uniform(-0.2, 2.2)
    slab = ramp(relief * spread(rng, 2, 30))
    oval, variety, spindles = rng.uniform(0.02, 0.3), rng.uniform(0.02, 0.25), sometimes(rng, 0.5, 0, 0.5)
    shapes = [
        Shape(radius * rng.uniform(0.7, 1), rng.uniform(1.4, 2), 0.04)
        if rng.random() < spindles
        else Shape(radius * np.exp(rng.normal(0, variety)), 1 + abs(rng.normal(0, oval)), rng.uniform(0, 0.06))
        for _ in range(2 + int(spread(rng, 0.08, 0.8) * SIDE**2 / (np.pi * radius**2)))
    ]
    grazed = sometimes(rng, 0.6, 0.05, 0.4)  # the knife takes only a cap or a sliver of these
    shapes = [
        Shape(radius * rng.uniform(0.25, 0.7), rng.uniform(1, 1.9), 0.08) if rng.random() < grazed else shape
        for shape in shapes
    ]
    placed = place(rng, shapes, rng.uniform(0.8, 1.5), rng.uniform(0, 0.8), rng.choice([0, 0, 1]))
    # Nuclei crowd in an epithelium, which lines the gaps, and are few in the stroma.
    chance = (slab > 0.8) * np.where(relief < spread(rng, 0.7, 5), 1, rng.uniform(0.05, 0.6))
    placed = [one for one in placed if rng.random() < chance[int(one[1].imag) % SIDE, int(one[1].real) % SIDE]]
    cells, labels = outlined(rng, placed, sometimes(rng, 0.6, 0, 0.2), rng.uniform(0, 0.3))
    nuclei, edge = blank(), spread(rng, 3, 14)
    open_chromatin, unevenness = sometimes(rng, 0.5, 0.1, 0.7), rng.uniform(0.02, 0.25)
    for cell in cells:
        depth, clearing = cell.depth(), open_chromatin * rng.uniform(0.2, 1)
        nucleolus = np.exp(-((abs(cell.point - complex(*rng.normal(0, 0.25, 2))) / 0.22) ** 2))
        body = ramp(edge * depth) * (1 - clearing * (ramp(4 * depth - 0.7) - 1.3 * nucleolus))
        nuclei[cell.near] = np.maximum(nuclei[cell.near], body * np.exp(rng.normal(0, unevenness)))
    nuclei *= 1 + rng.uniform(0, 0.25) * texture(rng, radius * spread(rng, 0.06, 0.25))
    fibres, mottle = _fibres(rng, radius, relief), texture(rng, radius * spread(rng, 0.08, 0.6))
    halo = 1 - sometimes(rng, 0.3, 0.2, 0.9) * ramp(3 * blur((labels > 0).astype(np.float32), 0.3 * radius))

    def stroma() -> np.ndarray:
        grain = rng.uniform(0, 0.35) * fibres + rng.uniform(0.03, 0.25) * mottle
        return slab * halo * (1 + grain + rng.uniform(0, 0.25) * texture(rng, radius * spread(rng, 1, 4))).clip(0)

    dye = spread(rng, 0.2, 1.1)
    phase = spread(rng, 0.2, 1.5) * (stroma() + rng.uniform(-0.4, 1.2) * nuclei)
    return Drawing(phase, dye * (nuclei + spread(rng, 0.08, 0.9) * stroma()), labels)


def _fibres(rng: np.random.Generator, radius: float, relief: np.ndarray) -> np.ndarray:
    """In patches, straight or along the gaps."""
    if rng.random() < 0.5:
        waves = relief / np.hypot(*np.gradient(relief)).mean() + radius * rng.uniform(0.2, 1) * texture(rng, radius)
        fibres = np.cos(2 * np.pi * waves / (radius * spread(rng, 0.6, 2.5)))
    else:
        straight = texture(rng, (radius * spread(rng, 0.08, 0.3), radius * spread(rng, 1, 4)))
        bent = np.indices(relief.shape) + [radius * texture(rng, 3 * radius) for _ in range(2)]
        fibres = ndimage.map_coordinates(straight, bent, order=1, mode="grid-wrap")
    return fibres * ramp(texture(rng, 4 * radius) + rng.uniform(0, 2))


def whole_cells(rng: np.random.Generator, radius: float) -> Drawing:
    """A culture that was fixed and stained."""
    phase, _, labels = living.culture(rng, radius)
    density = phase / max(np.quantile(phase, 0.995), 1e-3)
    return Drawing(phase * rng.uniform(0.1, 0.8), spread(rng, 0.15, 1) * density.clip(0) ** rng.uniform(0.5, 1), labels)

"""Drawings of unstained specimens: cultured cells, and beads, yeasts and rods."""

import numpy as np

from napari_fpm.training.cells.canvas import SIDE, Drawing, blank, blur, debris, ramp, sometimes, spots, spread, texture
from napari_fpm.training.cells.outlines import Cell, Shape, outlined, place


def culture(rng: np.random.Generator, radius: float) -> Drawing:
    """From rounded up to spread thin, alone, in colonies or as a sheet."""
    sheet = rng.random() < 0.3
    flatness, variety = rng.random(), rng.uniform(0.05, 0.2 if sheet else 0.36)
    shapes = _cultured_shapes(rng, radius, 2.5 if sheet else spread(rng, 0.12, 0.9), flatness, variety, sheet)
    spacing = rng.uniform(0.55, 0.72) if sheet else rng.uniform(0.62, 1.1)
    placed = place(rng, shapes, spacing, 0.8 if sheet else rng.choice([0.2, 0.6, 0.8, 0.92]))
    if sheet and rng.random() < 0.7:
        bare = _bare_glass(rng, radius)
        placed = [one for one in placed if not bare[int(one[1].imag) % SIDE, int(one[1].real) % SIDE]]
    overlap = sometimes(rng, 0.8, 0, 0.25)
    cells, labels = outlined(rng, placed, overlap, rng.uniform(0, 0.18 + 0.2 * flatness))
    return Drawing(*_filled(rng, cells, labels, radius, flatness, overlap), labels)


def _cultured_shapes(
    rng: np.random.Generator, radius: float, cover: float, flatness: float, variety: float, sheet: bool
) -> list[Shape]:
    long = sometimes(rng, 0.4 if sheet else 0.7, 0.05, 0.75) + 0.1
    lobes, points = rng.uniform(0.01, 0.09 + 0.2 * flatness), sometimes(rng, 0.7, 0.1, 0.6 + flatness)
    rounded, blebs = sometimes(rng, 0.65, 0.02, 0.12 if sheet else 0.4), sometimes(rng, 0.7, 0, 0.07)
    shapes = []
    for _ in range(1 + int(cover * SIDE**2 / (np.pi * radius**2))):
        size = radius * np.exp(np.clip(rng.normal(0, variety), -0.7, 0.8))
        if rng.random() < rounded:  # as for mitosis
            size *= (1 - 0.45 * flatness) * rng.uniform(0.75, 1) * (radius / size) ** 0.5
            shapes.append(Shape(size, rng.uniform(1, 1.12), 0.02, 0, rng.uniform(0, 0.05), rng.uniform(1.2, 1.8)))
        else:
            shapes.append(Shape(size, 1 + min(abs(rng.normal(0, long)), 1.2), lobes, points * rng.random(), blebs))
    return shapes


def _bare_glass(rng: np.random.Generator, radius: float) -> np.ndarray:
    """A wound across a sheet, or holes in it."""
    relief = texture(rng, radius * rng.uniform(1.5, 5))
    if rng.random() < 0.5:
        return relief > rng.uniform(0, 1.5)
    across = np.tensordot(np.cos(rng.uniform(0, 7) + np.array([0, np.pi / 2])), np.indices(relief.shape) - SIDE / 2, 1)
    return abs(across - rng.normal(0, SIDE / 6) + rng.random() * radius * relief) < radius * rng.uniform(0.6, 4)


def _filled(
    rng: np.random.Generator, cells: list[Cell], labels: np.ndarray, radius: float, flatness: float, overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    """The phase and the absorbance."""
    height = spread(rng, 1.3, 6) * (1 - 0.6 * flatness) * (spread(rng, 0.08, 1) if rng.random() < 0.15 else 1)
    # Cells that lie over each other add up, with a power of 1, and those that press on each other do not.
    power, unevenness = rng.choice([1, 1.5, 3, 8]), rng.uniform(0.05, 0.3)
    steepness = spread(rng, 0.45, 1.3 if rng.random() < 0.85 else 2.8)
    margin, core = spread(rng, 0.06, 0.45), rng.uniform(0.3, 0.75)
    nuclear, size = sometimes(rng, 0.7, -0.4, 0.3), rng.uniform(0.42, 0.7) * (1 - 0.45 * flatness)
    nucleoli, ruffles = sometimes(rng, 0.6, 0.05, 0.5), sometimes(rng, 0.4, 0.05, 0.5) * flatness
    hump, wander = ramp(np.array(1.6 * flatness - 0.25)), rng.uniform(0.03, 0.15 + 0.2 * flatness)
    summed, cytoplasm, rims = blank(), blank(), blank()
    for cell in cells:
        depth, shape = cell.depth(), cell.shape
        if shape.firmness > 1:
            body = (depth * (2 - depth)) ** rng.uniform(0.5, 0.9) * (1.2 + 1.5 * flatness) * rng.uniform(0.8, 1.3)
            grainy = depth
        else:
            middle = cell.point[np.unravel_index((depth - 0.5 * cell.reach).argmax(), depth.shape)]
            middle += complex(*rng.normal(0, wander, 2))
            offset = cell.point - middle
            squeeze = shape.stretch ** rng.uniform(0.3, 0.9)
            nucleus = (offset.real * squeeze + 1j * offset.imag / squeeze) / (size * rng.uniform(0.8, 1.2))
            within = ramp((1 - abs(nucleus)) * rng.uniform(3, 12)) * ramp(5 * depth)
            mound = np.exp(-((abs(offset) / (core * rng.uniform(0.8, 1.25))) ** rng.uniform(1.5, 3.5)))
            for _ in range(rng.poisson(0.6)):  # organelles gather beside the nucleus
                beside = offset - complex(*rng.normal(0, 0.3, 2))
                mound += rng.uniform(0.1, 0.5) * np.exp(-((abs(beside) / rng.uniform(0.15, 0.4)) ** 2))
            thin = margin * rng.uniform(0.6, 1.4) * ramp(depth * spread(rng, 3, 20)) ** 0.7 * (0.6 + 0.8 * depth)
            flat = thin + (1 - margin) * mound * ramp(depth * rng.uniform(1.5, 4)) ** 0.7
            body = (1 - hump) * (depth * (2 - depth)) ** (steepness * rng.uniform(0.85, 1.2)) + hump * flat
            body *= 1 + nuclear * rng.uniform(0.3, 1.3) * within
            for _ in range(rng.integers(1, 4) if nucleoli else 0):
                dot = abs(nucleus - complex(*rng.normal(0, 0.3, 2))) / rng.uniform(0.13, 0.3)
                body += nucleoli * rng.uniform(0.4, 1) * np.exp(-(dot**2)) * within
            grainy = ramp(4 * depth) * (1 - 0.9 * within) * (np.exp(-((abs(offset) / (1.5 * core)) ** 2)) + 0.08)
            rims[cell.near] += np.exp(-(((depth - 0.1) / 0.09) ** 2)) * cell.inside
        scale = np.exp(rng.normal(0, unevenness)) * (radius / shape.radius) ** 0.6
        summed[cell.near] += (scale * body.clip(0) * cell.inside) ** power
        cytoplasm[cell.near] = np.maximum(cytoplasm[cell.near], grainy * cell.inside)
    phase = summed ** (1 / power)
    if not overlap and rng.random() < 0.7:  # a sheet is thinner at its junctions, but not bare
        phase += rng.uniform(0.05, 0.6) * ramp(2 * blur((labels > 0).astype(np.float32), 0.15 * radius) - 1)
    phase = blur(phase, max(0.5, radius * rng.uniform(0, 0.05))).clip(0)
    if rng.random() < 0.88:
        for grain, most in (0.03, 0.05), (0.08, 0.07), (0.25, 0.1):
            mottle = rng.uniform(0, most) * texture(rng, radius * grain * spread(rng, 0.6, 1.6))
            phase += mottle * np.sqrt(phase) * ramp(8 * phase)
        for _ in range(rng.integers(3)):
            crowding = spread(rng, 0.02, 0.7) * cytoplasm * np.exp(0.8 * texture(rng, 0.4 * radius))
            grain = min(radius * spread(rng, 0.02, 0.08), rng.uniform(2, 4))
            phase += rng.choice([-0.5, 1, 1, 1, 1, 1]) * spread(rng, 0.08, 0.5) * spots(rng, crowding, grain)
    if ruffles:
        phase += ruffles * rims * (texture(rng, 0.25 * radius) - 0.4).clip(0, 1.5)
    phase = phase.clip(0) + sometimes(rng, 0.5, 0.2, 1) * debris(rng, radius)
    if rng.random() < 0.12:
        phase = np.maximum(phase, rng.uniform(0.05, 0.3) * _threads(rng, radius))
    dimming = sometimes(rng, 0.5, 0, 0.02) * height * ramp(phase * spread(rng, 1, 10))
    return height * phase, dimming + sometimes(rng, 0.2, 0.1, 0.8) * debris(rng, 1.5 * radius)


def _threads(rng: np.random.Generator, radius: float) -> np.ndarray:
    """Neurites, fibres and scratches, which belong to no cell."""
    reliefs = [texture(rng, radius * spread(rng, 1.5, 4)) for _ in range(2)]
    width = max(radius * spread(rng, 0.04, 0.12), 0.8)
    lines = [np.exp(-((relief / (np.hypot(*np.gradient(relief)) + 1e-6) / width) ** 2)) for relief in reliefs]
    return lines[0] * ramp(2 * reliefs[1] + 1) + lines[1] * ramp(2 * reliefs[0])


def particles(rng: np.random.Generator, radius: float) -> Drawing:
    """Smooth bodies of nearly one size: beads, yeasts and rods, or red cells in water."""
    kind = rng.choice(["beads", "yeasts", "rods", "discs"], p=[0.45, 0.25, 0.15, 0.15])
    variety = sometimes(rng, 0.5 if kind == "beads" else 1, 0, 0.3 if kind in ("beads", "yeasts") else 0.1)
    least, most = {"beads": (1, 1), "yeasts": (1, 1.25), "rods": (1.3, 2.1), "discs": (1, 1.12)}[kind]
    shapes = [
        Shape(radius * np.exp(rng.normal(0, variety)), rng.uniform(least, most), 0.0 if kind == "beads" else 0.02)
        for _ in range(1 + int(spread(rng, 0.03, 0.9) * SIDE**2 / (np.pi * radius**2)))
    ]
    placed = place(rng, shapes, rng.uniform(0.92, 1.08), rng.choice([0, 0.4, 0.85]), rng.choice([0, 0, 0, 1]))
    cells, labels = outlined(rng, placed, 0.1, 0)
    phase, pallor = blank(), rng.uniform(0.2, 0.8) if kind == "discs" else 0
    steepness = 0.5 if rng.random() < 0.55 else spread(rng, 0.3, 3.5)
    for cell in cells:
        dome = ramp(1 - cell.reach**2) ** steepness * (1 - pallor * np.exp(-3 * cell.reach**2))
        phase[cell.near] += dome * cell.inside * cell.shape.radius / radius
    if kind == "yeasts":
        phase *= 1 + rng.uniform(0, 0.15) * texture(rng, radius * rng.uniform(0.08, 0.3))
    phase += sometimes(rng, 0.3, 0.1, 0.6) * debris(rng, radius)
    return Drawing(spread(rng, 0.5, 10) * phase, sometimes(rng, 0.3, 0, 0.4) * phase, labels)

"""Where cells lie, and the outline that each has among its neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_fpm.training.cells.canvas import SHAPE, SIDE, ramp, spread, texture

ANGLES = np.linspace(-np.pi, np.pi, 256)
MOST_CELLS = 500


@dataclass(frozen=True)
class Shape:
    """Of a cell that nothing touches."""

    radius: float
    stretch: float = 1.0  # its length is this many radii, and its width the inverse
    lobes: float = 0.0
    points: float = 0.0  # the length of its pointed processes, in radii
    blebs: float = 0.0
    firmness: float = 1.0  # a firm cell keeps its outline, and its neighbours give way


@dataclass(frozen=True)
class Cell:
    shape: Shape
    near: tuple[slice, ...]  # its surroundings on the canvas, which the arrays cover
    point: np.ndarray  # x + iy along its own axes, where 1 is the rim of its ellipse
    reach: np.ndarray  # 0 at its centre, and 1 on the outline that it would have alone
    inside: np.ndarray

    def depth(self) -> np.ndarray:
        """From 0 on its outline to 1 at its innermost point, without the ridges of a distance."""
        distance = ndimage.distance_transform_edt(self.inside).astype(np.float32)
        rounded = ndimage.gaussian_filter(distance, 0.22 * distance.max(), truncate=2.5)
        distance = distance + ramp(2.5 * distance / distance.max()) * (rounded - distance)
        return (distance - 0.4).clip(0) / max(distance.max() - 0.4, 0.1)


def place(
    rng: np.random.Generator, shapes: list[Shape], spacing: float, social: float, chain: float | None = None
) -> list[tuple[Shape, complex, complex]]:
    """Each shape that finds room, with its centre and direction.

    `spacing` is 1 where neighbours just touch. `social` is the share that settle beside another cell. With a
    `chain`, they follow the last cell at that spacing.
    """
    count, heading = 0, np.exp(2j * np.pi * rng.random())
    centres, turns = np.zeros((2, len(shapes)), complex)
    radii, stretches = np.zeros((2, len(shapes)))
    placed, aligned = [], rng.choice([0.3, 3])

    def extent(radius: np.ndarray | float, stretch: np.ndarray | float, way: np.ndarray) -> np.ndarray:
        return radius * (abs(way) + 1e-9) / (np.hypot(way.real / stretch, way.imag * stretch) + 1e-9)

    for shape in shapes:
        turn, spacings = np.exp(2j * np.pi * rng.random()), np.full(count, spacing)
        if count and rng.random() < social:
            ways = np.exp(2j * np.pi * rng.random(12))
            beside = rng.integers(count, size=len(ways))
            if chain:
                heading *= np.exp(1j * rng.normal(0, 0.5))
                ways[0], beside[0], turn = heading, count - 1, 1j * heading
                spacings[-4:] = chain
            elif rng.random() < 0.7:
                turn = turns[beside[0]] * np.exp(1j * rng.normal(0, aligned))
            gaps = extent(radii[beside], stretches[beside], ways / turns[beside])
            gaps = gaps + extent(shape.radius, shape.stretch, ways / turn)
            tries = centres[beside] + ways * gaps * spacings[beside] * rng.uniform(0.95, 1.4 if chain else 1.2)
        else:
            tries = rng.uniform(-0.03, 1.03, (6, 2)) @ [SIDE, SIDE * 1j] if count else np.array([SIDE * (0.5 + 0.5j)])
        apart = tries[:, None] - centres[:count]
        needed = extent(radii[:count], stretches[:count], apart / turns[:count])
        needed = needed + extent(shape.radius, shape.stretch, apart / turn)
        on_canvas = np.maximum(abs(tries.real - SIDE / 2), abs(tries.imag - SIDE / 2)) < SIDE / 2 + shape.radius / 2
        free = (abs(apart) >= 0.94 * spacings * needed).all(1) & on_canvas
        if free.any() and count < MOST_CELLS:
            centres[count], turns[count] = tries[free.argmax()], turn
            radii[count], stretches[count] = shape.radius, shape.stretch
            placed.append((shape, complex(centres[count]), turn))
            count += 1
    return placed


def outlined(
    rng: np.random.Generator, placed: list[tuple[Shape, complex, complex]], overlap: float, wiggle: float
) -> tuple[list[Cell], np.ndarray]:
    """The cells and their labels. Neighbours meet half-way, and run on over each other by `overlap` of a radius."""
    if not placed:
        return [], np.zeros(SHAPE, np.int32)
    radius = float(np.median([shape.radius for shape, _, _ in placed]))
    grain = radius * spread(rng, 0.25, 0.8)
    plane = np.arange(SIDE) + 1j * np.arange(SIDE)[:, None]
    plane = (plane + wiggle * grain * (texture(rng, grain) + 1j * texture(rng, grain))).astype(np.complex64)
    nearest, labels, alone = np.full(SHAPE, np.inf, np.float32), np.zeros(SHAPE, np.int32), []
    for shape, near, point, reach in _alone(rng, placed, plane):
        claim = np.where(reach < 1, reach / shape.firmness, np.inf)
        alone.append((shape, near, point, reach, claim))
        labels[near][claim < nearest[near]] = len(alone)
        nearest[near] = np.minimum(nearest[near], claim)
    cells = []
    for number, (shape, near, point, reach, claim) in enumerate(alone, 1):
        own = labels[near] == number
        pieces = ndimage.label(own)[0]
        body = own & (pieces == np.bincount(pieces[own], minlength=1).argmax())
        labels[near][own & ~body] = 0
        if body.any():
            pieces = ndimage.label((reach < 1) & (claim <= nearest[near] + 2 * overlap))[0]
            cells.append(Cell(shape, near, point, reach, pieces == pieces[body][0]))
    return cells, labels


def _alone(
    rng: np.random.Generator, placed: list[tuple[Shape, complex, complex]], plane: np.ndarray
) -> Iterator[tuple[Shape, tuple[slice, ...], np.ndarray, np.ndarray]]:
    for shape, centre, turn in placed:
        rim, bend = _rim(rng, shape), rng.normal(0, 0.12) * min(shape.stretch - 1, 1.5)
        corners = rim * (np.cos(ANGLES) * shape.stretch + 1j * np.sin(ANGLES) / shape.stretch) * shape.radius * turn
        spare = (0.25 + abs(bend)) * shape.radius + 3
        near = tuple(
            slice(int(np.clip(at.min() - spare, 0, SIDE)), int(np.clip(at.max() + spare, 0, SIDE)))
            for at in ((centre + corners).imag, (centre + corners).real)
        )
        if plane[near].size > 4:
            point = (plane[near] - centre) * complex(1 / (turn * shape.radius))
            along, across = point.real / float(shape.stretch), point.imag * float(shape.stretch)
            point = along + 1j * (across + float(bend * shape.stretch) * along**2)
            reach = abs(point) / np.interp(np.angle(point), ANGLES, rim).astype(np.float32)
            reach[[0, -1]] += [[near[0].start > 0], [near[0].stop < SIDE]]  # so that its patch closes its outline
            reach[:, [0, -1]] += [near[1].start > 0, near[1].stop < SIDE]
            yield shape, near, point, reach


def _rim(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """The radius at each of ANGLES, as a share of the ellipse's."""
    orders = np.arange(2, 20)[:, None]
    sizes = np.where(orders < 6, 2 * shape.lobes / orders, shape.blebs / 3) * rng.normal(size=orders.shape)
    rim = np.exp((sizes * np.cos(orders * ANGLES + rng.uniform(0, 7, orders.shape))).sum(0))
    count = rng.integers(2, 4 if shape.stretch > 1.5 else 7)
    places = rng.normal(0, 0.25, (count, 1)) + np.arange(count)[:, None] * 2 * np.pi / count
    away = abs(np.angle(np.exp(1j * (ANGLES - places)))) / rng.uniform(0.08, 0.4, (count, 1))
    tips = (shape.points * rng.uniform(0.1, 1, (count, 1)) * np.exp(-away)).max(0)
    return rim * (1 + tips) / (1 + tips.mean())

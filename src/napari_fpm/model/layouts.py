"""Where the LEDs of a regular board lie, and the order in which they are lit."""

from collections.abc import Sequence

import numpy as np

SIDES = {"left": (-1, 0), "right": (1, 0), "top": (0, -1), "bottom": (0, 1)}


def grid(rows: int, columns: int, order: str, disc_diameter: float | None = None) -> np.ndarray:
    """(LED, xy) in pitches from the board's centre, which falls between LEDs on an even side."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    if order == "snake":
        column = np.where(row % 2, columns - 1 - column, column)
    elif order == "spiral":
        lit = np.argsort(_spiral_rank(column - (columns - 1) // 2, row - (rows - 1) // 2))
        row, column = row[lit], column[lit]
    points = np.c_[column - (columns - 1) / 2, row - (rows - 1) / 2]
    return points if disc_diameter is None else points[np.hypot(*points.T) < disc_diameter / 2]


def _spiral_rank(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Place of each point on the square spiral (0,0), (1,0), (1,1), (0,1), (-1,1), ..."""
    ring = np.maximum(abs(x), abs(y))
    along = np.select([y == -ring, x == -ring, y == ring], [7 * ring + x, 5 * ring - y, 3 * ring - x], ring + y)
    return (2 * ring - 1) ** 2 + along


def rings(counts: Sequence[int], radii: Sequence[float], start_deg: Sequence[float]) -> np.ndarray:
    """(LED, xy), each ring running from +x towards +y."""
    points = np.concatenate(
        [
            radius * np.exp(1j * (np.deg2rad(start) + 2 * np.pi * np.arange(count) / count))
            for count, radius, start in zip(counts, radii, start_deg, strict=True)
        ]
    )
    return np.c_[points.real, points.imag]


def annulus(inner: float, outer: float, pitch: float | None) -> np.ndarray:
    """(LED, xy) of a square board between two radii or, without a pitch, points that stand in for an even source."""
    if pitch:
        side = 2 * int(outer / pitch) + 1
        points = pitch * grid(side, side, "raster")
        return points[(np.hypot(*points.T) >= inner) & (np.hypot(*points.T) <= outer)]
    # Rings of equal area and count. They crowd towards the edge, which slow phase depends on.
    count = int(np.clip(np.ceil(10 * (1 - inner / outer)), 2, 5))
    radii = np.sqrt(inner**2 + (outer**2 - inner**2) * (np.arange(count) + 0.5) / count)
    each = 4 * round(16 / count)
    return rings([each] * count, radii.tolist(), ((np.arange(count) % 2 / 2 + 0.25) * 360 / each).tolist())


def board_from_angles(na: np.ndarray, height_mm: float, slide_mm: float, slide_index: float) -> np.ndarray:
    """(LED, xyz) of the flat board that lights the field's centre from these angles."""
    squared = (na**2).sum(-1, keepdims=True)
    reach = height_mm / np.sqrt(1 - squared) + slide_mm / np.sqrt(slide_index**2 - squared)
    return np.c_[-na * reach, np.full(len(na), height_mm)]

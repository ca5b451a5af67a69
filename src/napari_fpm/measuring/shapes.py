"""Each label's size, place and shape, from the labels alone.

All are made of sums and of convex hulls, which blocks can pool, so no figure depends on where the blocks part.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_fpm.core.region import Region
from napari_fpm.measuring.spans import Spans

PIXEL_VARIANCE = 1 / 12  # of a unit square, along either side
NEIGHBOURS = (0, 1), (1, 0), (1, 1), (1, -1)  # rows and columns to the next pixel, in four directions
Points = tuple[np.ndarray, np.ndarray, np.ndarray]  # labels, rows and columns


@dataclass(frozen=True)
class Shapes:
    """One entry for each label, in rising order. Lengths are in pixels."""

    label: np.ndarray
    area: np.ndarray
    centre: np.ndarray  # (yx, label)
    direction: np.ndarray  # (yx, label): a unit vector along the long axis
    variance: np.ndarray  # (2, label): along the long axis, and across it
    perimeter: np.ndarray
    convex_area: np.ndarray  # the pixels whose centres lie in the convex hull of the label's
    touches_edge: np.ndarray

    @property
    def elongation(self) -> np.ndarray:
        return np.sqrt(self.variance[0] / self.variance[1])

    @property
    def circularity(self) -> np.ndarray:
        return np.minimum(4 * np.pi * self.area / self.perimeter**2, 1)

    @property
    def solidity(self) -> np.ndarray:
        return self.area / self.convex_area


def shapes_of(blocks: Iterable[tuple[Region, np.ndarray]], shape: tuple[int, int]) -> Shapes:
    """The blocks of labels tile a picture of this shape, in raster order."""
    totals, left_sides, right_sides = [], [], []
    rim = Spans.of(np.zeros((1, 1)), Region(0, 0, 1, 1))  # along the lower and right sides of earlier blocks
    for block, labels in blocks:
        spans, rim = Spans.of(labels, block), rim.where(rim.row >= block.top - 1)
        near = rim.where(rim.reach(Region(block.top - 1, block.left - 1, block.height + 1, block.width + 2)))
        totals.append(_totals(spans, near, shape))
        left_sides.append(_envelope((spans.label, spans.row, -spans.first)))
        right_sides.append(_envelope((spans.label, spans.row, spans.last)))
        at_rim = (spans.row == block.top + block.height - 1) | (spans.last == block.left + block.width - 1)
        rim = rim.followed_by(spans.where(at_rim))
    label, (area, y, x, yy, xx, xy, at_edge, pairs) = _by_label(*_joined(totals))
    y, x = y / area, x / area
    yy, xx, xy = yy / area - y**2, xx / area - x**2, xy / area - y * x
    angle, gap = np.arctan2(2 * xy, xx - yy) / 2, np.hypot((xx - yy) / 2, xy)
    return Shapes(
        label=label,
        area=area,
        centre=np.array([y, x]),
        direction=np.array([np.sin(angle), np.cos(angle)]),
        variance=(xx + yy) / 2 + np.array([gap, -gap]) + PIXEL_VARIANCE,
        # Crofton's formula: a line of pixels crosses the outline twice for each pixel that lacks its next neighbour.
        perimeter=np.pi / 4 * (area * sum(1 / np.hypot(*step) for step in NEIGHBOURS) - pairs),
        convex_area=_half_hull(_joined(left_sides)) + _half_hull(_joined(right_sides)),
        touches_edge=at_edge > 0,
    )


def _totals(spans: Spans, near: Spans, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """What these spans add to each label's sums. Those `near` were counted earlier, but may be their neighbours."""
    count, y, x = spans.length.astype(float), spans.row, (spans.first + spans.last) / 2
    at_edge = (y == 0) | (y == shape[0] - 1) | (spans.first == 0) | (spans.last == shape[1] - 1)
    moments = count * np.array([np.ones(len(y)), y, x, y * y, x * x + (count**2 - 1) / 12, x * y, at_edge])
    both = near.followed_by(spans)
    pairs = _neighbours(both, shape)
    pairs[: len(near.label)] -= _neighbours(near, shape)
    return _by_label(both.label, [*np.pad(moments, [(0, 0), (len(near.label), 0)]), pairs])


def _neighbours(spans: Spans, shape: tuple[int, int]) -> np.ndarray:
    """For each span, how many next neighbours of its pixels have its label, each divided by its distance."""
    if not len(spans.label):
        return np.zeros(0)
    # All rows of all labels on one line, with gaps between them.
    height, width = shape[0] + 1, shape[1] + 1
    starts = (np.unique(spans.label, return_inverse=True)[1] * height + spans.row) * width + spans.first
    order = np.argsort(starts)
    ordered, starts = spans.where(order), starts[order]
    offsets, counts = ordered.offsets, np.zeros(len(starts))

    def covered_before(places: np.ndarray) -> np.ndarray:
        at = np.searchsorted(starts, places, "right") - 1
        return offsets[at] + np.minimum(places - starts[at], ordered.length[at])

    for down, across in NEIGHBOURS:
        moved = starts + down * width + across
        counts[order] += (covered_before(moved + ordered.length) - covered_before(moved)) / np.hypot(down, across)
    return counts


def _envelope(points: Sequence[np.ndarray]) -> Points:
    """The corners on the right side of each label's convex hull, by label and then by row."""
    order = np.lexsort(points[::-1])
    label, row, column = (part[order] for part in points)
    kept = np.ones(len(label), bool)
    kept[:-1] = (label[:-1] != label[1:]) | (row[:-1] != row[1:])
    while True:
        label, row, column = label[kept], row[kept], column[kept]
        down, across, kept = np.diff(row), np.diff(column), np.ones(len(label), bool)
        kept[1:-1] = (label[:-2] != label[2:]) | (across[:-1] * down[1:] > across[1:] * down[:-1])
        if kept.all():
            return label, row, column


def _half_hull(points: Sequence[np.ndarray]) -> np.ndarray:
    """For each label, the pixels from column 0 to its hull's right side, with half of column 0 (Pick's theorem)."""
    label, row, column = _envelope(points)
    down, across, counts = np.diff(row), np.diff(column), column + 0.5
    along_edge = down * column[:-1] + (across * down + across + np.gcd(across, down)) / 2
    counts[1:] = np.where(label[1:] == label[:-1], along_edge, counts[1:])
    return _by_label(label, [counts])[1][0]


def _by_label(labels: np.ndarray, terms: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each label once, and its (term, label) sums."""
    found, owner = np.unique(labels, return_inverse=True)
    return found, np.array([np.bincount(owner, term, len(found)) for term in terms], float)


def _joined(parts: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(part, -1) for part in zip(*parts, strict=True)]

"""Labels as polygons along the pixels' edges, traced a block at a time.

Each block gives the corners of its outlines. A label's corners are joined once its last block has been seen.
Along a row or a column they pair off in order, and a ring follows rows and columns by turns.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product

import numpy as np
from skimage.measure import points_in_poly

from napari_fpm.core.region import Region

Point = tuple[int, int]  # x and y, from the top left corner of the first pixel
Ring = list[Point]  # closed: the last point is the first
Polygon = list[Ring]  # the outer ring, then the holes
# y and x are doubled, and are odd where the label lies below the corner or to its right.
CORNER = np.dtype([("label", "u8"), ("y", "i4"), ("x", "i4")])


def traced(read: Callable[[Region], np.ndarray], blocks: Sequence[Region]) -> Iterator[tuple[int, list[Polygon]]]:
    """Each label with its parts. `blocks` cover the picture in raster order."""
    whole = Region(0, 0, blocks[-1].top + blocks[-1].height, blocks[-1].left + blocks[-1].width)
    last_block: dict[int, int] = {}
    for number, block in enumerate(blocks[1:], 1):
        last_block |= dict.fromkeys(np.unique(_corners(read, block, whole)["label"]).tolist(), number)
    waiting: dict[int, list[np.ndarray]] = {}
    for number, block in enumerate(blocks):
        corners = _corners(read, block, whole)
        corners = corners[np.argsort(corners["label"])]
        labels, starts = np.unique(corners["label"], return_index=True)
        for label, own in zip(labels.tolist(), np.split(corners, starts[1:]), strict=False):
            waiting.setdefault(label, []).append(own)
            if last_block.get(label, 0) == number:
                yield label, _polygons(_rings(np.concatenate(waiting.pop(label))))


def _corners(read: Callable[[Region], np.ndarray], block: Region, whole: Region) -> np.ndarray:
    """Those that the block's pixels have. Two pixels that meet only at a corner each have their own."""
    around = Region(block.top - 1, block.left - 1, block.height + 2, block.width + 2)
    inside = around.intersection(whole) or block
    found = read(inside)
    labels = np.zeros(around.shape, found.dtype)
    labels[inside.within(around).slices] = found
    own, parts = labels[1:-1, 1:-1], []

    def shared_with(down: int, across: int) -> np.ndarray:
        return own == labels[Region(1 + down, 1 + across, *block.shape).slices]

    for down, across in product((-1, 1), repeat=2):
        vertical, horizontal = shared_with(down, 0), shared_with(0, across)
        is_convex, is_concave = ~(vertical | horizontal), vertical & horizontal & ~shared_with(down, across)
        rows, columns = np.nonzero((is_convex | is_concave) & (own > 0))
        part = np.empty(len(rows), CORNER)
        part["label"] = own[rows, columns]
        part["y"] = 2 * (block.top + rows) + (2 if down > 0 else 1)
        part["x"] = 2 * (block.left + columns) + (2 if across > 0 else 1)
        parts.append(part)
    return np.concatenate(parts)


def _rings(corners: np.ndarray) -> Iterator[Ring]:
    """Outer ones run clockwise on a screen, and holes the other way."""
    y, x = corners["y"], corners["x"]
    by_row, by_column = np.lexsort((x, y)), np.lexsort((y, x))
    along_row, along_column = (order[np.argsort(order) ^ 1].tolist() for order in (by_row, by_column))
    points, seen = list(zip((x // 2).tolist(), (y // 2).tolist(), strict=True)), set[int]()
    left_ends = by_row[::2]
    for at in left_ends[y[left_ends] % 2 == 1].tolist():  # of the edges that have the label below them
        path = []
        while at not in seen:
            seen.add(at)
            path += [points[at], points[along_row[at]]]
            at = along_column[along_row[at]]
        yield from _loops(path)


def _loops(path: list[Point]) -> Iterator[Ring]:
    """A ring that touches itself is not a valid polygon, so it is cut there."""
    places: dict[Point, int] = {}
    kept: list[Point] = []
    for point in path + path[:1]:
        if point in places:
            loop = kept[places[point] :]
            yield [*loop, point]
            del kept[places[point] :]
            for passed in loop:
                del places[passed]
        places[point] = len(kept)
        kept.append(point)


def _polygons(rings: Iterator[Ring]) -> list[Polygon]:
    """A hole belongs to the smallest outer ring that is larger than it and surrounds it."""
    sized = sorted(((_area(ring), ring) for ring in rings), reverse=True)
    outers, holes = [one for one in sized if one[0] > 0], [one for one in sized if one[0] < 0]
    owners = np.zeros(len(holes), int)
    if holes:
        inner, areas = np.array([min(ring) for _, ring in holes]) + 0.5, np.array([-area for area, _ in holes])
        for number, (area, ring) in enumerate(outers[1:], 1):
            (near,) = np.nonzero((areas < area) & ((inner > np.min(ring, 0)) & (inner < np.max(ring, 0))).all(1))
            owners[near[points_in_poly(inner[near], ring)]] = number
    polygons = [[ring] for _, ring in outers]
    for (_, ring), owner in zip(holes, owners, strict=True):
        polygons[owner].append(ring)
    return polygons


def _area(ring: Ring) -> int:
    """Negative for a hole."""
    return sum(x * (next_y - y) for (x, y), (_, next_y) in pairwise(ring))

"""A mask, where all cells share one value, as labels."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import ndimage, sparse

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.measuring.labels import blank_labels, label_axes, label_blocks, label_reader
from napari_fpm.model.result import Plane, Result
from napari_fpm.progress import Progress, report

# Labels of one value may be those of a lone cell, in up to this many pieces. True and white are likelier a mask.
MOST_PIECES, PIECES_BY_VALUE = 3, {1: 1, 255: 0, 65535: 0}
MASK = "The labels are a mask, so each separate object in it was taken as a cell. Cells that touch are not parted."


def numbered(labels: Any, result: Result) -> Any:
    """A mask with a number for each object, which no two planes share. Any other labels are returned as they are.

    Pixels that meet at a corner belong together, as in ImageJ.
    """
    read, axes = label_reader(labels, result.layout), label_axes(labels, result.layout)
    if result.record.holds_slices:
        axes.pop("z", None)
    fields = [{"t": "time", "z": "depth"}[axis] for axis in axes]
    planes = {steps: Plane(**dict(zip(fields, steps, strict=True))) for steps in np.ndindex(*axes.values())}
    white = _mask_value(part for plane in planes.values() for _, part in label_blocks(read, result, plane))
    if not white:
        return labels
    shape = result.levels[0].shape[-2:]
    objects = {steps: _objects(label_blocks(read, result, plane), shape[1]) for steps, plane in planes.items()}
    if max(numbers.max() for numbers in objects.values()) <= PIECES_BY_VALUE.get(white, MOST_PIECES):
        return labels  # those of a single cell
    apart, count = blank_labels((*axes.values(), *shape)), 0
    for steps, numbers in objects.items():
        count, numbers = count + numbers.max(), np.where(numbers, numbers + count, 0)
        for block, pieces, _ in _pieces(label_blocks(read, result, planes[steps])):
            apart[*steps, *block.slices] = numbers[pieces]
    return apart


def _mask_value(blocks: Iterable[np.ndarray]) -> int:
    """0 unless they are a mask."""
    values: set[int] = set()
    for labels in blocks:
        lowest, highest = int(labels.min()), int(labels.max())
        values |= {lowest, highest}
        if len(values) > 2 or ((labels != lowest) & (labels != highest)).any():
            return 0
    if len(values) == 2 and 0 not in values:
        raise FpmError(
            "The labels hold only the values {} and {}, as a map of two classes does. ".format(*sorted(values))
            + "Set the background to 0, and each separate object is taken as a cell."
        )
    return max(values)


def _pieces(blocks: Iterable[tuple[Region, np.ndarray]]) -> Iterator[tuple[Region, np.ndarray, int]]:
    """Each block's objects, numbered on from those of the blocks before, and their count so far."""
    count = 0
    for block, mask in blocks:
        report(Progress("Numbering the mask's objects"))
        pieces, found = ndimage.label(mask != 0, np.ones((3, 3)))
        np.add(pieces, count, out=pieces, where=pieces != 0)
        count += found
        yield block, pieces, count


def _objects(blocks: Iterable[tuple[Region, np.ndarray]], width: int) -> np.ndarray:
    """For the background and each piece, the number of its whole object."""
    links, count = [np.zeros((2, 0), int)], 0
    above, top, bottom = np.zeros((3, width), int)
    left = np.zeros(0, int)
    for block, pieces, count in _pieces(blocks):  # noqa: B007 (the last count is the total)
        if block.left:
            links.append(_touching(left, pieces[:, 0]))
        left, top[block.slices[1]], bottom[block.slices[1]] = pieces[:, -1], pieces[0], pieces[-1]
        if block.left + block.width == width:
            links.append(_touching(above, top))
            above = bottom.copy()
    one, other = np.concatenate(links, 1)
    graph = sparse.coo_array((np.ones(len(one)), (one, other)), shape=(count + 1, count + 1))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def _touching(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(2, pair): the pieces that meet across a seam between these two lines of pixels."""
    pairs = np.concatenate([[one, other], [one[1:], other[:-1]], [one[:-1], other[1:]]], 1)
    return np.unique(pairs[:, pairs.all(0)], axis=1)

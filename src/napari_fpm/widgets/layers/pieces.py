"""Cells that the brush has left under one number, though they lie apart."""

import numpy as np
from napari.layers import Labels
from skimage.measure import label


def number_pieces(layer: Labels, least_px: float) -> int:
    """Give each piece of a label but its largest a new number, as one step to undo, and return how many there were.

    Crumbs under `least_px` stay with their cell. Pixels that meet at a corner belong together.
    """
    data, places, numbers = layer.data, [], []
    highest = int(data.max())
    for steps in np.ndindex(data.shape[:-2]):
        pieces = label(data[steps])
        areas = np.bincount(pieces.ravel())
        owners = np.zeros(len(areas), data.dtype)
        owners[pieces] = data[steps]
        taken = set()
        for piece in np.argsort(-areas[1:], kind="stable") + 1:
            if owners[piece] in taken and areas[piece] >= least_px:
                rows, columns = np.nonzero(pieces == piece)
                places.append(np.broadcast_arrays(*steps, rows, columns))
                numbers.append(np.full(len(rows), highest + len(places), data.dtype))
            taken.add(owners[piece])
    if places:
        layer.data_setitem(tuple(np.concatenate(places, axis=1)), np.concatenate(numbers))
    return len(places)

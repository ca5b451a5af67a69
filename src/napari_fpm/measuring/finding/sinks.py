"""From pixels that point at their cell's centre to a label for each cell."""

import numpy as np
from scipy import ndimage
from skimage import measure

DOUBLINGS = 4  # 16 jumps; most pixels arrive in two
FRAGMENT = 0.2  # of the area that a piece's own pixels give their cell
MOST_GROWTH_PX = 16


def labels_of(inside: np.ndarray, offset: np.ndarray, log_diameter: np.ndarray) -> np.ndarray:
    """Pixels whose jumps end together are one cell. Stray ones, and fragments, join the cell that they touch."""
    pixels = np.flatnonzero(inside)
    places = np.unravel_index(pixels, inside.shape) + offset.reshape(2, -1)[:, pixels]
    ends = np.arange(inside.size)
    ends[pixels] = np.ravel_multi_index(tuple(np.rint(places).astype(int)), inside.shape, "clip")
    for _ in range(DOUBLINGS):
        ends[pixels] = ends[ends[pixels]]
    sinks = np.zeros(inside.shape, bool)
    sinks.flat[ends[pixels]] = True
    labels = np.zeros(inside.shape, np.int32)
    labels.flat[pixels] = ndimage.label(ndimage.maximum_filter(sinks, 2), np.ones((3, 3)))[0].flat[ends[pixels]]

    pieces = measure.label(labels, connectivity=1)
    owner = pieces.flat[pixels]
    areas = np.bincount(owner, minlength=1)
    expected = np.pi / 4 * np.exp(2 * np.bincount(owner, log_diameter.flat[pixels], 1) / areas.clip(1))
    holds_sink = np.bincount(pieces[sinks], minlength=len(areas)) > 0
    labels = grown(np.where((holds_sink & (areas >= FRAGMENT * expected))[pieces], pieces, 0), inside)
    alone = inside & (labels == 0)
    return np.where(alone, ndimage.label(alone)[0] + len(areas), labels).astype(np.int32)


def grown(labels: np.ndarray, mask: np.ndarray, most_px: int = MOST_GROWTH_PX) -> np.ndarray:
    """Each label spread over the unlabelled pixels of the mask that lie next to it."""
    padded = np.pad(labels, 1)
    flat, waiting = padded.ravel(), np.flatnonzero(np.pad(mask & (labels == 0), 1))
    neighbours = np.array([[1], [-1], [padded.shape[1]], [-padded.shape[1]]])
    for _ in range(most_px):
        flat[waiting] = flat[waiting + neighbours].max(0)
        waiting = waiting[flat[waiting] == 0]
    return padded[1:-1, 1:-1]


def enlarged(labels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """On the pixels of `inside`, which cover the same area. Where cells meet, the four nearest labels vote."""
    if labels.shape == inside.shape:
        return labels * inside
    labels = np.where(labels, labels, ndimage.maximum_filter(labels, 3))
    places = [
        ((np.arange(fine) + 0.5) * coarse / fine - 0.5).clip(0, coarse - 1)
        for coarse, fine in zip(labels.shape, inside.shape, strict=True)
    ]
    rows, columns = ([np.floor(at).astype(int), np.ceil(at).astype(int)] for at in places)
    corners = np.array([labels[row][:, column] for row in rows for column in columns])
    found = corners[0] * inside
    y, x = np.nonzero(inside & (corners != corners[0]).any(0))
    down, across, near = places[0][y] % 1, places[1][x] % 1, corners[:, y, x]
    weights = np.array([row * column for row in (1 - down, down) for column in (1 - across, across)]) * (near > 0)
    found[y, x] = near[((near[:, None] == near) * weights).sum(1).argmax(0), np.arange(len(y))]
    return _without_crumbs(found)


def _without_crumbs(labels: np.ndarray) -> np.ndarray:
    """Resampling can cut a few pixels off a label. They join whichever cell they touch."""
    pieces = measure.label(labels, connectivity=1)
    areas, owners = np.bincount(pieces.ravel()), np.zeros(pieces.max() + 1, int)
    owners[pieces] = labels
    largest = np.zeros(labels.max() + 1, int)
    np.maximum.at(largest, owners, areas)
    return grown(labels * (areas == largest[owners])[pieces], labels > 0)

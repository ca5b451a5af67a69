"""A layer that fades the cells that are left out, and rings the chosen one.

It is painted from the pixels in sight, so a change costs the same for any number of cells. A colour map with an entry
for each cell would not, and would alter a layer that may be another plugin's.
"""

from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from scipy import ndimage

from napari_fpm.core.errors import FpmError
from napari_fpm.widgets.layers.lazy_level import LazyLevel
from napari_fpm.widgets.layers.placement import over, placing_of
from napari_fpm.widgets.layers.roles import Role, role_of

LEFT_OUT, RING = 1, 2
RING_COLOUR = "#ff30c0"
PALE, DARK = "#f0f0f0d0", "#383838d8"  # near the glass of an intensity, and of a phase
RING_SHARE = 1 / 200  # of the picture, so that it shows in a view of the whole


class Veil:
    def __init__(self, picture: Image, shapes: list[tuple[int, ...]]) -> None:
        """`shapes` are those of the labels' levels, in y and x."""
        self._labels: list[Any] = []
        self._last_read: dict[int, tuple[tuple[slice, slice], np.ndarray]] = {}  # by level
        self._left_out, self._chosen = np.empty(0, int), 0
        # napari reads the coarsest level only once, so that one is an array, painted in place.
        self._coarsest = np.zeros(shapes[-1], np.uint8)
        finer = [
            LazyLevel(partial(self._read, level), shape, np.dtype("u1")) for level, shape in enumerate(shapes[:-1])
        ]
        look = Role("veil", role_of(picture).owner).keywords()
        data = [*finer, self._coarsest] if finer else self._coarsest
        self.layer = Labels(data, name="chosen cells", opacity=1, **look, **over(placing_of(picture), 2))
        self.layer.editable = False
        self._ring_px, self._tint = max(2, round(RING_SHARE * max(shapes[-1]))), ""
        self.fade_to(PALE)

    def fade_to(self, tint: str) -> None:
        if tint != self._tint:
            self._tint, self.layer.colormap = tint, {None: "transparent", LEFT_OUT: tint, RING: RING_COLOUR}

    def cover(self, levels: list[Any]) -> None:
        """These (y, x) labels from now on."""
        self._labels, self._last_read = levels, {}

    def paint(self, left_out: np.ndarray, chosen: int = 0) -> None:
        self._left_out, self._chosen = left_out, chosen
        self._coarsest[:] = self._painted(len(self._labels) - 1, tuple(map(slice, self._coarsest.shape)))
        self.layer.refresh()

    def _read(self, level: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if not self._labels:
            return np.zeros((len(rows), len(columns)))
        window = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
        return self._painted(level, window)[rows - rows.min()][:, columns - columns.min()]

    def _painted(self, level: int, window: Any) -> np.ndarray:
        if level not in self._last_read or self._last_read[level][0] != window:
            part = self._labels[level][window]
            try:
                self._last_read[level] = window, np.asarray(part)
            except FpmError:  # Save has just replaced their file, and `cover` is about to bring the new ones
                return np.zeros(part.shape, np.uint8)
        labels = self._last_read[level][1]
        veil = np.where(np.isin(labels, self._left_out), np.uint8(LEFT_OUT), np.uint8(0))
        if self._chosen and (cell := labels == self._chosen).any():
            (box,) = ndimage.find_objects(cell.view(np.uint8))
            near = tuple(slice(max(part.start - self._ring_px, 0), part.stop + self._ring_px) for part in box)
            veil[near][ndimage.distance_transform_edt(~cell[near]) <= self._ring_px] = RING
            veil[near][cell[near]] = LEFT_OUT if self._chosen in self._left_out else 0
        return veil

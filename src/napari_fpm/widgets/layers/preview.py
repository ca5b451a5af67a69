"""Provisional layers that fill in as tiles are solved, in the same memory for a result of any size."""

from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_fpm.core.region import Region
from napari_fpm.exporting.eyepiece import GAMMA
from napari_fpm.io.pyramids import level_shapes
from napari_fpm.model.events import TilePreview
from napari_fpm.model.result import Layout
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.lazy_level import LazyLevel
from napari_fpm.widgets.layers.pictures import contrast
from napari_fpm.widgets.layers.placement import Placement
from napari_fpm.widgets.layers.results import PHASE_COLORMAP
from napari_fpm.widgets.layers.roles import PREVIEWS, Role

KEPT_SIDE_PX = 2048


class Sketch:
    """A picture kept whole at a coarse step, and in full detail around one point. NaN where nothing is painted."""

    def __init__(self, shapes: list[tuple[int, ...]], focus: tuple[float, float]) -> None:
        """`shapes` are those of a pyramid's levels."""
        height, width = shapes[0]
        self.step = -(-max(height, width) // KEPT_SIDE_PX)
        self.overview = np.full((-(-height // self.step), -(-width // self.step)), np.nan, np.float32)
        self.window = Region(0, 0, height, width).around(focus, (KEPT_SIDE_PX, KEPT_SIDE_PX))
        self.detail = np.full(self.window.shape, np.nan, np.float32)
        # napari reads the coarsest level only once, so that one is an array, painted in place.
        self.levels: list[Any] = [LazyLevel(partial(self.read, 2**n), shape) for n, shape in enumerate(shapes[:-1])]
        self.levels.append(np.full(shapes[-1], np.nan, np.float32))

    def paint(self, place: Region, picture: np.ndarray) -> None:
        for whole, step in (self.overview, self.step), (self.levels[-1], 2 ** (len(self.levels) - 1)):
            coarse = picture[-place.top % step :: step, -place.left % step :: step]
            whole[Region(-(-place.top // step), -(-place.left // step), *coarse.shape).slices] = coarse
        if part := place.intersection(self.window):
            self.detail[part.within(self.window).slices] = picture[part.within(place).slices]

    def read(self, level_step: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rows, columns = rows * level_step, columns * level_step
        picture = self.overview[rows // self.step][:, columns // self.step]
        rows, columns = rows - self.window.top, columns - self.window.left
        near = (rows >= 0) & (rows < self.window.height), (columns >= 0) & (columns < self.window.width)
        picture[np.ix_(*near)] = self.detail[rows[near[0]]][:, columns[near[1]]]
        return picture


class Preview:
    """Intensity and phase of whichever colour, time and depth is being solved."""

    def __init__(
        self,
        viewer: ViewerModel,
        acquisition: Acquisition,
        placement: Placement,
        layout: Layout,
        look_at: tuple[float, float],
    ) -> None:
        shapes = [shape[-2:] for shape in level_shapes(layout)]
        row, column = np.subtract(look_at, layout.region[:2]) * layout.upsampling
        self.layout, self._viewer, self._stale = layout, viewer, False
        self._first_tile: tuple[Any, Region] | None = None
        self._sketches = [Sketch(shapes, (row, column)) for _ in range(2)]
        self.layers = [
            Image(
                sketch.levels if shapes[1:] else sketch.levels[0],
                name=f"{acquisition.name} {view} (preview)",
                colormap=colormap,
                gamma=GAMMA if view == "intensity" else 1,
                contrast_limits=(0, 1),
                visible=view == "intensity",
                **Role(kind, acquisition).keywords(),
                **placement.keywords(layout.region, layout.upsampling),
            )
            for sketch, (kind, view), colormap in zip(
                self._sketches, PREVIEWS.items(), ("gray", PHASE_COLORMAP), strict=True
            )
        ]
        viewer.layers.extend(reversed(self.layers))

    def paint(self, tile: TilePreview, rough: bool = False) -> None:
        self._first_tile = None if rough else self._first_tile or (tile.plane, tile.place)
        for sketch, layer, picture in zip(self._sketches, self.layers, tile.image, strict=True):
            sketch.paint(tile.place, picture)
            if rough or self._first_tile == (tile.plane, tile.place):  # after that, the contrast is the user's
                layer.contrast_limits = contrast(picture[::2, ::2])
        self._stale = True

    def refresh(self) -> None:
        if self._stale:
            self._stale = False
            for layer in self.layers:
                layer.refresh()

    def remove(self) -> None:
        for layer in self.layers:
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)

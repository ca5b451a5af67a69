"""The comparison's hold on the viewer: a grid of its own layers, and the way back to what was there."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.utils import Colormap
from napari.utils.colormaps import ensure_colormap

from napari_fpm.comparison.lineup import Lineup
from napari_fpm.comparison.look import Line
from napari_fpm.comparison.pictures import Patch
from napari_fpm.widgets.compare.state.pyramid import layer_data, with_marks
from napari_fpm.widgets.compare.state.scenes import Cell, Limits
from napari_fpm.widgets.layers.camera import zoom_to
from napari_fpm.widgets.layers.placement import Placement

MARK_COLOUR = "#ff3030"
SPACING_PX = 4


class Stage:
    def __init__(self, viewer: ViewerModel, lineup: Lineup, placement: Placement) -> None:
        self.viewer, self.lineup, self.placement = viewer, lineup, placement
        self.images: list[Image] = []
        self._unmarked: list[Any] = []  # each image's data
        self._patch, self._is_map = Patch.over(lineup.region, lineup.upsampling), True
        self.limits: dict[str, Limits] = {}  # by scale, as the user left them
        self._cells: Sequence[Cell] = ()
        self._dragging: Callable[[Line], None] | None = None
        self._drawn: Callable[[Line], None] | None = None
        self._linking = False
        self._selection = list(viewer.layers.selection)
        self._visible = {layer: layer.visible for layer in viewer.layers}
        grid, bar, camera = viewer.canvas.grid, viewer.canvas.overlays.scale_bar, viewer.scene.camera
        borrowed: list[tuple[Any, dict[str, Any]]] = [
            (viewer.dims, {"ndisplay": 2, "order": tuple(range(viewer.dims.ndim))}),
            (grid, {"enabled": True, "stride": 1, "shape": (-1, -1), "spacing": SPACING_PX}),
            (bar, {"visible": True, "gridded": False}),
            (camera, {"center": camera.center, "zoom": camera.zoom, "angles": camera.angles}),
        ]
        self._before = [(model, {key: getattr(model, key) for key in values}) for model, values in borrowed]
        for layer in self._visible:
            _set_visible(layer, False)
        _assign(borrowed)

    def show(self, cells: Sequence[Cell], lines: Sequence[Line] = (), is_map: bool = True) -> None:
        """Without `is_map`, distances mean nothing, so there is no scale bar and no mark."""
        refit, self._cells, self._is_map = len(cells) != len(self._cells), cells, is_map
        self._unmarked = [layer_data(cell.paint, self._patch) for cell in cells]
        surplus, self.images = self.images[len(cells) :], self.images[: len(cells)]
        if surplus:
            self._remove(surplus)
        # napari would number a layer whose name is taken.
        taken = {layer.name for layer in self._visible}
        names = [cell.name + " " * (cell.name in taken) for cell in cells]
        for place, image in enumerate(self.images):
            if image.name in names and names.index(image.name) != place:
                image.name = "comparison"
        for place, cell in enumerate(cells):
            data = with_marks(self._unmarked[place], self._patch, lines if is_map else ())
            if place == len(self.images):
                self._add_image(data)
            image, self._linking = self.images[place], True
            image.data, image.colormap, image.name = data, _showing_marks(cell.colormap), names[place]
            image.colorbar.visible = all(other.scale != cell.scale for other in cells[:place])
            low, high = cell.limits
            self.limits[cell.scale] = low, high
            if list(image.contrast_limits) != [low, high]:
                image.contrast_limits_range = 2 * low - high, 2 * high - low
                image.contrast_limits = low, high
            self._linking = False
        self.viewer.canvas.overlays.scale_bar.visible = is_map
        if refit:
            self.viewer.layers.selection.active = self.images[len(cells) - 1]
            self.fit()

    def fit(self) -> None:
        zoom_to(self.viewer, self.images[0])

    def mark(self, lines: Sequence[Line]) -> None:
        """Draw these in every cell."""
        for image, data in zip(self.images, self._unmarked if self._is_map else (), strict=False):
            image.data = with_marks(data, self._patch, lines)

    def await_drag(self, drawn: Callable[[Line], None] | None, dragging: Callable[[Line], None] | None = None) -> None:
        """The next drag in any cell draws, instead of panning. None gives up waiting."""
        callbacks, self._drawn, self._dragging = self.viewer.mouse_drag_callbacks, drawn, dragging
        if self._on_drag in callbacks:
            callbacks.remove(self._on_drag)
        if drawn:
            callbacks.append(self._on_drag)
        self.viewer.scene.camera.mouse_pan = not drawn

    def leave(self) -> None:
        layers = self.viewer.layers
        self.await_drag(None)
        with layers.batched_update():
            self._remove(self.images)
            for layer, visible in self._visible.items():
                _set_visible(layer, visible)
        if len(self._before[0][1]["order"]) != self.viewer.dims.ndim:  # layers came or went meanwhile
            del self._before[0][1]["order"]
        layers.selection.clear()
        layers.selection.update(layer for layer in self._selection if layer in layers)
        _assign(self._before)

    def _remove(self, images: list[Image]) -> None:
        layers = self.viewer.layers
        with layers.batched_update():  # or napari would collect garbage and lay the grid out for every layer
            for image in images:
                if image in layers:
                    layers.remove(image)

    def _add_image(self, data: Any) -> None:
        keywords = self.placement.keywords(self.lineup.region, self.lineup.upsampling)
        image = Image(data, multiscale=isinstance(data, list), rgb=False, contrast_limits=(0, 1), **keywords)
        image.name_overlay.visible, image.name_overlay.color = True, "white"
        image.colorbar.size, image.colorbar.position = (10, 90), "bottom_left"
        image.colorbar.font_size = 8
        image.events.contrast_limits.connect(self._link_contrast)
        # At the bottom of the list, where the grid counts its cells from.
        self.viewer.layers.insert(len(self.images), image)
        self.images.append(image)

    def _link_contrast(self, event: Any) -> None:
        scales = {image: cell.scale for image, cell in zip(self.images, self._cells, strict=False)}
        if self._linking or event.source not in scales:
            return
        self._linking, scale = True, scales[event.source]
        self.limits[scale] = tuple(event.source.contrast_limits)
        for image in scales:
            if scales[image] == scale:
                image.contrast_limits = self.limits[scale]
        self._linking = False

    def _on_drag(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        region = self.lineup.region

        def point() -> tuple[float, float]:
            first = np.array(region[:2])
            row, column = np.clip(self.placement.camera_pixel(event.position), first, first + region.shape - 1)
            return float(row), float(column)

        start = end = point()
        yield
        while event.type == "mouse_move":
            end = point()
            if self._dragging:
                self._dragging((start, end))
            yield
        if self._drawn and end != start:
            self._drawn((start, end))


@cache
def _showing_marks(name: str) -> Colormap:
    plain = ensure_colormap(name)
    return Colormap(plain.colors, controls=plain.controls, name=f"{name} with marks", nan_color=MARK_COLOUR)


def _assign(models: list[tuple[Any, dict[str, Any]]]) -> None:
    for model, values in models:
        for key, value in values.items():
            setattr(model, key, value)


def _set_visible(layer: Layer, visible: bool) -> None:
    if layer.visible != visible:  # napari would lay the grid out afresh
        layer.visible = visible

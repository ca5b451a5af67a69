"""The table's hold on the viewer: the way between a row and its cell, and the choice of rows in the picture."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from napari_fpm.measuring.labels import label_axes
from napari_fpm.model.measurement import Cells
from napari_fpm.widgets.layers.outlines import label_levels
from napari_fpm.widgets.layers.placement import DEPTH_AXIS, TIME_AXIS
from napari_fpm.widgets.layers.veil import DARK, PALE, Veil
from napari_fpm.widgets.measure.state.measuring import Measuring
from napari_fpm.widgets.state.timer import delayed

SLIDERS = {"time": TIME_AXIS, "defocus_um": DEPTH_AXIS}
CELLS_ACROSS = 8  # the canvas, once it has moved to one
LEGIBLE_PX = 16  # a cell of this width on the screen needs no closer look
CLICK_PX = 3  # beyond it, the pointer was dragged


class Link(QObject):
    chosen = Signal()

    def __init__(self, measuring: Measuring, parent: QObject) -> None:
        super().__init__(parent)
        self.measuring, self.session, self.viewer = measuring, measuring.session, measuring.session.viewer
        self.row: int | None = None  # of the whole table, whose cell is ringed
        self.veil: Veil | None = None
        self._cells: Cells | None = None
        self._is_released = False
        self._levels: list[Any] = []  # of the plane on show
        self._on_show = np.zeros(0, bool)
        self._redraw = delayed(self, self._draw)  # later, since the viewer may be in the middle of changing layers
        measuring.changed.connect(self._follow)
        measuring.filtered.connect(self._redraw.start)
        self.session.slider_moved.connect(self._on_slider)
        self.session.layers_changed.connect(self._tint_veil)
        self._follow()

    def release(self) -> None:
        """For good: the widget lives on for a moment, and must not draw again."""
        self._cells, self._is_released = None, True
        self._listen(False)
        self._drop_veil()

    def go_to(self, row: int) -> None:
        """Ring a row's cell, and move to it unless it is in plain sight."""
        cells, layer, camera = self.measuring.cells, self.measuring.outlines.layer, self.viewer.scene.camera
        if not cells or layer is None:
            return
        for name in cells.keys() & SLIDERS.keys():
            self.viewer.dims.set_point(SLIDERS[name], cells[name][row])
        picture, layout = self.measuring.picture, self.measuring.opened.result.layout
        pixel = (np.array([cells["y_um"][row], cells["x_um"][row]]) - layout.origin_um) / layout.pixel_um
        centre = np.array(picture.data_to_world((*[0] * (picture.ndim - 2), *pixel))[-2:])
        width = np.sqrt(cells["area_um2"][row]) / layout.pixel_um * picture.scale[-1]
        canvas = np.array(self.viewer.canvas.viewbox_size(self.viewer.layers))
        is_inside = np.all((abs(centre - camera.center[-2:]) + width / 2) * camera.zoom < canvas / 2)
        if width * camera.zoom < LEGIBLE_PX:
            camera.center, camera.zoom = tuple(centre), float(min(canvas) / (CELLS_ACROSS * width))
        elif not is_inside:
            camera.center = tuple(centre)
        layer.selected_label = int(cells["label"][row])
        self._choose(row)

    def _choose(self, row: int | None) -> None:
        self.row = row
        self._redraw.start()
        self.chosen.emit()

    def _follow(self) -> None:
        if self._is_released:
            return
        if self.measuring.cells is not self._cells:
            self._cells, self.row = self.measuring.cells, None
            self.chosen.emit()
        self._levels, self._on_show = [], np.zeros(0, bool)
        self._listen(bool(self._cells))
        self._redraw.start()

    def _listen(self, on: bool) -> None:
        callbacks = self.viewer.mouse_drag_callbacks
        if self._on_click in callbacks:
            callbacks.remove(self._on_click)
        if on:
            callbacks.append(self._on_click)

    def _on_slider(self) -> None:
        if self._cells:
            self._redraw.start()

    def _look_at_plane(self, cells: Cells) -> None:
        """Take the rows and the labels at the sliders' time and depth."""
        result, on_show = self.measuring.opened.result, np.ones(len(cells["label"]), bool)
        assert result.analysis
        layout, plane = result.layout, result.record.planes[self.measuring.shown.plane].plane
        if "time" in cells:
            on_show &= cells["time"] == plane.time
        if "defocus_um" in cells:
            on_show &= cells["defocus_um"] == layout.defocus_um[plane.depth]
        if self._levels and np.array_equal(on_show, self._on_show):
            return
        steps = tuple(plane.time if axis == "t" else plane.depth for axis in label_axes(result.analysis.labels, layout))
        self._levels = [level[steps + (0,) * (level.ndim - 2 - len(steps))] for level in label_levels(result)]
        self._on_show = on_show
        if self.veil:
            self.veil.cover(self._levels)
        if (layer := self.measuring.outlines.layer) is not None:  # it has one row of features for each label
            _merge_features(layer, {name: column[on_show] for name, column in cells.items()})

    def _draw(self) -> None:
        cells, measuring = self._cells, self.measuring
        if self.veil and not (cells and self._covers_outlines(self.veil)):
            self._drop_veil()
        if not cells:
            return
        self._look_at_plane(cells)
        if self.veil is None and (measuring.keep or self.row is not None):
            self._add_veil()
        if self.veil:
            chosen = cells["label"][self.row] if self.row is not None and self._on_show[self.row] else 0
            self.veil.paint(cells["label"][self._on_show & ~measuring.keep.keeps(cells)], chosen)

    def _covers_outlines(self, veil: Veil) -> bool:
        layers, outlines = self.viewer.layers, self.measuring.outlines.layer
        if veil.layer not in self.session.layers_of(self.measuring.shown.opened):
            return False
        return outlines is None or layers.index(veil.layer) > layers.index(outlines)

    def _add_veil(self) -> None:
        self.veil = Veil(self.measuring.picture, [level.shape for level in self._levels])
        self.veil.cover(self._levels)
        selection, selected = self.viewer.layers.selection, list(self.viewer.layers.selection)
        self.viewer.add_layer(self.veil.layer)
        selection.clear()
        selection.update(selected)  # or the brush would be put away

    def _tint_veil(self) -> None:
        if self.veil:
            self.veil.fade_to(DARK if self.measuring.shown.view == "phase" else PALE)

    def _drop_veil(self) -> None:
        veil, self.veil = self.veil, None
        if veil and veil.layer in self.viewer.layers:
            self.viewer.layers.remove(veil.layer)

    def _on_click(self, viewer: Any, event: Any) -> Iterator[None]:
        start = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        cells, layer = self._cells, self.measuring.outlines.layer
        if not cells or layer is None or layer.mode != "pan_zoom" or np.abs(event.pos - start).max() >= CLICK_PX:
            return
        self._look_at_plane(cells)
        pixel = np.rint(self.measuring.picture.world_to_data(event.position)[-2:]).astype(int)
        is_inside = np.all((pixel >= 0) & (pixel < self._levels[0].shape))
        label = int(self._levels[0][*pixel]) if is_inside else 0
        rows = np.flatnonzero((cells["label"] == label) & self._on_show)
        if len(rows):
            layer.selected_label = label
        self._choose(int(rows[0]) if len(rows) else None)


def _merge_features(layer: Labels, cells: Cells) -> None:
    """Columns from elsewhere stay. napari finds a label's row by the column `index`, or else by its place."""
    before = layer.features
    theirs = (before.set_index("index") if "index" in before else before).drop(columns=list(cells), errors="ignore")
    ours = type(before)(cells, index=cells["label"])
    layer.features = (theirs.join(ours, how="outer") if len(theirs.columns) else ours).reset_index(names="index")

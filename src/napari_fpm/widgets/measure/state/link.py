"""The table's hold on the viewer: its figures in the layer's features, and the way between a row and its cell."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from napari_fpm.measuring.cells import Cells
from napari_fpm.widgets.layers.placement import DEPTH_AXIS, TIME_AXIS
from napari_fpm.widgets.measure.state.measuring import Measuring

SLIDERS = {"time": TIME_AXIS, "defocus_um": DEPTH_AXIS}
CELLS_ACROSS = 6  # the canvas, once it has moved to one


class Link(QObject):
    picked = Signal(int)  # the row of a cell that the user chose in the viewer

    def __init__(self, measuring: Measuring, parent: QObject) -> None:
        super().__init__(parent)
        self.measuring, self.viewer = measuring, measuring.session.viewer
        self._written: tuple[Cells | None, bytes] = None, b""
        measuring.changed.connect(self._follow)
        measuring.session.slider_moved.connect(self._write_features)

    def release(self) -> None:
        if self._on_click in self.viewer.mouse_drag_callbacks:
            self.viewer.mouse_drag_callbacks.remove(self._on_click)

    def go_to(self, row: int) -> None:
        cells, layer, camera = self.measuring.cells, self.measuring.labels, self.viewer.scene.camera
        if not cells or layer is None:
            return
        for name in cells.keys() & SLIDERS.keys():
            self.viewer.dims.set_point(SLIDERS[name], cells[name][row])
        layer.selected_label = int(cells["label"][row])
        picture, layout = self.measuring.picture, self.measuring.result.layout
        pixel = (np.array([cells["y_um"][row], cells["x_um"][row]]) - layout.origin_um) / layout.pixel_um
        camera.center = tuple(picture.data_to_world((*[0] * (picture.ndim - 2), *pixel))[-2:])
        width = np.sqrt(cells["area_um2"][row]) / layout.pixel_um * picture.scale[-1]
        camera.zoom = float(min(self.viewer.canvas.viewbox_size(self.viewer.layers)) / (CELLS_ACROSS * width))

    def _follow(self) -> None:
        self.release()
        if self.measuring.cells:
            self.viewer.mouse_drag_callbacks.append(self._on_click)
        self._write_features()

    def _on_show(self, cells: Cells) -> np.ndarray:
        """The rows at the sliders' time and depth."""
        rows = np.ones(len(cells["label"]), bool)
        for name in cells.keys() & SLIDERS.keys() if len(rows) else ():
            distance = abs(cells[name] - self.measuring.session.position(SLIDERS[name]))
            rows &= distance == distance.min()
        return rows

    def _write_features(self) -> None:
        """A layer has one row of features for each label, so they follow the sliders."""
        cells, layer = self.measuring.cells, self.measuring.labels
        if not cells or layer is None:
            return
        rows = self._on_show(cells)
        if self._written[0] is not cells or self._written[1] != rows.tobytes():
            self._written = cells, rows.tobytes()
            _merge_features(layer, {name: column[rows] for name, column in cells.items()})

    def _on_click(self, viewer: Any, event: Any) -> Iterator[None]:
        start = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        cells, layer = self.measuring.cells, self.measuring.labels
        if cells and layer is not None and np.abs(event.pos - start).max() < 3:  # and not a drag
            value = layer.get_value(event.position, world=True)
            label = value[1] if isinstance(value, tuple) else value  # of a pyramid, it comes with its level
            for row in np.flatnonzero((cells["label"] == label) & self._on_show(cells)):
                if layer.mode == "pan_zoom":  # otherwise it is the label to paint with
                    layer.selected_label = int(label)
                self.picked.emit(int(row))


def _merge_features(layer: Labels, cells: Cells) -> None:
    """Columns from elsewhere stay. napari finds a label's row by the column `index`, or else by its place."""
    before = layer.features
    theirs = (before.set_index("index") if "index" in before else before).drop(columns=list(cells), errors="ignore")
    ours = type(before)(cells, index=cells["label"])
    layer.features = (theirs.join(ours, how="outer") if len(theirs.columns) else ours).reset_index(names="index")

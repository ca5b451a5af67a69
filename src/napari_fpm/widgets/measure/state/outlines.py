"""The layer that shows the measured outlines: making it, watching the brush on it, and letting it go."""

from contextlib import suppress
from dataclasses import replace

from napari.layers import Labels, Layer
from qtpy.QtCore import QObject, Signal

from napari_fpm.core.errors import FpmError
from napari_fpm.model.analysis import Analysis
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.outlines import on_result_pixels, outline_layer
from napari_fpm.widgets.layers.placement import placing_of
from napari_fpm.widgets.layers.roles import role_of
from napari_fpm.widgets.state.shown import Shown
from napari_fpm.widgets.state.timer import delayed

UNDO_PAUSE_MS = 200


class Outlines(QObject):
    changed = Signal()  # they were corrected, or have gone
    appeared = Signal()  # their layer came after their result

    def __init__(self, shown: Shown, parent: QObject) -> None:
        super().__init__(parent)
        self.shown, self.session, self.viewer = shown, shown.session, shown.session.viewer
        self._watched: Labels | None = None
        self._point = self.viewer.dims.point
        self._check = delayed(self, self._notice_edits, UNDO_PAUSE_MS)
        self._restore = delayed(self, self._show_missing)
        shown.changed.connect(self._follow)
        self.session.layer_removed.connect(self._on_layer_removed)

    @property
    def layer(self) -> Labels | None:
        return self.session.outlines_of(self.shown.opened)

    def take(self, analysis: Analysis, checksum: int, layer: Labels | None, name: str = "") -> None:
        """Keep an analysis with the result. Without a `layer` that shows its labels, they get a new one."""
        opened, earlier = self.shown.opened, self.layer
        assert opened
        opened.notice_edits()
        is_corrected, opened.outlines = opened.has_corrections, None
        opened.analysed(analysis, checksum)
        if earlier is not None and earlier is not layer:
            if role_of(earlier).opened is not opened:
                earlier.visible = False
            elif is_corrected:  # work by hand is never thrown away
                earlier.visible, earlier.name = False, f"{earlier.name}, corrected"
            else:
                self.viewer.layers.remove(earlier)
        opened.outlines = self._add(opened, name) if layer is None else layer
        opened.notice_edits()  # the brush may have been used meanwhile
        self._watch(opened.outlines)

    def bring_forward(self) -> None:
        """In sight and selected, so that napari offers its brush."""
        if (layer := self.layer) is not None:
            layer.visible, self.viewer.layers.selection.active = True, layer

    def release(self) -> None:
        self._watch(None)

    def _add(self, opened: OpenResult, name: str = "") -> Labels:
        picture = self.session.pictures_of(opened)[-1]
        (layer,) = self.session.add([outline_layer(opened, placing_of(picture), name)])
        return layer

    def _follow(self) -> None:
        if opened := self.shown.opened:
            opened.notice_edits()
        self._watch(self.layer)
        self._restore.start()  # later, since the result's own layer may be the next to be added

    def _show_missing(self) -> None:
        opened = self.shown.opened
        if opened and opened.result.analysis and self.layer is None:
            opened.outlines = self._add(opened)
        if self.layer is not self._watched:
            self._watch(self.layer)
            self.appeared.emit()

    def _watch(self, layer: Labels | None) -> None:
        handlers = {"paint": self._on_painted, "data": self._on_replaced, "set_data": self._on_redrawn}
        for event, handler in handlers.items():
            if self._watched is not None:
                self._watched.events[event].disconnect(handler)
            if layer is not None and not layer.multiscale:
                layer.events[event].connect(handler)
        self._watched = layer

    def _on_painted(self) -> None:
        if (opened := self.shown.opened) and not opened.is_stale:
            opened.is_stale = True
            self.changed.emit()

    def _on_replaced(self) -> None:
        opened, layer = self.shown.opened, self.layer
        if opened and opened.result.analysis and layer is not None:
            picture = self.session.pictures_of(opened)[-1]
            with suppress(FpmError):  # Measure says why they do not fit
                labels = on_result_pixels(layer, picture, opened.result.layout, self.viewer.dims.point)
                opened.revise(replace(opened.result.analysis, labels=labels))
        self._on_painted()

    def _on_redrawn(self) -> None:
        """napari has no event for undoing a stroke. It redraws the layer, as it does for a slider."""
        point, self._point = self._point, self.viewer.dims.point
        if point == self._point:
            self._check.start()

    def _notice_edits(self) -> None:
        if (opened := self.shown.opened) and not opened.is_stale and opened.notice_edits():
            self.changed.emit()

    def _on_layer_removed(self, layer: Layer) -> None:
        for opened in self.session.results():
            if opened.outlines is layer:
                opened.outlines = None
                opened.analysed(None, 0)
                self.changed.emit()

"""The ways to look at a thick specimen: all in focus, slice by slice, in 3-D, and tinted by depth."""

from qtpy.QtWidgets import QWidget

from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.overlays import DEPTH_MAP, VERDICT, has_overlay, is_doubted
from napari_fpm.widgets.layers.placement import DEPTH_AXIS
from napari_fpm.widgets.layers.roles import View
from napari_fpm.widgets.state.shown import Shown
from napari_fpm.widgets.views.parts import Button, row, stack_up


class DepthBar(QWidget):
    def __init__(self, shown: Shown) -> None:
        super().__init__()
        self.shown, self.viewer = shown, shown.session.viewer
        self.slices = Button("Slices", "Step through the specimen with the z slider", self._toggle_slices)
        self.volume = Button("3-D", "The slices as a volume, which you can turn", self._toggle_volume)
        self.tint = Button("Depth", "Tint each point by its z, from blue for the lowest to red", self._toggle_depth)
        for button in self.slices, self.volume, self.tint:
            button.setCheckable(True)
        stack_up(self, row(self.slices, self.volume, self.tint))
        for signal in shown.changed, shown.session.layers_changed:
            signal.connect(self._refresh)
        self._refresh()

    @property
    def _twin(self) -> OpenResult | None:
        """The slices of the picture in focus that is on show, or the reverse."""
        twin = self.shown.opened.twin if self.shown.opened else None
        return twin if twin in self.shown.session.results() else None

    def _refresh(self) -> None:
        record = self.shown.result and self.shown.result.record
        sliced = bool(record and record.holds_slices)
        self.setVisible(bool(record and has_overlay(record, DEPTH_MAP)))
        self.slices.setEnabled(self._twin is not None)
        self.slices.setChecked(sliced)
        self.volume.setEnabled(sliced or self._twin is not None)
        self.volume.setChecked(sliced and self.viewer.dims.ndisplay == 3)
        self.tint.setChecked(bool(record) and any(layer.visible for layer in self.shown.layers(DEPTH_MAP)))

    def _toggle_slices(self) -> None:
        view: View = "phase" if self.shown.view == "phase" else "intensity"
        self._set_volume(False)
        self.shown.overlay(DEPTH_MAP, False)
        self.shown.show(self._twin)
        self.shown.reveal(view)
        self._mark_doubts()
        if self.shown.result and (depths := self.shown.result.layout.defocus_um):
            self.viewer.dims.set_point(DEPTH_AXIS, depths[len(depths) // 2])

    def _toggle_volume(self) -> None:
        wanted = self.volume.isChecked()
        if wanted and self.shown.result and not self.shown.result.record.holds_slices:
            self._toggle_slices()
        self._set_volume(wanted)
        self._refresh()

    def _set_volume(self, on: bool) -> None:
        """napari draws the last three axes of its order, where the LED's slider would otherwise stand for z."""
        dims, axes = self.viewer.dims, list(range(self.viewer.dims.ndim))
        if on == (dims.ndisplay == 3):
            return
        if on:
            axes.insert(-2, axes.pop(DEPTH_AXIS))
            own = self.shown.layers(self.shown.view or "intensity")
            for layer in self.viewer.layers:
                layer.visible = layer in own
            for layer in self.shown.layers("intensity"):
                layer.rendering = "minip"  # the specimen is what is dark
        dims.ndisplay = 2  # or the LED's axis would be drawn for a moment, and lose its place
        dims.order, dims.ndisplay = tuple(axes), 3 if on else 2
        if not on:
            self._mark_doubts()

    def _mark_doubts(self) -> None:
        if self.shown.result and is_doubted(self.shown.result.record):
            self.shown.overlay(VERDICT, True)

    def _toggle_depth(self) -> None:
        self.shown.overlay(DEPTH_MAP, self.tint.isChecked())
        self._refresh()

"""The result that the panels describe, and which of its layers is in sight."""

from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, Signal

from napari_fpm.model.calibration import Calibration
from napari_fpm.model.result import Result
from napari_fpm.model.setup import Setup
from napari_fpm.model.stack import Colour, Stack
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.overlays import OVERLAYS, VERDICT, overlay_layers
from napari_fpm.widgets.layers.placement import DEPTH_AXIS, TIME_AXIS, placing_of
from napari_fpm.widgets.layers.roles import PREVIEWS, Kind, Overlay, View, role_of
from napari_fpm.widgets.layers.stacks import bright_field, bright_field_layer
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.state.timer import delayed

VIEWS: tuple[View, ...] = "frames", "bright field", "intensity", "phase"


class Shown(QObject):
    changed = Signal()
    reopened = Signal(object)  # with an OpenResult that came from a file

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.summing = session, Task(self)
        self.opened: OpenResult | None = None
        self.calibrations: dict[int, Calibration] = {}  # by colour
        self.summing.succeeded.connect(self._on_summed)
        self._settle = delayed(self, self.show_newest)
        self._tidy = delayed(self, self._remove_orphans)
        session.layer_added.connect(self._on_layer_added)
        session.layer_selected.connect(self._on_layer_selected)
        session.layer_removed.connect(self._on_layer_removed)
        session.chosen.connect(self._on_chosen)
        session.result_changed.connect(self._on_result_changed)

    @property
    def result(self) -> Result | None:
        return self.opened.result if self.opened else None

    @property
    def acquisition(self) -> Acquisition | None:
        """The result's, if it is open."""
        return self.opened.acquisition if self.opened else None

    def show(self, opened: OpenResult | None) -> None:
        self.opened = opened
        self.calibrations = dict(enumerate(opened.result.record.calibrations)) if opened else {}
        self.changed.emit()

    def show_newest(self) -> None:
        for opened in self.session.results()[-1:]:
            if opened.acquisition is None:
                self.reopened.emit(opened)
            self.show(opened)
            selection = self.session.viewer.layers.selection
            if selection.active in self.session.layers_of(opened, VERDICT):  # napari would save it as a table of shapes
                selection.active = self._pictures[-1]

    def add_calibration(self, colour: int, calibration: Calibration) -> None:
        self.calibrations[colour] = calibration
        self.changed.emit()

    @property
    def colour(self) -> int:
        """The form's, as a result counts colours."""
        return list(self.session.draft.by_colour).index(self.session.draft.colour)

    @property
    def calibration(self) -> Calibration | None:
        return self.calibrations.get(self.colour)

    @property
    def calibrated_setups(self) -> dict[Colour | None, Setup]:
        """By colour; empty until all are calibrated."""
        colours: list[Any] = list(self.session.draft.by_colour)
        if self.result:  # it may be of another stack, or of one colour of this one
            colours = list(self.result.layout.colours) or [None]
        if len(self.calibrations) < len(colours):
            return {}
        return {colour: self.calibrations[number].setup for number, colour in enumerate(colours)}

    @property
    def plane(self) -> int:
        """Of the result's planes, the one nearest to the sliders and the form's colour."""
        assert self.result
        depths = np.array(self.result.layout.defocus_um or [0])
        depth = np.abs(depths - self.session.position(DEPTH_AXIS)).argmin()
        wanted = self.session.position(TIME_AXIS), self.colour, depth
        return int(np.abs(np.subtract([entry.plane for entry in self.result.record.planes], wanted)).sum(1).argmin())

    def layers(self, kind: Kind) -> list[Layer]:
        if kind in ("frames", "bright field"):
            return self.session.layers(kind)
        if self.opened is None:
            return [layer for layer in self.session.layers() if PREVIEWS.get(role_of(layer).kind) == kind]
        layers = self.session.layers_of(self.opened, kind)
        return [layer for layer in layers if role_of(layer).colour == self.colour] or layers[:1]

    @property
    def view(self) -> Kind | None:
        """Of the topmost picture in sight."""
        return role_of(topmost).view if (topmost := self._topmost) else None

    @property
    def _pictures(self) -> list[Layer]:
        return self.session.pictures_of(self.opened)

    @property
    def _topmost(self) -> Image | None:
        layers = reversed(self.session.viewer.layers)
        pictures = (layer for layer in layers if isinstance(layer, Image) and role_of(layer).kind not in OVERLAYS)
        return next((layer for layer in pictures if layer.visible), None)

    def overlay(self, kind: Overlay, on: bool) -> None:
        """Show or hide an overlay. Its layers are made when first wanted."""
        session, viewer, pictures = self.session, self.session.viewer, self._pictures
        if on and self.opened and pictures and not self.layers(kind):
            like = placing_of(pictures[-1])
            # Under any later result, which it says nothing about; and the verdict's words over the glass.
            below = session.layers_of(self.opened)[-1] if kind == VERDICT else pictures[-1]
            for place, data in enumerate(overlay_layers(kind, self.opened, like), viewer.layers.index(below) + 1):
                viewer.layers.insert(place, Layer.create(*data))
            viewer.layers.selection.active = pictures[-1]
        wanted = self.layers(kind) if on else []
        for layer in session.layers_of(self.opened, kind):
            layer.visible = layer in wanted
        if on and self._topmost not in pictures and not viewer.canvas.grid.enabled:
            self._uncover(pictures[-1:])

    def reveal(self, view: View) -> None:
        """Hide what covers a view. The frames stay under it, around a region."""
        if view == "bright field":
            stacks, time = self.session.stacks(), round(self.session.position(TIME_AXIS))
            time = min(max(time, 0), max(stack.time_index for stack in stacks))
            now = [stack for stack in stacks if stack.time_index == time]
            self.summing.call(partial(_summed, self.session.acquisition, now))
        else:
            self.summing.cancel()
            self._uncover(self.layers(view))

    def _uncover(self, wanted: list[Layer]) -> None:
        layers = self.session.viewer.layers
        for layer in layers[layers.index(wanted[0]) :] if wanted else []:
            role = role_of(layer)
            lies_on_it = role.opened is self.opened and role.kind not in ("intensity", "phase") and role.opened
            if role.kind not in (None, "region") and not lies_on_it:
                layer.visible = layer in wanted
        if wanted:
            layers.selection.active = wanted[-1]

    def _on_summed(self, summed: tuple[Acquisition, dict[Any, np.ndarray]]) -> None:
        (acquisition, sums), session = summed, self.session
        if acquisition is session.acquisition:
            for old in session.layers("bright field"):
                session.viewer.layers.remove(old)
            session.add([bright_field_layer(acquisition, sums, session.placement())])

    def _remove_orphans(self) -> None:
        layers, present = self.session.viewer.layers, self.session.results()
        for layer in list(layers):
            if role_of(layer).kind in OVERLAYS and role_of(layer).opened not in present:
                layers.remove(layer)

    def _on_layer_added(self, layer: Layer) -> None:
        role = role_of(layer)
        if role.opened and role.kind == "intensity" and role.acquisition is None:
            self._settle.start()  # once all of its layers are there
            self.session.viewer.canvas.overlays.scale_bar.visible = True

    def _on_layer_selected(self, layer: Layer | None) -> None:
        opened = None if layer is None else role_of(layer).opened
        if opened is not self.opened and opened in self.session.results():
            self.show(opened)

    def _on_layer_removed(self) -> None:
        self._tidy.start()  # later, since the viewer may be in the middle of removing layers itself
        if self.opened and not self._pictures:
            self.show(None)

    def _on_result_changed(self, opened: OpenResult) -> None:
        if opened is self.opened:
            self.show(opened)

    def _on_chosen(self) -> None:
        pictures, acquisition = self.session.layers("intensity"), self.session.acquisition
        if pictures:
            self.show(role_of(pictures[-1]).opened)
        else:
            results = reversed(self.session.results())
            self.show(next((one for one in results if acquisition and one.may_have_come_from(acquisition)), None))


def _summed(acquisition: Acquisition | None, stacks: list[Stack]) -> tuple[Acquisition | None, dict[Any, np.ndarray]]:
    return acquisition, {stack.colour: bright_field(stack) for stack in stacks}

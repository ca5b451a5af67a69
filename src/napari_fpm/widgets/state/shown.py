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
from napari_fpm.widgets.layers.acquisition import ACQUISITION, KIND, RESULT, REVISED, Acquisition
from napari_fpm.widgets.layers.bars import view_of
from napari_fpm.widgets.layers.labels import DRAWN_GLASS
from napari_fpm.widgets.layers.overlays import OVERLAYS, PLACING, VERDICT, overlay_layers
from napari_fpm.widgets.layers.placement import DEPTH_AXIS, TIME_AXIS
from napari_fpm.widgets.layers.stacks import bright_field, bright_field_layer
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.state.timer import delayed

VIEWS = "frames", "bright field", "intensity", "phase"


class Shown(QObject):
    changed = Signal()
    reopened = Signal(object)  # with a Result that came from a file

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.summing = session, Task(self)
        self.result: Result | None = None
        self.acquisition: Acquisition | None = None  # the result's, if it is open
        self.calibrations: dict[int, Calibration] = {}  # by colour
        self.summing.succeeded.connect(self._on_summed)
        self._settle = delayed(self, self.show_newest)
        self._tidy = delayed(self, self._remove_orphans)
        session.layer_added.connect(self._on_layer_added)
        session.layer_selected.connect(self._on_layer_selected)
        session.layer_removed.connect(self._on_layer_removed)
        session.chosen.connect(self._on_chosen)
        session.result_replaced.connect(self._on_replaced)

    def show(self, result: Result | None, acquisition: Acquisition | None = None) -> None:
        self.result, self.acquisition = result, acquisition
        self.calibrations = dict(enumerate(result.record.calibrations)) if result else {}
        self.changed.emit()

    def show_newest(self) -> None:
        for layer in [layer for layer in self.session.viewer.layers if RESULT in layer.metadata][-1:]:
            result, acquisition = layer.metadata[RESULT], layer.metadata[ACQUISITION]
            if acquisition is None:
                self.reopened.emit(result)
            self.show(result, layer.metadata[ACQUISITION])
            selection, pictures = self.session.viewer.layers.selection, self._pictures_of(result)
            if selection.active is layer and pictures:  # napari would save a lone verdict as a table of shapes
                selection.active = pictures[-1]

    def add_calibration(self, colour: int, calibration: Calibration) -> None:
        self.calibrations[colour] = calibration
        self.changed.emit()

    @staticmethod
    def came_from(result: Result, acquisition: Acquisition) -> bool:
        record, first_times = result.record, [stacks[0] for stacks in acquisition.by_colour.values()]
        shapes = [(found.setup.frame_count, *record.frame_shape) for found in record.calibrations]
        return record.stack_name == first_times[0].name and shapes == [stack.frames.shape for stack in first_times]

    def attach(self, result: Result, acquisition: Acquisition) -> None:
        for layer in self._layers_of(result):
            layer.metadata[ACQUISITION] = acquisition
        self.show(result, acquisition)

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

    def layers(self, view: str) -> list[Layer]:
        if view in ("frames", "bright field"):
            return self.session.layers(view)
        if self.result is None:
            return [layer for layer in self.session.layers("preview") if view_of(layer) == view]
        layers = [layer for layer in self._layers_of(self.result) if layer.metadata[KIND] == view]
        return layers[self.colour :][:1] or layers[:1]

    @property
    def view(self) -> str | None:
        """Of the topmost picture in sight."""
        return view_of(topmost) if (topmost := self._topmost) else None

    @property
    def is_revised(self) -> bool:
        return any(layer.metadata.get(REVISED) for layer in self._pictures_of(self.result))

    @property
    def _topmost(self) -> Image | None:
        layers = reversed(self.session.viewer.layers)
        pictures = (layer for layer in layers if isinstance(layer, Image) and layer.metadata.get(KIND) not in OVERLAYS)
        return next((layer for layer in pictures if layer.visible), None)

    def overlay(self, kind: str, on: bool) -> None:
        """Show or hide the verdict or the glass. Their layers are made when first wanted."""
        viewer, pictures = self.session.viewer, self._pictures_of(self.result)
        if on and pictures and not self.layers(kind):
            like = {key: getattr(pictures[-1], key) for key in (*PLACING, "metadata")}
            like["affine"] = like["affine"].affine_matrix
            # Under any later result, which it says nothing about; and the verdict's words over the glass.
            below = self._layers_of(self.result)[-1] if kind == VERDICT else pictures[-1]
            for place, data in enumerate(overlay_layers(kind, like), viewer.layers.index(below) + 1):
                viewer.layers.insert(place, Layer.create(*data))
            viewer.layers.selection.active = pictures[-1]
        wanted = self.layers(kind) if on else []
        for layer in self._layers_of(self.result):
            if layer.metadata[KIND] == kind:
                layer.visible = layer in wanted
        if on and self._topmost not in pictures and not viewer.canvas.grid.enabled:
            self._uncover(pictures[-1:])

    def reveal(self, view: str) -> None:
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
            kind, is_own = layer.metadata.get(KIND), layer.metadata.get(RESULT) is self.result
            if kind not in (None, "region", DRAWN_GLASS) and not (kind in OVERLAYS and is_own):
                layer.visible = layer in wanted
        if wanted:
            layers.selection.active = wanted[-1]

    def _on_summed(self, summed: tuple[Acquisition, dict[Any, np.ndarray]]) -> None:
        (acquisition, sums), session = summed, self.session
        if acquisition is session.acquisition:
            for old in session.layers("bright field"):
                session.viewer.layers.remove(old)
            session.add([bright_field_layer(acquisition, sums, session.placement())])

    def _layers_of(self, result: Result | None) -> list[Layer]:
        return [layer for layer in self.session.viewer.layers if result and layer.metadata.get(RESULT) is result]

    def _pictures_of(self, result: Result | None) -> list[Layer]:
        return [layer for layer in self._layers_of(result) if layer.metadata[KIND] not in OVERLAYS]

    def _remove_orphans(self) -> None:
        layers = self.session.viewer.layers
        for layer in list(layers):
            if layer.metadata.get(KIND) in OVERLAYS and not self._pictures_of(layer.metadata[RESULT]):
                layers.remove(layer)

    def _on_layer_added(self, layer: Layer) -> None:
        if RESULT in layer.metadata and layer.metadata[ACQUISITION] is None:
            self._settle.start()  # once all of its layers are there
            self.session.viewer.canvas.overlays.scale_bar.visible = True

    def _on_layer_selected(self, layer: Layer | None) -> None:
        if layer is not None and layer.metadata.get(RESULT, self.result) is not self.result:
            self.show(layer.metadata[RESULT], layer.metadata[ACQUISITION])

    def _on_layer_removed(self) -> None:
        self._tidy.start()  # later, since the viewer may be in the middle of removing layers itself
        if self.result and not self._pictures_of(self.result):
            self.show(None)

    def _on_replaced(self, old: Result, new: Result) -> None:
        if self.result is old:
            self.show(new, self.acquisition)

    def _on_chosen(self) -> None:
        for layer in self.session.layers("intensity")[-1:]:
            return self.show(layer.metadata[RESULT], self.session.acquisition)
        return self.show(None)


def _summed(acquisition: Acquisition | None, stacks: list[Stack]) -> tuple[Acquisition | None, dict[Any, np.ndarray]]:
    return acquisition, {stack.colour: bright_field(stack) for stack in stacks}

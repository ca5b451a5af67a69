"""Getting an acquisition into the session: from a file, from any 3-D layer, or from three stacks of one colour each."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from napari_fpm.core.errors import FpmError
from napari_fpm.io.channels import without_colour
from napari_fpm.io.stacks import FrameAxisUnknown, RawFormat, as_colours
from napari_fpm.model.stack import Stack
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.camera import zoom_to
from napari_fpm.widgets.layers.files import colour_layers, layers_from
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.placement import LED, LayerData
from napari_fpm.widgets.layers.roles import Role, assign, role_of
from napari_fpm.widgets.layers.stacks import could_be_frames, stack_layers, stack_of_layer
from napari_fpm.widgets.state.draft import SetupDraft
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.state.timer import delayed


def _as_edited(acquisition: Acquisition) -> Stack:
    (stack,) = acquisition.stacks
    if not acquisition.edited:
        return stack
    draft = SetupDraft()
    draft.edit(acquisition.edited)
    return replace(stack, setup=draft.shown, known=acquisition.edited[stack.colour])


class Opener(QObject):
    failed = Signal(object)  # with an FpmError; some are questions, which await `answer` or `answer_raw_format`

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.task = session, Task(self)
        self._source: Path | Layer | None = None
        self._under: OpenResult | None = None  # whose frames are being opened
        self.task.succeeded.connect(self._on_opened)
        self.task.failed.connect(self.failed)
        # Once napari has finished adding a layer, and moved its sliders.
        self._settle = delayed(self, self.pick_newest)
        session.layer_added.connect(self._on_layer_added)

    @property
    def candidates(self) -> list[Layer]:
        """A layer for each acquisition, and every other layer that could be one."""
        layers = filter(could_be_frames, self.session.viewer.layers)
        return list({role_of(layer).acquisition or layer: layer for layer in layers}.values())

    def open(self, path: Path, frame_axis: int | None = None, raw_format: RawFormat | None = None) -> None:
        self._source = path
        self.task.call(partial(layers_from, path, frame_axis, raw_format))

    def raw_files_of(self, opened: OpenResult | None) -> tuple[Path, ...]:
        """Those that a saved result was made from, if all are still there and none is open."""
        paths = opened.result.raw_files if opened and not opened.acquisition else ()
        stacks = (stack for acquisition in self.session.acquisitions() for stack in acquisition.stacks)
        are_open = {stack.path.resolve() for stack in stacks if stack.path}
        return paths if all(path.exists() and path.resolve() not in are_open for path in paths) else ()

    def open_raw_files(self, opened: OpenResult) -> None:
        first, *others = opened.result.raw_files
        self._under, stated = opened, opened.result.calibration.stated.frames
        if others:
            self._source = None
            self.task.call(partial(colour_layers, opened.result))
        elif stated.raw_shape_px and stated.raw_type:
            self.open(first, raw_format=RawFormat(stated.raw_shape_px, stated.raw_type))
        else:
            self.open(first)

    def pick(self, layer: Layer, frame_axis: int | None = None) -> None:
        self._source = layer
        self.task.cancel()
        if acquisition := role_of(layer).acquisition:
            return self.session.choose(acquisition)
        array = layer.data[0] if layer.multiscale else layer.data
        if frame_axis is None and array.shape[0] == array.shape[1] != array.shape[2]:
            return self.failed.emit(FrameAxisUnknown(layer.name, array.shape, (0, 1, 2)))
        return self.task.call(partial(stack_of_layer, array, layer.name, layer.source.path, frame_axis or 0))

    def answer(self, frame_axis: int) -> None:
        if isinstance(self._source, Path):
            self.open(self._source, frame_axis)
        elif self._source is not None:
            self.pick(self._source, frame_axis)

    def answer_raw_format(self, raw_format: RawFormat) -> None:
        if isinstance(self._source, Path):
            self.open(self._source, raw_format=raw_format)

    def pick_at_start(self) -> None:
        """A new widget takes up the newest stack, unless another widget has settled on something."""
        if not (self.session.acquisition or self.session.detached):
            self.pick_newest()

    def pick_newest(self) -> None:
        """Another reader's layer may be anything, so it is left for the user to pick."""
        ours = self.session.acquisitions()
        if ours and ours[-1] is not self.session.acquisition:
            self.session.choose(ours[-1])

    def combine_colours(self) -> None:
        """Of the three open stacks, or of the three that are selected."""
        viewer = self.session.viewer
        layers = [layer for layer in self.candidates if role_of(layer).acquisition]
        layers = layers if len(layers) == 3 else [layer for layer in layers if layer in viewer.layers.selection]
        parts = [part for layer in layers if (part := role_of(layer).acquisition)]
        if len(parts) != 3 or any(len(part.stacks) > 1 for part in parts):
            raise FpmError("Open the red, green and blue stacks, and select their three layers.")
        stacks = as_colours([_as_edited(part) for part in parts])
        combined = Acquisition(without_colour(stacks[0].name, "red"), tuple(stacks))
        combined.synthetic = any(part.synthetic for part in parts)
        for layer in layers:
            viewer.layers.remove(layer)
        self._add(stack_layers(combined))

    def _on_layer_added(self, layer: Layer) -> None:
        if role_of(layer).kind == "frames":
            self._settle.start()

    def _on_opened(self, opened: Stack | list[LayerData]) -> None:
        layer, layers = self._source, self.session.viewer.layers
        if not isinstance(opened, Stack):
            self._add(opened)
        elif isinstance(layer, Layer) and layer in layers:
            acquisition = Acquisition(layer.name, (opened,))
            if opened.frames.shape != layer.data.shape:  # napari cannot show it frame by frame as it is
                layer.visible = False
                return self._add(stack_layers(acquisition))
            # A new scale would part the layer from any others that the user has laid over it.
            alone = all(other is layer or role_of(other).kind for other in layers)
            acquisition.scaled_by_setup = alone and bool(np.all(layer.scale == 1)) and layer.units[-1] == "pixel"
            assign(layer, Role("frames", acquisition))
            layer.auto_contrast, layer.axis_labels = True, (LED, "y", "x")
            self.session.choose(acquisition)
        return None

    def _add(self, layers: list[LayerData]) -> None:
        session, under, self._under = self.session, self._under, None
        added = session.add(layers)
        if role_of(added[-1]).kind == "frames":
            self.pick_newest()
        if under and session.acquisition and under.came_from(session.acquisition) and (own := session.layers_of(under)):
            stacked = session.viewer.layers  # the frames would cover the result
            stacked.move_multiple([stacked.index(layer) for layer in added], stacked.index(own[0]))
        else:
            zoom_to(session.viewer, added[-1])

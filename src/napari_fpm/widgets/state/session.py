"""What all widgets in one viewer share: the chosen acquisition, its setup, and the way to the viewer's layers."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer
from qtpy.QtCore import QObject, Signal

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.description import overlay
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.result import Layout
from napari_fpm.model.stack import Stack
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.bars import ColourBars
from napari_fpm.widgets.layers.camera import zoom_to
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.pictures import ignore_hot_pixels
from napari_fpm.widgets.layers.placement import LED_AXIS, LayerData, Placement, created, rescale
from napari_fpm.widgets.layers.rectangle import drawn_region
from napari_fpm.widgets.layers.roles import Kind, role_of
from napari_fpm.widgets.state.draft import RAW_KEYS, SetupDraft, keys_of_stack
from napari_fpm.widgets.state.memory import recall, remember
from napari_fpm.widgets.state.timer import delayed

TYPING_PAUSE_MS = 600


class Session(QObject):
    chosen = Signal()
    # The viewer's events, relayed: Qt drops a connection when its widget is deleted, and napari does not.
    layer_added = Signal(object)
    layer_removed = Signal(object)
    layers_changed = Signal()  # in name, visibility or content
    layer_selected = Signal(object)
    slider_moved = Signal()
    result_changed = Signal(object)  # with an OpenResult that was levelled, scaled, saved or joined to its stack

    _by_viewer: ClassVar[WeakValueDictionary[int, "Session"]] = WeakValueDictionary()

    @classmethod
    def of(cls, viewer: ViewerModel) -> "Session":
        """It lasts as long as some widget uses it."""
        viewer = getattr(viewer, "__wrapped__", viewer)  # napari hands plugins a proxy, which hides identities
        return cls._by_viewer.get(id(viewer)) or cls._by_viewer.setdefault(id(viewer), cls(viewer))

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer, self.draft = viewer, SetupDraft()
        self.acquisition: Acquisition | None = None
        self.detached = False  # the form was parted from its stack, to plan another microscope
        self._bars = ColourBars(viewer)
        self.draft.borrow(recall())
        self._pause = delayed(self, self.apply_pixel_size, TYPING_PAUSE_MS)
        self._pause.timeout.connect(self.remember_setup)
        self.draft.changed.connect(self._pause.start)
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removing.connect(self._make_canvas_current)
        viewer.layers.events.begin_batch.connect(self._make_canvas_current)
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.layers.selection.events.active.connect(self._on_selected)
        viewer.dims.events.point.connect(self._on_slider)
        viewer.canvas.grid.events.enabled.connect(self._follow_phase)
        viewer.layers.events.reordered.connect(self._on_changed)
        self.layers_changed.connect(self._follow_phase)
        for layer in viewer.layers:
            self._watch(layer)

    def choose(self, acquisition: Acquisition | None) -> None:
        if self._pause.isActive():
            self.remember_setup()
        typed = None if self.acquisition or self.draft.borrowed else self.draft.by_colour.get(None)
        self.detached, before = False, self.acquisition
        self.acquisition, is_new = acquisition, bool(acquisition and not acquisition.edited)
        if acquisition and is_new:
            for colour, stacks in acquisition.by_colour.items():
                keys = keys_of_stack(stacks[0])
                has_own = any(key not in RAW_KEYS for section in keys.values() for key in section)
                # A form filled in ahead of a stack is meant for it; another stack's values would be a guess.
                acquisition.edited[colour] = overlay(typed, keys) if typed and not colour and not has_own else keys
        if acquisition:
            self.draft.edit(acquisition.edited)
        else:
            self.draft.borrow(recall())
        if is_new and (setup := self.draft.shown):
            self.apply_pixel_size()
            self.show_frame(int(setup.frame_of_led[np.hypot(*illumination_na(setup).T).argmin()]))
        self.chosen.emit()
        if acquisition and acquisition is not before and len(self.acquisitions()) > 1:
            self._bring_into_view(before)

    def detach(self) -> None:
        """Let the form be changed without touching the chosen stack's setup. The change itself redraws it."""
        draft, had_stack = self.draft, self.acquisition is not None
        draft.by_colour = {None: deepcopy(draft.by_colour[draft.colour])}
        draft.colour, draft.borrowed, self.acquisition, self.detached = None, True, None, True
        if had_stack:
            self.chosen.emit()

    def remember_setup(self) -> None:
        """A look at a sample must not cost users their own microscope."""
        if not (self.acquisition and self.acquisition.synthetic) and (setup := self.draft.shown):
            remember(setup)

    def keep_last_setup(self) -> None:
        """Do not remember the change that was just made to the form."""
        self._pause.stop()

    def stacks(self, of: Acquisition | None = None) -> tuple[Stack, ...]:
        """Those of an acquisition, by default the chosen one, with its form's setup."""
        if (of := of or self.acquisition) is None:
            raise FpmError("Open a stack, or try File > Open Sample > Fourier ptychography.")
        if not of.edited:
            return of.stacks
        draft = self.draft
        if of is not self.acquisition:
            draft = SetupDraft()
            draft.edit(of.edited)
        stacks = []
        for colour, (first, *later) in of.by_colour.items():
            setup = draft.setup(colour)
            stacks.append(replace(first, setup=setup))
            for stack in later:
                own = stack.known.get("frames", {}).get("exposures_ms", ())
                fits = len(own) == len(setup.frames.exposures_ms) > 0
                stacks.append(replace(stack, setup=setup.with_frames(exposures_ms=own) if fits else setup))
        return tuple(stacks)

    def acquisitions(self) -> list[Acquisition]:
        roles = map(role_of, self.viewer.layers)
        return list(dict.fromkeys(role.acquisition for role in roles if role.kind == "frames" and role.acquisition))

    def results(self) -> list[OpenResult]:
        """Those with a picture in the viewer, from the bottom up."""
        roles = map(role_of, self.viewer.layers)
        return list(dict.fromkeys(role.opened for role in roles if role.kind in ("intensity", "phase") and role.opened))

    def layers(self, *kinds: Kind, of: Acquisition | None = None) -> list[Layer]:
        """Those of an acquisition and its results, by default the chosen one's, from the bottom up."""
        of = of or self.acquisition
        ours = [layer for layer in self.viewer.layers if of and role_of(layer).acquisition is of]
        return [layer for layer in ours if not kinds or role_of(layer).kind in kinds]

    def layers_of(self, opened: OpenResult | None, *kinds: Kind) -> list[Layer]:
        """Those of a result, from the bottom up."""
        ours = [layer for layer in self.viewer.layers if opened and role_of(layer).opened is opened]
        return [layer for layer in ours if not kinds or role_of(layer).kind in kinds]

    def pictures_of(self, opened: OpenResult | None) -> list[Layer]:
        return self.layers_of(opened, "intensity", "phase")

    def outlines_of(self, opened: OpenResult | None) -> Labels | None:
        """The layer that shows a result's analysis, if the viewer has it."""
        return opened.outlines if opened and opened.outlines in self.viewer.layers else None

    def title_of(self, opened: OpenResult) -> str:
        """As the list of layers has it, without the word that would be wrong over its phase."""
        picture = self.pictures_of(opened)[-1]
        return picture.name.replace(f" {role_of(picture).kind} (", " (")

    @property
    def folder(self) -> Path:
        """Where to suggest saving: with the stack, unless it is one of the package's samples."""
        path = self.acquisition.stacks[0].path if self.acquisition else None
        if path is None or path.is_relative_to(Path(__file__).parents[2]):
            return Path.cwd()
        return path if path.is_dir() and path.suffix != ".zarr" else path.parent

    def add(self, layers: Iterable[LayerData], **look: Any) -> list[Layer]:
        return [self.viewer.add_layer(created(data, keywords | look, kind)) for data, keywords, kind in layers]

    def placement(self, of: Acquisition | None = None) -> Placement:
        return Placement.of_layer(self.layers("frames", of=of)[0])

    def result_placement(self, layout: Layout, of: Acquisition | None) -> Placement:
        """At the result's own scale, whatever the form says by now. Frames that the user placed are followed."""
        pixel_um = layout.pixel_um * layout.upsampling
        if of is None:
            return Placement.of_pixel(pixel_um)
        return self.placement(of).at_pixel(pixel_um) if of.scaled_by_setup else self.placement(of)

    def drawn_region(self) -> Region:
        assert self.acquisition
        return drawn_region(next(iter(self.layers("region")), None), self.placement(), self.acquisition.frame_shape)

    def position(self, axis: int) -> float:
        """Where a slider stands in the world; 0 if there is no such slider."""
        point = self.viewer.dims.point
        return float(point[axis]) if len(point) >= -axis else 0.0

    @property
    def frame(self) -> int | None:
        """The one that the LED slider shows."""
        for layer in self.layers("frames"):
            frame = round((self.position(LED_AXIS) - layer.translate[LED_AXIS]) / layer.scale[LED_AXIS])
            return frame if 0 <= frame < layer.data.shape[LED_AXIS] else None
        return None

    def show_frame(self, frame: int) -> None:
        for layer in self.layers("frames")[:1]:
            self.viewer.dims.set_point(LED_AXIS, layer.translate[LED_AXIS] + frame * layer.scale[LED_AXIS])

    @property
    def look_at(self) -> tuple[float, float]:
        """The camera row and column in the middle of the canvas."""
        row, column = self.placement().camera_pixel(self.viewer.scene.camera.center)
        return float(row), float(column)

    def apply_pixel_size(self) -> None:
        """Give the form's scale to the layers that are in camera pixels. A result keeps its own."""
        if not (self.acquisition and self.acquisition.scaled_by_setup and self.layers("frames")):
            return
        if self.draft.problems(colour := next(iter(self.draft.by_colour))):
            return
        placement = self.placement()
        factor = self.draft.setup(colour).microscope.pixel_um / placement.scale[0]
        if not np.isclose(factor, 1) or placement.units[0] == "pixel":
            for layer in self.layers("frames", "bright field", "true intensity", "true phase", "region"):
                rescale(layer, factor)
            self.viewer.reset_view()

    def _bring_into_view(self, before: Acquisition | None) -> None:
        """Stacks lie over one another, so another would cover the chosen one or show around it."""
        for layer in self.viewer.layers:
            if layer.visible and role_of(layer).acquisition not in (None, self.acquisition):
                layer.visible = False
        frames = self.layers("frames")
        if not any(layer.visible for layer in self.layers()):
            for layer in frames:
                layer.visible = True
        for earlier in self.layers("frames", of=before)[:1]:
            if not np.allclose(earlier.extent.world[:, -2:], frames[0].extent.world[:, -2:]):
                zoom_to(self.viewer, frames[0])

    def _watch(self, layer: Layer) -> None:
        for emitter in layer.events.name, layer.events.visible, layer.events.data:
            emitter.connect(self._on_changed)
        layer.events.set_data.connect(self._on_sliced)
        self._set_contrast(layer)
        role = role_of(layer)
        if role.kind == "cells" and role.opened and role.opened.result.analysis and role.opened.outlines is None:
            role.opened.outlines = layer  # it came with the result from its file

    def _on_sliced(self, event: Any) -> None:
        self._set_contrast(event.source)

    def _set_contrast(self, layer: Any) -> None:
        if role_of(layer).kind == "frames":
            ignore_hot_pixels(layer, self.viewer.dims.point)

    def _on_inserted(self, event: Any) -> None:
        self._watch(event.value)
        self.layer_added.emit(event.value)
        self.layers_changed.emit()

    def _make_canvas_current(self) -> None:
        """napari is about to free buffers in whichever OpenGL context is current. In another, Mesa later crashes."""
        if window := getattr(self.viewer, "window", None):
            window._qt_viewer.canvas.native.makeCurrent()

    def _on_removed(self, event: Any) -> None:
        if self.acquisition and not self.layers("frames"):
            self.choose(None)
        self.layer_removed.emit(event.value)
        self.layers_changed.emit()

    def _on_changed(self) -> None:
        self.layers_changed.emit()

    def _follow_phase(self) -> None:
        self._bars.follow()

    def _on_selected(self, event: Any) -> None:
        self.layer_selected.emit(event.value)

    def _on_slider(self) -> None:
        self.slider_moved.emit()

"""What the user knows better than the run did: where the glass is, and how long something is."""

from functools import partial

import numpy as np
from napari.layers import Labels, Layer, Shapes
from pydantic import Field
from qtpy.QtCore import QObject, Signal

from napari_fpm.core.errors import FpmError
from napari_fpm.measuring.glass import glass_of, level_on_glass
from napari_fpm.measuring.scale import implied_magnification, with_pixel_size
from napari_fpm.model.result import Result
from napari_fpm.model.setup import Model
from napari_fpm.widgets.layers.camera import zoom_to
from napari_fpm.widgets.layers.drawings import glass_layer, ruler_layer
from napari_fpm.widgets.measure.state.measuring import Measuring
from napari_fpm.widgets.state.choices import Choices
from napari_fpm.widgets.state.revise import replace_result

KEEP = "Save… keeps it with the result."


class KnownLength(Model):
    length_um: float | None = Field(None, gt=0, description="The true length of the line that you drew")


class Corrections(QObject):
    made = Signal(str)

    def __init__(self, measuring: Measuring, parent: QObject) -> None:
        super().__init__(parent)
        self.measuring, self.viewer = measuring, measuring.session.viewer
        self.choices = Choices(KnownLength, self)
        self.glass: Labels | None = None
        self.ruler: Shapes | None = None

    def draw_glass(self) -> None:
        """Starting from what was taken as glass."""
        if not self._is_current(self.glass):
            self._discard(self.glass)
            self.glass = self.viewer.add_layer(
                glass_layer(*glass_of(self.measuring.opened.result), self.measuring.picture)
            )
        self.measuring.shown.reveal("phase")
        self._hand_over(self.glass, "paint")

    def clear_glass(self) -> None:
        self.draw_glass()
        assert self.glass is not None
        self.glass.data = np.zeros_like(self.glass.data)

    def level(self) -> None:
        result = self.measuring.opened.result
        if self.glass is None or not self._is_current(self.glass):
            raise FpmError("Press Draw, and paint over the empty glass first.")
        self.measuring.run(partial(level_on_glass, result, self.glass.data.copy()), self._on_levelled)

    def draw_line(self) -> None:
        self._discard(self.ruler)
        self.ruler = self.viewer.add_layer(ruler_layer(self.measuring.picture))
        self._hand_over(self.ruler, "add_line")

    def set_scale(self) -> None:
        result, length_um = self.measuring.opened.result, self.choices.validated().length_um
        lines = self.ruler.data if self.ruler is not None and self._is_current(self.ruler) else []
        if not (lines and (length_px := float(np.linalg.norm(lines[-1][-1] - lines[-1][0])))):
            raise FpmError("Press Draw a line, and drag across something of known length first.")
        if length_um is None:
            raise FpmError("Fill in the line's true length, in µm.")
        scaled = with_pixel_size(result, length_um / length_px)
        self._discard(self.ruler)
        self._replace(
            scaled,
            f"A pixel is now {scaled.pixel_um:.4g} µm, not {result.pixel_um:.4g}. {KEEP} "
            f"For later runs, the magnification is {implied_magnification(scaled):.4g}×.",
        )
        zoom_to(self.viewer, self.measuring.picture)

    def _on_levelled(self, new: Result) -> None:
        self._discard(self.glass)
        self._replace(new, f"The phase is now 0 on the glass that you drew. {KEEP}")

    def _replace(self, new: Result, note: str) -> None:
        replace_result(self.measuring.session, self.measuring.opened, new)
        self.viewer.layers.selection.active = self.measuring.picture  # the drawing that was selected has gone
        if self.measuring.analysis:
            self.measuring.measure()
        self.made.emit(note)

    def _is_current(self, layer: Layer | None) -> bool:
        return layer in self.measuring.session.layers_of(self.measuring.shown.opened)

    def _hand_over(self, layer: Layer, mode: str) -> None:
        self.viewer.layers.selection.active, layer.visible, layer.mode = layer, True, mode

    def _discard(self, layer: Layer | None) -> None:
        if layer is not None and layer in self.viewer.layers:
            self.viewer.layers.remove(layer)

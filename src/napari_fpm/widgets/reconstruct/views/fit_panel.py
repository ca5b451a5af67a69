"""How well a result explains its frames: by frame, as layers over it, and one frame beside its prediction."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtWidgets import QCheckBox, QWidget

from napari_fpm.core.errors import FpmError
from napari_fpm.model.result import Residual, Result
from napari_fpm.model.stack import Stack
from napari_fpm.widgets.layers.overlays import GLASS, UNCERTAINTY, VERDICT, has_overlay
from napari_fpm.widgets.layers.pictures import contrast
from napari_fpm.widgets.layers.roles import Overlay
from napari_fpm.widgets.state.shown import Shown
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.state.timer import delayed
from napari_fpm.widgets.views.fields import check_box
from napari_fpm.widgets.views.parts import BRIGHT, DARK, FAINT, MARKED, TROUBLE, Text, row, stack_up
from napari_fpm.widgets.views.plots import Legend, Picture, Plot

SLIDER_PAUSE_MS = 120
OVERLAY_BOXES: dict[Overlay, tuple[str, str]] = {
    VERDICT: ("Verdict", "Outline the tiles on the result, and fill those to distrust, with the reason"),
    GLASS: ("Glass", "Tint what was taken as empty glass, and brought to a phase of 0 and an intensity of 1"),
    UNCERTAINTY: ("Uncertainty", "Show the phase's standard deviation, systematic error included"),
}


def _predicted(result: Result, stack: Stack, frame: int, near: tuple[float, float], plane: int) -> Any:
    from napari_fpm.quality.prediction import predict_frame  # imports torch

    return predict_frame(result, stack, frame, near, plane)


class FitPanel(QWidget):
    def __init__(self, shown: Shown) -> None:
        super().__init__()
        self.shown, self.session, self.predicting = shown, shown.session, Task(self)
        self.headline, self.plot, self.details = Text(), Plot(150, "Frame", "Residual"), QWidget()
        self.headline.setToolTip("RMS misfit in amplitude, over the RMS amplitude")
        self.plot.setToolTip("Click a frame to compare it with its prediction")
        self.bright, self.dark = self.plot.dots(BRIGHT), self.plot.dots(DARK)
        self.left_out, self.marked = self.plot.dots(TROUBLE, 9, "x"), self.plot.dots(MARKED, 12, filled=False)
        self.measured, self.predicted, self.leave_out = Picture(140), Picture(140), QCheckBox()
        self.leave_out.setToolTip("Adds the frame to the setup's list of frames left out")
        self.overlays = {kind: check_box(*texts, partial(shown.overlay, kind)) for kind, texts in OVERLAY_BOXES.items()}
        key = Legend(("● bright field", BRIGHT), ("● dark field", DARK), ("✕ left out", TROUBLE))
        pair, boxes = row(self.measured, self.predicted), row(*self.overlays.values())
        stack_up(self.details, boxes, self.plot, key, pair, self.leave_out)
        stack_up(self, self.headline, self.details, margin=4).addStretch()
        self._pause = delayed(self, self._predict, SLIDER_PAUSE_MS)
        self.plot.clicked.connect(self._on_click)
        self.leave_out.clicked.connect(self._on_leave_out)
        self.predicting.succeeded.connect(self._on_prediction)
        self.predicting.failed.connect(self._on_failure)
        shown.changed.connect(self._clear_pictures)
        for signal in shown.changed, self.session.slider_moved, self.session.draft.changed:
            signal.connect(self._refresh)
        for signal in shown.changed, self.session.layers_changed, self.session.draft.changed:
            signal.connect(self._tick_overlays)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._refresh()

    @property
    def _frame(self) -> int | None:
        """None while the result's own frames are not the chosen ones."""
        return self.session.frame if self.shown.acquisition is self.session.acquisition else None

    @property
    def _excluded(self) -> set[int]:
        return {frame for frame in self.session.draft.values.get("exclude", ()) if isinstance(frame, int)}

    def _clear_pictures(self) -> None:
        """Or the last result's would stand under this one's figures until its own are computed."""
        for picture in self.measured, self.predicted:
            picture.display(None)

    def _tick_overlays(self) -> None:
        result = self.shown.result
        for kind, box in self.overlays.items():
            box.setEnabled(bool(result and has_overlay(result.record, kind)))
            box.setChecked(any(layer.visible for layer in self.shown.layers(kind)))

    def _refresh(self) -> None:
        self.predicting.cancel()
        if not self.isVisible():
            return
        result, frame = self.shown.result, self._frame
        self.details.setVisible(bool(result))
        if result is None:
            self.headline.say("After a run, this shows how well the result explains each frame and tile.", FAINT)
            return
        residual = result.record.planes[self.shown.plane].residual
        self.headline.say(f"Residual {residual}".replace(" (", "\n("))
        self._show_frames(residual, frame)
        for widget in self.measured.plot, self.predicted, self.leave_out:
            widget.setVisible(frame is not None)
        if frame is None:
            self.measured.display(
                None, caption="Choose this result's stack to see its frames beside their predictions."
            )
        else:
            self.leave_out.setText(f"Leave frame {frame} out of the next run")
            self.leave_out.setChecked(frame in self._excluded)
            self._pause.start()

    def _show_frames(self, residual: Residual, frame: int | None) -> None:
        values, bright = np.array(residual.by_frame, float), np.array(residual.frame_is_bright)
        frames, used = np.arange(len(values)), np.isfinite(values)
        for dots, chosen in [
            (self.bright, used & bright),
            (self.dark, used & ~bright),
            (self.left_out, ~used | np.isin(frames, list(self._excluded))),
            (self.marked, frames == frame),
        ]:
            dots.setData(frames[chosen], np.nan_to_num(values[chosen]))

    def _predict(self) -> None:
        result, acquisition, frame = self.shown.result, self.shown.acquisition, self._frame
        if result and acquisition and frame is not None:
            number = self.shown.plane
            plane = result.record.planes[number].plane
            stack = list(acquisition.by_colour.values())[plane.colour][plane.time]
            self.predicting.call(partial(_predicted, result, stack, frame, self.session.look_at, number))

    def _on_prediction(self, pair: Any) -> None:
        limits = contrast(pair.measured)
        self.measured.display(pair.measured, limits, f"Frame {self._frame}, measured")
        self.predicted.display(pair.predicted, limits, "Predicted")

    def _on_failure(self, error: FpmError) -> None:
        self.measured.display(None, caption=error.message)
        self.predicted.display(None)

    def _on_click(self, x: float, y: float) -> None:
        """The dot nearest on the screen: frames lie closer together than a hand can aim."""
        if self.shown.result:
            values = np.nan_to_num(np.array(self.shown.result.record.planes[self.shown.plane].residual.by_frame, float))
            width, height = self.plot.getViewBox().viewPixelSize()
            self.session.show_frame(int(np.hypot((np.arange(len(values)) - x) / width, (values - y) / height).argmin()))

    def _on_leave_out(self) -> None:
        if (frame := self._frame) is not None:
            self.session.draft.set("exclude", tuple(sorted(self._excluded ^ {frame})) or None)

"""The method and the region, over the convergence and the pupil of the run."""

from inspect import cleandoc

import numpy as np
import pyqtgraph as pg
from pydantic import Field
from qtpy.QtWidgets import QWidget

from napari_fpm.events import Convergence, TilePreview
from napari_fpm.methods import METHODS
from napari_fpm.optics.setup import Model
from napari_fpm.widgets.state.reconstruction import Reconstruction
from napari_fpm.widgets.state.settings import RECTANGLE, RunChoices
from napari_fpm.widgets.state.thin import add_thinned
from napari_fpm.widgets.views.choices import Choices
from napari_fpm.widgets.views.command_button import CommandButton
from napari_fpm.widgets.views.model_form import ModelForm
from napari_fpm.widgets.views.parts import BRIGHT, FAINT, Button, Fold, Text, row, stack_up
from napari_fpm.widgets.views.plots import Picture, Plot

PUPIL_EDGE = 0.2  # of the largest amplitude


class Thinning(Model):
    keep: int = Field(37, ge=1, description="At most this many frames, spread evenly over the aperture")


class RunPanel(QWidget):
    def __init__(self, reconstruction: Reconstruction) -> None:
        super().__init__()
        self.reconstruction, settings, fields = reconstruction, reconstruction.settings, RunChoices.model_fields
        groups = ["method"], ["region", "calibrate"], ["focus_um", "last_focus_um", "focus_step_um"]
        self.forms = [
            ModelForm(fields, keys)
            for keys in (*groups, [key for key in fields if not any(key in group for group in groups)])
        ]
        method, main, focus, computing = self.forms
        self.options = {name: ModelForm(entry.options.model_fields) for name, entry in METHODS.items()}
        self.about, self.progress = Text(), RunPlots()
        self.thinning, self.command = Choices(Thinning, self), CommandButton(reconstruction)
        self.thin = Button("Add the thinned stack", "See what a faster acquisition would cost", self._thin)
        self.option_fold = Fold("Method options", *self.options.values())
        folds = (
            self.option_fold,
            Fold("Focus by hand", focus),
            Fold("Fewer frames", self.thinning.form("keep"), self.thin),
            Fold("Output and computing", computing),
        )
        layout = stack_up(self, method, self.about, main, *folds, self.command, self.progress, margin=4)
        layout.setSpacing(3)
        layout.addStretch()
        for form in self.forms:
            form.edited.connect(self._on_edit)
        for form in self.options.values():
            form.edited.connect(settings.set_option)
        settings.changed.connect(self._refresh)
        reconstruction.started.connect(self.progress.reset)
        reconstruction.task.reported.connect(self.progress.follow)
        self._refresh()

    def _refresh(self) -> None:
        settings = self.reconstruction.settings
        for form in self.forms:
            form.display(settings.values)
        for name, form in self.options.items():
            form.setVisible(name == settings.method)
        self.options[settings.method].display(settings.options)
        self.about.say(
            " ".join(cleandoc(METHODS[settings.method].options.__doc__ or "").split("\n\n")[0].split()), FAINT
        )

    def _thin(self) -> None:
        add_thinned(self.reconstruction.session, self.thinning.validated().keep)

    def _on_edit(self, key: str, value: object) -> None:
        self.reconstruction.settings.set(key, value)
        if key == "region" and value == RECTANGLE:
            self.reconstruction.draw_region()
        elif key == "region":
            for layer in self.reconstruction.session.layers("region"):
                self.reconstruction.session.viewer.layers.remove(layer)


class RunPlots(QWidget):
    """Of the first tile, which is where the user was looking."""

    def __init__(self) -> None:
        super().__init__()
        self.convergence = Plot(140, "Step", "Residual")
        self.convergence.setToolTip("Misfit between the frames and their prediction, on the first tile")
        self.curve = self.convergence.plot(pen=pg.mkPen(BRIGHT, width=2))
        self.amplitude, self.phase = Picture(100), Picture(100, "CET-D1")
        self.residuals: list[float] = []
        self._place: object = None
        stack_up(self, self.convergence, row(self.amplitude, self.phase))
        self.hide()

    def reset(self) -> None:
        self.residuals, self._place = [], None
        self.hide()

    def follow(self, event: object) -> None:
        if isinstance(event, Convergence):
            self.residuals[event.step - 1 :] = [event.residual]  # each colour, time and depth starts again
            self.curve.setData(np.arange(len(self.residuals)) + 1, self.residuals)
            self.show()
        elif isinstance(event, TilePreview) and self._place in (None, event.place):
            self._place = event.place
            self._show_pupil(event.pupil)

    def _show_pupil(self, pupil: np.ndarray) -> None:
        amplitude = np.abs(pupil)
        inside = amplitude > PUPIL_EDGE * amplitude.max()
        if not inside.any():
            return
        crop = np.ix_(inside.any(1), inside.any(0))
        phase = np.where(inside, np.angle(pupil), np.nan)[crop]
        reach = max(float(np.nanmax(np.abs(phase))), 0.1)
        self.amplitude.display(np.where(inside, amplitude, np.nan)[crop], (0, amplitude.max()), "Pupil amplitude")
        self.phase.display(phase, (-reach, reach), f"Pupil phase, ±{reach:.1f} rad")
        for picture in self.amplitude, self.phase:
            picture.image.setRect(0, 0, 1, 1)  # round even when the tile is not square

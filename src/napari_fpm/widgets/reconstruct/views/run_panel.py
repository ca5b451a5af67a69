"""The method and the region, over the convergence and the pupil of the run."""

from inspect import cleandoc

from pydantic import Field
from qtpy.QtWidgets import QWidget

from napari_fpm.methods import METHODS
from napari_fpm.model.setup import Model
from napari_fpm.widgets.reconstruct.state.reconstruction import Reconstruction
from napari_fpm.widgets.reconstruct.state.settings import RECTANGLE
from napari_fpm.widgets.reconstruct.state.thin import add_thinned
from napari_fpm.widgets.reconstruct.views.command_button import CommandButton
from napari_fpm.widgets.reconstruct.views.run_plots import RunPlots
from napari_fpm.widgets.state.choices import Choices
from napari_fpm.widgets.views.model_form import ChoicesForm, ModelForm
from napari_fpm.widgets.views.parts import FAINT, Button, Fold, Text, stack_up


class Thinning(Model):
    keep: int = Field(37, ge=1, description="At most this many frames, spread evenly over the aperture")


class RunPanel(QWidget):
    def __init__(self, reconstruction: Reconstruction) -> None:
        super().__init__()
        self.reconstruction, settings = reconstruction, reconstruction.settings
        method, main = ChoicesForm(settings, "method"), ChoicesForm(settings, "region", "calibrate")
        focus = ChoicesForm(settings, "focus_um", "last_focus_um", "focus_step_um")
        computing = ChoicesForm(settings, "output", "slices", "device", "threads", "scheduler")
        self.options = {name: ModelForm(entry.options.model_fields) for name, entry in METHODS.items()}
        self.about, self.progress = Text(), RunPlots()
        self.thinning, self.command = Choices(Thinning, self), CommandButton(reconstruction)
        self.thin = Button("Add the thinned stack", "See what a faster acquisition would cost", self._thin)
        self.option_fold = Fold("Method options", *self.options.values())
        folds = (
            self.option_fold,
            Fold("Focus by hand", focus),
            Fold("Fewer frames", ChoicesForm(self.thinning, "keep"), self.thin),
            Fold("Output and computing", computing),
        )
        layout = stack_up(self, method, self.about, main, *folds, self.command, self.progress, margin=4)
        layout.setSpacing(3)
        layout.addStretch()
        main.edited.connect(self._on_edit)
        for form in self.options.values():
            form.edited.connect(settings.set_option)
        settings.changed.connect(self._refresh)
        reconstruction.started.connect(self.progress.reset)
        reconstruction.task.reported.connect(self.progress.follow)
        reconstruction.task.busy_changed.connect(self._follow_result)
        reconstruction.shown.changed.connect(self._follow_result)
        self._refresh()

    def _refresh(self) -> None:
        settings = self.reconstruction.settings
        for name, form in self.options.items():
            form.setVisible(name == settings.method)
        self.options[settings.method].display(settings.options)
        self.about.say(
            " ".join(cleandoc(METHODS[settings.method].options.__doc__ or "").split("\n\n")[0].split()), FAINT
        )

    def _follow_result(self) -> None:
        last = self.reconstruction.last
        is_theirs = last is not None and last is self.reconstruction.shown.opened
        self.progress.setVisible(bool(self.progress.residuals) and (self.reconstruction.task.busy or is_theirs))

    def _thin(self) -> None:
        add_thinned(self.reconstruction.session, self.thinning.validated().keep)

    def _on_edit(self, key: str, value: object) -> None:
        if key == "region" and value == RECTANGLE:
            self.reconstruction.draw_region()
        elif key == "region":
            for layer in self.reconstruction.session.layers("region"):
                self.reconstruction.session.viewer.layers.remove(layer)

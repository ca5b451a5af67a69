"""One simulation after another: from the planned microscope and a sample to a new stack."""

from dataclasses import replace
from itertools import count
from typing import Any, Literal

from napari.layers import Image, Layer
from pydantic import Field
from qtpy.QtCore import QObject, Signal

from napari_fpm.core.errors import FpmError
from napari_fpm.model.setup import Model, Setup
from napari_fpm.simulation.experiment import Conditions, Experiment, Simulated
from napari_fpm.simulation.specimens import SPECIMENS
from napari_fpm.widgets.layers.camera import zoom_to
from napari_fpm.widgets.layers.pictures import plane_on_show
from napari_fpm.widgets.layers.roles import role_of
from napari_fpm.widgets.layers.truth import simulated_layers
from napari_fpm.widgets.state.choices import Choices
from napari_fpm.widgets.state.opener import Opener
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.task import Task

LAYERS = "image layers"
Quantity = Literal["intensity", "phase"]


class SampleChoice(Model):
    sample: Literal[(*SPECIMENS, LAYERS)] = Field(  # type: ignore[valid-type]
        "tissue", description="A built-in target, or pictures that are open in the viewer"
    )


class Simulating(QObject):
    changed = Signal()  # the microscope, the sample or the conditions

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.task, self.opener = session, Task(self), Opener(session, self)
        self.kind, self.conditions = Choices(SampleChoice, self), Choices(Conditions, self)
        self.pictures: dict[Quantity, Image] = {}  # that a sample of LAYERS is made from
        self.opener.pick_at_start()
        self.task.succeeded.connect(self._add)
        session.layer_removed.connect(self._on_layer_removed)
        for signal in self.kind.changed, self.conditions.changed, session.draft.changed, session.layers_changed:
            signal.connect(self.changed)

    @property
    def uses_layers(self) -> bool:
        return bool(self.kind["sample"] == LAYERS)

    def use_picture(self, quantity: Quantity, layer: Image | None) -> None:
        self.pictures.pop(quantity, None)
        if layer is not None:
            self.pictures[quantity] = layer
        self.changed.emit()

    def use_preset(self, setup: Setup) -> None:
        self.session.detach()
        self.session.draft.borrow(setup)

    def experiment(self) -> Experiment:
        """What Simulate would do. An FpmError says why it cannot."""
        draft = self.session.draft
        if not draft.values:
            raise FpmError("Start from a preset, or describe a microscope.")
        setup, conditions, target = draft.setup(draft.colour), self.conditions.validated(), self.kind["sample"]
        if not self.uses_layers:
            experiment = Experiment(setup, conditions, target, name=f"simulated {target}")
        elif self.pictures:
            experiment = Experiment(setup, conditions, None, self._picture("intensity"), self._picture("phase"))
        else:
            raise FpmError("Choose a layer for the intensity, the phase or both.")
        experiment.check()
        return experiment

    def start(self) -> None:
        experiment, taken = self.experiment(), {one.name for one in self.session.acquisitions()}
        names = (f"{experiment.name} {number}" if number > 1 else experiment.name for number in count(1))
        self.task.call(replace(experiment, name=next(name for name in names if name not in taken)).run)

    def _picture(self, quantity: Quantity) -> Any | None:
        layer = self.pictures.get(quantity)
        return None if layer is None else plane_on_show(layer, self.session.viewer.dims.point)

    def _add(self, simulated: Simulated) -> None:
        if self.uses_layers:
            for layer in self.pictures.values():
                layer.visible = False  # or it would show around the frames
        frames = self.session.add(simulated_layers(simulated))[-1]
        self.session.choose(role_of(frames).acquisition)
        zoom_to(self.session.viewer, frames)

    def _on_layer_removed(self, layer: Layer) -> None:
        self.pictures = {quantity: picture for quantity, picture in self.pictures.items() if picture is not layer}

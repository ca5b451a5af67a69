"""The Simulate widget: what a microscope would resolve, and the stack that it would take."""

from dataclasses import replace
from itertools import count

from napari.viewer import Viewer
from qtpy.QtWidgets import QComboBox, QSpinBox, QTabWidget, QWidget

from napari_fpm.core.errors import FpmError
from napari_fpm.model.setup import MAX_LEDS
from napari_fpm.simulation.experiment import Experiment, Simulated
from napari_fpm.simulation.planning import advice, save_best_leds
from napari_fpm.simulation.presets import PRESETS
from napari_fpm.widgets.dock import Dock
from napari_fpm.widgets.layers.acquisition import ACQUISITION
from napari_fpm.widgets.layers.camera import zoom_to
from napari_fpm.widgets.layers.truth import simulated_layers
from napari_fpm.widgets.state.opener import Opener
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.parts import Button, Text, row, scrolling, stack_up
from napari_fpm.widgets.views.sample_panel import SamplePanel
from napari_fpm.widgets.views.setup_panel import SetupPanel, folder_of
from napari_fpm.widgets.views.task_bar import TaskBar


class SimulateWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.task, self.opener = Task(self), Opener(self.session, self)
        self.opener.pick_at_start()
        self.presets = QComboBox()
        self.presets.setPlaceholderText("Start from a preset…")
        self.presets.setToolTip("Fill in the form with a known microscope. An open stack keeps its own setup")
        self.presets.addItems([preset.title for preset in PRESETS.values()])
        self.setup, self.sample = SetupPanel(self.session, planning=True), SamplePanel(self.session)
        microscope, self.tabs = QWidget(), QTabWidget()
        self.advice, self.count = Text(), QSpinBox()
        self.count.setRange(1, MAX_LEDS)
        self.count.setValue(37)
        self.count.setToolTip("How many frames there is time for")
        self.best = Button("Save the best LEDs…", "A table of those LEDs of this board that tell most", self._save_best)
        stack_up(microscope, self.presets, self.advice, scrolling(self.setup), row(self.count, self.best))
        self.tabs.addTab(microscope, "Microscope")
        self.tabs.addTab(scrolling(self.sample), "Sample and errors")
        run = Button("Simulate", "Add the frames as a new stack, over its hidden truth", self._start)
        self.run_bar = TaskBar(self.task, run, self._expect)
        stack_up(self, self.tabs, self.run_bar, margin=4).setStretchFactor(self.tabs, 1)
        self.presets.activated.connect(self._use_preset)
        self.task.succeeded.connect(self._add)
        for signal in self.session.draft.changed, self.sample.changed:
            signal.connect(self._refresh)
        self._refresh()

    def _experiment(self) -> Experiment:
        draft = self.session.draft
        if not draft.values:
            raise FpmError("Start from a preset, or describe a microscope.")
        return self.sample.experiment(draft.setup(draft.colour))

    def _expect(self) -> str:
        return str(self._experiment())

    def _refresh(self) -> None:
        setups, shown = [preset.setup for preset in PRESETS.values()], self.session.draft.shown
        self.presets.setCurrentIndex(setups.index(shown) if shown in setups else -1)
        self.advice.say(advice(shown) if shown else "")
        self.best.setEnabled(bool(shown and not shown.multiplexed))
        self.run_bar.refresh()

    def _save_best(self) -> None:
        draft, suggestion = self.session.draft, folder_of(self.session) / "leds.csv"
        if path := dialogs.file_to_save(self, "Save the best LEDs", suggestion, "LED table (*.csv)"):
            count = save_best_leds(draft.setup(draft.colour), self.count.value(), path, overwrite=True)
            self.run_bar.outcome.say([f"Saved {count} LEDs as {path.name}."])

    def _use_preset(self, index: int) -> None:
        self.session.detach()
        self.session.draft.borrow(list(PRESETS.values())[index].setup)

    def _start(self) -> None:
        experiment, taken = self._experiment(), {one.name for one in self.session.acquisitions()}
        names = (experiment.name + f" {n}" * (n > 1) for n in count(1))
        self.task.call(replace(experiment, name=next(name for name in names if name not in taken)).run)

    def _add(self, simulated: Simulated) -> None:
        for layer in self.sample.layers:
            layer.visible = False  # or it would show around the frames
        frames = self.session.add(simulated_layers(simulated))[-1]
        self.session.choose(frames.metadata[ACQUISITION])
        zoom_to(self.session.viewer, frames)
        self.run_bar.outcome.say([f"Added {simulated.stack.name}. Run it in Reconstruct, or score methods in Compare."])

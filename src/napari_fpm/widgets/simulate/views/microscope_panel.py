"""The planned microscope: a preset or a form, what it would resolve, and its best LEDs."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QSpinBox, QWidget

from napari_fpm.model.setup import MAX_LEDS
from napari_fpm.simulation.planning import advice, save_best_leds
from napari_fpm.simulation.presets import PRESETS
from napari_fpm.widgets.simulate.state.simulating import Simulating
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.fields import Choice
from napari_fpm.widgets.views.parts import Button, Text, row, scrolling, stack_up
from napari_fpm.widgets.views.setup_panel import SetupPanel

PRESETS_TIP = "Fill in the form with a known microscope. An open stack keeps its own setup"


class MicroscopePanel(QWidget):
    saved = Signal(str)

    def __init__(self, simulating: Simulating) -> None:
        super().__init__()
        self.simulating, self.session = simulating, simulating.session
        self.presets = Choice(PRESETS_TIP, self._on_preset, (preset.title for preset in PRESETS.values()))
        self.presets.setPlaceholderText("Start from a preset…")
        self.setup, self.advice, self.count = SetupPanel(self.session, planning=True), Text(), QSpinBox()
        self.count.setRange(1, MAX_LEDS)
        self.count.setValue(37)
        self.count.setToolTip("How many frames there is time for")
        self.best = Button("Save the best LEDs…", "A table of those LEDs of this board that tell most", self._save_best)
        stack_up(self, self.presets, self.advice, scrolling(self.setup), row(self.count, self.best))
        self.session.draft.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        setups, shown = [preset.setup for preset in PRESETS.values()], self.session.draft.shown
        self.presets.setCurrentIndex(setups.index(shown) if shown in setups else -1)
        self.advice.say(advice(shown) if shown else "")
        self.best.setEnabled(bool(shown and not shown.multiplexed))

    def _on_preset(self, index: int) -> None:
        self.simulating.use_preset(list(PRESETS.values())[index].setup)

    def _save_best(self) -> None:
        draft, suggestion = self.session.draft, self.session.folder / "leds.csv"
        if path := dialogs.file_to_save(self, "Save the best LEDs", suggestion, "LED table (*.csv)"):
            count = save_best_leds(draft.setup(draft.colour), self.count.value(), path, overwrite=True)
            self.saved.emit(f"Saved {count} LEDs as {path.name}.")

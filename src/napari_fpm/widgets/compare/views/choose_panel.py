"""What to compare: methods to run on a region, and results that exist."""

import inspect

from qtpy.QtWidgets import QGridLayout, QWidget

from napari_fpm.methods import METHODS
from napari_fpm.widgets.compare.state import sources
from napari_fpm.widgets.compare.state.comparing import Comparing
from napari_fpm.widgets.views.fields import Choice, TickList, check_box, labelled
from napari_fpm.widgets.views.parts import Text, stack_up

COLUMNS = 3
REGION_TIP = "Where the methods run: camera pixels around the canvas's middle, a rectangle that you draw, or everywhere"
CALIBRATE_TIP = "Find the true LED positions, pupil and focus from the frames, once for all methods"


class ChoosePanel(QWidget):
    def __init__(self, comparing: Comparing) -> None:
        super().__init__()
        self.comparing, self.running, boxes = comparing, QWidget(), QWidget()
        self.methods = {
            name: check_box(name, inspect.getdoc(method.options) or name, self._on_ticked)
            for name, method in METHODS.items()
        }
        grid = QGridLayout(boxes)
        grid.setContentsMargins(0, 0, 0, 0)
        for place, (name, box) in enumerate(self.methods.items()):
            box.setChecked(name in comparing.methods)
            grid.addWidget(box, *divmod(place, COLUMNS))
        self.region = Choice(REGION_TIP, self._on_region, sources.REGIONS)
        self.calibrate = check_box("Calibrate first", CALIBRATE_TIP, self._on_ticked)
        self.calibrate.setChecked(comparing.calibrate)
        self.results = TickList("Results that are open in the viewer. Tick those to compare")
        self.results_title = Text()
        self.results.changed.connect(self._on_ticked)
        stack_up(self.running, Text("Methods to run"), boxes, labelled("Region", self.region), self.calibrate)
        layout = stack_up(self, self.running, self.results_title, self.results, margin=4)
        layout.addStretch()
        layout.setSpacing(10)
        for signal in comparing.session.chosen, comparing.session.layers_changed:
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        comparing, results = self.comparing, self.comparing.session.results()
        has_stack = bool(comparing.session.acquisition)
        if not has_stack:  # there is nothing else that the user could mean
            comparing.results += [opened for opened in results if opened not in self.results.boxes]
        self.running.setEnabled(has_stack)
        self.results_title.say("Results to add" if results else "Results that you make or open can be added here.")
        names = sources.short_names(comparing.session, results)
        self.results.offer(dict(zip(results, names, strict=True)), comparing.results)

    def _on_ticked(self) -> None:
        comparing = self.comparing
        comparing.methods = {name for name, box in self.methods.items() if box.isChecked()}
        comparing.calibrate, comparing.results = self.calibrate.isChecked(), self.results.ticked
        comparing.choices_changed.emit()

    def _on_region(self, index: int) -> None:
        self.comparing.choose_region(sources.REGIONS[index])

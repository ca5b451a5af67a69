"""Compare, Cancel, Leave and the exports, under what to expect and how far it is."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_fpm.comparison import export
from napari_fpm.core.errors import FpmError
from napari_fpm.io.outputs import TABLES
from napari_fpm.runs.forecast import duration_text, forecast
from napari_fpm.widgets.compare.state.comparing import Comparing
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.parts import FAINT, TROUBLE, Button
from napari_fpm.widgets.views.task_bar import TaskBar


class RunBar(TaskBar):
    def __init__(self, comparing: Comparing) -> None:
        compare = Button("Compare", "Run the ticked methods, and show all side by side", comparing.start)
        table = Button("Save table…", "Write the figures as CSV", self._save_table)
        figure = Button("Save figure…", "Write the pictures with scale bars, as PNG, PDF or SVG", self._save_figure)
        leave = Button("Leave", "Put the viewer back as it was. New results stay as hidden layers", comparing.leave)
        super().__init__(comparing.task, compare, table, figure, leave)
        self.comparing, self.saving, self.is_choosing = comparing, Task(self), True
        self.table, self.figure, self.leave = table, figure, leave
        self._target: Path | None = None
        for signal in comparing.session.draft.changed, comparing.session.layers_changed, comparing.choices_changed:
            signal.connect(self.refresh)
        comparing.changed.connect(self._show_outcome)
        self.saving.failed.connect(self._on_failure)
        self.saving.succeeded.connect(self._on_saved)
        self.refresh()

    @property
    def refusal_colour(self) -> str:
        return TROUBLE if self.comparing.session.acquisition or self.comparing.results else FAINT

    def refresh(self) -> None:
        super().refresh()
        idle, is_open = not self.task.busy, bool(self.comparing.lineup)
        self.run.setVisible(self.is_choosing)
        self.cancel.setVisible(self.is_choosing or not idle)
        self.leave.setVisible(is_open)
        for button in self.table, self.figure:
            button.setVisible(is_open and idle and not self.is_choosing)
        if not self.is_choosing:
            self.expectation.say([])

    def expected(self) -> str:
        job = self.comparing.plan()[0] if self.is_choosing else None
        if job is None:
            return ""
        solving = calibrating = 0.0
        for method in self.comparing.chosen_methods:
            with suppress(FpmError):  # the run reports it, and goes on with the others
                expected = forecast(replace(job, method=method))
                calibrating = expected.calibration_seconds  # once for all
                solving += expected.seconds - calibrating
        return f"{job.area.width} × {job.area.height} camera pixels, in roughly {duration_text(calibrating + solving)}."

    def _show_outcome(self) -> None:
        lineup = self.comparing.lineup
        self.outcome.say([*lineup.failures, *lineup.warnings] if lineup else [], TROUBLE)
        self.refresh()

    def _on_saved(self) -> None:
        self.outcome.say([f"Saved {self._target}."])

    def _ask(self, title: str, endings: tuple[str, ...]) -> Path | None:
        suggestion = self.comparing.session.folder / f"comparison{endings[0]}"
        self._target = dialogs.file_to_save(self, title, suggestion, " ".join(f"*{ending}" for ending in endings))
        return self._target

    def _save_table(self) -> None:
        if path := self._ask("Save the table", TABLES):
            export.save_table(self.comparing.table, path, overwrite=True)
            self._on_saved()

    def _save_figure(self) -> None:
        display, path = self.comparing.display, self._ask("Save the figure", export.FIGURES)
        if path and display.look and display.stage:
            shown = display.look, self.comparing.table, path, display.line, dict(display.stage.limits)
            self.outcome.say(["Saving…"])
            self.saving.call(partial(export.save_figure, *shown, overwrite=True))

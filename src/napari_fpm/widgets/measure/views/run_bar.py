"""Measure, Cancel and the table's export, under what the user must know about the figures."""

from napari_fpm.measuring.cells import caveats, save_cells, summary
from napari_fpm.widgets.measure.state.measuring import Measuring
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.parts import FAINT, TROUBLE, Button
from napari_fpm.widgets.views.result_bar import suggested_file
from napari_fpm.widgets.views.task_bar import TaskBar


class RunBar(TaskBar):
    def __init__(self, measuring: Measuring) -> None:
        run = Button("Measure", "Area, optical path, dry mass and absorbance of every cell", measuring.measure)
        save = Button("Save table…", "Write the cells as CSV", self._save)
        super().__init__(measuring.task, run, save)
        self.measuring, self.save = measuring, save
        for signal in measuring.choices.changed, measuring.shown.changed:
            signal.connect(self.refresh)
        measuring.changed.connect(self._show_outcome)
        self._show_outcome()

    @property
    def refusal_colour(self) -> str:
        return TROUBLE if self.measuring.shown.result else FAINT

    def expected(self) -> str:
        self.measuring.check()
        return "The labels were edited. Measure again." if self.measuring.is_stale else ""

    def _show_outcome(self) -> None:
        cells, result = self.measuring.cells, self.measuring.shown.result
        doubts = caveats(result) if result else []
        self.outcome.say([*([summary(cells)] if cells else []), *doubts], TROUBLE if doubts else None)
        self.save.setEnabled(bool(cells) and not self.measuring.is_stale)
        self.refresh()

    def _save(self) -> None:
        suggestion = suggested_file(self.measuring.shown, "-cells.csv")
        if (cells := self.measuring.cells) and (path := dialogs.file_to_save(self, "Save", suggestion, "*.csv")):
            save_cells(cells, path, overwrite=True)
            self.note(f"Wrote {path.name}.")

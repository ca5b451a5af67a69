"""Measure, Cancel, saving and exporting, under what the user must know about the figures."""

from qtpy.QtCore import Signal

from napari_fpm.measuring.report import save_cells
from napari_fpm.quality.caveats import caveats
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.measure.state.measuring import Measuring
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.export_button import ExportButton
from napari_fpm.widgets.views.parts import BRIGHT, FAINT, TROUBLE, Button, Messages
from napari_fpm.widgets.views.result_bar import SaveButton, suggested_file
from napari_fpm.widgets.views.task_bar import TaskBar

FIND_ANEW = (
    "You have corrected the outlines by hand. Find the cells anew, with the new settings?\n\n"
    "Yes: your outlines stay as a hidden layer, but are no longer measured or saved.\n"
    "No: your outlines are measured, and the settings that found them come back."
)


class RunBar(TaskBar):
    started = Signal()

    def __init__(self, measuring: Measuring) -> None:
        super().__init__(measuring.task, Button("Measure", "Outline the cells, and measure each one", self._start))
        self.measuring, shown = measuring, measuring.shown
        self.save, self.export = SaveButton(shown, self.notes), ExportButton(shown, self.notes)
        self.save_table = Button("Save table…", "Write the rows that are kept as CSV", self._save_table)
        for button in self.save, self.export:
            self.add_button(button)
        self.warnings = Messages()  # apart from the outcome, since they hold after a cancelled or failed measurement
        self.column.insertWidget(self.column.indexOf(self.outcome), self.warnings)
        self._described: OpenResult | None = None
        for signal in measuring.changed, measuring.choices.changed:
            signal.connect(self._follow)
        measuring.parted.connect(self._on_parted)
        self._follow()

    @property
    def refusal_colour(self) -> str:
        return TROUBLE if self.measuring.shown.result else FAINT

    @property
    def expectation_colour(self) -> str:
        return BRIGHT

    def expected(self) -> str:
        pending = self.measuring.pending()
        return f"{pending} Measure again." if pending else ""

    def _start(self) -> None:
        self.measuring.opened.notice_edits()
        if self.measuring.would_drop_corrections and not dialogs.confirm(self, FIND_ANEW):
            self.measuring.restore_finder()
        self.measuring.measure()
        self.started.emit()

    def _on_parted(self, count: int) -> None:
        self.note(f"Pieces that lay apart from their cell are now cells of their own: {count}.")

    def _follow(self) -> None:
        opened = self.measuring.shown.opened
        if opened is not self._described:
            self._described = opened
            self.notes.say([])
        self.outcome.say([])
        self.warnings.say(caveats(opened.result.record) if opened else (), TROUBLE)
        self.save_table.setEnabled(bool(self.measuring.cells) and not self.measuring.is_stale)
        self.refresh()

    def _save_table(self) -> None:
        kept = self.measuring.opened.measured().kept
        assert kept is not None
        suggestion = suggested_file(self.measuring.shown, "-cells.csv")
        if path := dialogs.file_to_save(self, "Save the table", suggestion, "*.csv"):
            save_cells(kept, path, overwrite=True)
            self.note(f"Wrote {len(kept['label'])} rows to {path.name}.")

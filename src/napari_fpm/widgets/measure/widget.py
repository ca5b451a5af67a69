"""A result and its cells at the top, their table in the middle, and saving at the bottom."""

from napari.viewer import Viewer
from qtpy.QtWidgets import QWidget

from napari_fpm.widgets.measure.state.corrections import Corrections
from napari_fpm.widgets.measure.state.link import Link
from napari_fpm.widgets.measure.state.measuring import Measuring
from napari_fpm.widgets.measure.views.cell_table import CellTable
from napari_fpm.widgets.measure.views.choose_panel import ChoosePanel
from napari_fpm.widgets.measure.views.run_bar import RunBar
from napari_fpm.widgets.views.dock import Dock
from napari_fpm.widgets.views.export_button import ExportButton
from napari_fpm.widgets.views.parts import row, scrolling, stack_up
from napari_fpm.widgets.views.result_bar import SaveButton, ViewSwitch


class MeasureWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.measuring = Measuring(self.session, self)
        self.corrections, self.link = Corrections(self.measuring, self), Link(self.measuring, self)
        self.choose, self.table = ChoosePanel(self.measuring, self.corrections), CellTable()
        self.run_bar, shown = RunBar(self.measuring), self.measuring.shown
        self.views = ViewSwitch(shown, ("intensity", "phase"))
        self.save, self.export = SaveButton(shown), ExportButton(shown, self.run_bar.notes)
        panel = QWidget()
        stack_up(panel, self.choose, self.table).setStretchFactor(self.table, 1)
        area, result_row = scrolling(panel), row(self.views, self.save, self.export)
        stack_up(self, area, result_row, self.run_bar, margin=4).setStretchFactor(area, 1)
        self.closed.connect(self.link.release)
        self.table.chosen.connect(self.link.go_to)
        self.link.picked.connect(self.table.select)
        self.corrections.made.connect(self.run_bar.note)
        self.measuring.changed.connect(self._show_cells)

    def _show_cells(self) -> None:
        if self.measuring.cells is not self.table.rows.cells:
            self.table.rows.display(self.measuring.cells or {})

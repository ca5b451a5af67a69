"""A result and its outlines at the top, Measure at the bottom, and tabs for the cells, settings and corrections."""

from napari.viewer import Viewer
from qtpy.QtWidgets import QTabWidget

from napari_fpm.widgets.measure.state.corrections import Corrections
from napari_fpm.widgets.measure.state.link import Link
from napari_fpm.widgets.measure.state.measuring import Measuring
from napari_fpm.widgets.measure.views.cells_panel import CellsPanel
from napari_fpm.widgets.measure.views.corrections_panel import CorrectionsPanel
from napari_fpm.widgets.measure.views.run_bar import RunBar
from napari_fpm.widgets.measure.views.settings_panel import SettingsPanel
from napari_fpm.widgets.measure.views.source_panel import SourcePanel
from napari_fpm.widgets.views.dock import Dock
from napari_fpm.widgets.views.parts import row, scrolling, stack_up
from napari_fpm.widgets.views.result_bar import ViewSwitch


class MeasureWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.measuring = Measuring(self.session, self)
        self.corrections, self.link = Corrections(self.measuring, self), Link(self.measuring, self)
        self.source, self.run_bar = SourcePanel(self.measuring), RunBar(self.measuring)
        self.cells, self.settings = CellsPanel(self.link), SettingsPanel(self.measuring)
        self.correcting, self.tabs = CorrectionsPanel(self.corrections), QTabWidget()
        for title, panel in ("Cells", self.cells), ("Settings", self.settings), ("Glass and scale", self.correcting):
            self.tabs.addTab(scrolling(panel), title)
        self.views = ViewSwitch(self.measuring.shown, ("intensity", "phase"))
        bars = row(self.views, self.run_bar.save_table), self.run_bar
        stack_up(self, self.source, self.tabs, *bars, margin=4).setStretchFactor(self.tabs, 1)
        self.run_bar.started.connect(self._show_cells)
        self.corrections.made.connect(self.run_bar.note)
        for release in self.link.release, self.measuring.outlines.release:
            self.closed.connect(release)

    def _show_cells(self) -> None:
        self.tabs.setCurrentIndex(0)

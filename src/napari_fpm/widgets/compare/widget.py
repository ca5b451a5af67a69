"""A tab to choose what to compare, and a tab to look at it and read its figures."""

from napari.viewer import Viewer
from qtpy.QtWidgets import QTabWidget, QWidget

from napari_fpm.widgets.compare.state.comparing import Comparing
from napari_fpm.widgets.compare.views.choose_panel import ChoosePanel
from napari_fpm.widgets.compare.views.look_panel import LookPanel
from napari_fpm.widgets.compare.views.run_bar import RunBar
from napari_fpm.widgets.compare.views.table_panel import TablePanel
from napari_fpm.widgets.views.dock import Dock
from napari_fpm.widgets.views.parts import scrolling, stack_up
from napari_fpm.widgets.views.source_bar import SourceBar

CHOOSE, LOOK = range(2)


class CompareWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.source = SourceBar(self.session)
        self.source.opener.pick_at_start()
        self.comparing = Comparing(self.session, self)
        self.choose, self.run_bar = ChoosePanel(self.comparing), RunBar(self.comparing)
        self.look, self.figures, looking = LookPanel(self.comparing), TablePanel(self.comparing), QWidget()
        stack_up(looking, self.look, self.figures, margin=4).addStretch(1)
        self.tabs = QTabWidget()
        self.tabs.addTab(scrolling(self.choose), "Choose")
        self.tabs.addTab(scrolling(looking), "Look")
        self.tabs.setTabEnabled(LOOK, False)
        stack_up(self, self.source, self.tabs, self.run_bar, margin=4).setStretchFactor(self.tabs, 1)
        self.comparing.changed.connect(self._follow_comparison)
        self.closed.connect(self.comparing.leave)
        self.tabs.currentChanged.connect(self._on_tab)

    def _follow_comparison(self) -> None:
        if (is_open := bool(self.comparing.lineup)) != self.tabs.isTabEnabled(LOOK):
            self.tabs.setTabEnabled(LOOK, is_open)
            self.tabs.setCurrentIndex(LOOK if is_open else CHOOSE)

    def _on_tab(self, index: int) -> None:
        self.run_bar.is_choosing = index == CHOOSE
        if index == CHOOSE:  # where they can be ticked
            self.comparing.keep_results()
        self.run_bar.refresh()

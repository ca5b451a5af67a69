"""The Compare widget: a tab to choose what to compare, and a tab to look at it and read its figures."""

from typing import Any

from napari.viewer import Viewer
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QTabWidget, QWidget

from napari_fpm.widgets.comparing.action_bar import ActionBar
from napari_fpm.widgets.comparing.choose_panel import ChoosePanel
from napari_fpm.widgets.comparing.look_panel import LookPanel
from napari_fpm.widgets.comparing.state import Comparing
from napari_fpm.widgets.comparing.table_panel import TablePanel
from napari_fpm.widgets.dock import Dock
from napari_fpm.widgets.views.parts import scrolling, stack_up
from napari_fpm.widgets.views.source_bar import SourceBar

CHOOSE, LOOK = range(2)


class CompareWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.source = SourceBar(self.session)
        self.source.opener.pick_at_start()
        self.comparing = Comparing(self.session, self)
        self.choose, self.action_bar = ChoosePanel(self.comparing), ActionBar(self.comparing)
        self.look, self.figures, looking = LookPanel(self.comparing), TablePanel(self.comparing), QWidget()
        stack_up(looking, self.look, self.figures, margin=4).addStretch(1)
        self.tabs = QTabWidget()
        self.tabs.addTab(scrolling(self.choose), "Choose")
        self.tabs.addTab(scrolling(looking), "Look")
        self.tabs.setTabEnabled(LOOK, False)
        stack_up(self, self.source, self.tabs, self.action_bar, margin=4).setStretchFactor(self.tabs, 1)
        self.comparing.changed.connect(self._follow_comparison)
        self.tabs.currentChanged.connect(self._on_tab)

    def changeEvent(self, event: Any) -> None:
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:  # the dock was closed
            self.comparing.leave()
        super().changeEvent(event)

    def _follow_comparison(self) -> None:
        if (is_open := bool(self.comparing.lineup)) != self.tabs.isTabEnabled(LOOK):
            self.tabs.setTabEnabled(LOOK, is_open)
            self.tabs.setCurrentIndex(LOOK if is_open else CHOOSE)

    def _on_tab(self, index: int) -> None:
        self.action_bar.is_choosing = index == CHOOSE
        if index == CHOOSE:  # where they can be ticked
            self.comparing.keep_results()
        self.action_bar.refresh()

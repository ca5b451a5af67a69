"""The Reconstruct widget: a stack at the top, Run at the bottom, and four tabs between them."""

from functools import partial
from typing import Any

from napari.viewer import Viewer
from qtpy.QtCore import QEvent, QSize
from qtpy.QtWidgets import QSizePolicy, QTabWidget, QWidget

from napari_fpm.widgets.state.reconstruction import Reconstruction
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.views.calibration_panel import CalibrationPanel
from napari_fpm.widgets.views.fit_panel import FitPanel
from napari_fpm.widgets.views.parts import scrolling, stack_up
from napari_fpm.widgets.views.result_bar import ViewSwitch
from napari_fpm.widgets.views.run_bar import RunBar
from napari_fpm.widgets.views.run_panel import RunPanel
from napari_fpm.widgets.views.setup_panel import SetupPanel
from napari_fpm.widgets.views.source_bar import SourceBar

WIDTH_PX = 340


class ReconstructWidget(QWidget):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.session = Session.of(napari_viewer)
        self.reconstruction = Reconstruction(self.session, self)
        self.source, self.run_bar = SourceBar(self.session), RunBar(self.reconstruction)
        self.views = ViewSwitch(self.reconstruction.shown)
        self.setup, self.method = SetupPanel(self.session), RunPanel(self.reconstruction)
        self.calibration = CalibrationPanel(self.reconstruction, partial(self.run_bar.start, flip=True))
        self.fit = FitPanel(self.reconstruction.shown)
        self.tabs = QTabWidget()
        for title, panel in [
            ("Setup", self.setup),
            ("Method", self.method),
            ("Calibration", self.calibration),
            ("Fit", self.fit),
        ]:
            self.tabs.addTab(scrolling(panel), title)
        stack_up(self, self.source, self.tabs, self.views, self.run_bar, margin=4).setStretchFactor(self.tabs, 1)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(WIDTH_PX)
        self.reconstruction.started.connect(self._show_progress)
        if self.session.acquisition is None:
            self.source.opener.pick_newest()
        self.reconstruction.shown.show_newest()

    def sizeHint(self) -> QSize:
        return QSize(WIDTH_PX, 600)

    def changeEvent(self, event: Any) -> None:
        # Closing the dock only takes the widget out of it.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.reconstruction.task.cancel()
            self.deleteLater()
        super().changeEvent(event)

    def _show_progress(self) -> None:
        if self.tabs.currentIndex() == 0:
            self.tabs.setCurrentIndex(1)

"""The Reconstruct widget: a stack at the top, Run at the bottom, and four tabs between them."""

from functools import partial
from pathlib import Path

from napari.viewer import Viewer
from qtpy.QtWidgets import QTabWidget

from napari_fpm.widgets.dock import Dock
from napari_fpm.widgets.state.reconstruction import Reconstruction
from napari_fpm.widgets.views.calibration_panel import CalibrationPanel
from napari_fpm.widgets.views.fit_panel import FitPanel
from napari_fpm.widgets.views.parts import scrolling, stack_up
from napari_fpm.widgets.views.result_bar import ViewSwitch
from napari_fpm.widgets.views.run_bar import RunBar
from napari_fpm.widgets.views.run_panel import RunPanel
from napari_fpm.widgets.views.setup_panel import SetupPanel
from napari_fpm.widgets.views.source_bar import SourceBar


class ReconstructWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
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
        self.reconstruction.started.connect(self._show_progress)
        self.method.command.copied.connect(self._on_copied)
        self.source.opener.pick_at_start()
        self.reconstruction.shown.show_newest()

    def use_weights(self, method: str, path: Path) -> None:
        self.reconstruction.settings.use(method, {"weights": str(path)})
        self.method.option_fold.toggle.setChecked(True)
        self.tabs.setCurrentIndex(1)

    def _on_copied(self, command: str) -> None:
        self.run_bar.notes.say([f"Copied: {command}"])

    def _show_progress(self) -> None:
        if self.tabs.currentIndex() == 0:
            self.tabs.setCurrentIndex(1)

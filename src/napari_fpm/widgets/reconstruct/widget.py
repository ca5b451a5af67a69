"""A stack at the top, Run at the bottom, and five tabs between them."""

from functools import partial
from pathlib import Path

from napari.viewer import Viewer
from qtpy.QtWidgets import QTabWidget

from napari_fpm.widgets.reconstruct.state.queue import Queue
from napari_fpm.widgets.reconstruct.state.reconstruction import Reconstruction
from napari_fpm.widgets.reconstruct.views.calibration_panel import CalibrationPanel
from napari_fpm.widgets.reconstruct.views.depth_bar import DepthBar
from napari_fpm.widgets.reconstruct.views.fit_panel import FitPanel
from napari_fpm.widgets.reconstruct.views.queue_panel import QueueBar, QueuePanel
from napari_fpm.widgets.reconstruct.views.run_bar import RunBar
from napari_fpm.widgets.reconstruct.views.run_panel import RunPanel
from napari_fpm.widgets.reconstruct.views.stack_offer import StackOffer
from napari_fpm.widgets.views.dock import Dock
from napari_fpm.widgets.views.parts import scrolling, stack_up
from napari_fpm.widgets.views.result_bar import ViewSwitch
from napari_fpm.widgets.views.setup_panel import SetupPanel
from napari_fpm.widgets.views.source_bar import SourceBar


class ReconstructWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.reconstruction = Reconstruction(self.session, self)
        self.source, self.run_bar = SourceBar(self.session), RunBar(self.reconstruction)
        self.offer = StackOffer(self.reconstruction, self.source.opener)
        self.views = ViewSwitch(self.reconstruction.shown)
        self.depths = DepthBar(self.reconstruction.shown)
        self.setup, self.method = SetupPanel(self.session), RunPanel(self.reconstruction)
        self.calibration = CalibrationPanel(self.reconstruction, partial(self.run_bar.start, flip=True))
        self.fit = FitPanel(self.reconstruction.shown)
        self.queue = Queue(self.session, self.reconstruction.settings, self)
        self.queue_panel, self.queue_bar = QueuePanel(self.queue, self.source.opener.open), QueueBar(self.queue)
        self.tabs = QTabWidget()
        for title, panel in [
            ("Setup", self.setup),
            ("Method", self.method),
            ("Calibration", self.calibration),
            ("Fit", self.fit),
            ("Queue", self.queue_panel),
        ]:
            self.tabs.addTab(scrolling(panel), title)
        bars = self.offer, self.views, self.depths, self.run_bar, self.queue_bar
        stack_up(self, self.source, self.tabs, *bars, margin=4).setStretchFactor(self.tabs, 1)
        self.queue_bar.hide()
        self.tabs.currentChanged.connect(self._on_tab)
        self.reconstruction.started.connect(self._show_progress)
        self.method.command.copied.connect(self._on_copied)
        self.source.opener.pick_at_start()
        self.reconstruction.shown.show_newest()

    def use_weights(self, method: str, path: Path) -> None:
        self.reconstruction.settings.use(method, {"weights": str(path)})
        self.method.option_fold.toggle.setChecked(True)
        self.tabs.setCurrentIndex(1)

    def _on_tab(self, index: int) -> None:
        """One Run button at a time."""
        is_queue = index == self.tabs.count() - 1
        self.run_bar.setVisible(not is_queue)
        self.queue_bar.setVisible(is_queue)

    def _on_copied(self, command: str) -> None:
        self.run_bar.note(f"Copied: {command}")

    def _show_progress(self) -> None:
        if self.tabs.currentIndex() == 0:
            self.tabs.setCurrentIndex(1)

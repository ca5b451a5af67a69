"""A tab for the microscope and one for the sample, over Simulate."""

from napari.viewer import Viewer
from qtpy.QtWidgets import QTabWidget

from napari_fpm.widgets.simulate.state.simulating import Simulating
from napari_fpm.widgets.simulate.views.microscope_panel import MicroscopePanel
from napari_fpm.widgets.simulate.views.run_bar import RunBar
from napari_fpm.widgets.simulate.views.sample_panel import SamplePanel
from napari_fpm.widgets.views.dock import Dock
from napari_fpm.widgets.views.parts import scrolling, stack_up


class SimulateWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.simulating = Simulating(self.session, self)
        self.microscope, self.sample = MicroscopePanel(self.simulating), SamplePanel(self.simulating)
        self.tabs, self.run_bar = QTabWidget(), RunBar(self.simulating)
        self.tabs.addTab(self.microscope, "Microscope")
        self.tabs.addTab(scrolling(self.sample), "Sample and errors")
        stack_up(self, self.tabs, self.run_bar, margin=4).setStretchFactor(self.tabs, 1)
        self.microscope.saved.connect(self.run_bar.note)

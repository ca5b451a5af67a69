"""What to train at the top, its loss in the middle, and Train at the bottom."""

from napari.viewer import Viewer

from napari_fpm.widgets.reconstruct import ReconstructWidget
from napari_fpm.widgets.train.state.training import Training
from napari_fpm.widgets.train.views.loss_plot import LossPlot
from napari_fpm.widgets.train.views.run_bar import RunBar
from napari_fpm.widgets.train.views.train_panel import TrainPanel
from napari_fpm.widgets.views.dock import Dock
from napari_fpm.widgets.views.parts import scrolling, stack_up

METHOD_OF = {"cdip": "cdip-lo", "dmftn": "dmftn"}


class TrainWidget(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.training = Training(self.session, self)
        self.panel, self.losses = TrainPanel(self.training), LossPlot(self.training)
        self.run_bar, form = RunBar(self.training, self._use_weights), scrolling(self.panel)
        stack_up(self, form, self.losses, self.run_bar, margin=4).setStretchFactor(form, 1)

    def _use_weights(self) -> None:
        job = self.training.started
        assert job
        ReconstructWidget.bring_up(self.session.viewer).use_weights(METHOD_OF[job.family], job.output)

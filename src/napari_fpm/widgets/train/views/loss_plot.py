"""Training's loss, step by step, and on samples that it never saw."""

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from napari_fpm.widgets.state.timer import delayed
from napari_fpm.widgets.train.state.training import Training
from napari_fpm.widgets.views.parts import BRIGHT, DARK, FAINT, stack_up
from napari_fpm.widgets.views.plots import Legend, Plot

MOST_POINTS = 150
REDRAW_MS = 500


class LossPlot(QWidget):
    def __init__(self, training: Training) -> None:
        super().__init__()
        self._training = training
        self.plot = Plot(150, "Step", "Loss")
        self.plot.setToolTip("The error left by the network, over that of its input: under 1 is a gain")
        self.plot.addLine(y=1, pen=pg.mkPen(FAINT, style=Qt.PenStyle.DashLine))
        self.training = self.plot.plot(pen=pg.mkPen(DARK))
        self.validation = self.plot.plot(
            pen=pg.mkPen(BRIGHT, width=2), symbolSize=5, symbolBrush=BRIGHT, symbolPen=None
        )
        key = Legend(("— training", DARK), ("● validation", BRIGHT), ("- - no gain", FAINT))
        stack_up(self, self.plot, key).setSpacing(0)
        self._redraw = delayed(self, self._draw, REDRAW_MS)
        training.stepped.connect(self._on_step)
        self.hide()

    def _on_step(self) -> None:
        if not self._training.steps:
            self.hide()
        elif not self._redraw.isActive():
            self._redraw.start()

    def _draw(self) -> None:
        if not (steps := self._training.steps):
            return
        points = np.array([(one.step, one.loss) for one in steps])
        # Means over runs of steps: single batches scatter too widely to show a trend.
        self.training.setData(np.array([run.mean(0) for run in np.array_split(points, min(len(points), MOST_POINTS))]))
        examined = [one for one in steps if one.validation is not None]
        self.validation.setData([one.step for one in examined], [one.validation for one in examined])
        self.show()

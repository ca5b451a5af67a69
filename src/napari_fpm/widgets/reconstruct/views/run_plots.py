"""The convergence and the pupil of a run, as it goes."""

import numpy as np
import pyqtgraph as pg
from qtpy.QtWidgets import QWidget

from napari_fpm.model.events import Convergence, TilePreview
from napari_fpm.widgets.views.parts import BRIGHT, row, stack_up
from napari_fpm.widgets.views.plots import Picture, Plot

PUPIL_EDGE = 0.2  # of the largest amplitude


class RunPlots(QWidget):
    """Of the first tile, which is where the user was looking."""

    def __init__(self) -> None:
        super().__init__()
        self.convergence = Plot(140, "Step", "Residual")
        self.convergence.setToolTip("Misfit between the frames and their prediction, on the first tile")
        self.convergence.setLimits(yMin=0)
        self.curve = self.convergence.plot(pen=pg.mkPen(BRIGHT, width=2))
        self.amplitude, self.phase = Picture(100), Picture(100, "CET-D1")
        self.residuals: list[float] = []
        self._place: object = None
        stack_up(self, self.convergence, row(self.amplitude, self.phase))
        self.hide()

    def reset(self) -> None:
        self.residuals, self._place = [], None
        self.hide()

    def follow(self, event: object) -> None:
        if isinstance(event, Convergence):
            self.residuals[event.step - 1 :] = [event.residual]  # each colour, time and depth starts again
            self.curve.setData(np.arange(len(self.residuals)) + 1, self.residuals)
            self.show()
        elif isinstance(event, TilePreview) and self._place in (None, event.place):
            self._place = event.place
            self._show_pupil(event.pupil)

    def _show_pupil(self, pupil: np.ndarray) -> None:
        amplitude = np.abs(pupil)
        inside = amplitude > PUPIL_EDGE * amplitude.max()
        if not inside.any():
            return
        crop = np.ix_(inside.any(1), inside.any(0))
        phase = np.where(inside, np.angle(pupil), np.nan)[crop]
        reach = max(float(np.nanmax(np.abs(phase))), 0.1)
        self.amplitude.display(np.where(inside, amplitude, np.nan)[crop], (0, amplitude.max()), "Pupil amplitude")
        self.phase.display(phase, (-reach, reach), f"Pupil phase, ±{reach:.1f} rad")
        for picture in self.amplitude, self.phase:
            picture.image.setRect(0, 0, 1, 1)  # round even when the tile is not square

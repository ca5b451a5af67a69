"""Each LED's circle in Fourier space, beside the figures that follow from them."""

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QPointF, Signal
from qtpy.QtGui import QColor, QPainterPath
from qtpy.QtWidgets import QGraphicsPathItem, QWidget

from napari_fpm.model.setup import Setup
from napari_fpm.simulation.planning import prospects
from napari_fpm.widgets.views.parts import BRIGHT, DARK, FAINT, MARKED, Text, row, stack_up
from napari_fpm.widgets.views.plots import Legend, Plot

SIDE_PX = 150
FIGURES_TOOLTIP = (
    "Resolution is the finest period: the wavelength over the synthetic NA. It is given for the best direction,\n"
    "for the worst, and for the objective under one central LED.\n"
    "Gaps are the share of the spectrum between the LEDs that no frame shows.\n"
    "Overlap is the share of a circle that its nearest neighbour also covers; 40% or more is good.\n"
    "Sampling is λ / 2 NA over the pixel on the sample; below 1 the frames are undersampled."
)


class FourierPlot(QWidget):
    frame_clicked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.plot, self.figures = Plot(SIDE_PX), Text()
        self.plot.setFixedWidth(SIDE_PX)
        self.plot.setToolTip("The part of the sample's spectrum that each LED shows. Click one to see its frame.")
        self.figures.setToolTip(FIGURES_TOOLTIP)
        self._setup: Setup | None = None
        self._na = np.empty((0, 2))
        self.dark, self.bright, self.marked = (
            self._outline(*pen) for pen in [(DARK, 1, 110), (BRIGHT, 1, 230), (MARKED, 2, 255)]
        )
        key = Legend(("○ bright field", BRIGHT), ("○ dark field", DARK), ("○ this frame", MARKED))
        stack_up(self, row(self.plot, self.figures), key).setSpacing(0)
        self.plot.clicked.connect(self._on_click)

    def display(self, setup: Setup | None) -> None:
        self._setup, expected = setup, prospects(setup) if setup else None
        found = expected.coverage if expected else None
        self._na = found.na if found else np.empty((0, 2))
        bright = found.bright if found else np.empty(0, bool)
        self._draw(self.bright, self._na[bright])
        self._draw(self.dark, self._na[~bright])
        if expected and found:
            reach = float(np.abs(found.na).max() + found.synthetic_na - np.hypot(*found.na.T).max())
            self.plot.setRange(xRange=(-reach, reach), yRange=(-reach, reach), padding=0.02)
            self.figures.say("\n".join(expected.lines()))
        else:
            self.figures.say("The LEDs appear here once the form is complete.", FAINT)

    def mark(self, frame: int | None) -> None:
        self._draw(self.marked, self._na[self._setup.frame_of_led == frame] if self._setup else self._na)

    def _outline(self, colour: str, width: int, alpha: int) -> QGraphicsPathItem:
        item, ink = QGraphicsPathItem(), QColor(colour)
        ink.setAlpha(alpha)
        item.setPen(pg.mkPen(ink, width=width))
        self.plot.addItem(item)
        return item

    def _draw(self, item: QGraphicsPathItem, centres: np.ndarray) -> None:
        path, radius = QPainterPath(), self._setup.microscope.objective_na if self._setup else 0
        for x, y in centres:
            path.addEllipse(QPointF(x, y), radius, radius)
        item.setPath(path)

    def _on_click(self, x: float, y: float) -> None:
        if self._setup:
            self.frame_clicked.emit(int(self._setup.frame_of_led[np.hypot(*(self._na - (x, y)).T).argmin()]))

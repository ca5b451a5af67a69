"""One column of the table as a histogram, on which a drag chooses a range."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor

from napari_fpm.model.measurement import Limits
from napari_fpm.widgets.views.parts import BRIGHT, FAINT, MARKED
from napari_fpm.widgets.views.plots import Plot

HEIGHT_PX = 100
MOST_BINS = 50
OUTLIERS = 0.005  # of the rows at either end, which the outermost bars take in
LEAST_DRAG_PX = 4


class Histogram(Plot):
    dragged = Signal(object)  # with Limits; a click gives none

    def __init__(self) -> None:
        super().__init__(HEIGHT_PX, "Figure")
        self.setToolTip("Drag across the bars to keep only those cells. Click to keep them all again")
        self.setCursor(Qt.CursorShape.SizeHorCursor)
        self.getAxis("bottom").showLabel(False)  # the list above it names the column
        self.setAntialiasing(False)
        shade = QColor(BRIGHT)
        shade.setAlpha(35)
        self.all, self.kept = (
            pg.BarGraphItem(x=[], height=[], width=1, brush=ink, pen=None) for ink in (FAINT, BRIGHT)
        )
        self.band = pg.LinearRegionItem(movable=False, brush=shade, pen=pg.mkPen(BRIGHT))
        self.mark = pg.InfiniteLine(pen=pg.mkPen(MARKED, width=2))
        for item in self.band, self.all, self.kept, self.mark:
            self.addItem(item)
        self._edges = np.array([0.0, 1.0])
        self._pressed_at: int | None = None

    def display(self, values: np.ndarray, kept: np.ndarray, limits: Limits) -> None:
        known = np.isfinite(values)
        span = (0, 1)
        if known.any():
            span = (
                np.quantile(values[known], OUTLIERS, method="lower"),
                np.quantile(values[known], 1 - OUTLIERS, method="higher"),
            )
        self._edges = edges = np.histogram_bin_edges([], int(np.clip(2 * np.sqrt(known.sum()), 8, MOST_BINS)), span)
        everything, chosen = (np.histogram(values[rows].clip(*span), edges)[0] for rows in (known, known & kept))
        for bars, counts in (self.all, everything), (self.kept, chosen):
            bars.setOpts(x=(edges[:-1] + edges[1:]) / 2, height=counts, width=0.88 * (edges[1] - edges[0]))
        self.setRange(xRange=edges[[0, -1]], yRange=(0, max(everything.max(), 1)), padding=0.04)
        self._show_range(limits)

    def point_at(self, value: float | None) -> None:
        self.mark.hide()
        if value is not None and np.isfinite(value):
            self.mark.setValue(float(np.clip(value, *self._edges[[0, -1]])))
            self.mark.show()

    def mousePressEvent(self, event: Any) -> None:
        self._pressed_at = event.pos().x()

    def mouseMoveEvent(self, event: Any) -> None:
        if self._pressed_at is not None:
            self._show_range(self._limits(self._pressed_at, event.pos().x()))

    def mouseReleaseEvent(self, event: Any) -> None:
        start, self._pressed_at = self._pressed_at, None
        if start is not None:
            self.dragged.emit(self._limits(start, event.pos().x()))

    def _limits(self, start_px: int, end_px: int) -> Limits:
        """Open at an end that the drag has passed. Rounded to what a hand can aim at."""
        if abs(end_px - start_px) < LEAST_DRAG_PX:
            return None, None
        first, last = self._edges[[0, -1]]
        digits = 2 - int(np.floor(np.log10(last - first)))
        box = self.getViewBox()
        least, most = (box.mapSceneToView(self.mapToScene(x, 0)).x() for x in sorted((start_px, end_px)))
        return None if least <= first else round(least, digits), None if most >= last else round(most, digits)

    def _show_range(self, limits: Limits) -> None:
        (least, most), (first, last) = limits, self.viewRange()[0]
        self.band.setVisible(limits != (None, None))
        self.band.setRegion((first if least is None else least, last if most is None else most))

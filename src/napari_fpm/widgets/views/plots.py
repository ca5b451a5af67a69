"""pyqtgraph plots that suit a dock: of fixed height, in the theme's background, and deaf to the wheel."""

import html
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtWidgets import QFrame, QLabel, QWidget

from napari_fpm.widgets.views.parts import FAINT, Text, stack_up


class Plot(pg.PlotWidget):
    clicked = Signal(float, float)

    def __init__(self, height_px: int, x_label: str = "", y_label: str = "") -> None:
        """Without labels it is a map: square pixels, y downwards as in the viewer, and no axes."""
        super().__init__(background=None, enableMenu=False)
        self.setFixedHeight(height_px)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAntialiasing(True)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        for side, label in ("bottom", x_label), ("left", y_label):
            axis = self.getAxis(side)
            axis.setPen(FAINT)
            axis.setTextPen(FAINT)
            axis.enableAutoSIPrefix(False)
            axis.setStyle(maxTickLevel=1)
            axis.setLabel(label)
            self.showAxis(side, bool(label))
        if not x_label:
            self.setAspectLocked(True)
            self.getViewBox().invertY()

    def sizeHint(self) -> QSize:
        return QSize(100, self.height())  # pyqtgraph's own would squeeze the canvas

    def wheelEvent(self, event: Any) -> None:
        event.ignore()  # scrolls the panel instead

    def mousePressEvent(self, event: Any) -> None:
        point = self.getViewBox().mapSceneToView(self.mapToScene(event.pos()))
        self.clicked.emit(point.x(), point.y())

    def dots(self, colour: str, size: int = 5, symbol: str = "o", filled: bool = True) -> pg.ScatterPlotItem:
        item = pg.ScatterPlotItem(
            size=size, symbol=symbol, pen=None if filled else colour, brush=colour if filled else None
        )
        self.addItem(item)
        return item


class Picture(QWidget):
    """An image over its caption."""

    def __init__(self, height_px: int, colormap: str | None = None) -> None:
        super().__init__()
        self.plot, self.image, self.caption = Plot(height_px), pg.ImageItem(axisOrder="row-major"), Text()
        self.plot.addItem(self.image)
        self.plot.getViewBox().setDefaultPadding(0)
        self.caption.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        if colormap:
            self.image.setColorMap(pg.colormap.get(colormap))
        stack_up(self, self.plot, self.caption).setSpacing(0)

    def display(self, picture: np.ndarray | None, limits: tuple[float, float] = (0, 1), caption: str = "") -> None:
        if picture is None:
            self.image.clear()
        else:
            self.image.setImage(np.asarray(picture, np.float32), levels=limits)
        self.caption.say(caption, FAINT)


class Legend(QLabel):
    """From (text, colour) pairs."""

    def __init__(self, *entries: tuple[str, str]) -> None:
        super().__init__()
        self.setWordWrap(True)
        self.setMinimumWidth(1)
        self.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.name(entries)

    def name(self, entries: Iterable[tuple[str, str]]) -> None:
        self.setText(" &nbsp; ".join(f'<font color="{colour}">{html.escape(text)}</font>' for text, colour in entries))

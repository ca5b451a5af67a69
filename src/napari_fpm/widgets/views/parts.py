"""Small pieces that every panel uses, so that they all look and behave alike."""

import html
from collections.abc import Callable, Iterable
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import joined
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.wording import for_the_window

# Legible on napari's dark and light themes.
BRIGHT, DARK, MARKED, FAINT, TROUBLE = "#e8a317", "#4a9bea", "#ff4f8b", "#8c939c", "#f0703c"
MESSAGE_HEIGHT_PX = 90


class Text(QLabel):
    """Wraps, never reads a file's name as markup, and takes no room while empty."""

    def __init__(self, text: str = "", colour: str | None = None) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # a long path must not widen the dock
        self.say(text, colour)

    def say(self, text: str, colour: str | None = None) -> None:
        self.setText(for_the_window(text))
        if (style := f"color: {colour}" if colour else "") != self.styleSheet():  # setting it always redraws
            self.setStyleSheet(style)
        if self.parent() or not text:  # without a parent, it would open as a window
            self.setVisible(bool(text))


def heading(text: str) -> QLabel:
    label = QLabel(text)
    label.setStyleSheet("font-weight: bold; padding-top: 6px")
    return label


class Messages(QScrollArea):
    """Text of any length, in a few lines of the dock."""

    def __init__(self, most_px: int = MESSAGE_HEIGHT_PX) -> None:
        super().__init__()
        self.label, self._most_px = Text(), most_px
        self.label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setWidget(self.label)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.hide()

    def say(self, lines: Iterable[str], colour: str | None = None) -> None:
        self.label.say(joined("\n", *lines), colour)
        self.setVisible(bool(self.label.text()))
        self._fit()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        self.label.ensurePolished()
        self.setFixedHeight(min(max(self.label.heightForWidth(self.width() - 4), 0) + 4, self._most_px))


def as_tooltip(text: str) -> str:
    """Qt would take a name's brackets for markup."""
    return "<qt>" + html.escape(text).replace("\n", "<br>") + "</qt>"


def guarded(parent: QWidget, action: Callable[[], object]) -> None:
    """Do what the user asked, or tell them why not."""
    try:
        action()
    except FpmError as error:
        dialogs.refuse(parent, error.message)


class Button(QPushButton):
    def __init__(self, text: str, tooltip: str, action: Callable[[], object]) -> None:
        super().__init__(text)
        self.setToolTip(tooltip)
        self._action = action
        self.clicked.connect(self._act)

    def explain(self, text: str) -> None:
        self.setToolTip(as_tooltip(text))

    def mouseDoubleClickEvent(self, event: Any) -> None:
        """Counts as one click. The first may have changed which button is under the pointer."""
        event.accept()

    def _act(self) -> None:
        guarded(self, self._action)


def stack_up(parent: QWidget, *widgets: QWidget, margin: int = 0) -> QVBoxLayout:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(5)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def row(*widgets: QWidget) -> QWidget:
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


class Fold(QWidget):
    """Rarely used fields, behind a title that opens them."""

    def __init__(self, title: str, *widgets: QWidget) -> None:
        super().__init__()
        self._title, self._content, self.toggle = title, QWidget(), QPushButton()
        self.toggle.setCheckable(True)
        self.toggle.setStyleSheet("text-align: left; background: transparent; padding: 2px 0")
        stack_up(self._content, *widgets).setSpacing(3)
        stack_up(self, self.toggle, self._content).setSpacing(0)
        self.toggle.toggled.connect(self._open)
        self._open(False)

    def _open(self, is_open: bool) -> None:
        self.toggle.setText(f"{'▾' if is_open else '▸'} {self._title}")
        self._content.setVisible(is_open)


def scrolling(panel: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(panel)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    panel.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return area

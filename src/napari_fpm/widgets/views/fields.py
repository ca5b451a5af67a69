"""Lists, check boxes and their labels, for the panels."""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel, QListWidget, QListWidgetItem, QSizePolicy, QWidget

from napari_fpm.widgets.views.parts import row

LABEL_PX = 76


class Choice(QComboBox):
    def __init__(self, tooltip: str, chosen: Callable[[int], object], items: Iterable[str] = ()) -> None:
        super().__init__()
        self.setToolTip(tooltip)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.addItems(list(items))
        self.activated.connect(chosen)

    def offer(self, items: Iterable[str], current: int) -> None:
        self.clear()
        self.addItems(list(items))
        self.setCurrentIndex(current)


class TickList(QListWidget):
    def __init__(self, tooltip: str) -> None:
        super().__init__()
        self.listed: list[Any] = []
        self.setToolTip(tooltip)
        self.setStyleSheet("QListWidget { background: transparent }")  # or its boxes would not show

    @property
    def ticked(self) -> list[Any]:
        items = zip(self.listed, map(self.item, range(self.count())), strict=True)
        return [thing for thing, item in items if item and item.checkState() == Qt.CheckState.Checked]

    def offer(self, names: Mapping[Any, str], ticked: Container[Any]) -> None:
        self.clear()
        self.listed = list(names)
        for thing, name in names.items():
            item = QListWidgetItem(name)
            item.setCheckState(Qt.CheckState.Checked if thing in ticked else Qt.CheckState.Unchecked)
            self.addItem(item)


def check_box(text: str, tooltip: str, clicked: Callable[..., object]) -> QCheckBox:
    box = QCheckBox(text)
    box.setToolTip(tooltip)
    box.clicked.connect(clicked)
    return box


def labelled(text: str, *widgets: QWidget, label_px: int = LABEL_PX) -> QWidget:
    label = QLabel(text)
    label.setFixedWidth(label_px)
    label.setToolTip(widgets[0].toolTip())
    return row(label, *widgets)

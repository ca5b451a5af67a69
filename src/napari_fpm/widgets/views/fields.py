"""Lists, check boxes and their labels, for the panels."""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel, QSizePolicy, QWidget

from napari_fpm.widgets.views.parts import row, stack_up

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


class TickList(QWidget):
    """A check box for each of some things that come and go."""

    changed = Signal()

    def __init__(self, tooltip: str) -> None:
        super().__init__()
        self.boxes: dict[Any, QCheckBox] = {}
        self.setToolTip(tooltip)
        self._column = stack_up(self)

    @property
    def ticked(self) -> list[Any]:
        return [thing for thing, box in self.boxes.items() if box.isChecked()]

    def offer(self, names: Mapping[Any, str], ticked: Container[Any]) -> None:
        for gone in self.boxes.keys() - names.keys():
            self.boxes.pop(gone).deleteLater()
        for thing, name in names.items():
            if thing not in self.boxes:
                self.boxes[thing] = check_box("", self.toolTip(), self._on_click)
                self.boxes[thing].setMinimumWidth(1)  # a long name must not widen the dock
                self._column.addWidget(self.boxes[thing])
            self.boxes[thing].setText(name.replace("&", "&&"))
            self.boxes[thing].setChecked(thing in ticked)

    def _on_click(self) -> None:
        self.changed.emit()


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

"""Labelled lists and check boxes for the panels."""

from collections.abc import Callable, Iterable

from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel, QSizePolicy, QWidget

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


def check_box(text: str, tooltip: str, clicked: Callable[..., object]) -> QCheckBox:
    box = QCheckBox(text)
    box.setToolTip(tooltip)
    box.clicked.connect(clicked)
    return box


def labelled(text: str, *widgets: QWidget) -> QWidget:
    label = QLabel(text)
    label.setFixedWidth(LABEL_PX)
    label.setToolTip(widgets[0].toolTip())
    return row(label, *widgets)

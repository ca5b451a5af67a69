"""The cells as a table that sorts by any column, and holds a mosaic's without a widget for each."""

from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableView

from napari_fpm.measuring.cells import Cells
from napari_fpm.model.stack import COLOURS
from napari_fpm.widgets.views.parts import TROUBLE

ROW_PX, COLUMN_PX, LEAST_ROWS = 20, 48, 5
TITLES = {
    "label": ("Label", "The cell's number in the layer. Orange rows are cut by the edge, or distrusted"),
    "time": ("Time", "Counted from 0"),
    "defocus_um": ("Depth\n(µm)", "The defocus of the plane"),
    "area_um2": ("Area\n(µm²)", "Of the label"),
    "dry_mass_pg": ("Mass\n(pg)", "Dry mass: area × mean optical path / refraction increment"),
    "mean_opd_nm": ("Mean\n(nm)", "Mean optical path over the glass"),
    "peak_opd_nm": ("Peak\n(nm)", "Longest optical path"),
    "absorbance": ("Absorb.", "Mean of −log10 of the intensity"),
    **{f"absorbance_{name}": (f"Abs.\n{name}", f"Mean of −log10 of the {name} intensity") for name in COLOURS},
    "touches_edge": ("At the\nedge", "The edge of the field cuts the cell"),
    "distrusted": ("Dis-\ntrusted", "The cell lies in a tile that should be distrusted"),
}
Role = Qt.ItemDataRole


class CellModel(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.cells: Cells = {}
        self.names: list[str] = []
        self.order = np.arange(0)  # of the rows on show

    def display(self, cells: Cells) -> None:
        self.beginResetModel()
        self.cells, self.names = cells, [name for name in TITLES if name in cells]
        self.order = np.argsort(cells["touches_edge"], kind="stable") if cells else np.arange(0)  # whole cells first
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.order)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.names)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation == Qt.Orientation.Horizontal and role in (Role.DisplayRole, Role.ToolTipRole):
            return TITLES[self.names[section]][role == Role.ToolTipRole]
        return None

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        row = self.order[index.row()]
        if role == Role.DisplayRole:
            return _text(self.cells[self.names[index.column()]][row].item())
        if role == Role.ForegroundRole and (self.cells["touches_edge"][row] or self.cells["distrusted"][row]):
            return QColor(TROUBLE)
        return Qt.AlignmentFlag.AlignCenter if role == Role.TextAlignmentRole else None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self.names):
            self.beginResetModel()
            rising = np.argsort(self.cells[self.names[column]], kind="stable")
            self.order = rising if order == Qt.SortOrder.AscendingOrder else rising[::-1]
            self.endResetModel()


def _text(value: float) -> str:
    if isinstance(value, bool):
        return "yes" * value
    return f"{value:.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:.{1 + (abs(value) < 10)}f}"


class CellTable(QTableView):
    chosen = Signal(int)  # by the user: a row of the cells as measured

    def __init__(self) -> None:
        super().__init__()
        self.rows, self._following = CellModel(self), False
        self.setModel(self.rows)
        self.setToolTip("Click a row to see its cell, or a cell to see its row")
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setStyleSheet("QHeaderView::section { padding: 0 }")
        self.setMinimumHeight(ROW_PX * (LEAST_ROWS + 2))
        self.setSortingEnabled(True)
        across, down = self.horizontalHeader(), self.verticalHeader()
        assert across is not None and down is not None
        across.setMinimumSectionSize(COLUMN_PX)
        across.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        across.setSortIndicatorShown(False)  # it would cover the title
        down.setMinimumSectionSize(ROW_PX)
        down.setDefaultSectionSize(ROW_PX)
        down.hide()

    def currentChanged(self, current: QModelIndex, previous: QModelIndex) -> None:
        super().currentChanged(current, previous)
        if current.isValid() and not self._following:
            self.chosen.emit(int(self.rows.order[current.row()]))

    def focusInEvent(self, event: Any) -> None:
        self._following = True  # Qt makes the first row current, which the user did not ask to see
        super().focusInEvent(event)
        self._following = False

    def select(self, row: int) -> None:
        self._following = True
        self.selectRow(int(np.flatnonzero(self.rows.order == row)[0]))
        self._following = False

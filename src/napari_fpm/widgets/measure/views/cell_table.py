"""The kept cells as a table that sorts by any column, and holds a mosaic's without a widget for each."""

from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableView

from napari_fpm.model.measurement import Cells
from napari_fpm.widgets.measure.views.columns import FIGURES, MARKS, PLACES, Column, figure_text
from napari_fpm.widgets.views.parts import TROUBLE, as_tooltip

ROW_PX, COLUMN_PX, LEAST_ROWS = 20, 52, 3
MARK = "mark"
COLUMNS = {
    "label": Column("Label", "Cell", "The cell's number in the layer"),
    MARK: Column("Mark", "Mark", "A probable clump, cut by the edge, or in doubt. Point at a row to read why"),
    **PLACES,
    **FIGURES,
}
Role = Qt.ItemDataRole


class CellModel(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.cells: Cells = {}
        self.names: list[str] = []
        self.order = np.arange(0)  # of the rows on show
        self._kept = np.arange(0)
        self._sorted_by, self._is_falling = MARK, False  # sound cells first

    def display(self, cells: Cells, kept: np.ndarray) -> None:
        """`kept` are the numbers of the rows to show."""
        self.beginResetModel()
        self.cells, self._kept = cells, kept
        self.names = [name for name in COLUMNS if name in cells or (cells and name == MARK)]
        self.order = kept[self._ranks(kept)] if cells else kept
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.order)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.names)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        column = COLUMNS[self.names[section]]
        return {Role.DisplayRole: column.heading, Role.ToolTipRole: column.meaning}.get(Role(role))

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        row, name = self.order[index.row()], self.names[index.column()]
        marks = [mark for mark in MARKS if self.cells[mark][row]]
        if role == Role.DisplayRole and name == MARK:
            return MARKS[marks[0]].heading if marks else ""
        if role == Role.DisplayRole:
            return figure_text(self.cells[name][row].item())
        if role == Role.ToolTipRole and marks:
            return as_tooltip("\n".join([*(MARKS[mark].meaning for mark in marks), self.cells["doubt"][row]]).strip())
        if role == Role.ForegroundRole and marks:
            return QColor(TROUBLE)
        return Qt.AlignmentFlag.AlignCenter if role == Role.TextAlignmentRole else None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if 0 <= column < len(self.names):
            self._sorted_by, self._is_falling = self.names[column], order == Qt.SortOrder.DescendingOrder
            self.display(self.cells, self._kept)

    def _ranks(self, rows: np.ndarray) -> np.ndarray:
        """A missing figure comes last either way."""
        if self._sorted_by in self.cells:
            values = self.cells[self._sorted_by][rows].astype(float)
        else:
            values = np.select([self.cells[mark][rows] for mark in MARKS], range(len(MARKS), 0, -1), 0)
        return np.argsort(-values if self._is_falling else values, kind="stable")


class CellTable(QTableView):
    chosen = Signal(int)  # by the user: a row of the whole table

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

    def select(self, row: int | None) -> None:
        places, self._following = np.flatnonzero(self.rows.order == row), True
        if not len(places):
            self.setCurrentIndex(QModelIndex())
        elif places[0] != self.currentIndex().row():
            self.selectRow(int(places[0]))
        self._following = False

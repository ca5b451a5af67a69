"""The figures: a column for each result, since a dock is taller than it is wide."""

import html

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from napari_fpm.comparison.entries import Entry
from napari_fpm.comparison.table import COLUMNS, cell
from napari_fpm.widgets.comparing.state import Comparing
from napari_fpm.widgets.views.fields import Choice, labelled
from napari_fpm.widgets.views.parts import FAINT, Text, stack_up

ROW_PX, NARROWEST_PX = 20, 54
NO_REFERENCE = "none: measure the resolution"
REFERENCE_TIP = "What PSNR and SSIM are measured against. With none, each method runs on two halves of the data"


class TablePanel(QWidget):
    def __init__(self, comparing: Comparing) -> None:
        super().__init__()
        self.comparing, self.grid, self.notes = comparing, QTableWidget(), Text()
        self.reference = Choice(REFERENCE_TIP, self._on_reference)
        self.grid.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.grid.setStyleSheet("QHeaderView::section { padding: 0 3px }")
        self.grid.setCornerButtonEnabled(False)
        self.grid.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        across, down = self.grid.horizontalHeader(), self.grid.verticalHeader()
        assert across is not None and down is not None
        across.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        across.setMinimumSectionSize(NARROWEST_PX)
        across.setTextElideMode(Qt.TextElideMode.ElideLeft)  # names share their stack's, and differ at the end
        across.setFixedHeight(ROW_PX)
        down.setMinimumSectionSize(ROW_PX)
        down.setDefaultSectionSize(ROW_PX)
        stack_up(self, labelled("Reference", self.reference), self.grid, self.notes)
        comparing.changed.connect(self._refresh)
        self._refresh()

    @property
    def references(self) -> list[Entry | None]:
        lineup = self.comparing.lineup
        return [None, *(entry for entry in (lineup.entries if lineup else ()) if entry.phase)]

    def _refresh(self) -> None:
        table, references = self.comparing.table, self.references
        names = (entry.name if entry else NO_REFERENCE for entry in references)
        self.reference.offer(names, references.index(self.comparing.reference))
        said_elsewhere = ["name", "note"] + ["method"] * all(row["name"] == row["method"] for row in table.rows)
        keys = [key for key in table.columns if key not in said_elsewhere]
        self.grid.setRowCount(len(keys))
        self.grid.setColumnCount(len(table.rows))
        for line, key in enumerate(keys):
            self.grid.setVerticalHeaderItem(line, _item(COLUMNS[key].title, COLUMNS[key].meaning))
        for place, row in enumerate(table.rows):
            self.grid.setHorizontalHeaderItem(place, _item(cell(row, "name"), cell(row, "name")))
            for line, key in enumerate(keys):
                item = _item(cell(row, key) or "–", COLUMNS[key].meaning)  # noqa: RUF001
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                self.grid.setItem(line, place, item)
        self.grid.setFixedHeight(ROW_PX * (len(keys) + 1) + 4 + 14 * (len(table.rows) > 3))  # and a scroll bar
        notes = [
            f"{', '.join(cell(row, 'name') for row in table.rows if cell(row, 'note') == note)}: {note}"
            for note in dict.fromkeys(cell(row, "note") for row in table.rows)
            if note
        ]
        self.notes.say("\n".join([f"{table.basis}." if table.basis else "", *notes]).strip(), FAINT)

    def _on_reference(self, index: int) -> None:
        self.comparing.measure_against(self.references[index])


def _item(text: str, tooltip: str) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    item.setToolTip(f"<qt>{html.escape(tooltip)}</qt>")  # a tooltip would take a name's brackets for markup
    return item

"""The figures: a column for each result, since a dock is taller than it is wide."""

import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from napari_fpm.comparison.entries import Entry
from napari_fpm.comparison.table import COLUMNS, Table, cell
from napari_fpm.quality.frc import THRESHOLD
from napari_fpm.widgets.compare.state.comparing import Comparing
from napari_fpm.widgets.views.fields import Choice, labelled
from napari_fpm.widgets.views.parts import FAINT, Text, as_tooltip, stack_up
from napari_fpm.widgets.views.plots import Legend, Plot

ROW_PX, PLOT_PX = 20, 140
ACROSS = 3  # results that fit side by side; further ones continue below
CHARACTERS_ACROSS = 21  # beyond which names take a second line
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
        self.grid.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.grid.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        across, down = self.grid.horizontalHeader(), self.grid.verticalHeader()
        assert across is not None and down is not None
        across.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        across.setMinimumSectionSize(1)
        across.hide()
        down.setMinimumSectionSize(ROW_PX)
        down.setDefaultSectionSize(ROW_PX)
        self.plot, self.legend, self.curves = Plot(PLOT_PX, "Frequency (cycles/µm)", "FRC"), Legend(), QWidget()
        self.plot.setToolTip("How well two halves of the data agree. The resolution is where that falls below the line")
        stack_up(self.curves, self.plot, self.legend)
        stack_up(self, labelled("Reference", self.reference), self.grid, self.curves, self.notes)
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
        self._fill_grid(table)
        self._plot_curves(table)
        notes = [
            f"{', '.join(cell(row, 'name') for row in table.rows if cell(row, 'note') == note)}: {note}"
            for note in dict.fromkeys(cell(row, "note") for row in table.rows)
            if note
        ]
        self.notes.say("\n".join([f"{table.basis}." if table.basis else "", *notes]).strip(), FAINT)

    def _fill_grid(self, table: Table) -> None:
        said_elsewhere = ["note"] + ["method"] * all(cell(row, "method") in cell(row, "name") for row in table.rows)
        keys, bands = [key for key in table.columns if key not in said_elsewhere], -(-len(table.rows) // ACROSS)
        self.grid.clear()
        self.grid.setRowCount(len(keys) * bands)
        self.grid.setColumnCount(min(len(table.rows), ACROSS))
        for line, key in enumerate(keys * bands):
            self.grid.setVerticalHeaderItem(line, _item(COLUMNS[key].title * (key != "name"), COLUMNS[key].meaning))
        look = self.comparing.display.look
        for number, (row, (entry, _)) in enumerate(zip(table.rows, look.lineup.results if look else (), strict=False)):
            band, place = divmod(number, ACROSS)
            for line, key in enumerate(keys, band * len(keys)):
                text = cell(row, key) or "–"  # noqa: RUF001
                item = _item(text, text if key == "name" else COLUMNS[key].meaning)
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                if look and key == "name":
                    item.setForeground(QColor(look.colour(entry)))
                self.grid.setItem(line, place, item)
        name_lines = 1 + any(len(cell(row, "name")) * self.grid.columnCount() > CHARACTERS_ACROSS for row in table.rows)
        heights = [ROW_PX * (name_lines if key == "name" else 1) for key in keys * bands]
        for line, height in enumerate(heights):
            self.grid.setRowHeight(line, height)
        self.grid.setFixedHeight(sum(heights) + 4)

    def _plot_curves(self, table: Table) -> None:
        look = self.comparing.display.look
        self.plot.clear()
        self.curves.setVisible(bool(table.curves))
        if look and table.curves:
            self.plot.addLine(y=THRESHOLD, pen=pg.mkPen(FAINT, style=Qt.PenStyle.DashLine))
            self.plot.setYRange(0, 1)
            for entry, curve in table.curves.items():
                self.plot.plot(*curve, pen=look.colour(entry))
            self.legend.name((entry.name, look.colour(entry)) for entry in table.curves)

    def _on_reference(self, index: int) -> None:
        self.comparing.measure_against(self.references[index])


def _item(text: str, tooltip: str) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    item.setToolTip(as_tooltip(tooltip))
    return item

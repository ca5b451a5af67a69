"""The measured cells: the choice of rows, their table, and what they come to."""

import numpy as np
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_fpm.core.remedies import Message
from napari_fpm.measuring.report import summary
from napari_fpm.model.analysis import Analysis
from napari_fpm.widgets.measure.state.link import Link
from napari_fpm.widgets.measure.views.cell_table import CellTable
from napari_fpm.widgets.measure.views.filter_panel import FilterPanel
from napari_fpm.widgets.views.parts import FAINT, Messages, stack_up

SUMMARY_PX = 122  # seven lines, which the usual one fills
NOT_YET = "Press Measure to outline the cells, and to list each one's size, shape and dry mass."


def _summary(analysis: Analysis) -> list[str]:
    """The figures come first, since there is room for only a few lines. The filter itself is on show above them."""
    cells, kept, finding = analysis.cells, analysis.kept, analysis.finding
    assert cells is not None and kept is not None
    if not (count := len(cells["label"])):
        return [summary(cells, finding)]
    if not len(kept["label"]):
        figures = f"None of the {count} rows is kept."
    else:
        figures = Message(f"Out of {count}, you keep " if analysis.settings.keep else "", summary(kept))
    return [figures, finding.summary] if finding else [figures]


class CellsPanel(QWidget):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link, self.measuring = link, link.measuring
        self.filter, self.table, self.summary = FilterPanel(link), CellTable(), Messages(SUMMARY_PX)
        self.table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)  # it gives way first
        layout = stack_up(self, self.filter, self.table, self.summary, margin=4)
        layout.setStretchFactor(self.table, 1)
        layout.addStretch()
        self.table.chosen.connect(link.go_to)
        link.chosen.connect(self._select)
        self.table.rows.modelReset.connect(self._select)
        for signal in self.measuring.changed, self.measuring.filtered:
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        cells, analysis, rows = self.measuring.cells, self.measuring.analysis, self.table.rows
        kept = np.flatnonzero(self.measuring.keep.keeps(cells)) if cells else np.arange(0)
        if cells is not rows.cells or not np.array_equal(kept, np.sort(rows.order)):  # or it would scroll to the top
            rows.display(cells or {}, kept)
        for widget in self.filter, self.table:
            widget.setVisible(bool(cells and len(cells["label"])))
        if analysis and cells:
            self.summary.say(_summary(analysis))
        else:
            self.summary.say([NOT_YET] if self.measuring.shown.result else [], FAINT)

    def _select(self) -> None:
        self.table.select(self.link.row)

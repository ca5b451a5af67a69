"""Choosing rows: a range of any column, dragged or typed, and the marks to leave out."""

from functools import partial

from pydantic import Field
from qtpy.QtWidgets import QLabel, QSizePolicy, QWidget

from napari_fpm.model.measurement import Limits, Mark, RowFilter
from napari_fpm.model.setup import Model
from napari_fpm.widgets.measure.state.link import Link
from napari_fpm.widgets.measure.views.columns import FIGURES, MARKS, PLACES
from napari_fpm.widgets.measure.views.histogram import Histogram
from napari_fpm.widgets.views.fields import Choice, check_box
from napari_fpm.widgets.views.model_form import Entry
from napari_fpm.widgets.views.parts import Button, row, stack_up

COLUMNS = FIGURES | PLACES
LIMIT_PX = 48


class Range(Model):
    least: float | None = Field(None, description="Keep the cells from this figure up")
    most: float | None = Field(None, description="Keep the cells up to this figure")


class FilterPanel(QWidget):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link, self.measuring, self.column = link, link.measuring, "area_um2"
        self.columns = Choice(
            "The figure to plot. Each keeps its own range, and a dot marks those with one", self._on_column
        )
        self.limits, self.histogram = [Entry(*named) for named in Range.model_fields.items()], Histogram()
        fields = [entry.widget.native for entry in self.limits]
        for field, hint in zip(fields, ("from", "to"), strict=True):
            field.setFixedWidth(LIMIT_PX)
            field.setPlaceholderText(hint)
            field.editingFinished.connect(self._on_typed)
        self.clear = Button("Keep all", "Remove every range and tick", partial(self.measuring.choose_rows, RowFilter()))
        self.clear.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.marks = {
            mark: check_box(one.name, one.meaning, partial(self._on_mark, mark)) for mark, one in MARKS.items()
        }
        ranges, marks = row(self.columns, *fields, self.clear), row(QLabel("Leave out"), *self.marks.values())
        stack_up(self, ranges, self.histogram, marks).setSpacing(2)
        self.histogram.dragged.connect(self._set_range)
        for signal in self.measuring.changed, self.measuring.filtered, link.chosen:
            signal.connect(self._refresh)
        self._refresh()

    @property
    def _names(self) -> list[str]:
        return [name for name in COLUMNS if name in (self.measuring.cells or {})]

    def _refresh(self) -> None:
        cells, keep, names = self.measuring.cells, self.measuring.keep, self._names
        if not cells:
            return
        self.column = self.column if self.column in names else names[0]
        titles = (f"● {COLUMNS[name].name}" if name in keep.ranges else COLUMNS[name].name for name in names)
        self.columns.offer(titles, names.index(self.column))
        limits, values = keep.ranges.get(self.column, (None, None)), cells[self.column].astype(float)
        for entry, limit in zip(self.limits, limits, strict=True):
            entry.show(limit)
        for mark, box in self.marks.items():
            box.setChecked(mark in keep.without)
        self.clear.setEnabled(bool(keep))
        self.histogram.display(values, keep.keeps(cells), limits)
        self.histogram.point_at(None if self.link.row is None else values[self.link.row])

    def _on_column(self, index: int) -> None:
        self.column = self._names[index]
        self._refresh()

    def _on_typed(self) -> None:
        """What is no number is put back as it was. The two may be typed in either order."""
        least, most = (entry.value for entry in self.limits)
        if all(limit is None or (not isinstance(limit, str) and abs(limit) < float("inf")) for limit in (least, most)):
            self._set_range((most, least) if None not in (least, most) and least > most else (least, most))
        self._refresh()

    def _set_range(self, limits: Limits) -> None:
        keep = self.measuring.keep
        self.measuring.choose_rows(keep.replace(ranges=keep.ranges | {self.column: limits}))

    def _on_mark(self, mark: Mark, left_out: bool) -> None:
        keep = self.measuring.keep
        others = tuple(one for one in keep.without if one != mark)
        self.measuring.choose_rows(keep.replace(without=(*others, mark) if left_out else others))

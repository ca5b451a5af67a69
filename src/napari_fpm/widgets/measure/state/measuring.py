"""One measurement after another: from a result and its outlines to the table that is kept with it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from napari.layers import Image, Labels, Layer
from qtpy.QtCore import QObject, Signal

from napari_fpm.core.errors import FpmError
from napari_fpm.measuring.cells import analysis_of, check_settings
from napari_fpm.measuring.masks import MASK
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.measurement import Cells, MeasureSettings, RowFilter
from napari_fpm.model.result import Record, Result
from napari_fpm.progress import Note, report
from napari_fpm.widgets.layers.open_result import OpenResult, checksum_of
from napari_fpm.widgets.layers.outlines import could_be_cells, on_result_pixels, paintable
from napari_fpm.widgets.layers.pieces import number_pieces
from napari_fpm.widgets.layers.roles import role_of
from napari_fpm.widgets.measure.state.outlines import Outlines
from napari_fpm.widgets.measure.state.shown import ShownForMeasuring
from napari_fpm.widgets.state.choices import Choices
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.task import Task

FINDER = "by", "threshold", "diameter_um"  # the settings that the outlines depend on


class Measured(NamedTuple):
    analysis: Analysis
    checksum: int  # of its labels when the work began
    has_own_labels: bool  # which no layer shows yet


def _measured(result: Result, labels: Any, settings: MeasureSettings, in_place: bool) -> Measured:
    """`in_place` labels stay those of their layer, unless they are a mask that had to be numbered."""
    checksum = checksum_of(labels)
    analysis, cautions = analysis_of(result, labels, settings)
    if MASK in cautions:
        report(Note(MASK))
    if in_place and analysis.labels is labels:
        return Measured(analysis, checksum, has_own_labels=False)
    analysis = paintable(analysis, result)
    return Measured(analysis, checksum_of(analysis.labels), has_own_labels=True)


def _is_seen_by_stain(analysis: Analysis) -> bool:
    assert analysis.finding and analysis.cells
    stained = analysis.cells["stained"]
    return analysis.finding.by == "absorbance" or stained.sum() > len(stained) / 2


class Measuring(QObject):
    changed = Signal()  # the result, its outlines or its table
    filtered = Signal()  # the choice of rows
    parted = Signal(int)  # with how many pieces of corrected outlines became cells of their own

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.task, self.choices = session, Task(self), Choices(MeasureSettings, self)
        self.shown = ShownForMeasuring(session, self.choices, self)
        self.outlines = Outlines(self.shown, self)
        self.source: Labels | None = None  # of the next outlines; None for the finder
        self._followed: tuple[OpenResult, Record] | None = None
        self._then: Callable[[Any], None] = lambda _: None
        self.task.succeeded.connect(self._on_success)
        self.shown.changed.connect(self._on_result)
        self.outlines.changed.connect(self.changed)
        self.outlines.appeared.connect(self._on_appeared)
        session.layer_added.connect(self._on_layer_added)
        session.layer_removed.connect(self._on_layer_removed)
        self.shown.show_newest()
        for layer in reversed(self.candidates):
            self._on_layer_added(layer)

    @property
    def opened(self) -> OpenResult:
        if self.shown.opened is None:
            raise FpmError("Reconstruct a stack, or open a saved result.")
        return self.shown.opened

    @property
    def picture(self) -> Image:
        """Any of the result's."""
        return self.session.pictures_of(self.opened)[-1]

    @property
    def analysis(self) -> Analysis | None:
        return self.shown.result.analysis if self.shown.result else None

    @property
    def cells(self) -> Cells | None:
        """The whole table."""
        return self.analysis.cells if self.analysis else None

    @property
    def keep(self) -> RowFilter:
        return self.analysis.settings.keep if self.analysis else RowFilter()

    @property
    def is_stale(self) -> bool:
        """Whether the outlines were corrected since the table was made."""
        return bool(self.shown.opened and self.shown.opened.is_stale)

    @property
    def settings(self) -> MeasureSettings:
        """Of the next measurement. An FpmError says what is wrong with them."""
        colours = self.opened.result.layout.colours
        colour = self.choices["colour"] if self.choices["colour"] in colours else None
        return self.choices.validated().replace(colour=colour, keep=self.keep)

    @property
    def candidates(self) -> list[Labels]:
        """Other plugins' labels, and the cells of this field, apart from those that the finder has just found."""
        opened, found = self.shown.opened, self._found
        layers = (layer for layer in self.session.viewer.layers if could_be_cells(layer) and layer is not found)
        return [one for one in layers if not (of := role_of(one).opened) or (opened and of.shows_same_field(opened))]

    @property
    def would_drop_corrections(self) -> bool:
        return self.source is None and self._is_corrected and self._finder_changed

    def choose(self, source: Labels | None) -> None:
        self.task.cancel()
        self.source = source
        self.changed.emit()

    def choose_rows(self, keep: RowFilter) -> None:
        if (analysis := self.analysis) and keep != self.keep:
            self.opened.revise(replace(analysis, settings=analysis.settings.replace(keep=keep)))
            self.filtered.emit()

    def restore_finder(self) -> None:
        """Put back the settings that the present outlines were found with."""
        if analysis := self.analysis:
            self._show_settings(analysis.settings, FINDER)

    def pending(self) -> str:
        """Why the table is not what Measure would give now, if it is not. An FpmError says why it cannot measure."""
        settings, analysis = self.settings, self.analysis
        check_settings(self.opened.result, settings)
        if self.source is not None:
            self._labels_of(self.source)
        elif settings.threshold is not None and settings.by == "auto":
            raise FpmError("With a threshold, set Find them by to optical path or absorbance.")
        if analysis is None:
            return ""
        if self.is_stale:
            return "The outlines were corrected."
        if analysis.cells is None:
            return "The table is out of date."
        if self.source is not self._measured_source:
            return "Other outlines are chosen."
        return "The settings have changed." if settings != analysis.settings else ""

    def measure(self) -> None:
        self.opened.notice_edits()
        analysis, found = self.analysis, self._found
        if self.source is not None:
            self._measure_layer(self.source)
        elif found is None or self._finder_changed or not (self._is_corrected or (analysis and analysis.cells)):
            self._start(None)
        else:
            self._measure_found(found)

    def load(self, path: Path) -> None:
        self._start(path, name=path.stem)

    def run(self, work: Callable[[], object], then: Callable[[Any], None]) -> None:
        self._then = then
        self.task.call(work)

    @property
    def _found(self) -> Labels | None:
        return self.outlines.layer if self.analysis and self.analysis.finding else None

    @property
    def _measured_source(self) -> Labels | None:
        return self.outlines.layer if self._found is None else None

    @property
    def _finder_changed(self) -> bool:
        used, wanted = self.analysis.settings if self.analysis else None, self.settings
        return any(getattr(used, key, None) != getattr(wanted, key) for key in FINDER)

    @property
    def _is_corrected(self) -> bool:
        return self._found is not None and self.opened.has_corrections

    def _labels_of(self, layer: Labels) -> Any:
        return on_result_pixels(layer, self.picture, self.opened.result.layout, self.session.viewer.dims.point)

    def _measure_found(self, layer: Labels) -> None:
        """A clump that was cut with the eraser, or a missed cell that was painted, still has another cell's number."""
        assert self.analysis and self.analysis.finding
        count = 0
        if self._is_corrected and not layer.multiscale:
            count = number_pieces(layer, self.analysis.finding.least_area_um2 / self.opened.result.pixel_um**2)
        self._measure_layer(layer)
        if count:
            self.parted.emit(count)

    def _measure_layer(self, layer: Labels) -> None:
        """Another result's cells are copied, so that a correction to one table's does not spoil the other's."""
        is_borrowed = role_of(layer).opened not in (None, self.opened)
        self._start(self._labels_of(layer), None if is_borrowed else layer)

    def _start(self, labels: Any, layer: Labels | None = None, name: str = "") -> None:
        work = partial(_measured, self.opened.result, labels, self.settings, in_place=layer is not None)
        self.run(work, partial(self._on_measured, layer, name))

    def _on_success(self, outcome: object) -> None:
        self._then(outcome)

    def _on_measured(self, layer: Labels | None, name: str, measured: Measured) -> None:
        if layer is not None and layer not in self.session.viewer.layers:
            return  # it was removed meanwhile, and the table goes with it
        analysis, earlier = measured.analysis, self.analysis
        analysis = replace(analysis, settings=analysis.settings.replace(keep=self.keep))
        is_again = layer is not None and layer is self.outlines.layer
        if earlier and is_again:
            analysis = replace(analysis, finding=earlier.finding, edited=self.opened.has_corrections)
        self.outlines.take(analysis, measured.checksum, None if measured.has_own_labels else layer, name)
        if self.source is not None and measured.has_own_labels:
            self.source.visible = False  # or it would cover its copy
        self.source = self._measured_source
        pictures = self.session.pictures_of(self.opened)
        if analysis.finding and not is_again:
            self.shown.reveal("intensity" if _is_seen_by_stain(analysis) else "phase")
        elif not any(picture.visible for picture in pictures):
            self.shown.reveal("intensity")
        self.outlines.bring_forward()
        self.changed.emit()

    def _on_result(self) -> None:
        """Each result has its own outlines, table and settings. One that has none yet takes the form as it stands."""
        before, opened = self._followed, self.shown.opened
        self._followed = (opened, opened.result.record) if opened else None
        if before != self._followed:
            self.task.cancel()
            if analysis := self.analysis:
                self._show_settings(analysis.settings, tuple(MeasureSettings.model_fields.keys() - {"keep"}))
                self.source = self._measured_source
            elif not (before and opened and before[0].shows_same_field(opened)):
                self.source = None  # they are the cells of another field
        self.changed.emit()

    def _on_appeared(self) -> None:
        self.choose(self._measured_source)

    def _show_settings(self, settings: MeasureSettings, keys: tuple[str, ...]) -> None:
        for key in keys:
            self.choices.set(key, getattr(settings, key))

    def _on_layer_added(self, layer: Layer) -> None:
        """Labels that come from elsewhere are taken up, unless this result or another has been measured already."""
        is_free = all(opened.outlines is not layer for opened in self.session.results())
        is_foreign = could_be_cells(layer) and role_of(layer).kind is None
        if is_foreign and is_free and self.source is None and self.analysis is None and not self.task.busy:
            self.choose(layer)

    def _on_layer_removed(self, layer: Layer) -> None:
        if layer is self.source:
            self.choose(None)

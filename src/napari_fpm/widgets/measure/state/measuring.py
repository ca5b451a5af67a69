"""One measurement after another: from a result and its labels to a table."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

from napari.layers import Image, Labels, Layer
from pydantic import Field
from qtpy.QtCore import QObject, Signal

from napari_fpm.core.errors import FpmError
from napari_fpm.measuring.cells import INCREMENT_UM3_PER_PG, Cells, check_increment, measure_cells
from napari_fpm.measuring.label_files import checked_labels
from napari_fpm.measuring.segment import find_cells
from napari_fpm.model.result import Result
from napari_fpm.model.setup import Model
from napari_fpm.widgets.layers.labels import cells_layer, could_be_cells, reader_of, result_in
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.state.choices import Choices
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.shown import Shown
from napari_fpm.widgets.state.task import Task


class MeasureChoices(Model):
    by: Literal["auto", "opd", "absorbance"] = Field(
        "auto",
        description="What sets cells apart from the glass: optical path (opd), or absorbance if they are stained",
    )
    threshold: float | None = Field(
        None, description="Where a cell begins, in nm or as absorbance; left out, automatic"
    )
    diameter_um: float | None = Field(None, description="Of a typical cell; left out, it is estimated")
    increment_um3_per_pg: float = Field(INCREMENT_UM3_PER_PG, description="The specific refraction increment")
    length_um: float | None = Field(None, gt=0, description="The true length of the line that you drew")


class ShownForMeasuring(Shown):
    """Its colour is the user's choice here, and not the form's."""

    chosen_colour = -1  # none yet

    @property
    def colour(self) -> int:
        count = len(self.result.layout.colours) if self.result else 0
        return self.chosen_colour if 0 <= self.chosen_colour < count else count // 2

    def show_newest(self) -> None:
        """Of those in sight, if any is: a comparison leaves hidden ones behind."""
        session = self.session
        in_sight = [one for one in session.results() if any(layer.visible for layer in session.layers_of(one))]
        if in_sight:
            self.show(in_sight[-1])
        else:
            super().show_newest()

    def _on_chosen(self) -> None:
        if self.session.layers("intensity"):  # a result needs no stack to be measured
            super()._on_chosen()


class Measuring(QObject):
    changed = Signal()  # the labels or the table

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.shown, self.task = session, ShownForMeasuring(session, self), Task(self)
        self.choices = Choices(MeasureChoices, self)
        self.labels: Labels | None = None
        self.cells: Cells | None = None  # of `labels`
        self.is_stale = False  # the labels were edited since
        self._opened: OpenResult | None = None
        self._result: Result | None = None
        self._found: Labels | None = None  # here, and not edited since
        self._then: Callable[[Any], None] = lambda _: None
        self.task.succeeded.connect(self._on_success)
        self.shown.changed.connect(self._on_result)
        session.layer_added.connect(self._on_layer_added)
        session.layer_removed.connect(self._on_layer_removed)
        self.shown.show_newest()
        self.choose(next(reversed(self.candidates), None))

    @property
    def candidates(self) -> list[Labels]:
        return list(filter(could_be_cells, self.session.viewer.layers))

    @property
    def picture(self) -> Image:
        """Any layer of the result."""
        if not (layers := self.shown.layers("intensity") or self.shown.layers("phase")):
            raise FpmError("Reconstruct a stack, or open a saved result.")
        return layers[0]

    @property
    def result(self) -> Result:
        return result_in(self.picture)

    def choose(self, labels: Labels | None) -> None:
        if self.labels is not None:
            self.labels.events.paint.disconnect(self._on_painted)
        self.labels = labels
        if labels is not None:
            labels.events.paint.connect(self._on_painted)
        self.forget()

    def forget(self) -> None:
        self.task.cancel()
        self.cells, self.is_stale = None, False
        self.changed.emit()

    def check(self) -> None:
        """Refuse what Measure could not do."""
        picture = self.picture
        check_increment(self.choices.validated().increment_um3_per_pg)
        if self.labels is not None:
            reader_of(self.labels, picture, self.session.viewer.dims.point)

    def measure(self) -> None:
        if self.labels is None:
            return self.find()
        result, read = self.result, reader_of(self.labels, self.picture, self.session.viewer.dims.point)
        increment, colours = self.choices.validated().increment_um3_per_pg, result.layout.colours
        colour = colours[self.shown.colour] if colours else None
        return self.run(partial(measure_cells, result, read, increment, colour), self._on_measured)

    def find(self) -> None:
        choices = self.choices.validated()
        self.run(partial(find_cells, self.result, choices.by, choices.threshold, choices.diameter_um), self._on_found)

    def load(self, path: Path) -> None:
        self.run(partial(checked_labels, path, self.result), partial(self._add, path.stem))

    def run(self, work: Callable[[], object], then: Callable[[Any], None]) -> None:
        self._then = then
        self.task.call(work)

    def _on_success(self, outcome: object) -> None:
        self._then(outcome)

    def _on_found(self, labels: Any) -> None:
        if self._found is not None:  # or every try at a threshold would leave a layer behind
            self.session.viewer.layers.remove(self._found)
        self._add("cells", labels)
        self._found = self.labels

    def _add(self, name: str, labels: Any) -> None:
        self.choose(self.session.viewer.add_layer(cells_layer(labels, self.picture, name)))
        self.measure()

    def _on_measured(self, cells: Cells) -> None:
        self.cells, self.is_stale = cells, False
        if not any(layer.visible for layer in self.session.layers_of(self.shown.opened, "intensity", "phase")):
            self.shown.reveal("intensity")
        self.changed.emit()

    def _on_painted(self) -> None:
        self._found = None if self._found is self.labels else self._found
        if self.cells and not self.is_stale:
            self.is_stale = True
            self.changed.emit()

    def _on_result(self) -> None:
        before, self._result = self._result, self.shown.result
        earlier, self._opened = self._opened, self.shown.opened
        if before is None or self._result is None or before.record != self._result.record:
            self.forget()
        if earlier and not (self._opened and earlier.shows_same_field(self._opened)):
            self._found = None
            self.choose(None)  # they are the cells of another field

    def _on_layer_added(self, layer: Layer) -> None:
        if self.labels is None and could_be_cells(layer):
            self.choose(layer)

    def _on_layer_removed(self, layer: Layer) -> None:
        self._found = None if layer is self._found else self._found
        if layer is self.labels:
            self.choose(None)

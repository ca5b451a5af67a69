"""One comparison after another: from the ticked boxes to a lineup and its table."""

from collections.abc import Callable
from functools import partial

from napari.layers import Layer
from qtpy.QtCore import QObject, Signal

from napari_fpm.comparison import run
from napari_fpm.comparison.entries import Entry
from napari_fpm.comparison.lineup import Lineup, line_up, shared_region
from napari_fpm.comparison.table import Table, facts, measure
from napari_fpm.core.errors import FpmError
from napari_fpm.job import Job
from napari_fpm.methods import METHODS
from napari_fpm.model.result import Result
from napari_fpm.model.stack import Stack
from napari_fpm.widgets.compare.state import sources
from napari_fpm.widgets.compare.state.display import Display
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.rectangle import rectangle_layer
from napari_fpm.widgets.layers.results import result_layers
from napari_fpm.widgets.layers.roles import role_of
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.state.timer import delayed


class Comparing(QObject):
    choices_changed = Signal()
    changed = Signal()  # the lineup, its reference or its table

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.task, self.display = session, Task(self), Display(session.viewer, self)
        self.methods, self.region, self.calibrate = set(run.DEFAULT_METHODS), sources.AROUND, True
        self.results: list[OpenResult] = []  # the ticked ones
        self.lineup: Lineup | None = None
        self.reference: Entry | None = None
        self._tables: dict[Entry | None, Table] = {}  # by reference
        self._acquisition: Acquisition | None = None  # that the lineup is of
        self._new: list[Result] = []  # made here, and not yet in the list of layers
        self._lost = delayed(self, self.leave)  # once the viewer has finished removing layers
        self.task.succeeded.connect(self._on_success)
        session.layer_removed.connect(self._on_layer_removed)
        session.chosen.connect(self._on_chosen)

    @property
    def table(self) -> Table:
        return (self._tables.get(self.reference) or facts(self.lineup)) if self.lineup else Table()

    @property
    def chosen_methods(self) -> list[str]:
        return [method for method in METHODS if method in self.methods and self.session.acquisition]

    def choose_region(self, choice: str) -> None:
        session, self.region = self.session, choice
        if choice == sources.RECTANGLE and session.acquisition:
            self.leave()
            layer = next(iter(session.layers("region")), None)
            layer = layer or session.viewer.add_layer(rectangle_layer(session.acquisition, session.placement()))
            session.viewer.layers.selection.active, layer.visible, layer.mode = layer, True, "add_rectangle"
        self.choices_changed.emit()

    def plan(self) -> tuple[Job | None, Callable[[], Lineup]]:
        """What Compare would run, and the work that makes its lineup. An FpmError says why it cannot."""
        session, methods = self.session, self.chosen_methods
        existing = sources.entries_of(session, self.results)
        if not methods and not existing:
            hint = "Open a stack or some results, or try File > Open Sample > Fourier ptychography."
            raise FpmError("Tick some methods or results." if session.acquisition else hint)
        if methods:
            area = sources.region_of(session, self.region)
            job = Job((sources.shown_stack(session),), region=area, calibrate=self.calibrate)
            run.check(job, methods, existing)
            return job, partial(run.run_methods, job, methods, existing, sources.truth_of(session))
        stack = truth = region = None
        others: list[Stack] = []
        if self._has_result_of_chosen_stack:
            (stack, *others), truth = Job(session.stacks()).series[0], sources.truth_of(session)
            region = sources.region_of(session, self.region) if self.region == sources.RECTANGLE else None
        shared_region(existing, stack, region)
        return None, partial(line_up, existing, stack, truth, region, other_colours=others)

    def start(self) -> None:
        self.session.apply_pixel_size()
        job, work = self.plan()
        self.leave()
        has_stack = job or self._has_result_of_chosen_stack
        self._acquisition = self.session.acquisition if has_stack else None
        self.task.call(work)

    def measure_against(self, reference: Entry | None) -> None:
        self.task.cancel()
        self.reference = reference
        if self.lineup and reference not in self._tables:
            self.task.call(partial(measure, self.lineup, reference))
        self.changed.emit()

    def keep_results(self) -> None:
        """New results outlast the comparison as hidden layers, so that they can be saved or compared again."""
        session, acquisition, new, self._new = self.session, self._acquisition, self._new, []
        if not (new and acquisition and session.layers("frames", of=acquisition)):
            return
        with session.viewer.layers.batched_update():
            for result in new:
                placement = session.result_placement(result.layout, acquisition)
                session.add(result_layers(OpenResult(result, acquisition), placement), visible=False)

    def leave(self) -> None:
        self.task.cancel()
        self.keep_results()
        self.lineup, self.reference, self._tables, self._acquisition = None, None, {}, None
        self.display.close()
        self.changed.emit()

    @property
    def _has_result_of_chosen_stack(self) -> bool:
        acquisition = self.session.acquisition
        return acquisition is not None and any(opened.came_from(acquisition) for opened in self.results)

    def _on_success(self, outcome: Lineup | Table) -> None:
        if isinstance(outcome, Table):
            self._tables[self.reference] = outcome
            return self.changed.emit()
        session, acquisition, self.lineup = self.session, self._acquisition, outcome
        placement = session.result_placement(outcome.results[0][1].layout, acquisition)
        present = [opened.result.record for opened in session.results()]
        self._new = [result for _, result in outcome.results if all(result.record is not one for one in present)]
        with session.viewer.layers.batched_update():  # or napari would lay the grid out afresh for every layer
            self.display.open(outcome, placement)
        session.viewer.layers.selection.active = self.display.active
        self.display.fit()
        return self.measure_against(outcome.truth)

    def _on_chosen(self) -> None:
        if self.lineup and self.session.acquisition not in (None, self._acquisition):
            self.leave()  # the other stack would stand in the grid as one more picture

    def _on_layer_removed(self, layer: Layer) -> None:
        present, opened = self.session.results(), role_of(layer).opened
        if opened in self.results and opened not in present:
            self.results.remove(opened)
            self.choices_changed.emit()
        if self._acquisition and not self.session.layers("frames", of=self._acquisition):
            self.task.cancel()
            self._lost.start()
        elif self.display.stage and (layer in self.display.stage.images or self._is_gone(layer)):
            self._lost.start()

    def _is_gone(self, layer: Layer) -> bool:
        """Whether this was the last layer of a result that is being compared."""
        opened = role_of(layer).opened
        if not (self.lineup and opened) or opened in self.session.results():
            return False
        return any(opened.result.record is result.record for _, result in self.lineup.results)

"""One run after another: from the form to a Job, and from its events to layers."""

from dataclasses import replace
from functools import partial
from typing import Any, get_args

from qtpy.QtCore import QObject, QTimer, Signal

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.job import Job
from napari_fpm.methods import METHODS
from napari_fpm.methods.options import GradientOptions
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.events import Calibrated, FirstLook, Planned, TilePreview
from napari_fpm.model.result import Result
from napari_fpm.model.setup import Setup
from napari_fpm.progress import Progress
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.overlays import OVERLAYS, VERDICT, is_doubted
from napari_fpm.widgets.layers.preview import Preview
from napari_fpm.widgets.layers.rectangle import rectangle_layer
from napari_fpm.widgets.layers.results import result_layers
from napari_fpm.widgets.reconstruct.state.kept_calibration import KeptCalibration
from napari_fpm.widgets.reconstruct.state.settings import RECTANGLE, RunSettings
from napari_fpm.widgets.state.draft import keys_of_setup
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.shown import Shown
from napari_fpm.widgets.state.task import Events, Task

REFRESH_MS = 250
CONTINUABLE = [
    name
    for name in get_args(GradientOptions.model_fields["start"].annotation)
    if name in METHODS and METHODS[name].learned
]


def pipeline_events(job: Job, calibrate_only: bool) -> Events:
    yield Progress("Loading")
    from napari_fpm import pipeline  # imports torch, which takes seconds

    yield from (pipeline.run_calibration if calibrate_only else pipeline.run)(job)


class Reconstruction(QObject):
    started = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.settings, self.task = session, RunSettings(self), Task(self)
        self.shown = Shown(session, self)
        self._running: tuple[Job, Acquisition] | None = None
        self._kept = KeptCalibration()
        self._preview: Preview | None = None
        self._watched_phase = False  # in the preview, so the result should open on it
        self.last: OpenResult | None = None  # that a run here gave, while it is open
        self._refresh = QTimer(self)
        self._refresh.timeout.connect(self._refresh_preview)
        self.task.reported.connect(self._on_event)
        self.task.succeeded.connect(self._on_success)
        self.task.busy_changed.connect(self._remove_preview)
        session.layer_removed.connect(self._on_layer_removed)
        session.chosen.connect(self._on_chosen)
        self.shown.reopened.connect(self.repeat)

    def job(self, flip: bool = False) -> Job:
        """What Run would do. An FpmError says why it cannot."""
        stacks, choices = self.session.stacks(), self.settings.validated()
        job = replace(
            self.settings.job(),
            stacks=stacks,
            region=self.session.drawn_region() if choices.region == RECTANGLE else None,
            output=choices.output and choices.output.expanduser(),
            flip=flip,
            previews=True,
            look_at=self.session.look_at,
        )
        job.check()
        return self._kept.applied_to(job)

    def job_from_files(self) -> tuple[Job, int | None]:
        """What Run would do, starting from the stack as stored; and how many frames to thin that to."""
        job, acquisition = self.job(), self.session.acquisition
        job = replace(job, calibrations=(), flip=bool(job.calibrations and self._kept.flipped))
        if not (acquisition and acquisition.thinned_from):
            return job, None
        if [stack.setup for stack in job.stacks] != [stack.setup for stack in acquisition.stacks]:
            raise FpmError(
                "A command cannot change the setup after thinning. Change the dense stack's, and thin again."
            )
        dense, count = acquisition.thinned_from
        return replace(job, stacks=dense), count

    @property
    def can_continue(self) -> bool:
        result, acquisition = self.shown.result, self.shown.acquisition
        return bool(
            result and result.record.method in CONTINUABLE and acquisition is self.session.acquisition is not None
        )

    def prepare_to_continue(self) -> None:
        """Set the form so that Run takes the learned result on show further, with the gradient method."""
        assert self.shown.result
        record, settings, stacks = self.shown.result.record, self.settings, self.session.stacks()
        made_from = Job(stacks, region=record.layout.region, calibrate=record.calibrated)
        if [stack.setup for stack in made_from.series[0]] != [found.stated for found in record.calibrations]:
            raise FpmError(
                f"The setup has changed since this result. Run {record.method} again, and continue from that."
            )
        if self._kept.calibrations != record.calibrations:
            self._kept = KeptCalibration(record.calibrations)
        self._kept = self._kept.serving(made_from)
        # Not the output file, which holds the result to continue from.
        computing: dict[str, Any] = {
            key: settings.values[key] for key in ("device", "threads") if key in settings.values
        }
        if record.layout.region.shape != record.frame_shape:
            self.draw_region(record.layout.region)
        settings.restore(record)
        settings.values |= computing
        settings.use("gradient", {"start": record.method, "weights": record.options.get("weights")})

    def run(self, flip: bool = False, overwrite: bool = False) -> None:
        self.session.apply_pixel_size()
        self._start(replace(self.job(flip), overwrite=overwrite), calibrate_only=False)

    def calibrate(self) -> None:
        self._start(replace(self.job(), calibrate=True, calibrations=()), calibrate_only=True)

    @property
    def can_apply_calibration(self) -> bool:
        """It must be of the chosen stack, and differ from the form."""
        draft, setups = self.session.draft, self.shown.calibrated_setups
        if not self.session.acquisition or (
            self.shown.result and self.shown.acquisition is not self.session.acquisition
        ):
            return False
        return setups.keys() == draft.by_colour.keys() and draft.shown != self._corrected(self.shown.colour)

    def apply_calibration(self) -> None:
        draft = self.session.draft
        draft.by_colour |= {name: keys_of_setup(self._corrected(number)) for number, name in enumerate(draft.by_colour)}
        draft.changed.emit()

    def _corrected(self, colour: int) -> Setup:
        found = self.shown.calibrations[colour]
        return found.setup.with_frames(exclude=[frame for frame, gain in enumerate(found.response.gains) if not gain])

    def draw_region(self, region: Region | None = None) -> None:
        """Offer a layer to draw on, or show this region on it."""
        session = self.session
        if session.acquisition:
            layer = session.viewer.add_layer(rectangle_layer(session.acquisition, session.placement(), region))
            for old in session.layers("region")[:-1]:
                session.viewer.layers.remove(old)
            layer.mode = "pan_zoom" if region else "add_rectangle"

    def repeat(self, opened: OpenResult) -> None:
        """Set everything as it was for a saved result: now, or once its stack is open."""
        session = self.session
        own = next(filter(opened.came_from, session.acquisitions()), None)
        if own is None and session.acquisition and opened.may_have_come_from(session.acquisition):
            return  # the user is asked
        session.choose(own)
        if session.acquisition is None:
            self._restore(opened.result)

    def _on_chosen(self) -> None:
        self._forget_missing_rectangle()
        if acquisition := self.session.acquisition:
            for opened in self.session.results():
                if opened.acquisition is None and opened.came_from(acquisition):
                    self.join(opened, acquisition)

    def join(self, opened: OpenResult, acquisition: Acquisition) -> None:
        """Take a saved result as made from the chosen stack, and set the form to repeat it."""
        result, opened.acquisition = opened.result, acquisition
        self._restore(result)
        self.session.apply_pixel_size()
        if result.layout.region.shape != acquisition.frame_shape:
            self.draw_region(result.layout.region)
        job = Job(self.session.stacks(), region=result.layout.region, calibrate=result.record.calibrated)
        self._kept = KeptCalibration(result.record.calibrations).serving(job)
        self.session.result_changed.emit(opened)
        self.shown.show(opened)

    def _restore(self, result: Result) -> None:
        draft, stated = self.session.draft, [keys_of_setup(found.stated) for found in result.record.calibrations]
        draft.by_colour.update(zip(list(draft.by_colour), stated, strict=False))
        draft.borrowed = self.session.acquisition is None  # it is meant for the result's own stack alone
        draft.changed.emit()
        if draft.borrowed:  # its stack may have been thinned or simulated
            self.session.keep_last_setup()
        self.settings.restore(result.record)

    def _start(self, job: Job, calibrate_only: bool) -> None:
        assert self.session.acquisition
        self._running, self.last = (job, self.session.acquisition), None
        self.shown.show(None)
        self.task.follow(partial(pipeline_events, job, calibrate_only))
        self.started.emit()

    def _on_event(self, event: object) -> None:
        assert self._running
        job, acquisition = self._running
        if isinstance(event, Calibrated):
            self.shown.add_calibration(event.colour, event.calibration)
        elif isinstance(event, Planned | FirstLook) and not (self._preview and self._preview.layout == event.layout):
            self._remove_preview()
            placement = self.session.result_placement(event.layout, acquisition)
            look_at = job.look_at or job.area.center
            self._preview = Preview(self.session.viewer, acquisition, placement, event.layout, look_at)
            self.session.viewer.canvas.overlays.scale_bar.visible = True
            self._refresh.start(REFRESH_MS)
        if isinstance(event, FirstLook) and self._preview:
            self._preview.paint(event.tile, rough=True)
            self._preview.refresh()
        elif isinstance(event, TilePreview) and self._preview:
            self._preview.paint(event)

    def _on_success(self, outcome: Result | list[Calibration]) -> None:
        assert self._running
        (job, acquisition), self._running = self._running, None
        calibrations = outcome.record.calibrations if isinstance(outcome, Result) else tuple(outcome)
        self._kept = self._kept.after(job, calibrations)
        if isinstance(outcome, Result):
            self._add(OpenResult(outcome, acquisition))

    def _add(self, opened: OpenResult) -> None:
        session, result = self.session, opened.result
        for earlier in session.results():
            if result.path and earlier.result.path == result.path:  # its file has just been replaced
                for layer in session.layers_of(earlier, "intensity", "phase", *OVERLAYS):
                    session.viewer.layers.remove(layer)
        placement = session.result_placement(result.layout, opened.acquisition)
        if result.slices:
            opened.twin = OpenResult(result.slices, opened.acquisition, twin=opened)
            session.add(result_layers(opened.twin, placement), visible=False)
        session.add(result_layers(opened, placement))
        self.last = opened
        self.shown.show(opened)
        self.shown.reveal("phase" if self._watched_phase else "intensity")
        if is_doubted(result.record) and not session.viewer.canvas.grid.enabled:  # it would take a cell
            self.shown.overlay(VERDICT, True)

    def _refresh_preview(self) -> None:
        if self._preview:
            self._preview.refresh()

    def _remove_preview(self) -> None:
        preview, self._preview = self._preview, None
        self._watched_phase = bool(preview) and self.shown.view == "phase"
        self._refresh.stop()
        if preview:
            preview.remove()

    def _on_layer_removed(self) -> None:
        """A run ends with its frames, and closing the viewer removes those too."""
        if self._running and not self.session.layers("frames", of=self._running[1]):
            preview, self._preview, self._running = self._preview, None, None
            self.task.cancel()
            if preview:  # later, since the viewer is in the middle of removing layers itself
                QTimer.singleShot(0, partial(Preview.remove, preview))
        if self.last not in self.session.results():
            self.last = None
        self._forget_missing_rectangle()

    def _forget_missing_rectangle(self) -> None:
        if self.settings.values.get("region") == RECTANGLE and not self.session.layers("region"):
            self.settings.set("region", None)

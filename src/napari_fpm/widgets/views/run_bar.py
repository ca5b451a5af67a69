"""Run and Cancel, under what to expect, how far it is, and what the user must know about the result."""

from qtpy.QtWidgets import QProgressBar, QSizePolicy, QWidget

from napari_fpm.errors import FpmError
from napari_fpm.forecast import duration_text, forecast
from napari_fpm.mosaic.workspace import partial_folder
from napari_fpm.progress import Note, Progress
from napari_fpm.widgets.state.reconstruction import Reconstruction
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.parts import FAINT, TROUBLE, Button, Messages, Text, row, stack_up
from napari_fpm.widgets.views.result_bar import SaveButton, suggested_output


class RunBar(QWidget):
    def __init__(self, reconstruction: Reconstruction) -> None:
        super().__init__()
        self.reconstruction, session, task = reconstruction, reconstruction.session, reconstruction.task
        self.outcome, self.expectation, self.stage, self.bar = Messages(), Messages(), Text(), QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(8)
        self.run = Button("Run", "Calibrate and reconstruct", self.start)
        self.run.setStyleSheet("font-weight: bold")
        self.cancel = Button("Cancel", "Stop now. A run into a file continues where it stopped", self._cancel)
        self.save = SaveButton(reconstruction.shown)
        self.save.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        stack_up(self, self.outcome, self.expectation, self.stage, self.bar, row(self.run, self.cancel, self.save))
        for signal in session.draft.changed, session.layers_changed, reconstruction.settings.changed, task.busy_changed:
            signal.connect(self._refresh)
        reconstruction.shown.changed.connect(self._show_outcome)
        task.reported.connect(self._on_event)
        task.failed.connect(self._on_failure)
        self._refresh()

    def start(self, flip: bool = False) -> None:
        """Once the user has settled where the result goes."""
        reconstruction = self.reconstruction
        job, overwrite = reconstruction.job(flip), False
        if forecast(job).needs_file and not job.output:
            suggestion = suggested_output(reconstruction.shown, ".ome.zarr")
            if not (path := dialogs.file_to_save(self, "This result needs a file", suggestion, dialogs.RESULTS)):
                return
            reconstruction.settings.set("output", str(path))
            job = reconstruction.job(flip)
        if job.output and (job.output.exists() or partial_folder(job.output).exists()):
            question = (
                f"{job.output} exists already. Replace it?"
                if job.output.exists()
                else f"{job.output} is unfinished. It continues if the frames and settings are the same, "
                "and starts again otherwise. Go on?"
            )
            if not (overwrite := dialogs.confirm(self, question)):
                return
        reconstruction.run(flip, overwrite)

    def _cancel(self) -> None:
        self.reconstruction.task.cancel()
        self.outcome.say(["Cancelled."])

    def _refresh(self) -> None:
        busy = self.reconstruction.task.busy
        self.run.setVisible(not busy)
        self.cancel.setVisible(busy)
        self.bar.setVisible(busy)
        if busy:
            return
        self.stage.say("")
        self.bar.reset()
        try:
            expected = forecast(self.reconstruction.job())
        except FpmError as error:
            self.expectation.say([str(error)], TROUBLE if self.reconstruction.session.acquisition else FAINT)
            self.run.setEnabled(False)
        else:
            self.expectation.say([f"Next run: {expected}" + " It needs a file." * expected.needs_file], FAINT)
            self.run.setEnabled(True)

    def _on_event(self, event: object) -> None:
        if isinstance(event, Progress):
            count = f", {event.done} of {event.total}" if event.total > 1 else ""
            left = f", {duration_text(event.remaining_s)} left" if event.remaining_s else ""
            self.stage.say(f"{event.stage}{count}{left}")
            # Never the animated "busy" bar, whose constant redrawing would compete with the solver.
            self.bar.setRange(0, event.total or 1)
            self.bar.setValue(event.done)
        elif isinstance(event, Note):
            self.outcome.say([event.text])

    def _show_outcome(self) -> None:
        shown = self.reconstruction.shown
        lines, warnings = [], [warning for found in shown.calibrations.values() for warning in found.warnings]
        if result := shown.result:
            record, warnings = result.record, [*result.record.warnings, *result.record.failures]
            place = f" Saved as {result.path.name}." if result.path else ""
            lines = [f"Done in {duration_text(record.seconds)}, residual {result.residual.overall or 0:.3f}.{place}"]
            lines += [] if shown.acquisition else [f"Open the stack {record.stack_name} to repeat the run."]
        self.outcome.say([*dict.fromkeys(warnings), *lines], TROUBLE if warnings else None)

    def _on_failure(self, error: FpmError) -> None:
        self.outcome.say([str(error)], TROUBLE)

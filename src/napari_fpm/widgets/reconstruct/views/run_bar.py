"""Run and Cancel, under what to expect, how far it is, and what the user must know about the result."""

from qtpy.QtWidgets import QSizePolicy

from napari_fpm.io.channels import name_of
from napari_fpm.model.events import Planned
from napari_fpm.runs.forecast import duration_text, forecast
from napari_fpm.runs.workspace import is_unfinished
from napari_fpm.widgets.reconstruct.state.reconstruction import Reconstruction
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.export_button import ExportButton
from napari_fpm.widgets.views.parts import FAINT, TROUBLE, Button
from napari_fpm.widgets.views.result_bar import SaveButton, suggested_output
from napari_fpm.widgets.views.task_bar import TaskBar


class RunBar(TaskBar):
    def __init__(self, reconstruction: Reconstruction) -> None:
        super().__init__(reconstruction.task, Button("Run", "Calibrate and reconstruct", self.start))
        self.reconstruction, session, shown = reconstruction, reconstruction.session, reconstruction.shown
        self.save, self.export = SaveButton(shown, self.notes), ExportButton(shown, self.notes)
        self.save.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        for button in self.save, self.export:
            self.add_button(button)
        self.further = Button(
            "Continue with gradient",
            "A network can invent detail. Start from its result, and fit the measured frames alone",
            self._continue,
        )
        self.column.insertWidget(self.column.indexOf(self.expectation), self.further)
        for signal in session.draft.changed, session.layers_changed, reconstruction.settings.changed:
            signal.connect(self.refresh)
        reconstruction.shown.changed.connect(self._show_outcome)
        session.chosen.connect(self._forget_notes)
        self.further.hide()
        self.refresh()

    def expected(self) -> str:
        expected = forecast(self.reconstruction.job())
        return f"Next run: {expected} It needs a file." if expected.needs_file else f"Next run: {expected}"

    @property
    def refusal_colour(self) -> str:
        return TROUBLE if self.reconstruction.session.acquisition else FAINT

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
        if job.output and (job.output.exists() or is_unfinished(job.output)):
            question = (
                f"{job.output} exists already. Replace it?"
                if job.output.exists()
                else f"{job.output} is unfinished. It continues if the frames and settings are the same, "
                "and starts again otherwise. Go on?"
            )
            if not (overwrite := dialogs.confirm(self, question)):
                return
        reconstruction.run(flip, overwrite)

    def _continue(self) -> None:
        self.reconstruction.prepare_to_continue()
        self.start()

    def _forget_notes(self) -> None:
        if not self.task.busy:
            self.notes.say([])

    def _on_event(self, event: object) -> None:
        super()._on_event(event)
        if isinstance(event, Planned):
            self.expectation.say([f"Solving {event.tiles} tile{'s' * (event.tiles > 1)} with {event.method}."], FAINT)

    def _show_outcome(self) -> None:
        shown = self.reconstruction.shown
        self.further.setVisible(self.reconstruction.can_continue and not self.task.busy)
        lines, warnings = [], [warning for found in shown.calibrations.values() for warning in found.warnings]
        if opened := shown.opened:
            result, record = opened.result, opened.result.record
            warnings = [*record.warnings, *record.failures]
            place = f" Saved as {result.path.name}." if result.path and not opened.is_revised else ""
            took = f"{duration_text(record.seconds)} with {record.method}"
            lines = [f"Done in {took}, residual {result.residual.overall or 0:.3f}.{place}"]
            lines += [] if shown.acquisition else [f"Open the stack {name_of(record)} to repeat the run."]
        self.outcome.say([*dict.fromkeys(warnings), *lines], TROUBLE if warnings else None)

"""A button that starts slow work and one that cancels it, under what to expect, the progress and the outcome."""

from qtpy.QtWidgets import QProgressBar, QWidget

from napari_fpm.core.errors import FpmError
from napari_fpm.progress import Note, Percent, Progress
from napari_fpm.runs.forecast import duration_text
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.views.parts import FAINT, TROUBLE, Button, Messages, Text, row, stack_up
from napari_fpm.widgets.wording import for_the_window


class TaskBar(QWidget):
    def __init__(self, task: Task, run: Button, *beside: QWidget, counts: bool = True):
        super().__init__()
        self.task, self.run, self._counts = task, run, counts
        self.notes, self.outcome, self.expectation = Messages(), Messages(), Messages()
        self.stage, self.bar = Text(), QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setFixedHeight(8)
        self.run.setStyleSheet("font-weight: bold")
        self.cancel = Button("Cancel", "Stop now. Work that goes into a file can continue from here", self._cancel)
        self._buttons = buttons = row(self.run, self.cancel, *beside)
        self.column = stack_up(self, self.notes, self.outcome, self.expectation, self.stage, self.bar, buttons)
        task.busy_changed.connect(self._on_busy_changed)
        task.reported.connect(self._on_event)
        task.failed.connect(self._on_failure)

    def expected(self) -> str:
        """What `run` would do. An FpmError says why it cannot."""
        raise NotImplementedError

    def note(self, text: str) -> None:
        self.notes.say([text])

    @property
    def refusal_colour(self) -> str:
        return TROUBLE

    @property
    def expectation_colour(self) -> str:
        return FAINT

    def add_button(self, button: QWidget) -> None:
        layout = self._buttons.layout()
        assert layout is not None
        layout.addWidget(button)

    def refresh(self) -> None:
        busy = self.task.busy
        # Both keep their places, so a second click meant for one cannot land on the other.
        if busy:
            self.run.setEnabled(False)  # first, or the keyboard's focus would pass to Cancel
        self.cancel.setEnabled(busy)
        self.bar.setVisible(busy)
        if busy:
            return
        self.stage.say("")
        self.bar.reset()
        try:
            self.expectation.say([self.expected()], self.expectation_colour)
            self.run.setEnabled(True)
        except FpmError as error:
            self.expectation.say([error.message], self.refusal_colour)
            self.run.setEnabled(False)

    def _on_busy_changed(self) -> None:
        if self.task.busy:
            for messages in self.notes, self.outcome, self.expectation:
                messages.say([])
        self.refresh()

    def _cancel(self) -> None:
        self.task.cancel()
        self.outcome.say(["Cancelled."])

    def _on_event(self, event: object) -> None:
        if isinstance(event, Progress):
            counted = self._counts and not isinstance(event, Percent)  # the bar says that much
            count = f", {event.done} of {event.total}" if event.total > 1 and counted else ""
            left = f", {duration_text(event.remaining_s)} left" if event.remaining_s else ""
            self.stage.say(f"{event.stage}{count}{left}")
            # Never the animated "busy" bar, whose constant redrawing would compete with the solver.
            self.bar.setRange(0, event.total or 1)
            self.bar.setValue(event.done)
        elif isinstance(event, Note):
            self.notes.say(dict.fromkeys([*self.notes.label.text().splitlines(), for_the_window(event.text)]))

    def _on_failure(self, error: FpmError) -> None:
        self.outcome.say([error.message], TROUBLE)

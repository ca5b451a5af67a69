"""The next run as a command on the clipboard."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QApplication

from napari_fpm.core.errors import FpmError
from napari_fpm.io.stacks import require_setup
from napari_fpm.widgets.reconstruct.state.command import SetupNotSaved, command_for
from napari_fpm.widgets.reconstruct.state.reconstruction import Reconstruction
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.parts import Button, guarded
from napari_fpm.widgets.views.setup_panel import ask_to_save


class CommandButton(Button):
    copied = Signal(str)

    def __init__(self, reconstruction: Reconstruction) -> None:
        super().__init__("Copy as command", "Copy the napari-fpm command that does what Run would do", self._copy)
        self.reconstruction, self.task = reconstruction, Task(self)  # it opens the files again, to check them
        self._setup_file: Path | None = None
        self.task.succeeded.connect(self._on_success)
        self.task.failed.connect(self._on_failure)

    def _copy(self, setup_file: Path | None = None) -> None:
        job, thin = self.reconstruction.job_from_files()
        self._setup_file = setup_file
        self.task.call(partial(command_for, job, setup_file, thin))

    def _save_and_copy(self) -> None:
        job, _ = self.reconstruction.job_from_files()
        setups = {stack.colour: require_setup(stack) for stack in job.series[0]}
        if path := ask_to_save(self, self.reconstruction.session, setups, "run.toml"):
            self._copy(path)

    def _on_success(self, command: str) -> None:
        if clipboard := QApplication.clipboard():
            clipboard.setText(command)
            self.copied.emit(command)

    def _on_failure(self, error: FpmError) -> None:
        if not isinstance(error, SetupNotSaved):
            dialogs.refuse(self, error.message)
        elif self._setup_file:
            dialogs.refuse(self, "The stack's own metadata adds values that the form lacks. Open the stack again.")
        elif dialogs.confirm(self, f"{error} Save it now?"):
            guarded(self, self._save_and_copy)

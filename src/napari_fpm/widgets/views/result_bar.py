"""One click between the frames, the ordinary microscope's view, the intensity and the phase; and saving."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_fpm.core.errors import FpmError
from napari_fpm.io.results import open_result, save_result
from napari_fpm.model.result import Result
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.roles import View
from napari_fpm.widgets.state.revise import replace_result
from napari_fpm.widgets.state.shown import VIEWS, Shown
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.parts import Button, row, stack_up

TOOLTIPS = {
    "frames": "The raw frames; the LED slider steps through them",
    "bright field": "The sum of the bright-field frames: what an ordinary microscope would show",
    "intensity": "The result's intensity, about 1 where the sample is clear",
    "phase": "The result's phase, in radians",
}


def suggested_output(shown: Shown, ending: str) -> Path:
    """With fpm in its name, a result opens by drag and drop."""
    name = shown.session.acquisition.name if shown.session.acquisition else "result"
    return shown.session.folder / f"{Path(name).name}.fpm{ending}"


def suggested_file(shown: Shown, ending: str) -> Path:
    """Named after the result on show, and beside its file if it has one."""
    assert shown.opened
    path, name = shown.opened.result.path, shown.opened.name
    return (path.parent if path else shown.session.folder) / f"{Path(name).name}{ending}"


class ViewSwitch(QWidget):
    def __init__(self, shown: Shown, views: Sequence[View] = VIEWS) -> None:
        super().__init__()
        self.shown = shown
        self.buttons = {view: Button(view.capitalize(), TOOLTIPS[view], partial(self._reveal, view)) for view in views}
        for button in self.buttons.values():
            button.setCheckable(True)
        stack_up(self, row(*self.buttons.values()))
        for signal in shown.changed, shown.session.layers_changed, shown.session.draft.changed:
            signal.connect(self._refresh)
        shown.summing.failed.connect(self._on_failure)
        self._refresh()

    def _reveal(self, view: View) -> None:
        self._refresh()
        self.shown.reveal(view)

    def _refresh(self) -> None:
        for view, button in self.buttons.items():
            button.setEnabled(bool(self.shown.layers("frames" if view == "bright field" else view)))
            button.setChecked(view == self.shown.view)

    def _on_failure(self, error: FpmError) -> None:
        dialogs.refuse(self, error.message)


def _saved(opened: OpenResult, path: Path) -> tuple[OpenResult, Result]:
    save_result(opened.result, path, overwrite=True)
    return opened, open_result(path)


class SaveButton(Button):
    def __init__(self, shown: Shown) -> None:
        super().__init__("Save…", "Save the result with its setup and options, as OME-TIFF or OME-Zarr", self._save)
        self.shown, self.task = shown, Task(self)
        self.task.succeeded.connect(self._on_saved)
        self.task.failed.connect(self._on_failure)
        for signal in shown.changed, self.task.busy_changed:
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.setEnabled(bool(self.shown.result) and not self.task.busy)
        self.setText("Saving…" if self.task.busy else "Save…")

    def _save(self) -> None:
        opened, suggestion = self.shown.opened, suggested_file(self.shown, ".fpm.ome.tif")
        if not (opened and (path := dialogs.file_to_save(self, "Save the result", suggestion, dialogs.RESULTS))):
            return
        # The file dialog asks about an existing file, but a Zarr store is a folder.
        if not path.is_dir() or dialogs.confirm(self, f"{path} exists already. Replace it?"):
            self.task.call(partial(_saved, opened, path))

    def _on_saved(self, pair: tuple[OpenResult, Result]) -> None:
        if pair[0].result.path:  # the file that it read from may just have been replaced
            replace_result(self.shown.session, *pair, saved=True)

    def _on_failure(self, error: FpmError) -> None:
        dialogs.refuse(self, error.message)

"""One click between the frames, the ordinary microscope's view, the intensity and the phase; and saving."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_fpm.core.errors import FpmError
from napari_fpm.io.results import open_result, save_analysis, save_result
from napari_fpm.model.result import Result
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.roles import View
from napari_fpm.widgets.state.revise import replace_result
from napari_fpm.widgets.state.shown import VIEWS, Shown
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.parts import Button, Messages, row, stack_up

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
    """Named after the result's file and beside it, since many stacks have one name. Without a file, after its stack."""
    assert shown.opened
    if path := shown.opened.result.path:
        return path.with_name(path.stem.removesuffix(".ome").removesuffix(".fpm") + ending)
    return shown.session.folder / f"{Path(shown.opened.name).name}{ending}"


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


def _saved(result: Result, path: Path, only_analysis: bool) -> Result:
    if only_analysis and result.analysis:  # a Zarr's pixels need not be written again
        return save_analysis(result, result.analysis, overwrite=True)
    save_result(result, path, overwrite=True)
    return open_result(path)


def _labels_of(result: Result) -> object:
    return result.analysis.labels if result.analysis else None


def _contents(saved: Result) -> str:
    if saved.analysis is None:
        return ""
    return ", with its cells" if saved.analysis.cells else ", with its outlines but no table. Measure, and save again"


class SaveButton(Button):
    def __init__(self, shown: Shown, notes: Messages) -> None:
        tooltip = "Save the result with its setup, options and any measured cells, as OME-TIFF or OME-Zarr"
        super().__init__("Save…", tooltip, self._save)
        self.shown, self.notes, self.task = shown, notes, Task(self)
        self._saving: tuple[OpenResult, Result] | None = None  # and its result when saving began
        self.task.succeeded.connect(self._on_saved)
        self.task.failed.connect(self._on_failure)
        for signal in shown.changed, self.task.busy_changed:
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.setEnabled(bool(self.shown.result) and not self.task.busy)
        self.setText("Saving…" if self.task.busy else "Save…")

    def _save(self) -> None:
        if (opened := self.shown.opened) and (path := self._ask_where(opened)):
            self._saving = opened, opened.result
            only_analysis = path == opened.result.path and not opened.is_revised
            self.task.call(partial(_saved, opened.to_save(), path, only_analysis))

    def _ask_where(self, opened: OpenResult) -> Path | None:
        own, has_changed = opened.result.path, opened.is_revised or opened.is_analysed_anew or opened.notice_edits()
        question = f"Save the changes into {own}? Choose No for another file."
        if opened.is_analysed_anew and not opened.result.analysis:
            question += "\n\nThe outlines were removed, so Yes also deletes any cells that are saved in it."
        if own and has_changed and dialogs.confirm(self, question):
            return own
        suggestion = suggested_file(self.shown, ".fpm.ome.tif")
        path = dialogs.file_to_save(self, "Save the result", suggestion, dialogs.RESULTS)
        # The file dialog asks about an existing file, but a Zarr store is a folder.
        if path and path.is_dir() and not dialogs.confirm(self, f"{path} exists already. Replace it?"):
            return None
        return path

    def _on_saved(self, saved: Result) -> None:
        assert self._saving and saved.path
        (opened, began_with), self._saving = self._saving, None
        # The file that it read from may just have been replaced. What was changed meanwhile is not in the new one.
        if began_with.path and began_with.record is opened.result.record:
            opened.is_analysed_anew = began_with.analysis is not opened.result.analysis
            is_outrun = _labels_of(began_with) is not _labels_of(opened.result)
            replace_result(
                self.shown.session, opened, replace(saved, analysis=None) if is_outrun else saved, saved=True
            )
        self.notes.say([f"Saved {saved.path.name}{_contents(saved)}."])

    def _on_failure(self, error: FpmError) -> None:
        self._saving = None
        dialogs.refuse(self, error.message)

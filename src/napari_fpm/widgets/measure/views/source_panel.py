"""What to measure: the result, and where its outlines come from."""

from pathlib import Path

from qtpy.QtWidgets import QMenu, QPushButton, QWidget

from napari_fpm.core.errors import FpmError
from napari_fpm.io.results import open_result
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.measure.state.measuring import Measuring
from napari_fpm.widgets.state.opener import Opener
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.fields import Choice, labelled
from napari_fpm.widgets.views.parts import Button, guarded, stack_up

LABEL_PX, BUTTON_PX = 62, 72
FOUND = "found automatically"


def _titles(session: Session, results: list[OpenResult]) -> list[str]:
    """A saved result goes by its file, since many stacks have one name; and by its folder, if many files do."""
    paths = {opened.result.path for opened in results if opened.result.path}

    def title(opened: OpenResult) -> str:
        if (path := opened.result.path) is None:
            return session.title_of(opened)
        has_namesake = any(other.name == path.name for other in paths - {path})
        return f"{path.parent.name}/{path.name}" if has_namesake else path.name

    return [title(opened) for opened in results]


class SourcePanel(QWidget):
    def __init__(self, measuring: Measuring) -> None:
        super().__init__()
        self.measuring, self.opener = measuring, Opener(measuring.session, self)
        self.results = Choice("The result to measure", self._on_result)
        self.results.setPlaceholderText("No result is open")
        self.labels = Choice("Have the cells found, or take any Labels layer", self._on_labels)
        menu, opening = QMenu(self), QPushButton("Open…")
        menu.addAction("A result in an OME-TIFF…", self._open_file)
        menu.addAction("A result in an OME-Zarr…", self._open_folder)
        menu.addSeparator()
        self.raw = menu.addAction("This result's raw frames", self._open_raw_files)
        menu.aboutToShow.connect(self._offer_raw_files)
        opening.setMenu(menu)
        opening.setToolTip("Open a saved result, with any cells that were saved in it")
        self.load = Button(
            "Load…", "Labels or a mask from a TIFF, PNG or .npy file, on the result's pixels", self._load
        )
        for button in opening, self.load:
            button.setFixedWidth(BUTTON_PX)
        result_row = labelled("Result", self.results, opening, label_px=LABEL_PX)
        stack_up(self, result_row, labelled("Outlines", self.labels, self.load, label_px=LABEL_PX)).setSpacing(3)
        self.opener.failed.connect(self._on_failure)
        for signal in measuring.session.layers_changed, measuring.changed:
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        measuring, session = self.measuring, self.measuring.session
        results, labels, opened = session.results(), [None, *measuring.candidates], measuring.shown.opened
        self.results.offer(_titles(session, results), results.index(opened) if opened in results else -1)
        chosen = labels.index(measuring.source) if measuring.source in labels else 0
        self.labels.offer((FOUND if layer is None else layer.name for layer in labels), chosen)
        for widget in self.labels, self.load:
            widget.setEnabled(bool(opened))

    def _on_result(self, index: int) -> None:
        shown = self.measuring.shown
        view = shown.view
        shown.show(self.measuring.session.results()[index])
        shown.reveal("phase" if view == "phase" else "intensity")
        self.measuring.outlines.bring_forward()

    def _on_labels(self, index: int) -> None:
        self.measuring.choose([None, *self.measuring.candidates][index])

    def _open_file(self) -> None:
        self._open(dialogs.file_to_open(self, "Open a result", "OME-TIFF (*.tif *.tiff)"))

    def _open_folder(self) -> None:
        self._open(dialogs.folder_to_open(self, "Open a result"))

    def _open(self, path: Path | None) -> None:
        if path:  # the opener would take a stack too
            guarded(self, lambda: self.opener.open(open_result(path).path or path))

    def _offer_raw_files(self) -> None:
        assert self.raw is not None
        self.raw.setEnabled(bool(self.opener.raw_files_of(self.measuring.shown.opened)))

    def _open_raw_files(self) -> None:
        self.opener.open_raw_files(self.measuring.opened)

    def _load(self) -> None:
        if path := dialogs.file_to_open(self, "Load labels", "Labels (*.tif *.tiff *.png *.npy)"):
            self.measuring.load(path)

    def _on_failure(self, error: FpmError) -> None:
        dialogs.refuse(self, error.message)

"""What to measure: the result, its cells, and corrections to its glass and scale."""

from pathlib import Path

from qtpy.QtWidgets import QMenu, QPushButton, QSizePolicy, QWidget

from napari_fpm.core.errors import FpmError
from napari_fpm.io.results import open_result
from napari_fpm.widgets.measure.state.corrections import Corrections
from napari_fpm.widgets.measure.state.measuring import Measuring
from napari_fpm.widgets.state.opener import Opener
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.fields import Choice, labelled
from napari_fpm.widgets.views.model_form import ChoicesForm
from napari_fpm.widgets.views.parts import FAINT, Button, Fold, Text, guarded, row, stack_up

LABEL_PX = 64
TO_BE_FOUND = "to be found by a threshold"
GLASS_HINT = "Paint over empty glass, and erase what covers the specimen."


class ChoosePanel(QWidget):
    def __init__(self, measuring: Measuring, corrections: Corrections) -> None:
        super().__init__()
        self.measuring, session, choices = measuring, measuring.session, measuring.choices
        self.opener = Opener(session, self)
        self.results = Choice("The result to measure", self._on_result)
        self.labels = Choice("Any Labels layer, with a number for each cell", self._on_labels)
        self.colours = Choice("The colour whose phase gives the optical path and the mass", self._on_colour)
        menu, opening = QMenu(self), QPushButton("Open…")
        menu.addAction("An OME-TIFF…", self._open_file)
        menu.addAction("An OME-Zarr…", self._open_folder)
        opening.setMenu(menu)
        opening.setToolTip("Open a saved result")
        self.load = Button("Load…", "Labels from a TIFF, PNG or .npy file, on the result's pixels", self._load)
        for button in opening, self.load:
            button.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.find_cells = Button("Find cells", "By a threshold and a watershed, into a Labels layer", measuring.find)
        self.draw_glass = Button("Draw", "Correct what was taken as empty glass", corrections.draw_glass)
        self.clear_glass = Button("Draw afresh", "Mark the empty glass from nothing", corrections.clear_glass)
        self.level = Button("Level on it", "Bring it to a phase of 0 and an intensity of 1", corrections.level)
        self.draw_line = Button("Draw a line", "Then drag across something of known length", corrections.draw_line)
        self.set_scale = Button("Set the scale", "Make the line as long as it truly is", corrections.set_scale)
        self.folds = [
            Fold("Finding cells", ChoicesForm(choices, "by", "threshold", "diameter_um"), self.find_cells),
            Fold("Glass", Text(GLASS_HINT, FAINT), row(self.draw_glass, self.clear_glass, self.level)),
            Fold("Scale", ChoicesForm(choices, "length_um"), row(self.draw_line, self.set_scale)),
            Fold("Dry mass", ChoicesForm(choices, "increment_um3_per_pg")),
        ]
        self._colour_row = labelled("Phase of", self.colours, label_px=LABEL_PX)
        result_row = labelled("Result", self.results, opening, label_px=LABEL_PX)
        labels_row = labelled("Cells", self.labels, self.load, label_px=LABEL_PX)
        stack_up(self, result_row, labels_row, self._colour_row, *self.folds).setSpacing(3)
        self.opener.failed.connect(self._on_failure)
        for signal in session.layers_changed, measuring.changed, measuring.shown.changed:
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        measuring, result = self.measuring, self.measuring.shown.result
        results, labels, opened = measuring.session.results(), [None, *measuring.candidates], measuring.shown.opened
        self.results.offer(map(measuring.session.title_of, results), results.index(opened) if opened in results else -1)
        chosen = labels.index(measuring.labels) if measuring.labels in labels else 0
        self.labels.offer((TO_BE_FOUND if layer is None else layer.name for layer in labels), chosen)
        self.colours.offer(result.layout.colours if result else (), measuring.shown.colour)
        self._colour_row.setVisible(bool(self.colours.count()))
        for widget in self.labels, self.load, *self.folds:
            widget.setEnabled(bool(result))

    def _on_result(self, index: int) -> None:
        session = self.measuring.session
        self.measuring.shown.show(session.results()[index])
        self.measuring.shown.reveal("intensity")

    def _on_labels(self, index: int) -> None:
        self.measuring.choose([None, *self.measuring.candidates][index])

    def _on_colour(self, index: int) -> None:
        shown = self.measuring.shown
        shown.chosen_colour = index
        self.measuring.forget()
        if shown.view == "phase":
            shown.reveal("phase")

    def _open_file(self) -> None:
        self._open(dialogs.file_to_open(self, "Open a result", "OME-TIFF (*.tif *.tiff)"))

    def _open_folder(self) -> None:
        self._open(dialogs.folder_to_open(self, "Open a result"))

    def _open(self, path: Path | None) -> None:
        if path:  # the opener would take a stack too
            guarded(self, lambda: self.opener.open(open_result(path).path or path))

    def _load(self) -> None:
        if path := dialogs.file_to_open(self, "Load labels", "Labels (*.tif *.tiff *.png *.npy)"):
            self.measuring.load(path)

    def _on_failure(self, error: FpmError) -> None:
        dialogs.refuse(self, error.message)

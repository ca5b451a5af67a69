"""The result on show as a picture, and its cells for other programs."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QMenu, QPushButton

from napari_fpm.core.errors import FpmError
from napari_fpm.exporting.export import Quantity, export
from napari_fpm.measuring.label_files import save_labels
from napari_fpm.widgets.state.shown import Shown
from napari_fpm.widgets.state.task import Task
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.parts import Messages, guarded
from napari_fpm.widgets.views.result_bar import suggested_file

PICTURES = "PNG, TIFF for ImageJ, or pyramidal OME-TIFF for QuPath (*.png *.tif *.ome.tif)"
TITLES: dict[Quantity, str] = {
    "intensity": "Intensity, as through an eyepiece…",
    "phase": "Phase in radians…",
    "opd": "Phase as optical path in nm…",
}
LARGEST_PNG_PX = 4096  # for which one is suggested


class ExportButton(QPushButton):
    def __init__(self, shown: Shown, notes: Messages) -> None:
        super().__init__()
        self.shown, self.notes, self.task, self._name = shown, notes, Task(self), ""
        self.setToolTip("A PNG of the plane on show, a .tif for ImageJ, an .ome.tif for QuPath, or the measured cells")
        menu = QMenu(self)
        for quantity, title in TITLES.items():
            menu.addAction(title, partial(self.export, quantity))
        self._for_cells = [
            menu.addSeparator(),
            menu.addAction("Outlines of the kept cells, for QuPath…", partial(guarded, self, self.export_outlines)),
            menu.addAction("Labels of the kept cells, as a TIFF…", partial(guarded, self, self.export_labels)),
        ]
        menu.aboutToShow.connect(self._offer_cells)
        self.setMenu(menu)
        self.task.succeeded.connect(self._on_success)
        self.task.failed.connect(self._on_failure)
        for signal in shown.changed, self.task.busy_changed:
            signal.connect(self._refresh)
        self._refresh()

    def export(self, quantity: Quantity) -> None:
        if not (result := self.shown.result):
            return
        is_small = quantity == "intensity" and max(result.levels[0].shape) <= LARGEST_PNG_PX
        suggestion = suggested_file(self.shown, f"-{quantity}{'.png' if is_small else '.ome.tif'}")
        if not (path := dialogs.file_to_save(self, "Export a picture", suggestion, PICTURES)):
            return
        work, self._name = partial(export, result, path, quantity, overwrite=True), path.name
        if path.suffix.lower() == ".png":
            plane, colours = result.record.planes[self.shown.plane].plane, result.layout.colours
            colour = colours[plane.colour] if colours and quantity != "intensity" else None
            work = partial(work, time=plane.time, depth=plane.depth, colour=colour)
        self.task.call(work)

    def export_outlines(self) -> None:
        if (opened := self.shown.opened) and opened.measured() and (path := self._ask("outlines", ".geojson")):
            self.task.call(partial(export, opened.result, path, overwrite=True))

    def export_labels(self) -> None:
        if (opened := self.shown.opened) and (analysis := opened.measured()) and (path := self._ask("labels", ".tif")):
            self.task.call(partial(save_labels, opened.result, analysis, path, overwrite=True))

    def _ask(self, what: str, ending: str) -> Path | None:
        suggestion = suggested_file(self.shown, f"-{what}{ending}")
        if path := dialogs.file_to_save(self, f"Export the {what}", suggestion, f"*{ending}"):
            self._name = path.name
        return path

    def _offer_cells(self) -> None:
        for action in filter(None, self._for_cells):
            action.setVisible(bool(self.shown.result and self.shown.result.analysis))

    def _refresh(self) -> None:
        self.setEnabled(bool(self.shown.result) and not self.task.busy)
        self.setText("Exporting…" if self.task.busy else "Export…")

    def _on_success(self, about: str | None) -> None:
        self.notes.say([f"Wrote {self._name}. {about or ''}".strip()])

    def _on_failure(self, error: FpmError) -> None:
        dialogs.refuse(self, error.message)

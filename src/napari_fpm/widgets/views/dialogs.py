"""Every window that stops the user."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from qtpy.compat import getexistingdirectory, getopenfilename, getsavefilename
from qtpy.QtCore import QEventLoop, Qt
from qtpy.QtWidgets import QApplication, QInputDialog, QMessageBox, QProgressDialog, QWidget

from napari_fpm.io.failures import by
from napari_fpm.progress import Progress, watch
from napari_fpm.widgets.wording import for_the_window

TITLE = "Fourier ptychography"
SETUPS = "Setup (*.toml)"
SETUPS_TO_LOAD = "Setup or FPM-app project (*.toml *.mat)"
RESULTS = "OME-Zarr or OME-TIFF (*.ome.zarr *.ome.tif)"


def refuse(parent: QWidget, text: str) -> None:
    _message(parent, QMessageBox.Icon.Warning, text, QMessageBox.StandardButton.Ok)


def confirm(parent: QWidget, text: str) -> bool:
    buttons = QMessageBox.StandardButton
    return _message(parent, QMessageBox.Icon.Question, text, buttons.Yes | buttons.No) == buttons.Yes


def _message(parent: QWidget, icon: QMessageBox.Icon, text: str, buttons: QMessageBox.StandardButton) -> int:
    box = QMessageBox(icon, TITLE, for_the_window(text), buttons, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(QMessageBox.StandardButton.No)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box.exec()


def wait_for(text: str, work: Callable[[], object]) -> Any:
    """For work that napari expects done on return. The window keeps drawing, under a progress bar."""
    dialog = QProgressDialog(text, None, 0, 1, QApplication.activeWindow())
    dialog.setWindowTitle(TITLE)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setMinimumWidth(320)
    dialog.show()
    with closing(dialog), closing(watch(work)) as events:
        for event in events:
            if isinstance(event, Progress):
                dialog.setMaximum(event.total or 1)
                dialog.setValue(event.done)
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
    return event


def frame_axis(parent: QWidget, shape: Sequence[int], choices: Sequence[int]) -> int | None:
    answers = [f"Axis {axis}: {shape[axis]} frames" for axis in choices]
    question = f"The stack's shape is {by(shape)}. Which axis holds the frames, one for each LED?"
    answer, accepted = QInputDialog.getItem(parent, "Frame axis", question, answers, editable=False)
    return choices[answers.index(answer)] if accepted else None


def file_to_open(parent: QWidget, title: str, filters: str = "") -> Path | None:
    name, _ = getopenfilename(parent, title, filters=filters)
    return Path(name) if name else None


def folder_to_open(parent: QWidget, title: str) -> Path | None:
    name = getexistingdirectory(parent, title)
    return Path(name) if name else None


def file_to_save(parent: QWidget, title: str, suggestion: Path, filters: str) -> Path | None:
    """The dialog asks before it returns an existing file."""
    name, _ = getsavefilename(parent, title, str(suggestion), filters)
    return Path(name) if name else None

"""Choosing the stack: open one, or pick a layer."""

from qtpy.QtWidgets import QComboBox, QMenu, QPushButton, QSizePolicy, QWidget

from napari_fpm.core.errors import FpmError
from napari_fpm.io.stacks import FrameAxisUnknown, RawFormatUnknown
from napari_fpm.widgets.layers.roles import role_of
from napari_fpm.widgets.state.opener import Opener
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.parts import FAINT, Messages, guarded, row, stack_up
from napari_fpm.widgets.views.raw_dialog import ask_raw_format


class SourceBar(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.opener = session, Opener(session, self)
        self.picker, self.colours, self.notes = QComboBox(), QComboBox(), Messages()
        self.picker.setToolTip("The stack to reconstruct: any layer with a frame for each LED")
        self.picker.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.colours.setToolTip("The colour that the tabs show. All colours are reconstructed together")
        menu, opening = QMenu(self), QPushButton("Open…")
        menu.addAction("A stack or result in one file…", self._open_file)
        menu.addAction("A folder of frames, or a Zarr store…", self._open_folder)
        menu.addSeparator()
        menu.addAction("Combine three open stacks as colours", self._combine)
        opening.setMenu(menu)
        opening.setToolTip("Open a stack or a saved result")
        bar = row(self.picker, self.colours, opening)
        for widget in self.colours, opening:
            widget.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        stack_up(self, bar, self.notes)
        self.picker.activated.connect(self._pick)
        self.colours.activated.connect(self._show_colour)
        self.opener.failed.connect(self._on_failure)
        for signal in session.chosen, session.layers_changed, self.opener.task.busy_changed:
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        acquisition, draft, layers = self.session.acquisition, self.session.draft, self.opener.candidates
        owners = [role_of(layer).acquisition for layer in layers]
        self.picker.clear()
        for layer, owner in zip(layers, owners, strict=True):
            self.picker.addItem(owner.name if owner and len(owner.by_colour) > 1 else layer.name)
        busy = self.opener.task.busy
        self.picker.setPlaceholderText("Opening…" if busy else "Pick a layer" if layers else "No stack is open")
        self.picker.setCurrentIndex(
            owners.index(acquisition) if acquisition in owners and acquisition and not busy else -1
        )
        self.colours.clear()
        self.colours.addItems([colour for colour in draft.by_colour if colour])
        self.colours.setCurrentText(draft.colour)
        self.colours.setVisible(len(draft.by_colour) > 1)
        self.notes.say(acquisition.notes if acquisition else (), FAINT)

    def _pick(self, index: int) -> None:
        self.opener.pick(self.opener.candidates[index])

    def _show_colour(self, index: int) -> None:
        self.session.draft.show_colour(list(self.session.draft.by_colour)[index])

    def _open_file(self) -> None:
        if path := dialogs.file_to_open(self, "Open a stack or a result"):
            self.opener.open(path)

    def _open_folder(self) -> None:
        if path := dialogs.folder_to_open(self, "Open a folder of frames, or a Zarr store"):
            self.opener.open(path)

    def _combine(self) -> None:
        guarded(self, self.opener.combine_colours)

    def _on_failure(self, error: FpmError) -> None:
        if isinstance(error, RawFormatUnknown):
            if raw_format := ask_raw_format(self, error):
                self.opener.answer_raw_format(raw_format)
        elif not isinstance(error, FrameAxisUnknown):
            dialogs.refuse(self, error.message)
        elif (axis := dialogs.frame_axis(self, error.shape, error.choices)) is not None:
            self.opener.answer(axis)
        self._refresh()

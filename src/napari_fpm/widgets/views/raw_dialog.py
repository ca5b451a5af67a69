"""The question that headerless frames raise: their shape and type."""

from pydantic import Field
from qtpy.QtWidgets import QDialog, QDialogButtonBox, QWidget

from napari_fpm.core.errors import FpmError
from napari_fpm.io.stacks import RawFormat, RawFormatUnknown
from napari_fpm.model.setup import Model, RawType
from napari_fpm.widgets.state.choices import Choices
from napari_fpm.widgets.views.model_form import ChoicesForm
from napari_fpm.widgets.views.parts import FAINT, TROUBLE, Text, stack_up


class RawChoices(Model):
    height_px: int = Field(ge=1, description="The rows of one frame")
    width_px: int = Field(ge=1, description="The columns of one frame")
    pixel_type: RawType = Field("uint16", description="How a pixel is stored; little-endian unless it says otherwise")


class RawDialog(QDialog):
    def __init__(self, parent: QWidget, question: RawFormatUnknown) -> None:
        super().__init__(parent)
        self.setWindowTitle("Headerless frames")
        self.setMinimumWidth(400)
        self._file_bytes, self._choices = question.file_bytes, Choices(RawChoices, self)
        text = f"{question.message.cause.strip()} Give the frames' shape and type."
        if offer := question.offer:
            height, width = offer.raw_shape_px
            self._choices.values = {"height_px": height, "width_px": width, "pixel_type": offer.raw_type}
            text += " Check them against your camera."
        self.form, self.verdict = ChoicesForm(self._choices, *RawChoices.model_fields), Text()
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Open | QDialogButtonBox.StandardButton.Cancel)
        stack_up(self, Text(text), self.form, self.verdict, self.buttons, margin=10)
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)
        self._choices.changed.connect(self._refresh)
        self._refresh()

    def answer(self) -> RawFormat:
        """An FpmError says why the form holds none."""
        if not {"height_px", "width_px"} <= self._choices.values.keys():
            raise FpmError("Fill in the height and the width.")
        chosen = self._choices.validated()
        raw = RawFormat((chosen.height_px, chosen.width_px), chosen.pixel_type)
        if self._file_bytes % raw.frame_bytes:
            raise FpmError(f"A frame of {raw} takes {raw.frame_bytes} bytes, which does not fit.")
        return raw

    def _refresh(self) -> None:
        try:
            text, fits = f"One frame takes {self.answer().frame_bytes} bytes.", True
        except FpmError as error:
            text, fits = error.message, False
        self.verdict.say(text, FAINT if fits else TROUBLE)
        if button := self.buttons.button(QDialogButtonBox.StandardButton.Open):
            button.setEnabled(fits)


def ask_raw_format(parent: QWidget, question: RawFormatUnknown) -> RawFormat | None:
    dialog = RawDialog(parent, question)
    answer = dialog.answer() if dialog.exec() else None
    dialog.deleteLater()
    return answer

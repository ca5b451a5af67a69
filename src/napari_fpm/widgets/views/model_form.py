"""A magicgui form made from a pydantic model's fields. A field can be empty, so that nothing has to be guessed."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from magicgui.types import FileDialogMode
from magicgui.widgets import CheckBox, ComboBox, FileEdit, LineEdit
from pydantic.fields import FieldInfo
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFormLayout, QLabel, QWidget

from napari_fpm.widgets.state.choices import Choices
from napari_fpm.widgets.views.parts import TROUBLE
from napari_fpm.widgets.wording import PLACEHOLDERS, VALUES, label_of

LABEL_WIDTH_PX = 156
DIALOG_MODES = {"output": "w", "pictures": "d"}


def _types_in(annotation: Any) -> list[Any]:
    inner = () if get_origin(annotation) is Literal else get_args(annotation)
    return [annotation, *(found for part in inner for found in _types_in(part))]


def _number(text: str) -> int | float | str:
    """Anything else stays text, for the model to refuse in its own words."""
    for kind in int, float:
        with suppress(ValueError):
            return kind(text.replace(",", ".").replace("−", "-"))
    return text


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


class Entry:
    """One field's widget, and the way between its value and the model's."""

    def __init__(self, key: str, field: FieldInfo) -> None:
        types = _types_in(field.annotation)
        choices = [choice for kind in types if get_origin(kind) is Literal for choice in get_args(kind)]
        self.default = None if field.is_required() else field.default
        self._is_list, self.is_numeric = (
            any(get_origin(kind) is tuple for kind in types),
            int in types or float in types,
        )
        self.widget: Any
        if bool in types:
            self.widget = CheckBox(text="")
        elif choices:
            choices = ["", *choices] if self.default is None else choices
            self.widget = ComboBox(choices=[(VALUES.get(choice, str(choice)), choice) for choice in choices])
        elif Path in types or key.endswith("_file"):
            self.widget = FileEdit(mode=FileDialogMode(DIALOG_MODES.get(key, "r")), nullable=True)
            self.widget.choose_btn.text = "…"
        else:
            self.widget = LineEdit()
            self.widget.native.setPlaceholderText(
                "needed" if field.is_required() else PLACEHOLDERS.get(key, _text(self.default))
            )
        self.widget.tooltip = self.tooltip = field.description or label_of(key)
        self.widget.native.setMinimumWidth(60)
        self._typed = self.widget.line_edit if isinstance(self.widget, FileEdit) else self.widget
        self.changed = self._typed.changed

    @property
    def value(self) -> Any:
        """None when empty."""
        value = self._typed.value
        if not isinstance(self._typed, LineEdit):
            return None if value == "" else value
        if not (text := value.strip()):
            return None
        if self._is_list:
            return tuple(map(_number, filter(None, re.split(r"[\s,;]+", text))))
        return _number(text) if self.is_numeric else text

    def show(self, value: Any) -> None:
        with self.changed.blocked():
            if isinstance(self._typed, LineEdit):
                if repr(value) != repr(self.value):  # or "0." would turn into "0" under the user's fingers
                    self._typed.value = _text(value)
                    self._typed.native.setCursorPosition(0)
            elif isinstance(self.widget, CheckBox):
                self.widget.value = bool(self.default if value is None else value)
            else:
                wanted = self.default if value is None else value
                self.widget.value = wanted if wanted in self.widget.choices else self.widget.choices[0]


class ModelForm(QWidget):
    edited = Signal(str, object)  # a key and its value, which is None when emptied

    def __init__(self, fields: Mapping[str, FieldInfo], keys: Iterable[str] | None = None) -> None:
        super().__init__()
        self.entries = {key: Entry(key, fields[key]) for key in (fields if keys is None else keys)}
        self.labels = {key: QLabel(label_of(key)) for key in self.entries}
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setVerticalSpacing(3)
        layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for key, entry in self.entries.items():
            self.labels[key].setToolTip(entry.tooltip)
            self.labels[key].setMinimumWidth(LABEL_WIDTH_PX)
            layout.addRow(self.labels[key], entry.widget.native)
            entry.changed.connect(partial(self._on_edit, key))

    def display(self, values: Mapping[str, Any], marked: Iterable[str] = ()) -> None:
        for key, entry in self.entries.items():
            entry.show(values.get(key))
            if (style := f"color: {TROUBLE}; font-weight: bold" * (key in marked)) != self.labels[key].styleSheet():
                self.labels[key].setStyleSheet(style)

    def _on_edit(self, key: str, _: object) -> None:
        self.edited.emit(key, self.entries[key].value)


class ChoicesForm(ModelForm):
    """Some fields of a Choices, which it edits and follows."""

    def __init__(self, choices: Choices, *keys: str) -> None:
        super().__init__(choices.model.model_fields, keys)
        self._choices = choices
        self.edited.connect(choices.set)
        choices.changed.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        self.display(self._choices.values)

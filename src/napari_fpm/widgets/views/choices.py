"""A model's values as typed, in as many forms as the layout needs."""

from typing import Any, Generic, TypeVar

from pydantic import ValidationError
from qtpy.QtCore import QObject, Signal

from napari_fpm.errors import FpmError
from napari_fpm.optics.setup import Model
from napari_fpm.widgets.views.model_form import ModelForm, label_of

Chosen = TypeVar("Chosen", bound=Model)


class Choices(QObject, Generic[Chosen]):
    changed = Signal()

    def __init__(self, model: type[Chosen], parent: QObject) -> None:
        super().__init__(parent)
        self.model = model
        self.values: dict[str, Any] = {}
        self._forms: list[ModelForm] = []

    def __getitem__(self, key: str) -> Any:
        return self.values.get(key, self.model.model_fields[key].default)

    def form(self, *keys: str) -> ModelForm:
        form = ModelForm(self.model.model_fields, keys)
        form.display(self.values)
        form.edited.connect(self.set)
        self._forms.append(form)
        return form

    def set(self, key: str, value: Any) -> None:
        """None restores the default."""
        self.values.pop(key, None)
        self.values |= {} if value is None else {key: value}
        for form in self._forms:
            form.display(self.values)
        self.changed.emit()

    def validated(self) -> Chosen:
        try:
            return self.model(**self.values)
        except ValidationError as error:
            first = error.errors()[0]
            cause = "Give both x and y" if first["type"] == "missing" else first["msg"]
            raise FpmError(f"{label_of(str(first['loc'][0]))}: {cause}.") from None

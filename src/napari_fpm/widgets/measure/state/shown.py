"""The result to measure, which needs no stack, and whose colour is a setting of the measurement."""

from qtpy.QtCore import QObject

from napari_fpm.model.measurement import MeasureSettings
from napari_fpm.widgets.state.choices import Choices
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.shown import Shown


class ShownForMeasuring(Shown):
    def __init__(self, session: Session, choices: Choices[MeasureSettings], parent: QObject) -> None:
        super().__init__(session, parent)
        self._choices = choices

    @property
    def colour(self) -> int:
        colours, chosen = self.result.layout.colours if self.result else (), self._choices["colour"]
        return colours.index(chosen) if chosen in colours else len(colours) // 2

    def show_newest(self) -> None:
        """Of those in sight, if any is: a comparison leaves hidden ones behind."""
        session = self.session
        pictures = {one: session.pictures_of(one) for one in session.results()}
        in_sight = [one for one, layers in pictures.items() if any(layer.visible for layer in layers)]
        if in_sight:
            self.show(in_sight[-1])
        else:
            super().show_newest()

    def _on_chosen(self) -> None:
        if self.session.layers("intensity"):
            super()._on_chosen()

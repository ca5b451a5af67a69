"""What to put under the simulated microscope, and what goes wrong there."""

from functools import partial

from napari.layers import Image
from qtpy.QtWidgets import QWidget

from napari_fpm.widgets.simulate.state.simulating import Quantity, Simulating
from napari_fpm.widgets.views.fields import Choice, labelled
from napari_fpm.widgets.views.model_form import LABEL_WIDTH_PX, ChoicesForm
from napari_fpm.widgets.views.parts import FAINT, Text, stack_up


class LayerPicker(Choice):
    def __init__(self, simulating: Simulating, quantity: Quantity, tooltip: str) -> None:
        super().__init__(tooltip, self._on_chosen)
        self.simulating, self.quantity = simulating, quantity
        simulating.changed.connect(self._refresh)
        self._refresh()

    @property
    def _layers(self) -> list[Image | None]:
        return [None, *(layer for layer in self.simulating.session.viewer.layers if isinstance(layer, Image))]

    def _on_chosen(self, index: int) -> None:
        self.simulating.use_picture(self.quantity, self._layers[index])

    def _refresh(self) -> None:
        layers, chosen = self._layers, self.simulating.pictures.get(self.quantity)
        names = ("none" if layer is None else layer.name for layer in layers)
        self.offer(names, layers.index(chosen) if chosen in layers else 0)


class SamplePanel(QWidget):
    def __init__(self, simulating: Simulating) -> None:
        super().__init__()
        self.simulating = simulating
        self.intensity = LayerPicker(simulating, "intensity", "What absorbs; with none, the sample is clear")
        self.phase = LayerPicker(simulating, "phase", "What delays the light; with none, the sample is flat")
        self._pictures, form = QWidget(), partial(ChoicesForm, simulating.conditions)
        pickers = (
            labelled(text, picker, label_px=LABEL_WIDTH_PX + 2)
            for text, picker in [("Intensity from", self.intensity), ("Phase from", self.phase)]
        )
        stack_up(self._pictures, *pickers, form("darkest", "phase_range_rad")).setSpacing(3)
        layout = stack_up(
            self,
            ChoicesForm(simulating.kind, "sample"),
            self._pictures,
            form("width_px", "height_px"),
            Text("Noise", FAINT),
            form("photons", "read_noise", "gaussian_noise", "seed"),
            Text("Errors that the setup does not state", FAINT),
            form("focus_error_um", "board_turn_deg", "board_shift_mm"),
            margin=4,
        )
        layout.setSpacing(3)
        layout.addStretch()
        simulating.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self._pictures.setVisible(self.simulating.uses_layers)

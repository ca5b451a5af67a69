"""Correcting the result's glass and its scale."""

from qtpy.QtWidgets import QWidget

from napari_fpm.widgets.measure.state.corrections import Corrections
from napari_fpm.widgets.views.model_form import ChoicesForm
from napari_fpm.widgets.views.parts import FAINT, Button, Text, heading, row, stack_up

GLASS_HINT = "Masses are weighed against empty glass. Paint over it, and erase what covers the specimen."
SCALE_HINT = "Drag a line across something of known length."


class CorrectionsPanel(QWidget):
    def __init__(self, corrections: Corrections) -> None:
        super().__init__()
        self.shown = corrections.measuring.shown
        self.draw_glass = Button("Draw", "Correct what was taken as empty glass", corrections.draw_glass)
        self.clear_glass = Button("Draw afresh", "Mark the empty glass from nothing", corrections.clear_glass)
        self.level = Button("Level on it", "Bring it to a phase of 0 and an intensity of 1", corrections.level)
        self.draw_line = Button("Draw a line", "Then drag across something of known length", corrections.draw_line)
        self.set_scale = Button("Set the scale", "Make the line as long as it truly is", corrections.set_scale)
        glass = heading("Glass"), Text(GLASS_HINT, FAINT), row(self.draw_glass, self.clear_glass, self.level)
        scale = heading("Scale"), Text(SCALE_HINT, FAINT), ChoicesForm(corrections.choices, "length_um")
        stack_up(self, *glass, *scale, row(self.draw_line, self.set_scale), margin=4).addStretch()
        self.shown.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.setEnabled(bool(self.shown.result))

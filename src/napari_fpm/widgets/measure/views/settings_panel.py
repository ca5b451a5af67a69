"""How cells are found and weighed. Nothing here has to be filled in."""

from qtpy.QtWidgets import QWidget

from napari_fpm.widgets.measure.state.measuring import FINDER, Measuring
from napari_fpm.widgets.views.fields import Choice, labelled
from napari_fpm.widgets.views.model_form import LABEL_WIDTH_PX, ChoicesForm
from napari_fpm.widgets.views.parts import FAINT, Text, heading, stack_up

FINDING = (
    "A small network outlines the cells, and needs no setting. For a plain threshold instead, choose optical path "
    "(in nm) or absorbance, and type one."
)
NOT_FINDING = "The outlines come from a layer. Choose found automatically above to use these."


class SettingsPanel(QWidget):
    def __init__(self, measuring: Measuring) -> None:
        super().__init__()
        self.measuring, self.hint = measuring, Text()
        self.finder = ChoicesForm(measuring.choices, *FINDER)
        self.colours = Choice("The colour whose phase gives the optical path and the mass", self._on_colour)
        self._colour_row = labelled("Phase of", self.colours, label_px=LABEL_WIDTH_PX + 2)
        weighing = ChoicesForm(measuring.choices, "increment_um3_per_pg", "weigh_stained")
        parts = heading("Finding cells"), self.hint, self.finder, heading("Dry mass"), self._colour_row, weighing
        stack_up(self, *parts, margin=4).addStretch()
        for signal in measuring.changed, measuring.choices.changed:
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        shown, is_finding = self.measuring.shown, self.measuring.source is None
        self.finder.setEnabled(is_finding)
        self.hint.say(FINDING if is_finding else NOT_FINDING, FAINT)
        self.colours.offer(shown.result.layout.colours if shown.result else (), shown.colour)
        self._colour_row.setVisible(bool(self.colours.count()))

    def _on_colour(self, index: int) -> None:
        self.measuring.choices.set("colour", self.colours.itemText(index))
        if self.measuring.shown.view == "phase":
            self.measuring.shown.reveal("phase")

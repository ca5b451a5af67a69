"""The switch between intensity and phase, the views, and the line profile."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSlider, QWidget

from napari_fpm.comparison.export import save_profiles
from napari_fpm.comparison.look import Look
from napari_fpm.widgets.compare.state import scenes
from napari_fpm.widgets.compare.state.comparing import Comparing
from napari_fpm.widgets.compare.state.display import BACKGROUND, LINE
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.fields import Choice, check_box, labelled
from napari_fpm.widgets.views.parts import FAINT, Button, Text, row, stack_up
from napari_fpm.widgets.views.plots import Legend, Plot

PLOT_PX, SWIPE_STEPS = 150, 200
QUANTITIES = {"intensity": "About 1 where the sample is clear", "phase": "In radians, or as optical path in nm"}
TOOLS = {
    LINE: ("Line profile", "Then drag a line in any picture, to plot all of them along it"),
    BACKGROUND: ("Level phase", "Then drag across an empty part of the sample, where the phase should be flat and 0"),
}
HINTS = {LINE: "Drag a line in any picture.", BACKGROUND: "Drag from corner to corner of an empty part."}


class LookPanel(QWidget):
    def __init__(self, comparing: Comparing) -> None:
        super().__init__()
        self.session, display = comparing.session, comparing.display
        self.display, self.caption = display, Text()
        self.quantities = {
            name: Button(name.capitalize(), tip, partial(display.restyle, quantity=name))
            for name, tip in QUANTITIES.items()
        }
        self.in_nm = check_box("in nm", "Show phase as optical path: phase × wavelength / 2π", self._on_unit)
        self.view = Choice("How the pictures are set against one another", self._on_view, scenes.VIEWS)
        tips = "On the left of a swipe", "On the right of a swipe, and subtracted in a difference"
        self.pair = [Choice(tip, self._on_pair) for tip in tips]
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, SWIPE_STEPS)
        self.slider.setToolTip("Where the first picture ends, as a share of the width")
        self.slider.valueChanged.connect(self._on_swipe)
        self.tools = {what: Button(*texts, partial(self._draw, what)) for what, texts in TOOLS.items()}
        self.clear = Button("Clear", "Remove the line and the levelling", display.clear_marks)
        for button in *self.quantities.values(), *self.tools.values():
            button.setCheckable(True)
        self._pair_row, self._swipe_row = labelled("Between", *self.pair), labelled("Divide", self.slider)
        self.plot = Plot(PLOT_PX, "Distance (µm)", "Intensity")
        self.plot.setToolTip("Each picture along the line")
        switch, tools = row(*self.quantities.values(), self.in_nm), row(*self.tools.values(), self.clear)
        view = labelled("View", self.view)
        self.legend, self.profiles = Legend(), QWidget()
        self.save = Button("Save profiles…", "Write every picture's intensity and phase along the line", self._save)
        stack_up(self.profiles, self.plot, self.legend, self.save)
        stack_up(self, switch, view, self._pair_row, self._swipe_row, tools, self.caption, self.profiles)
        display.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        display, look = self.display, self.display.look
        self._pair_row.setVisible(display.view in scenes.PAIRED)
        self._swipe_row.setVisible(display.view == scenes.SWIPE)
        self.profiles.setVisible(bool(display.line))
        self.plot.clear()
        if look is None:
            return
        for name, button in self.quantities.items():
            button.setChecked(name == look.quantity)
        for what, button in self.tools.items():
            button.setChecked(what == display.drawing)
            button.setEnabled(display.view != scenes.SPECTRUM)
        self.clear.setEnabled(bool(display.line or look.background))
        self.in_nm.setChecked(look.in_nm)
        self.view.setCurrentText(display.view)
        self.slider.setValue(round(display.share * SWIPE_STEPS))
        for choice, chosen in zip(self.pair, display.pair, strict=True):
            choice.offer((entry.name for entry in look.entries), look.entries.index(chosen))
        self.caption.say(HINTS[display.drawing] if display.drawing else self._scale(look), FAINT)
        if display.line:
            distances, values = look.profiles(display.line)
            self.plot.getAxis("left").setLabel(look.label if look.quantity == "phase" else "Intensity")
            for entry, along in values.items():
                self.plot.plot(distances, along, pen=look.colour(entry))
            self.legend.name((entry.name, look.colour(entry)) for entry in values)

    def _save(self) -> None:
        path = dialogs.file_to_save(self, "Save the profiles", self.session.folder / "profiles.csv", "*.csv")
        if path and self.display.look and self.display.line:
            save_profiles(self.display.look, self.display.line, path, overwrite=True)

    def _scale(self, look: Look) -> str:
        if self.display.view == scenes.SPECTRUM:
            edge = look.lineup.upsampling / look.lineup.camera_pixel_um / 2
            return f"Colour bar: log10 of the spectrum's amplitude. The nearest edge is at {edge:.2f} cycles/µm."
        if self.display.view == scenes.DIFFERENCE and self.display.stage:
            reach = self.display.stage.limits[scenes.DIFFERENCE][1]
            return f"Colour bar: {look.label}. Differences of ±{reach:.3g}."
        return f"Colour bar: {look.label}."

    def _draw(self, what: str) -> None:
        self.display.draw(None if self.display.drawing == what else what)

    def _on_unit(self, in_nm: bool) -> None:
        self.display.restyle(quantity="phase", in_nm=in_nm)

    def _on_view(self, index: int) -> None:
        self.display.set_view(scenes.VIEWS[index])

    def _on_pair(self, index: int) -> None:
        if self.display.look:
            self.display.set_pair(int(self.sender() is self.pair[1]), self.display.look.entries[index])

    def _on_swipe(self, value: int) -> None:
        if self.display.view == scenes.SWIPE:
            self.display.swipe(value / SWIPE_STEPS)

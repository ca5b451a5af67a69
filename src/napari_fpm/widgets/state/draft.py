"""The setup as it stands in the form: perhaps incomplete or wrong, and with keys that the form does not show."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import Message
from napari_fpm.io.description import overlay
from napari_fpm.io.led_table import read_led_table
from napari_fpm.io.setup_file import read_toml, stated_keys
from napari_fpm.io.setup_keys import LAYOUTS, SECTION_OF, SECTIONS, explain, location, missing_keys, mistakes
from napari_fpm.io.stacks import RawFormat
from napari_fpm.model.setup import Setup
from napari_fpm.model.stack import Colour, Stack
from napari_fpm.widgets.layers.acquisition import Keys
from napari_fpm.widgets.wording import label_of

OWN_TO_A_COLOUR = {"wavelength_um", "defocus_um", "offset_mm", "aberrations_rad", "exposures_ms", "exclude"}
OWN_TO_A_COLOUR |= {"dark_file", "blank_file", "mask_file"}
RENUMBER_THE_LEDS = {"layout", "rows", "columns", "order", "disc_diameter_leds", "counts", "sides"}
TABLE_KEYS = "positions_mm", "angles_na", "frame_of_led"
RAW_KEYS = RawFormat._fields  # how headerless frames were read; a change would need them read again


def keys_of_setup(setup: Setup) -> Keys:
    keys = {name: getattr(setup, name).model_dump(exclude_unset=True) for name in SECTIONS}
    keys["illumination"]["layout"] = setup.illumination.layout
    return keys


def keys_of_stack(stack: Stack) -> Keys:
    return keys_of_setup(stack.setup) if stack.setup else {name: dict(stack.known.get(name, {})) for name in SECTIONS}


def _shared(section: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key not in OWN_TO_A_COLOUR}


def _sentence(text: str) -> Message:
    return Message(text) if text.endswith((".", "?")) else Message(text, ".")


class SetupDraft(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.by_colour: dict[Colour | None, Keys] = {None: {name: {} for name in SECTIONS}}
        self.colour: Colour | None = None  # the one on show
        self.borrowed = False  # the values came from an earlier start, a preset or another stack

    def edit(self, by_colour: dict[Colour | None, Keys]) -> None:
        """Work on these from now on, in place."""
        self.by_colour, self.borrowed = by_colour, False
        self.show_colour(next(iter(by_colour)))

    def borrow(self, setup: Setup | None) -> None:
        """Show a setup that belongs to no stack, or an empty form."""
        self.by_colour = {None: keys_of_setup(setup) if setup else {name: {} for name in SECTIONS}}
        self.borrowed = setup is not None
        self.show_colour(None)

    def fill_gaps(self, setup: Setup) -> None:
        """Of the colour on show. What the form holds stays, and so does the focus, which differs for every slide."""
        offered = keys_of_setup(setup)
        for key in "defocus_um", "focus_tilt_um_per_mm":
            offered["microscope"].pop(key, None)
        if self.by_colour[self.colour]["illumination"]:  # the sign was settled for the board as the last setup had it
            offered["microscope"].pop("sign_known", None)
        self.by_colour[self.colour] = overlay(offered, self.by_colour[self.colour])
        self.changed.emit()

    def show_colour(self, colour: Colour | None) -> None:
        self.colour = colour
        self.changed.emit()

    @property
    def values(self) -> dict[str, Any]:
        """Of the colour on show, without the sections."""
        return {key: value for section in self.by_colour[self.colour].values() for key, value in section.items()}

    def set(self, key: str, value: Any) -> None:
        """None removes the key."""
        for colour in [self.colour] if key in OWN_TO_A_COLOUR else self.by_colour:
            section = self.by_colour[colour][SECTION_OF[key]]
            section.pop(key, None)
            section |= {} if value is None else {key: value}
            if key in RENUMBER_THE_LEDS:
                section.pop("corrections_na", None)
            if key == "values":  # a calibrated curve, which the form does not show, would overrule it
                section.pop("curve", None)
        self.changed.emit()

    def problems(self, colour: Colour | None) -> dict[str, str]:
        """By key; an empty text for one that is only missing."""
        keys = self._applicable(colour)
        found = {name.partition(".")[2]: "" for name in missing_keys(keys)}
        for problem in mistakes(keys):
            found[str([*location(problem), "", ""][1])] = _sentence(explain(problem))
        return found

    def setup(self, colour: Colour | None) -> Setup:
        problems, whose = self.problems(colour), f"{colour} setup" if colour else "setup"
        if wrong := next(filter(None, problems.values()), None):
            raise FpmError(f"In the {whose}, ", wrong)
        if problems:
            advice = "Fill in the marked fields" if colour == self.colour else f"Choose {colour} beside the stack"
            raise FpmError(f"The {whose} still lacks {', '.join(map(label_of, problems))}. {advice}.")
        return Setup.model_validate(self._applicable(colour))

    @property
    def shown(self) -> Setup | None:
        return None if self.problems(self.colour) else self.setup(self.colour)

    def load(self, path: Path) -> None:
        """A whole setup replaces the form, and part of one is laid over it."""
        mapping = read_toml(path)
        by_colour = {colour: stated_keys(mapping, path.parent, colour, path.name) for colour in self.by_colour}
        for colour, stated in by_colour.items():
            if colour != self.colour and "colours" not in mapping:  # another colour's setup only fills gaps
                if not missing_keys(self.by_colour[colour]):
                    continue
                stated = {name: _shared(section) for name, section in stated.items()}
            kept = self.by_colour[colour]
            if not missing_keys(stated):
                self.borrowed = False
                of_the_files = "exposures_ms", *RAW_KEYS
                kept = {"frames": {key: value for key, value in kept["frames"].items() if key in of_the_files}}
            self.by_colour[colour] = overlay(kept, stated)
        self.changed.emit()

    def load_led_table(self, path: Path) -> None:
        height_mm = self.values.get("height_mm")
        table = read_led_table(path, height_mm if isinstance(height_mm, int | float) else None)
        lights = self.by_colour[self.colour]["illumination"]
        lacking = [
            keys["illumination"] for keys in self.by_colour.values() if "illumination.file" in missing_keys(keys)
        ]
        for section in lights, *lacking:
            for key in *TABLE_KEYS, "corrections_na", "height_mm":
                section.pop(key, None)
            section |= {"layout": "table", **table}
        self.changed.emit()

    def _applicable(self, colour: Colour | None) -> Mapping[str, Any]:
        """Other layouts' keys stay in the draft, in case the user switches back."""
        keys = self.by_colour[colour]
        lights = keys["illumination"]
        if board := LAYOUTS.get(str(lights.get("layout"))):
            lights = {key: value for key, value in lights.items() if key in board.model_fields}
        return keys | {"illumination": lights}

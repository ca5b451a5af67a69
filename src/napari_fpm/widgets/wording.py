"""The window's words for what files and the command line call by keys and flags."""

import re

from napari_fpm.core.remedies import Wording
from napari_fpm.io.setup_keys import SECTION_OF, SECTIONS

UNITS = {
    "um3_per_pg": "µm³/pg",
    "um_per_mm": "µm/mm",
    "na_per_mm": "NA/mm",
    "um": "µm",
    "mm": "mm",
    "ms": "ms",
    "px": "pixels",
    "rad": "rad",
    "deg": "°",
    "leds": "LEDs",
}
LABELS = {
    "magnification": "Magnification (×)",
    "rows": "Rows (LEDs)",
    "columns": "Columns (LEDs)",
    "counts": "LEDs on each ring",
    "saturation": "Saturation (counts)",
    "exclude": "Frames left out",
    "output": "Output file",
    "iterations": "Iterations (steps)",
    "step": "Step (share)",
    "smoothing": "Smoothing (×)",
    "keep": "Keep (frames)",
    "darkest": "Darkest (share)",
    "photons": "Clear pixel (counts)",
    "read_noise": "Read noise (counts)",
    "gaussian_noise": "Extra noise (share)",
    "minutes": "Time (min)",
    "start_from": "Weights file",
    "pictures": "Folder of pictures",
    "file": "LED table",
    "corrections_na": "the list of single LEDs' corrections",
    "by": "Find them by",
    "weigh_stained": "Weigh stained cells",
    "length_um": "True length (µm)",
}
OPTION_PLACES = dict.fromkeys(("method", "calibrate", "slices", "device", "threads", "output"), "on the Method tab")
OPTION_PLACES["weigh_stained"] = "on the Settings tab"
VALUES = {"opd": "optical path"}
PLACEHOLDERS = {"threshold": "none", "diameter_um": "estimated"}  # what an empty field means
REPHRASED = {
    r"turn calibration off \(--no-calibrate\)": "untick Calibrate on the Method tab",
    r", (choose another \w+), or ask to overwrite \(--overwrite\)": r", or \1",
    r", or ask to overwrite it \(--overwrite\)": "",
    r" \(--[a-z][^()]*\)": "",
}
ON_THE_FORM = {
    r"Check \[illumination\]": "Check the board on the Setup tab",
    r"(height_mm) in fpm\.toml": r"\1",
    r"(wavelength_um) in its fpm\.toml": r"\1 on the Setup tab",
    r"give each colour its wavelength and focus under \[colours\]": "correct its wavelength and focus on the Setup tab",
}
# A key with its section, or with an underscore, is no ordinary word. Within a path, it is no key.
KEY = re.compile(rf"(?<![\w./\\=-])(?:(?:{'|'.join(SECTIONS)})\.(\w+)|([a-z]+_\w+))(?![\w/\\-]|\.\w)")


def label_of(key: str) -> str:
    """A key carries its unit in its name."""
    ending = next((ending for ending in UNITS if key.endswith(f"_{ending}")), None)
    words = key.removesuffix(f"_{ending}").replace("_", " ").capitalize().replace(" na", " NA")
    return LABELS.get(key) or (f"{words} ({UNITS[ending]})" if ending else words)


class WindowWording(Wording):
    def key(self, name: str) -> str:
        return label_of(name.rpartition(".")[2])

    def option(self, name: str, value: object) -> str:
        """Nothing for an option that the window has no field for. It asks about overwriting in a dialog."""
        if name not in OPTION_PLACES:
            return ""
        if isinstance(value, bool):
            return f"{'tick' if value else 'untick'} {label_of(name)} {OPTION_PLACES[name]}"
        return f"set {self.setting(name, value)} {OPTION_PLACES[name]}"

    def setting(self, key: str, value: object) -> str:
        return f"{self.key(key)} to {value}"

    def place(self, section: str) -> str:
        return "on the Setup tab"


def without_flags(text: str) -> str:
    """Messages are shared with the command line, and name its flags."""
    for pattern, replacement in REPHRASED.items():
        text = re.sub(pattern, replacement, text)
    return text


def for_the_window(text: str) -> str:
    """With the form's fields for keys, unless a line is about a file in which the user must find them."""
    text = WindowWording().of(text)
    for pattern, replacement in ON_THE_FORM.items():
        text = re.sub(pattern, replacement, text)
    lines = without_flags(text).split("\n")
    return "\n".join(line if re.search(r"\.toml\b", line) else KEY.sub(_field, line) for line in lines)


def _field(match: re.Match[str]) -> str:
    key = match[1] or match[2]
    return label_of(key) if key in SECTION_OF else match[0]

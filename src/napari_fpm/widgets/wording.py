"""The window's words for what files and the command line call by keys and flags."""

from napari_fpm.core.remedies import Wording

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
    "curve": "the camera's calibrated curve",
    "by": "Find them by",
    "weigh_stained": "Weigh stained cells",
    "length_um": "True length (µm)",
}
OPTION_PLACES = dict.fromkeys(("method", "calibrate", "slices", "device", "threads", "output"), "on the Method tab")
OPTION_PLACES["weigh_stained"] = "on the Settings tab"
VALUES = {"opd": "optical path"}
PLACEHOLDERS = {"threshold": "none", "diameter_um": "estimated"}  # what an empty field means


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


for_the_window = WindowWording().of

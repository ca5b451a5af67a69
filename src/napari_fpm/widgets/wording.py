"""The window's words for what files and the command line call by keys and flags."""

import re

UNITS = {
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
}
REPHRASED = {
    r"turn calibration off \(--no-calibrate\)": "untick Calibrate on the Method tab",
    r", (choose another \w+), or ask to overwrite \(--overwrite\)": r", or \1",
    r", or ask to overwrite it \(--overwrite\)": "",
    r" \(--[a-z][^()]*\)": "",
}


def label_of(key: str) -> str:
    """A key carries its unit in its name."""
    ending = next((ending for ending in UNITS if key.endswith(f"_{ending}")), None)
    words = key.removesuffix(f"_{ending}").replace("_", " ").capitalize().replace(" na", " NA")
    return LABELS.get(key) or (f"{words} ({UNITS[ending]})" if ending else words)


def without_flags(text: str) -> str:
    """Messages are shared with the command line, and name its flags."""
    for pattern, replacement in REPHRASED.items():
        text = re.sub(pattern, replacement, text)
    return text

"""Messages are shared with the command line, and name its flags. A window has none."""

import re

REPHRASED = {
    r"turn calibration off \(--no-calibrate\)": "untick Calibrate on the Method tab",
    r", (choose another \w+), or ask to overwrite \(--overwrite\)": r", or \1",
    r", or ask to overwrite it \(--overwrite\)": "",
    r" \(--[a-z][^()]*\)": "",
}


def without_flags(text: str) -> str:
    for pattern, replacement in REPHRASED.items():
        text = re.sub(pattern, replacement, text)
    return text

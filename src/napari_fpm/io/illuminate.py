"""The LED lists that the illuminate firmware prints as JSON."""

import json
from math import isfinite
from typing import Any

from napari_fpm.core.remedies import with_keys

POSITIONS, ANGLES = "led_position_list_cartesian", "led_position_list_na"
END_OF_REPLY = "-==-"


def parse_illuminate(text: str, height_mm: float | None = None) -> dict[str, Any]:
    """LEDs in the order of their numbers. Positions win over angles, which are printed to three decimals only."""
    try:
        document = json.loads(text.rstrip().removesuffix(END_OF_REPLY))
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON: {error.msg}") from error
    if not isinstance(document, dict) or not {POSITIONS, ANGLES} & set(document):
        raise ValueError(f"an illuminate file holds {POSITIONS} or {ANGLES}, and this has neither")
    if POSITIONS not in document:
        # illuminate's NA points at the LED; ours points along the light.
        return {"angles_na": [(-x, -y) for x, y in _rows(document, ANGLES, 2)]}
    rows = _rows(document, POSITIONS, 3)
    if height_mm is not None:
        lift = height_mm - min(rows, key=lambda row: row[0] ** 2 + row[1] ** 2)[2]
        rows = [(x, y, z + lift) for x, y, z in rows]
    if min(z for _, _, z in rows) <= 0:
        raise ValueError(with_keys("z is not the LEDs' distance from the sample here; give {height_mm} in the setup"))
    return {"positions_mm": rows}


def _rows(document: dict[str, Any], key: str, width: int) -> list[tuple[float, ...]]:
    leds = document[key]
    if not isinstance(leds, dict) or not leds:
        raise ValueError(f'{key} must list LEDs by number, as {{"0": [...], "1": [...]}}')
    for number, row in leds.items():
        numeric = isinstance(row, list) and all(type(value) in (int, float) and isfinite(value) for value in row)
        if not (number.isdecimal() and numeric and len(row) == width):
            raise ValueError(f'LED "{number}" of {key} needs a whole number as its name, and {width} numbers')
    return [tuple(map(float, leds[number])) for number in sorted(leds, key=int)]

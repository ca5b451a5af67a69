"""The grid that a number of frames suggests."""

from collections.abc import Mapping
from math import isqrt
from typing import Any

from napari_fpm.model.layouts import grid

LONGEST_SIDE = 100  # as a setup allows


def suggested_grid(frames: int, values: Mapping[str, Any]) -> dict[str, Any] | None:
    """Keys for the form, unless its board fits the frames already or is no grid. A typed side is kept if it can be."""
    if values.get("layout", "grid") != "grid":
        return None
    rows, columns = (_side(values.get(key)) for key in ("rows", "columns"))
    disc = values.get("disc_diameter_leds")
    if (
        rows
        and columns
        and len(grid(rows, columns, "raster", disc if isinstance(disc, int | float) else None)) == frames
    ):
        return None
    side = isqrt(frames)
    boards: list[tuple[int, int, int | None]] = []
    if bool(rows) != bool(columns):
        boards.append((rows or frames // columns, columns or frames // rows, None))
    boards += [(side, side, None), *((width, width, width) for width in range(side + 1, int(1.2 * side) + 2))]
    boards += [(short, frames // short, None) for short in range(side, int(0.7 * side), -1)]
    for down, across, width in boards:
        if min(_side(down), _side(across)) > 1 and len(grid(down, across, "raster", width)) == frames:
            return {"layout": "grid", "rows": down, "columns": across, "disc_diameter_leds": width}
    return None


def _side(value: object) -> int:
    return value if isinstance(value, int) and 0 < value <= LONGEST_SIDE else 0

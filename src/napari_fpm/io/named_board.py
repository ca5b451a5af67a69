"""The board that is meant when each frame's name gives its LED's column and row."""

from typing import Any

import numpy as np

from napari_fpm.core.remedies import Key, Message, with_keys
from napari_fpm.io.failures import some
from napari_fpm.io.setup_keys import missing_keys, mistakes
from napari_fpm.io.source import Known
from napari_fpm.model import layouts
from napari_fpm.model.setup import Board, GridBoard

MAX_SIDE = 100  # as GridBoard allows


def board_of(places: np.ndarray) -> tuple[dict[str, Any], np.ndarray, list[str]]:
    """From (LED, xy) in raster order: the grid's keys, the LEDs in pitches from its centre, and notes."""
    origin, notes = places.min(0), list[str]()
    stride = int(np.gcd.reduce(places - origin, axis=None))
    cells = (places - origin) // stride
    if cells.max() >= MAX_SIDE:  # The numbers do not count LEDs, and give only their order.
        cells = np.stack([np.unique(axis, return_inverse=True)[1] for axis in places.T], 1)
    elif stride > 1:
        notes.append(
            Message(f"The names count in steps of {stride}; ", Key("pitch_mm"), " is the length of one such step.")
        )
    columns, rows = (cells.max(0) + 1).tolist()
    steps = cells - cells.max(0) / 2
    keys: dict[str, Any] = {"layout": "grid", "order": "raster", "rows": rows, "columns": columns}
    whole = layouts.grid(rows, columns, "raster")
    if len(whole) == len(steps):
        return keys, steps, notes
    radii, reach = np.hypot(*whole.T), np.hypot(*steps.T).max()
    if np.count_nonzero(radii <= reach) == len(steps):
        return keys | {"disc_diameter_leds": round(float(reach + radii[radii > reach].min()), 3)}, steps, notes
    lit = set(map(tuple, cells.tolist()))
    absent = [origin + np.multiply(stride, (x, y)) for y, x in np.ndindex(rows, columns) if (x, y) not in lit]
    notes.append(
        Message(
            f"There is no frame for the LED in column,row {some([f'{x},{y}' for x, y in absent])}. ",
            with_keys("With {pitch_mm} and {height_mm} in the setup's file, the other LEDs are listed as a table, "),
            "centred on the middle of their columns and rows.",
        )
    )
    return keys, steps, notes


def with_named_leds(known: Known, steps: np.ndarray | None) -> Known:
    """A grid cannot have gaps, so one that spans the named LEDs but lights others becomes a table of them."""
    lights = known["illumination"]
    if steps is None or lights.get("layout") != "grid":
        return known
    grid = {key: value for key, value in lights.items() if key != "corrections_na"}  # which has a row per named LED
    if mistakes({"illumination": grid}) or any(key.startswith("illumination") for key in missing_keys(known)):
        return known
    board = GridBoard(**grid)
    positions = np.c_[steps * board.pitch_mm, np.full(len(steps), board.height_mm)]
    spans_them = [board.columns, board.rows] == (np.ptp(steps, axis=0) + 1).tolist()
    if not spans_them or np.array_equal(board.unposed_mm(), positions):
        return known
    pose = {key: value for key, value in lights.items() if key in Board.model_fields}
    return known | {"illumination": {"layout": "table", "positions_mm": positions.tolist(), **pose}}

"""One acquisition: its frames, read lazily, and what is known of the microscope that took them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

import dask.array as da

from napari_fpm.model.setup import Pair, Setup

Colour = Literal["red", "green", "blue"]
COLOURS: tuple[Colour, ...] = get_args(Colour)


@dataclass(frozen=True, eq=False)
class Stack:
    # (frame, y, x), values as stored. The array's name must change when the data does: resuming relies on it.
    frames: da.Array
    setup: Setup | None = None  # None while something is still unknown
    name: str = "stack"
    path: Path | None = None
    known: Mapping[str, Any] = field(default_factory=dict)  # what the files say, shaped like fpm.toml
    colour: Colour | None = None  # set when this is one colour of several
    time_index: int = 0  # place along a time or position axis
    notes: tuple[str, ...] = ()  # what the user should hear about how the files were read
    recorded_pixel_um: Pair | None = None  # x and y on the sample, as the file has it, whatever the setup says

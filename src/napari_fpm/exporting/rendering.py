"""Which of a result's planes go into a picture, and the values that they get there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_fpm.io.pyramids import CHUNK
from napari_fpm.model.result import Layout, Plane
from napari_fpm.model.stack import COLOURS

Tone = Callable[[np.ndarray, int], np.ndarray]  # of a block's values, and the number of their colour


@dataclass(frozen=True, eq=False)
class Rendering:
    """One level of the pyramid as a (t, z, c, y, x) or (t, z, y, x, RGB) array, made a band at a time."""

    level: Any
    layout: Layout
    channel: int  # intensity (0) or phase (1)
    times: Sequence[int]
    depths: Sequence[int]
    colours: Sequence[int]
    rgb: bool
    tone: Tone
    dtype: type[np.generic]

    @property
    def axes(self) -> str:
        return "TZYXS" if self.rgb else "TZCYX"

    @property
    def picture_shape(self) -> tuple[int, ...]:
        return *self.level.shape[-2:], *[3] * self.rgb

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.times), len(self.depths), *[len(self.colours)] * (not self.rgb), *self.picture_shape

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        """A number along each axis before y, and then a slice of rows."""
        time, depth, *place, rows = key
        height, width = self.level.shape[-2:]
        band = np.zeros((len(range(height)[rows]), *self.picture_shape[1:]), self.dtype)
        for colour in self.colours if self.rgb else [self.colours[place[0]]]:
            index = self.layout.index(Plane(self.times[time], colour, self.depths[depth]), self.channel)
            target = band[..., COLOURS.index(self.layout.colours[colour])] if self.rgb else band
            for left in range(0, width, CHUNK):
                columns = slice(left, left + CHUNK)
                target[:, columns] = self.tone(np.asarray(self.level[*index, rows, columns]), colour)
        return band

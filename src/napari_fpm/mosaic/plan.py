"""Cutting a region into equal, overlapping tiles."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from napari_fpm.core.region import Region
from napari_fpm.physics.grid import BORDER_PX, coarse_side, fft_size

# The largest cell, and the overlap. Larger tiles hold slow phase better, but vary more in focus.
USUAL, SMALL, THICK = (320, 24), (96, 16), (256, 8)
MORE_BORDER_PX = 8  # the pupil's sharp edge carries light far sideways, and a narrow border bends the slow phase
MOST_CAMERA_PX = 720  # along a tile of oversampled frames, which are read before they are coarsened
LEAN_CELL_PX, LEAN_WORTH = 288, 1.03  # a cell up to this side is worth a little more overlap, for the memory it saves
LONE_TILE_BORDER_PX = 20  # more still: it costs little there, and gains several dB in phase where there is no glass


@dataclass(frozen=True)
class TilePlan:
    region: Region
    window: tuple[int, int]
    tops: tuple[int, ...]
    lefts: tuple[int, ...]
    upsampling: int
    blur_px: float
    binning: int
    coarsening: float
    holes: frozenset[Region] = frozenset()  # tiles that could not be solved

    @property
    def tiles(self) -> list[Region]:
        """In raster order, without the holes."""
        return [tile for tile in self._grid if tile not in self.holes]

    @property
    def _grid(self) -> list[Region]:
        return [Region(top, left, *self.window) for top, left in product(self.tops, self.lefts)]

    @property
    def corners(self) -> list[Region]:
        ends = product((self.tops[0], self.tops[-1]), (self.lefts[0], self.lefts[-1]))
        return [Region(top, left, *self.window) for top, left in ends]

    @property
    def samples(self) -> int:
        """Of the field over one tile's window."""
        return round(math.prod(self.window) * (self.binning / self.coarsening) ** 2)

    @property
    def shape(self) -> tuple[int, int]:
        """Of the result."""
        return self.region.scaled(self.upsampling).shape

    def in_result(self, tile: Region) -> Region:
        return tile.within(self.region).scaled(self.upsampling)

    def neighbours(self) -> list[tuple[Region, Region]]:
        """Each tile with the one to its right, and with the one below."""
        tiles, columns = self._grid, len(self.lefts)
        across = [(tiles[n], tiles[n + 1]) for n in range(len(tiles)) if (n + 1) % columns]
        return [pair for pair in (*across, *zip(tiles, tiles[columns:], strict=False)) if self.holes.isdisjoint(pair)]

    def blending_weights(self, tile: Region) -> np.ndarray:
        """(y, x) in result pixels: smooth ramps over the middle of each overlap, which sum to 1 away from holes."""
        rows = _ramps(self.tops, self.window[0], tile.top, self.upsampling)
        return rows[:, None] * _ramps(self.lefts, self.window[1], tile.left, self.upsampling)


def plan_tiles(
    region: Region,
    upsampling: int,
    blur_px: float,
    binning: int = 1,
    small: bool = False,
    coarsening: float = 1.0,
    thick: bool = False,
) -> TilePlan:
    """`blur_px` is in camera pixels, and the constants above are in those of the solver."""
    (cell_px, overlap), blur = SMALL if small else THICK if thick else USUAL, round(blur_px / coarsening)
    more = 0 if thick else MORE_BORDER_PX  # the blur of a thick specimen's farthest slice is border enough
    overlap, border = overlap + blur, BORDER_PX + more + blur
    # A strong blur needs larger tiles, or nothing would be left between the overlaps.
    largest = max(
        min(cell_px / binning**0.5, MOST_CAMERA_PX / coarsening), (3 if small or thick else 4) * overlap + 2 * border
    )
    windows, starts = [], []
    for first, length in (region.top, region.height), (region.left, region.width):
        side, ways = coarse_side(length, coarsening), []
        fewest = max(1, math.ceil((side - overlap) / (fft_size(largest) - 2 * border - overlap)))
        for count in range(fewest, fewest + 3):
            cell = fft_size((side + (count - 1) * overlap) / count + 2 * border, coarsening)
            ways.append(
                (
                    count * cell * LEAN_WORTH ** (cell > LEAN_CELL_PX),
                    count,
                    min(length, int((cell - 2 * border) * coarsening)),
                )
            )
        _, count, window = min(ways)
        windows.append(window)
        starts.append(tuple(np.linspace(first, first + length - window, count).round().astype(int).tolist()))
    blur += more + LONE_TILE_BORDER_PX * (len(starts[0]) == len(starts[1]) == 1)
    return TilePlan(
        region, (windows[0], windows[1]), starts[0], starts[1], upsampling, blur * coarsening, binning, coarsening
    )


def _ramps(starts: tuple[int, ...], window: int, start: int, upsampling: int) -> np.ndarray:
    position, place = start + (np.arange(window * upsampling) + 0.5) / upsampling, starts.index(start)

    def rise(before: int, after: int) -> np.ndarray:
        overlap = before + window - after
        # A tile's outermost pixels are its least certain, so the ramp keeps clear of them.
        width = min(0.7 * overlap, after - before)
        return np.sin(np.pi / 2 * np.clip((position - after - overlap / 2) / width + 0.5, 0, 1)) ** 2

    entering = rise(starts[place - 1], start) if place else np.ones_like(position)
    leaving = rise(start, starts[place + 1]) if place + 1 < len(starts) else 0
    return (entering - leaving).astype(np.float32)

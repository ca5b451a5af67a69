"""One informative tile, on which candidate setups are solved and judged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from napari_fpm.calibration.record import Response
from napari_fpm.calibration.response import make_tiles
from napari_fpm.methods import epie
from napari_fpm.methods.base import Estimate, Tiles, finish
from napari_fpm.methods.options import EpieOptions
from napari_fpm.optics import geometry
from napari_fpm.optics.forward import Optics
from napari_fpm.optics.grid import Grid, blur_px
from napari_fpm.optics.setup import Setup
from napari_fpm.tune import P

HELD_OUT_PX = 8  # side of the squares left out: too large for their own frame's pixels to interpolate
HELD_OUT_SHARE = 0.1
ROOM_TO_MOVE = 0.25  # pupil radii by which a fit may move an LED
QUICK = EpieOptions(iterations=5, recover_pupil=False, robust=False)


@dataclass(frozen=True)
class Probe:
    amplitudes: np.ndarray  # (frame, y, x)
    backgrounds: np.ndarray
    point_um: np.ndarray
    response: Response
    inner: np.ndarray  # the bright frames and the brightest dark ones

    def optics(self, setup: Setup, frames: np.ndarray | None = None) -> Optics:
        na = geometry.illumination_na(setup, self.point_um)
        na = na if frames is None else na[np.isin(setup.frame_of_led, frames)]
        blur = blur_px(setup, geometry.defocus_um(setup, self.point_um))
        room = ROOM_TO_MOVE * setup.microscope.objective_na
        grid = Grid.around(setup, (self.amplitudes.shape[1], self.amplitudes.shape[2]), blur, np.abs(na) + room)
        optics = Optics.at(setup, grid, [self.point_um])
        return optics if frames is None else optics.select(frames)

    def tiles(self, setup: Setup, gains: np.ndarray, frames: np.ndarray | None = None) -> Tiles:
        """Without the pixels that are held out."""
        return self._tiles(np.where(self._held_out, 0, self.amplitudes), setup, gains, frames)

    def held_out_error(self, setup: Setup, estimate: Estimate) -> float:
        """Geometric mean over the frames of the squared error on pixels that the estimate never saw."""
        tiles = self._tiles(np.where(self._held_out, self.amplitudes, 0), setup, np.array(self.response.gains), None)
        optics = estimate.optics
        found = tiles.kernel.differentiate(optics, estimate.levels, estimate.spectrum, estimate.pupil, optics.slopes())
        error = found.squared_error[(tiles.levels.weight > 0) & (found.squared_error > 0)]
        return float(error.log().mean().exp()) if len(error) else 0.0

    def unexplained(self, setup: Setup) -> float:
        """After a few sweeps over the inner frames, the typical share of a frame's variance that is left over."""
        tiles = self._searching
        tiles = replace(tiles, optics=self.optics(setup, self.inner)) if tiles else self._start_searching(setup)
        statistics = tiles.statistics
        error = finish(epie.solve(tiles, QUICK)).squared_error / statistics.pixels
        return float((error / (statistics.variance + 1e-12)).clamp(1e-3, 1.5).log().mean().exp())

    _searching: Tiles | None = None

    def _start_searching(self, setup: Setup) -> Tiles:
        tiles = self._tiles(self.amplitudes, setup, np.array(self.response.gains), self.inner)
        # Until gains are fitted, a bright frame's mean is the best guess at its LED's brightness.
        relative = tiles.signal / tiles.signal[tiles.signal > 0.6 * tiles.signal.max()].median()
        if len(setup.frame_of_led) == setup.frame_count:
            gain = tiles.levels.gain * torch.where(relative > 0.6, relative, 1)
            tiles = replace(tiles, levels=replace(tiles.levels, gain=gain))
        object.__setattr__(self, "_searching", tiles)
        return tiles

    def _tiles(self, amplitudes: np.ndarray, setup: Setup, gains: np.ndarray, frames: np.ndarray | None) -> Tiles:
        chosen = slice(None) if frames is None else frames
        response = self.response.replace(gains=tuple(gains[chosen]))
        return make_tiles(self.optics(setup, frames), [amplitudes[chosen]], response)

    @cached_property
    def _held_out(self) -> np.ndarray:
        count, height, width = self.amplitudes.shape
        squares = np.random.default_rng(0).random((count, -(-height // HELD_OUT_PX), -(-width // HELD_OUT_PX)))
        return (squares < HELD_OUT_SHARE).repeat(HELD_OUT_PX, 1).repeat(HELD_OUT_PX, 2)[:, :height, :width]


def inner_frames(brightness: np.ndarray, usable: np.ndarray, most: int = 21) -> np.ndarray:
    """Chosen from the data, so that they do not depend on the geometry being judged."""
    order = np.argsort(-brightness, kind="stable")
    order = order[usable[order]]
    bright, dark = order[brightness[order] > 0.5], order[brightness[order] <= 0.5]
    bright = np.sort(bright)[np.unique(np.linspace(0, len(bright) - 1, most).round().astype(int))]
    return np.sort(np.r_[bright, dark[: max(most - 5, 29 - len(bright))]])

"""One informative tile, on which hypotheses are fitted and judged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from napari_fpm.core.engine import Engine
from napari_fpm.core.region import Region
from napari_fpm.frames.decoded import DecodedStack, filled
from napari_fpm.frames.response import bright_leds, measure, measure_response
from napari_fpm.frames.survey import Survey, survey
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.model import geometry
from napari_fpm.model.calibration import Response
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import Setup

PATCH_PX, PATCHES_PER_SIDE = 128, 3
HELD_OUT, SPARSE_HELD_OUT = (0.1, 8), (0.02, 2)  # the share of the pixels, and the side of its squares
INNER_FRAMES = 29  # on a usual grid, the bright ones and a ring and a half of dark ones


@dataclass(frozen=True)
class Patch:
    decoded: DecodedStack
    engine: Engine
    stated: Setup  # by which the frames are read
    survey: Survey
    window: Region
    response: Response
    focus_known: bool

    @classmethod
    def most_informative(cls, decoded: DecodedStack, stated: Setup, engine: Engine, focus_known: bool) -> list[Self]:
        """One in each part of the field, the best first."""
        # Oversampled frames need a wider one, but vignetting, which single LEDs show most, then changes across it.
        side = round(PATCH_PX * (stated.coarsening if stated.multiplexed else max(1, stated.coarsening / 2)))
        seen = survey(decoded, stated, engine)
        windows = seen.informative_windows((side, side), PATCHES_PER_SIDE)
        response = measure_response(decoded, stated, seen, windows[0])
        return [cls(decoded, engine, stated, seen, window, response, focus_known) for window in windows]

    @cached_property
    def wide(self) -> Self:
        window = self.survey.area.around(self.window.center, (2 * self.window.height, 2 * self.window.width))
        return self if window == self.window else replace(self, window=window)

    @cached_property
    def measured(self) -> Measurements:
        return measure(self.decoded, self.stated, self.response, self.window, self.stated.coarsening)

    def intensities(self, frames: np.ndarray) -> np.ndarray:
        """(frame, y, x) on the camera's own pixels."""
        stored = self.decoded.store.read(self.window, frames)
        return filled(self.decoded.intensities(self.stated, self.window, stored, frames))

    @property
    def held_out(self) -> torch.Tensor:
        """(frame, y, x) the pixels that no fit sees."""
        return self.measured.held_out(*SPARSE_HELD_OUT if self.sparse else HELD_OUT)

    @property
    def point_um(self) -> np.ndarray:
        return self.decoded.point_um(self.stated, self.window)

    @cached_property
    def sparse(self) -> bool:
        return coverage(self.stated).sparse

    @property
    def dense(self) -> bool:
        """Neither sparse nor multiplexed: only then can the frames support many unknowns."""
        return not (self.sparse or self.stated.multiplexed)

    @property
    def bright(self) -> np.ndarray:
        """(frame,) whether unscattered light fills it."""
        return self.survey.lit > 0.5

    @cached_property
    def detailed(self) -> np.ndarray:
        """(frame,) whether it varies by clearly more than its noise."""
        by_chance = 5 / self.measured.pixels.sqrt()
        return ((self.measured.detail > by_chance.clamp(min=0.05)) & self.measured.used)[0].numpy()

    @cached_property
    def half_bright(self) -> np.ndarray:
        """(frame,) whether the unscattered light fills some of the window and misses the rest."""
        return self.measured.half_bright(torch.from_numpy(self.survey.lit > 0.1)[None])[0].numpy()

    def inner_frames(self, setup: Setup) -> np.ndarray:
        """The bright frames, or some spread over them, and the dark ones nearest to those."""
        usable, lit = np.flatnonzero(self.survey.usable), np.flatnonzero(self.bright)
        if setup.multiplexed:
            crowded = lit[bright_leds(setup)[lit] > 1]
            if len(crowded) >= 3:  # they hold all that calibration can learn quickly
                return crowded[:INNER_FRAMES]
            nearest = usable[np.argsort(-self.survey.brightness[usable], kind="stable")]
        else:
            na = geometry.illumination_na(setup)
            nearest = usable[np.argsort(np.hypot(*(na[usable] - np.median(na[lit], 0)).T).round(5), kind="stable")]
        dark = nearest[~np.isin(nearest, lit)][: 18 if len(lit) < 3 else max(INNER_FRAMES - len(lit), 16)]
        return np.sort(np.r_[evenly(lit, 21), dark])

    def informative_frames(self, inner: np.ndarray) -> np.ndarray:
        """With all others that are worth fitting. Undersampled ones vary without sharing it between pixels."""
        used, variance = self.measured.used[0].numpy(), self.measured.variance[0].numpy()
        return np.union1d(inner, np.flatnonzero(self.detailed | used & (variance > 3 * variance[used].min())))


def evenly(frames: np.ndarray, most: int) -> np.ndarray:
    return frames[np.unique(np.linspace(0, len(frames) - 1, most).round().astype(int))]

"""How entries are shown: intensity or levelled phase, and the differences, spectra and profiles of those."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import fft, ndimage

from napari_fpm.comparison.entries import OVERVIEW_PX, Entry, compared_plane
from napari_fpm.comparison.lineup import Lineup
from napari_fpm.comparison.pictures import Painter, Patch, Picture
from napari_fpm.core.region import Region
from napari_fpm.quality.scores import resampled, shift_between

Quantity = Literal["intensity", "phase"]
Line = tuple[tuple[float, float], tuple[float, float]]  # the camera row and column of each end
PROFILE_POINTS = 1000
TILT_SPAN = 1 / 4  # of the field; a narrower background would tilt the rest by its noise
SPECTRUM_DECADES = 4.0
COLOURS = "#8c939c", "#e8a317", "#4a9bea", "#ff4f8b", "#2fb67c", "#a77bf3", "#f0703c", "#21b8c7"


@dataclass(frozen=True, eq=False)
class Look:
    """Nothing here changes an entry."""

    lineup: Lineup
    quantity: Quantity = "intensity"
    in_nm: bool = False  # phase as optical path
    background: Region | None = None  # where the phase is zero; without one, on the glass or at its median
    _painters: dict[Entry, Painter] = field(default_factory=dict, init=False, repr=False)

    @property
    def label(self) -> str:
        if self.quantity == "intensity":
            return "Intensity (clear = 1)"
        return "Optical path (nm)" if self.in_nm else "Phase (rad)"

    @property
    def entries(self) -> list[Entry]:
        """Those that have the quantity."""
        return [entry for entry in self.lineup.entries if entry.phase or self.quantity == "intensity"]

    def colour(self, entry: Entry) -> str:
        return COLOURS[self.lineup.entries.index(entry) % len(COLOURS)]

    def painter(self, entry: Entry) -> Painter:
        """The bright field has no phase, and stays as it is."""
        if self.quantity == "intensity" or not entry.phase:
            return entry.intensity
        if entry not in self._painters:
            self._painters[entry] = self._levelled(entry, entry.phase)
        return self._painters[entry]

    def limits(self, painters: Iterable[Painter] | None = None) -> tuple[float, float]:
        """One contrast for all, by default for all entries."""
        patch = Patch.over(self.lineup.region, self.lineup.upsampling, OVERVIEW_PX)
        values = [paint(patch) for paint in painters or map(self.painter, self.entries)]
        low, high = np.percentile(values, (0.2, 99.8))
        return float(low), float(high if high > low else low + 1)

    def difference(self, first: Entry, second: Entry) -> Painter:
        """`first` less `second`, without the shift and the brightness or phase offset that FPM cannot determine."""
        window, paint, subtract = self.lineup.window, self.painter(first), self.painter(second)
        down = right = 0.0
        if first.phase and second.phase:
            wanted = second.field(window)
            down, right = -shift_between(wanted, resampled(first.field(window), wanted.shape)) / second.upsampling
        middle = Patch.over(window, self.lineup.upsampling, OVERVIEW_PX)
        found, wanted = paint(middle.moved(down, right)).mean(), subtract(middle).mean()
        gain, offset = (1, wanted - found) if self.quantity == "phase" else (wanted / max(found, 1e-30), 0)
        return lambda patch: gain * paint(patch.moved(down, right)) + offset - subtract(patch)

    def spectrum(self, entry: Entry) -> Painter:
        """log10 of the amplitude, laid over the region with zero frequency in the middle."""
        lineup, region = self.lineup, self.lineup.region
        side = min(lineup.window.shape)
        picture = self.painter(entry)(Patch.over(region.around(region.center, (side, side)), entry.upsampling))
        window = np.outer(*map(np.hanning, picture.shape))
        amplitude = abs(fft.fftshift(fft.fft2((picture - picture.mean()) * window, norm="forward")))
        size = side * lineup.upsampling
        before = size // 2 - len(amplitude) // 2 + 1  # with a blank rim, which continues outwards
        amplitude = np.pad(amplitude, (before, size + 2 - before - len(amplitude)))
        step = min(region.shape) / size
        row, column = np.array(region.center) - (size // 2 + 1) * step
        return Picture([np.log10(amplitude + 1e-9)], (row, column), step)

    def profiles(self, line: Line) -> tuple[np.ndarray, dict[Entry, np.ndarray]]:
        """Distances along the line in µm, and each entry's values there."""
        ends = np.array(line)
        length = float(np.linalg.norm(ends[1] - ends[0]))
        step = max(1 / self.lineup.upsampling, length / PROFILE_POINTS)
        points = np.linspace(ends[0], ends[1], int(length / step) + 2)
        (top, left), (height, width) = np.floor(ends.min(0) / step) * step, (np.ptp(ends, 0) / step).astype(int) + 3
        patch, places = Patch(top, left, step, (height, width)), (points - (top, left)).T / step
        values = {
            entry: ndimage.map_coordinates(self.painter(entry)(patch), places, mode="nearest") for entry in self.entries
        }
        return np.linspace(0, length * self.lineup.camera_pixel_um, len(points)), values

    def _levelled(self, entry: Entry, phase: Picture) -> Painter:
        region = self.lineup.region
        flat = (self.background and self.background.intersection(region)) or region
        sampled = Patch.over(flat, entry.upsampling, OVERVIEW_PX)
        values, (row, column) = phase(sampled), (sampled.rows.mean(), sampled.columns.mean())
        on_glass = not self.lineup.truth and all(compared_plane(result).glass for _, result in self.lineup.results)
        offset = float(values.mean() if self.background else 0 if on_glass else np.median(values))
        down, right = (
            np.polyfit(along.ravel(), values.mean(1 - axis), 1)[0]
            if self.background and flat.shape[axis] >= TILT_SPAN * region.shape[axis]
            else 0.0
            for axis, along in enumerate((sampled.rows, sampled.columns))
        )
        unit = 1000 * self.lineup.wavelength_um(entry) / (2 * np.pi) if self.in_nm else 1.0

        def paint(patch: Patch) -> np.ndarray:
            plane = offset + down * (patch.rows - row) + right * (patch.columns - column)
            return (unit * (phase(patch) - plane)).astype(np.float32)

        return paint

"""Camera values in, intensities out: what the user has told us of the camera, applied to any window."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from napari_fpm.core.region import Region
from napari_fpm.frames.frame_store import FrameStore
from napari_fpm.model import geometry
from napari_fpm.model.setup import Setup
from napari_fpm.model.tone import full_scale, to_intensity

BLANK_SMOOTHING_PX = 2.0  # keeps the blank slide's noise out of the frames


@dataclass(frozen=True)
class DecodedStack:
    store: FrameStore
    frame_shape: tuple[int, int]
    dark: FrameStore | None = None  # one frame, or one for each
    blank: FrameStore | None = None
    defects: FrameStore | None = None  # one frame, true at the pixels to ignore
    stretches: np.ndarray | None = None  # (frame,) factors by which the values were stretched when they were saved

    def point_um(self, setup: Setup, window: Region) -> np.ndarray:
        return geometry.point_um(setup, self.frame_shape, *window.center)

    def intensities(
        self, setup: Setup, window: Region, raw: np.ndarray, frames: np.ndarray | None = None
    ) -> np.ndarray:
        """Float32 (frame, y, x) from the `raw` values of a window; NaN where the camera measured nothing."""
        white = full_scale(raw.dtype)
        values = to_intensity(self.unstretched(raw, frames), setup.frames, white)
        if self.dark:
            dark = self.dark.read(window, frames if self.dark.count > 1 else None)
            values -= to_intensity(dark.astype(np.float32), setup.frames, white)
        if raw.dtype.kind == "f":
            values[np.isinf(values)] = np.nan
        if self.defects:
            values[:, self.defects.read(window)[0]] = np.nan
        if setup.frames.bayer_pattern:
            values[:, ~bayer_mask(setup, window)] = np.nan
        return values

    def blank_intensities(self, setup: Setup, window: Region, frames: np.ndarray | None = None) -> np.ndarray:
        assert self.blank
        values = self.intensities(setup, window, self.blank.read(window, frames), frames)
        known = np.isfinite(values)
        sigma = (0, BLANK_SMOOTHING_PX, BLANK_SMOOTHING_PX)
        smooth, share = (ndimage.gaussian_filter(part, sigma) for part in (np.nan_to_num(values), known.astype("f4")))
        return smooth / np.maximum(share, 1e-6)

    def unstretched(self, raw: np.ndarray, frames: np.ndarray | None) -> np.ndarray:
        values = raw.astype(np.float32)
        if self.stretches is not None:
            values /= self.stretches[slice(None) if frames is None else frames, None, None]
        return values


def bayer_mask(setup: Setup, window: Region) -> np.ndarray:
    """(y, x) pixels behind the filter that passes the LEDs' colour."""
    wavelength = setup.microscope.wavelength_um
    colour = "b" if wavelength < 0.495 else "g" if wavelength < 0.585 else "r"
    cell = np.array([letter == colour for letter in setup.frames.bayer_pattern or ""]).reshape(2, 2)
    rows, columns = np.ogrid[window.slices]
    return cell[rows % 2, columns % 2]


def filled(frames: np.ndarray) -> np.ndarray:
    """(frame, y, x) with each NaN replaced by the mean of the known pixels nearby."""
    unknown = np.isnan(frames)
    if not unknown.any():
        return frames
    values, holes = np.nan_to_num(frames), np.unravel_index(np.flatnonzero(unknown), frames.shape)
    mean = values.sum((1, 2)) / np.maximum(frames[0].size - np.bincount(holes[0], minlength=len(frames)), 1)
    total, count = 1e-3 * mean[holes[0]], 1e-3
    for down, right in product((-1, 0, 1), repeat=2):
        near = holes[0], (holes[1] + down).clip(0, frames.shape[1] - 1), (holes[2] + right).clip(0, frames.shape[2] - 1)
        total, count = total + values[near], count + ~unknown[near]
    values[holes] = total / count
    return values

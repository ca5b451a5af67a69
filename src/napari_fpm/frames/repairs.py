"""What the camera or the saving did to the frames, where the stored values alone show it."""

import dask.array as da
import numpy as np

from napari_fpm.frames.frame_store import FrameStore
from napari_fpm.frames.noise import read_noise

WINDOW_PX = 192  # enough pixels to meet nearly every value that a frame can take
DARK_FRAMES, BRIGHT_FRAMES = 11, 2  # that are searched for defects
STANDING_OUT = 12.0  # noises. Fainter spots may be granules, which scatter much alike from every LED
AROUND = np.mgrid[-2:3, -2:3].reshape(2, -1)  # its median ignores a bad column, or a cluster of 3 × 3


def stretches(store: FrameStore, stack: da.Array, middle: np.ndarray) -> np.ndarray | None:
    """(frame,) the factors, if every frame was stretched to its own maximum. `middle` is a window of all frames.

    Stretched counts are a comb of values, whose spacing is the factor.
    """
    varied = np.flatnonzero(np.ptp(middle, axis=(1, 2)) > 0)
    if len(varied) < 8:
        return None
    chosen = varied[np.linspace(0, len(varied) - 1, 8).astype(int)]
    whole = store.read(store.area, chosen) if store.area.shape == stack.shape[1:] else np.asarray(stack[chosen])
    whole = np.where(np.ptp(whole, axis=0) > 0, whole, 0).reshape(len(chosen), -1)  # a stuck pixel is no maximum
    at_top = whole == whole.max()
    if at_top.any(1).sum() < 7 or len(set(whole.argmax(1))) < 4 or np.median(at_top.mean(1)) > 0.01:
        return None
    found = np.ones(len(middle))
    found[varied] = [_spacing(middle[frame]) for frame in varied]
    if middle.dtype.kind != "f" and (found[varied] < 1.002).mean() > 0.1:
        # Squeezed into fewer values, counts leave no comb. Photon noise then tells: its variance is the count.
        for frame in varied[found[varied] < 1.002]:
            found[frame] = min(read_noise(middle[frame, None].astype(np.float32)) ** 2 / middle[frame].mean(), 1)
    return found if found.max() > 1.5 * found[varied].min() else None


def _spacing(frame: np.ndarray) -> float:
    values = np.unique(frame[np.isfinite(frame)]).astype(float)
    gaps = np.diff(values)
    usual = np.quantile(gaps, 0.3, method="lower")
    # Rounding makes single gaps differ by one; wider ones skip a value that no pixel took.
    return float(gaps[gaps <= (1.5 * usual if frame.dtype.kind == "f" else usual + 1)].mean())


def defects(store: FrameStore, middle: np.ndarray, stretch: np.ndarray | None) -> np.ndarray:
    """(y, x) dead, stuck and hot pixels, alone or in clusters and columns. They do not follow the light."""
    varied = np.flatnonzero(np.ptp(np.nan_to_num(middle), axis=(1, 2)) > 0)
    factors = np.ones(len(middle), np.float32) if stretch is None else stretch.astype(np.float32)
    order = varied[np.argsort(np.nan_to_num(middle[varied]).mean((1, 2)) / factors[varied])]
    found = np.zeros(store.area.shape, bool)
    if len(order) < 8:
        return found
    chosen = np.r_[order[np.linspace(0, 0.6 * len(order), DARK_FRAMES).astype(int)], order[-BRIGHT_FRAMES:]]
    noise = read_noise(np.nan_to_num(middle[chosen[:3]].astype(np.float32)) / factors[chosen[:3], None, None])
    for band in store.area.bands(512):
        stored = np.nan_to_num(store.read(band, chosen).astype(np.float32))
        here, swing = found[band.within(store.area).slices], np.ptp(stored, axis=0)
        still = np.nonzero(swing < 0.02 * np.median(swing))
        here[still] = swing[still] < 0.02 * _around(swing, still)
        dark = stored[:DARK_FRAMES] / factors[chosen[:DARK_FRAMES], None, None]
        dark -= np.quantile(dark[:, ::5, ::5], 0.1, (1, 2), keepdims=True)
        dark.sort(0)
        # Light that the sample scatters changes from LED to LED. A hot pixel stays as it is.
        hot = np.nonzero((dark[0] > STANDING_OUT * noise) & (dark[DARK_FRAMES // 2] < 1.2 * dark[0] + 3 * noise))
        here[hot] |= dark[0][hot] > 8 * np.maximum(_around(dark[0], hot), 0) + STANDING_OUT * noise
    return found


def _around(image: np.ndarray, places: tuple[np.ndarray, ...]) -> np.ndarray:
    rows, columns = (np.clip(at[:, None] + by, 0, n - 1) for at, by, n in zip(places, AROUND, image.shape, strict=True))
    return np.median(image[rows, columns], 1)

"""A coarse look at every frame: which are bright, where the sample is, and what a clear pixel reads."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_fpm.core.engine import Engine
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.model.coverage import coverage
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import Setup
from napari_fpm.progress import counting

BLOCKS = 64  # along the longer side of a thumbnail
SAMPLES = 8  # pixels read along each side of a block, at least
PIXELS_AT_ONCE = 2**19
UNLIT = 0.03  # of its neighbours' light
CLIPPED_PIXELS = 8  # so many at the very same highest value means that the camera clipped


@dataclass(frozen=True)
class Survey:
    area: Region
    block: int
    means: np.ndarray  # (frame, y, x) intensity of each block per unit of exposure, over the darkest frame's level
    variances: np.ndarray  # (frame, y, x) within each block
    usable: np.ndarray  # (frame,) not excluded, and holding some data
    saturation: float  # in stored values; infinite if the camera never clipped
    half_discs: np.ndarray  # (frame,) whether several bright-field LEDs light it, which no slip of the board undoes

    @cached_property
    def brightness(self) -> np.ndarray:
        """(frame,) mean intensity, relative to the brightest frames'."""
        means = self.means.mean((1, 2)) * self.usable
        return means / np.median(means[means >= 0.6 * means.max()])

    @cached_property
    def lit(self) -> np.ndarray:
        """(frame,) from 0 to 1: whether unscattered light fills it. Scattered light is uneven, however long exposed."""
        means = self.means.mean((1, 2)).clip(0) * self.usable
        even = means * (means**2 / ((self.variances + self.means**2).mean((1, 2)) + 1e-300)) ** 2
        share = even / np.median(even[even >= 0.3 * even.max()])
        return np.where(self.half_discs & (share > UNLIT), 1, np.clip((share - 0.1) / 0.45, 0, 1))

    @cached_property
    def bright(self) -> np.ndarray:
        """The frames that the unscattered light fills."""
        return np.flatnonzero((self.lit > 0.9) & (self.brightness >= 0.7 * np.median(self.brightness[self.lit > 0.9])))

    def informative_windows(self, shape: tuple[int, int], most_per_side: int) -> list[Region]:
        """The window with most detail in each part of the area, best first; parts with next to none are left out."""
        detail = np.sqrt(self.variances[self.brightness > 0.3].mean(0))
        detail = ndimage.uniform_filter(detail, [max(1, side // self.block) for side in shape], mode="constant")
        parts = [
            np.array_split(np.arange(blocks), min(most_per_side, max(1, int(have / side / 1.4))))
            for blocks, have, side in zip(detail.shape, self.area.shape, shape, strict=True)
        ]
        found = []
        for rows in parts[0]:
            for columns in parts[1]:
                part = detail[np.ix_(rows, columns)]
                row, column = np.unravel_index(part.argmax(), part.shape)
                center = np.array(self.area[:2]) + (np.array([rows[row], columns[column]]) + 0.5) * self.block
                found.append((float(part.max()), self.area.around((center[0], center[1]), shape)))
        found.sort(key=lambda entry: -entry[0])
        return list(dict.fromkeys(window for amount, window in found if amount >= 0.3 * found[0][0]))


def exposures(setup: Setup) -> np.ndarray:
    """(frame,) relative to the shortest."""
    times = np.array(setup.frames.exposures_ms or [1.0] * setup.frame_count)
    return times / times.min()


def darkest_level(setup: Setup, levels: np.ndarray) -> float:
    """The least of the frames' mean levels, or 0 if they are all bright: the camera's offset then cannot be seen."""
    all_bright = setup.multiplexed and np.bincount(setup.frame_of_led, coverage(setup).bright).all()
    return 0.0 if all_bright or levels.min() >= 0.8 * levels.max() else float(levels.min())


def survey(decoded: DecodedStack, setup: Setup, engine: Engine) -> Survey:
    area, count = decoded.store.area, decoded.store.count
    block = min(max(4, -(-max(area.shape) // BLOCKS)), *area.shape)
    batches = np.array_split(np.arange(count), min(count, -(-count * area.height * area.width // PIXELS_AT_ONCE)))
    summaries = engine.map(
        partial(_summarize, decoded, setup, block), batches, counting("Looking at the frames", len(batches))
    )
    means, variances, highest, at_highest = map(np.concatenate, zip(*summaries, strict=True))
    usable = np.isfinite(highest)
    if not usable.any():
        raise FpmError("Every frame is NaN. Check that this is the raw acquisition, and that it was exported whole.")
    usable[list(setup.frames.exclude)] = False
    if not (variances[usable] > 0).any() and np.ptp(means[usable]) == 0:
        raise FpmError(
            f"The frames are empty: every pixel reads {highest[usable].max(initial=0):g}. "
            "Check that the LEDs were lit, and that this is the right file."
        )
    varies = variances.max((1, 2)) > 0
    usable &= varies | (varies[usable].mean() < 0.5)  # a frame of one value, among others that are not, was never taken
    top = highest[usable].max()
    clipped = at_highest[highest == top].sum() >= CLIPPED_PIXELS or top in [2**bits - 1 for bits in range(8, 17)]
    levels = means[usable].mean((1, 2))
    offset = darkest_level(setup, levels)
    clipped &= decoded.stretches is None
    exposure = exposures(setup)[:, None, None]
    saturation = setup.frames.saturation or (float(top) if clipped else np.inf)
    half_discs = np.bincount(setup.frame_of_led, coverage(setup).bright) > 1
    return Survey(area, block, (means - offset) / exposure, variances / exposure**2, usable, saturation, half_discs)


def unlit_frames(survey: Survey, setup: Setup, gains: np.ndarray) -> np.ndarray:
    """(frame,) whether a frame is both darker and emptier by far than those of all the LEDs around it."""
    if setup.multiplexed or setup.frame_count < 9:
        return np.zeros(setup.frame_count, bool)
    na, longer = illumination_na(setup), np.maximum(gains / exposures(setup), 1)
    around, inside = KDTree(na).query(na, 5)[1][:, 1:], np.hypot(*na.T) < 0.85 * setup.microscope.objective_na
    detail, light = np.sqrt(survey.variances.mean((1, 2))) / longer, survey.brightness / longer
    darker = light < UNLIT * np.where(inside, 1, light[around].min(1))
    return survey.usable & darker & (detail < 4 * UNLIT * detail[around].min(1))


def _summarize(
    decoded: DecodedStack, setup: Setup, block: int, frames: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    area, step = decoded.store.area, max(1, block // SAMPLES - 1) | 1  # odd, to meet every colour of a Bayer pattern
    raw = decoded.store.read(area, frames)
    values = decoded.intensities(setup, area, raw, frames)
    finite = np.where(np.isfinite(values), raw, -np.inf) if raw.dtype.kind == "f" or decoded.defects else raw
    highest = finite.max((1, 2))
    at_highest = np.array([np.count_nonzero(frame == top) for frame, top in zip(finite, highest, strict=True)])
    rows, columns = area.height // block, area.width // block
    values = values[:, : rows * block, : columns * block].reshape(-1, rows, block, columns, block)
    values = (
        values[:, :, ::step, :, ::step].swapaxes(2, 3).astype(float, order="C").reshape(len(raw), rows, columns, -1)
    )
    known = np.isfinite(values)
    count = np.maximum(known.sum(3), 1)
    means = np.where(known, values, 0).sum(3) / count
    variances = (np.where(known, values - means[..., None], 0) ** 2).sum(3) / count
    return means, variances, highest.astype(float), at_highest

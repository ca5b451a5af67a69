"""What each label holds of a result's phase and intensity, summed a block at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import ndimage

from napari_fpm.core.region import Region
from napari_fpm.measuring.planes import absorbance, block_of, is_dark
from napari_fpm.measuring.shapes import PIXEL_VARIANCE, Shapes
from napari_fpm.measuring.spans import Spans
from napari_fpm.model.result import Plane, Result

LOG_AMPLITUDE = math.log(10) / 2  # for an absorbance of 1
CLEAR = 1e-3  # the least matter in a pixel, so that a label on empty glass is evenly filled
GAP_REACH_PX = 3  # a finder's outline may end this short of the NaN that cuts its cell


@dataclass(frozen=True)
class Contents:
    """One entry for each label.

    Matter is what delays or absorbs light: the size of the phase plus that of the amplitude's logarithm.
    """

    mean_phase: np.ndarray
    phase_sd: np.ndarray  # of that mean. A cell's pixels err together, so it is their mean; NaN if unknown
    peak_phase: np.ndarray
    absorbance: np.ndarray  # (colour, label)
    dark_share: np.ndarray  # of its pixels, in any colour
    matter: np.ndarray
    spread: np.ndarray  # the matter's variance over the outline's: 1 if it is even, less if it is heaped
    kurtosis: np.ndarray  # of the matter along the long axis, less its squared skew: 1 for two points of any weights
    in_zones: np.ndarray  # (zone, label): whether any pixel lies in one of the zone's regions
    at_gap: np.ndarray  # whether it holds or borders pixels that are NaN


def contents_of(
    result: Result,
    plane: Plane,
    shapes: Shapes,
    blocks: Iterable[tuple[Region, np.ndarray]],
    zones: Sequence[Iterable[Region]],
) -> Contents:
    colours, count = [plane._replace(colour=n) for n in range(len(result.layout.colours) or 1)], len(shapes.label)
    moments, means, peaks = np.zeros((7, count)), np.zeros((3 + len(colours), count)), np.full(count, np.nan)
    in_zones, at_gap = np.zeros((len(zones), count), bool), np.zeros(count, bool)
    whole, margin = Region(0, 0, *result.levels[0].shape[-2:]), _margin(result, plane)
    deviations = _deviations(result, plane)
    for block, labels in blocks:
        spans, inside = Spans.of(labels, block), labels != 0
        if not len(spans.label):
            continue
        owner, offsets = np.searchsorted(shapes.label, spans.label), spans.offsets
        window = whole.around(block.center, (block.height + 2 * margin, block.width + 2 * margin))
        around, core = block_of(result, plane, 1, window), block.within(window).slices
        if (gaps := np.isnan(around)).any():
            near = ndimage.maximum_filter(gaps, 2 * GAP_REACH_PX + 1)[core]
            at_gap[np.searchsorted(shapes.label, labels[near & inside].astype(np.uint64))] = True
        phase = around[core][inside]
        sd_rad = deviations(block)[inside]
        absorbances = [absorbance(block_of(result, colour, 0, block)[inside]) for colour in colours]
        matter = np.abs(phase) + LOG_AMPLITUDE * np.abs(absorbances[plane.colour]) + CLEAR
        dark = is_dark(reduce(np.maximum, absorbances), phase)
        for sums, terms in (
            (means, (phase, sd_rad, dark, *absorbances)),
            (moments, _moments(matter, spans, shapes, owner)),
        ):
            for total, values in zip(sums, terms, strict=True):
                np.add.at(total, owner, np.add.reduceat(values, offsets, dtype=float))
        np.fmax.at(peaks, owner, np.fmax.reduceat(phase, offsets).astype(float))
        for in_zone, regions in zip(in_zones, zones, strict=True):
            for region in filter(block.intersection, regions):
                in_zone[owner[spans.reach(region)]] = True
    means /= shapes.area
    spread, kurtosis = _spread_and_kurtosis(moments, shapes)
    return Contents(means[0], means[1], peaks, means[3:], means[2], moments[0], spread, kurtosis, in_zones, at_gap)


def _deviations(result: Result, plane: Plane) -> Callable[[Region], np.ndarray]:
    """Gives the phase's standard deviation on a block's pixels, which is NaN if the result has none."""
    errors = next((entry.uncertainty for entry in result.record.planes if entry.plane == plane), None)
    if not errors:
        return lambda block: np.broadcast_to(np.float32(np.nan), block.shape)
    coarse = errors.sd_rad

    def on(block: Region) -> np.ndarray:
        rows, columns = ((np.arange(span.start, span.stop) / errors.block_px).astype(int) for span in block.slices)
        return coarse.take(rows, 0, mode="clip").take(columns, 1, mode="clip")

    return on


def _margin(result: Result, plane: Plane) -> int:
    """How far to read beyond each block: only in a mosaic with gaps, which its coarsest level still shows."""
    has_gaps = len(result.levels) > 1 and np.isnan(np.asarray(result.levels[-1][result.layout.index(plane, 1)])).any()
    return GAP_REACH_PX if has_gaps else 0


def _moments(matter: np.ndarray, spans: Spans, shapes: Shapes, owner: np.ndarray) -> Iterator[np.ndarray]:
    """Each pixel's matter, then that times four powers of its place along its label's long axis, and two across it."""
    (y, x), (sine, cosine) = (spans.row, spans.first) - shapes.centre[:, owner], shapes.direction[:, owner]
    step = (np.arange(len(matter)) - np.repeat(spans.offsets, spans.length)).astype(np.float32)
    yield matter
    for start, slope, powers in (x * cosine + y * sine, cosine, 4), (x * sine - y * cosine, sine, 2):
        start, slope = (np.repeat(part.astype(np.float32), spans.length) for part in (start, slope))
        place, term = start + slope * step, matter
        for _ in range(powers):
            term = term * place
            yield term


def _spread_and_kurtosis(moments: np.ndarray, shapes: Shapes) -> tuple[np.ndarray, np.ndarray]:
    mean, second, third, fourth, mean_across, second_across = moments[1:] / moments[0]
    along, across = second - mean**2 + PIXEL_VARIANCE, second_across - mean_across**2 + PIXEL_VARIANCE
    central = fourth - 4 * third * mean + 6 * second * mean**2 - 3 * mean**4
    central += 6 * PIXEL_VARIANCE * (along - PIXEL_VARIANCE) + 1 / 80  # a pixel is a square, and no point
    skew = (third - 3 * second * mean + 2 * mean**3) / along**1.5
    return (along + across) / shapes.variance.sum(0), central / along**2 - skew**2

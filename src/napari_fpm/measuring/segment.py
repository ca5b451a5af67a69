"""Cells by a threshold and a watershed, found a block at a time."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
import zarr
from scipy import ndimage
from skimage import filters, measure, morphology, segmentation

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.channels import colour_number, nm_per_rad
from napari_fpm.io.ome_zarr import CHUNK, chunks_of
from napari_fpm.measuring.labels import leading_axes, steps_of
from napari_fpm.measuring.planes import absorbance, block_of, measured_planes, resolution_px
from napari_fpm.model.finding import Finding
from napari_fpm.model.result import Plane, Result
from napari_fpm.progress import Progress, report

Signal = Literal["auto", "opd", "absorbance"]
STAINED = 0.15  # absorbance of the darkest 2% of a field
BLUR = 0.08  # of λ / NA: about the finest detail that a result holds
# Of Otsu's threshold, which cuts a domed cell half-way up and so loses mass, and misses pale cells in a smear.
FOOT = {"opd": 0.3, "absorbance": 0.8}
LEAST = {"opd": 4.0, "absorbance": 0.02}  # an automatic threshold stays over the glass's own noise
# Of a typical cell: the least area of a cell, the largest of a hole in one, and the depth of a waist between two.
SMALLEST, HOLE, WAIST = 0.15, 0.2, 0.05
SAMPLED_BLOCKS = 4


def find_cells(
    result: Result, by: Signal = "auto", threshold: float | None = None, diameter_um: float | None = None
) -> Any:
    """Label the cells that stand out from the glass, parting those that touch at their waists.

    Parameters
    ----------
    by
        "opd", the optical path, or "absorbance". "auto" takes absorbance if the specimen is stained.
    threshold
        Where a cell begins: in nm, or as absorbance. If None, it is found by Otsu's method.
    diameter_um
        Of a typical cell. If None, it is estimated.

    Returns
    -------
    array
        int32 (y, x), after any time and depth; compressed, as a zarr array, for a mosaic. No two planes share a label.
    """
    return find(result, by, threshold, diameter_um)[0]


def find(
    result: Result, by: Signal = "auto", threshold: float | None = None, diameter_um: float | None = None
) -> tuple[Any, Finding]:
    """The labels of `find_cells`, and what it went by."""
    layout = result.layout
    planes, blocks = measured_planes(layout, colour_number(layout, None)), chunks_of(result.levels[0])
    finder = _Finder.suited_to(result, by, threshold, diameter_um)
    whole, leading = Region(0, 0, *result.levels[0].shape[-2:]), tuple(leading_axes(layout).values())
    shape, count = (*leading, *whole.shape), 0
    labels: Any = (
        zarr.create_array({}, shape=shape, chunks=(*[1] * len(leading), CHUNK, CHUNK), dtype="int32")
        if blocks[1:]
        else np.zeros(shape, np.int32)
    )
    least_px, dropped = SMALLEST * np.pi / 4 * finder.diameter_px**2, 0
    margin = int(min(2 * finder.diameter_px + 16, CHUNK / 2))
    for done, (plane, block) in enumerate(product(planes, blocks)):
        report(Progress("Finding cells", done, len(planes) * len(blocks)))
        window = whole.around(block.center, (block.height + 2 * margin, block.width + 2 * margin))
        found, place = finder.cells(plane, window), (*steps_of(layout, plane), *window.slices)
        # A cell belongs to the block that holds its centre, and is written whole from there.
        table, core = measure.regionprops_table(found, properties=("label", "centroid", "area")), block.within(window)
        rows, columns = table["centroid-0"] - core.top, table["centroid-1"] - core.left
        here = (rows >= 0) & (rows < core.height) & (columns >= 0) & (columns < core.width)
        own = table["label"][here & (table["area"] >= least_px)]
        dropped += here.sum() - len(own)
        numbers = np.zeros(found.max() + 1, np.int32)
        numbers[own], count = np.arange(len(own)) + count + 1, count + len(own)
        earlier = labels[place]
        labels[place] = np.where(earlier, earlier, numbers[found])
    return labels, Finding(
        by=finder.by,
        threshold=finder.threshold,
        diameter_um=finder.diameter_px * layout.pixel_um,
        least_area_um2=least_px * layout.pixel_um**2,
        dropped=dropped,
    )


@dataclass(frozen=True, eq=False)
class _Finder:
    """One rule for all blocks and planes, so that their cells can be compared."""

    result: Result
    by: str
    threshold: float
    diameter_px: float

    @classmethod
    def suited_to(cls, result: Result, by: str, threshold: float | None, diameter_um: float | None) -> "_Finder":
        _check(result, by, threshold, diameter_um)
        layout = result.layout
        plane = result.record.planes[0].plane._replace(
            colour=colour_number(layout, None), depth=len(layout.defocus_um) // 2
        )
        blocks = _fullest_blocks(result, plane)
        if by == "auto":
            darkest = max(np.quantile(_signal(result, "absorbance", plane, block), 0.98) for block in blocks)
            by = "absorbance" if darkest > STAINED else "opd"
        samples = [_signal(result, by, plane, block) for block in blocks]
        if threshold is None:
            values = np.concatenate([sample[::2, ::2].ravel() for sample in samples])
            # A few dense nuclei must not lift the threshold over the pale cells around them.
            otsu = filters.threshold_otsu(values.clip(0, max(np.quantile(values, 0.9), 4 * LEAST[by])))
            threshold = max(otsu * FOOT[by], LEAST[by])
        diameter_px = diameter_um / layout.pixel_um if diameter_um else _typical_width(samples[0] > threshold)
        return cls(result, by, threshold, diameter_px)

    def cells(self, plane: Plane, window: Region) -> np.ndarray:
        area = np.pi / 4 * self.diameter_px**2
        mask = _signal(self.result, self.by, plane, window) > self.threshold
        mask = _without_small(measure.label(~mask, connectivity=1), HOLE * area) == 0
        if mask.all() or not mask.any():
            return mask.astype(np.int32)
        depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask).astype(np.float32), 1)
        # Cut off by the depth of a waist, peaks with no waist between them share one plateau.
        plateaus = morphology.reconstruction(depth - WAIST * self.diameter_px, depth)
        seeds = measure.label(morphology.local_maxima(plateaus) & mask)
        return segmentation.watershed(-depth, seeds, mask=mask)


def _check(result: Result, by: str, threshold: float | None, diameter_um: float | None) -> None:
    if by not in ("auto", *LEAST):
        raise FpmError(f"Cannot find cells by '{by}'. Choose from auto, {', '.join(LEAST)}.")
    if threshold is not None and (by == "auto" or not np.isfinite(threshold)):
        raise FpmError("A threshold is a number in nm or in absorbance, so find the cells by opd or by absorbance.")
    least, most = 2 * result.pixel_um, CHUNK * result.pixel_um
    if diameter_um is not None and not least <= diameter_um <= most:
        raise FpmError(f"Give a cell's diameter in µm, from {least:.2g} to {most:.0f}, not {diameter_um:g}.")


def _signal(result: Result, by: str, plane: Plane, block: Region) -> np.ndarray:
    if by == "opd":
        values = nm_per_rad(result.record)[plane.colour] * block_of(result, plane, 1, block)
    else:
        colours = [plane._replace(colour=colour) for colour in range(len(result.layout.colours) or 1)]
        values = absorbance(np.mean([block_of(result, at, 0, block) for at in colours], 0))
    return ndimage.gaussian_filter(np.nan_to_num(values), BLUR * resolution_px(result, plane.colour))


def _fullest_blocks(result: Result, plane: Plane) -> list[Region]:
    """By the overview's contrast, since most of a slide may be empty."""
    step = 2 ** (len(result.levels) - 1)
    overview = np.nan_to_num([np.asarray(result.levels[-1][result.layout.index(plane, n)]) for n in range(2)])

    def contrast(block: Region) -> float:
        rows, columns = (slice(span.start // step, -(-span.stop // step)) for span in block.slices)
        return overview[:, rows, columns].std((1, 2)).sum() * block.height * block.width

    return sorted(chunks_of(result.levels[0]), key=contrast, reverse=True)[:SAMPLED_BLOCKS]


def _typical_width(mask: np.ndarray) -> float:
    """From the circles that fit into the mask, so that touching cells do not count as one, nor specks as many."""
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))
    radii = depth[(depth == ndimage.maximum_filter(depth, 5)) & (depth > 0)]
    return 2 * float(np.quantile(radii, 0.5, weights=radii**2, method="inverted_cdf")) if len(radii) else 2.0


def _without_small(labels: np.ndarray, least_px: float) -> np.ndarray:
    return labels * (np.bincount(labels.ravel()) >= least_px)[labels]

"""Finding the cells of a whole result, a block at a time."""

from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, ClassVar, Literal, Protocol, get_args

import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.channels import colour_number, nm_per_rad
from napari_fpm.io.pyramids import CHUNK, chunks_of
from napari_fpm.measuring.finding.threshold import ThresholdFinder
from napari_fpm.measuring.labels import blank_labels, leading_axes, steps_of
from napari_fpm.measuring.planes import absorbance, block_of, in_focus, measured_planes, resolution_px
from napari_fpm.model.finding import Finding
from napari_fpm.model.result import Plane, Result
from napari_fpm.progress import Progress, report

Signal = Literal["auto", "opd", "absorbance"]
SAMPLED_BLOCKS = 3


class Finder(Protocol):
    """One rule for all blocks and planes, so that their cells can be compared."""

    smallest: ClassVar[float]  # of a typical cell's area

    @property
    def diameter_px(self) -> float: ...

    def __call__(self, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels of a window, and for each number whether it is taken for a cell."""


def find_cells(
    result: Result, by: Signal = "auto", threshold: float | None = None, diameter_um: float | None = None
) -> Any:
    """Outline the cells, or a section's nuclei, with a small network.

    Parameters
    ----------
    by
        "opd", the optical path, or "absorbance". "auto" shows the network both.
    threshold
        Where a cell begins: in nm, or as absorbance. If given, a threshold and a watershed stand in for the network.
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
    _check(result, by, threshold, diameter_um)
    report(Progress("Finding cells"))
    result = in_focus(result)
    layout = result.layout
    planes, blocks = measured_planes(layout, colour_number(layout, None)), chunks_of(result.levels[0])
    finder = _finder(result, planes, by, threshold, diameter_um)
    whole, leading = Region(0, 0, *result.levels[0].shape[-2:]), tuple(leading_axes(layout).values())
    labels, count, dropped, unsure = blank_labels((*leading, *whole.shape)), 0, 0, 0
    least_px, margin = (
        finder.smallest * np.pi / 4 * finder.diameter_px**2,
        int(min(2 * finder.diameter_px + 16, CHUNK / 2)),
    )
    for done, (plane, block) in enumerate(product(planes, blocks)):
        report(Progress("Finding cells", done, len(planes) * len(blocks)))
        window = whole.around(block.center, (block.height + 2 * margin, block.width + 2 * margin))
        found, accepted = finder(_signals(result, by, plane, window))
        place = (*steps_of(layout, plane), *window.slices)
        earlier = labels[place]
        own, areas = _centred_in(block.within(window), found, earlier)
        large = own[areas >= least_px]
        kept = large[accepted[large]]
        numbers = np.zeros(found.max() + 1, np.int32)
        numbers[kept] = np.arange(len(kept)) + count + 1
        count, dropped, unsure = count + len(kept), dropped + len(own) - len(large), unsure + len(large) - len(kept)
        labels[place] = np.where(earlier, earlier, numbers[found])
    return labels, Finding(
        by="both" if by == "auto" else by,
        threshold=threshold,
        diameter_um=finder.diameter_px * layout.pixel_um,
        least_area_um2=least_px * layout.pixel_um**2,
        dropped=dropped,
        unsure=unsure,
    )


def _centred_in(core: Region, found: np.ndarray, earlier: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels that this block writes, whole, and their areas.

    Two windows may place one cell's centre a little differently. So a block takes all that are centred in it or just
    beyond, unless an earlier block has written them.
    """
    places = np.nonzero(found)
    owner, count = found[places], found.max() + 1
    areas = np.bincount(owner, minlength=count)
    rows, columns, taken = (np.bincount(owner, term, count) / areas.clip(1) for term in (*places, earlier[places] > 0))
    slack = 0.25 * np.sqrt(areas)
    near = (abs(rows - core.center[0]) < core.height / 2 + slack) & (
        abs(columns - core.center[1]) < core.width / 2 + slack
    )
    own = np.flatnonzero((areas > 0) & near & (taken < 0.5))
    return own, areas[own]


def _check(result: Result, by: str, threshold: float | None, diameter_um: float | None) -> None:
    if by not in get_args(Signal):
        raise FpmError(f"Cannot find cells by '{by}'. Choose from {', '.join(get_args(Signal))}.")
    if threshold is not None and (by == "auto" or not np.isfinite(threshold)):
        raise FpmError("A threshold is a number in nm or in absorbance, so find the cells by opd or by absorbance.")
    least, most = 2 * result.pixel_um, CHUNK * result.pixel_um
    if diameter_um is not None and not least <= diameter_um <= most:
        raise FpmError(f"Give a cell's diameter in µm, from {least:.2g} to {most:.0f}, not {diameter_um:g}.")


def _finder(result: Result, planes: list[Plane], by: str, threshold: float | None, diameter_um: float | None) -> Finder:
    def samples() -> list[np.ndarray]:
        return [_signals(result, by, plane, block) for plane, block in _fullest_blocks(result, planes)]

    if threshold is not None:
        plain = ThresholdFinder(threshold, resolution_px(result, planes[0].colour))
        return (
            replace(plain, diameter_px=diameter_um / result.pixel_um) if diameter_um else plain.suited_to(samples()[0])
        )
    from napari_fpm.measuring.finding.network import NetworkFinder  # it loads torch

    diameter_px = diameter_um / result.pixel_um if diameter_um else NetworkFinder.typical_diameter_px(samples())
    return NetworkFinder(diameter_px, prod(result.levels[0].shape[-2:]))


def _signals(result: Result, by: str, plane: Plane, block: Region) -> np.ndarray:
    """(2, y, x) optical path in nm, and absorbance over all colours. That which `by` leaves out is 0."""
    signals = np.zeros((2, *block.shape), np.float32)
    if by != "absorbance":
        signals[0] = nm_per_rad(result.record)[plane.colour] * block_of(result, plane, 1, block)
    if by != "opd":
        colours = [plane._replace(colour=colour) for colour in range(len(result.layout.colours) or 1)]
        signals[1] = absorbance(np.mean([block_of(result, at, 0, block) for at in colours], 0))
    return signals


def _fullest_blocks(result: Result, planes: list[Plane]) -> list[tuple[Plane, Region]]:
    """By the overview's contrast, since most of a slide may be empty, and so may the start of a series."""
    step, layout, contrasts = 2 ** (len(result.levels) - 1), result.layout, {}
    solved = {entry.plane for entry in result.record.planes}
    planes = [plane for plane in planes if plane in solved and plane.depth == len(layout.defocus_um) // 2]
    for plane in dict.fromkeys([planes[0], planes[len(planes) // 2], planes[-1]]):
        intensity, phase = (np.asarray(result.levels[-1][layout.index(plane, channel)]) for channel in range(2))
        overview = np.nan_to_num([intensity - 1, phase], posinf=0, neginf=0)
        for block in chunks_of(result.levels[0]):
            rows, columns = (slice(span.start // step, -(-span.stop // step)) for span in block.slices)
            contrasts[plane, block] = overview[:, rows, columns].std((1, 2)).sum() * block.height * block.width
    return sorted(contrasts, key=contrasts.__getitem__, reverse=True)[:SAMPLED_BLOCKS]

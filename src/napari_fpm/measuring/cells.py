"""A table of cells: area, optical path, dry mass and absorbance, summed a block at a time.

Dry mass is the integral of the optical path over a cell, divided by the refraction increment.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.channels import colour_number, nm_per_rad
from napari_fpm.io.ome_zarr import chunks_of
from napari_fpm.io.outputs import save_csv
from napari_fpm.measuring.labels import LabelReader, label_reader, leading_axes, whole_numbers
from napari_fpm.measuring.planes import absorbance, block_of, measured_planes
from napari_fpm.measuring.segment import STAINED, find_cells
from napari_fpm.model.result import Plane, Result
from napari_fpm.progress import Progress, report

Cells = dict[str, np.ndarray]  # columns, as scikit-image's regionprops_table gives them
INCREMENT_UM3_PER_PG = 0.18  # the usual figure for protein
DYE = "These cells are stained, and a dye changes the phase, so their masses are only rough."
NO_GLASS = (
    "No empty glass is known in this result, so the phase's zero is its median, and masses and absorbances may be off. "
    "Draw the glass in the Measure widget, and level on it."
)


def measure(
    result: Result, labels: Any = None, *, increment_um3_per_pg: float = INCREMENT_UM3_PER_PG, colour: str | None = None
) -> Cells:
    """Measure every cell at every time and depth, without loading the result whole.

    Parameters
    ----------
    labels
        An array or a file, with 0 on the background and a number for each cell, on the result's pixels. It is (y, x),
        or has the result's time and depth too. If None, `find_cells` makes it.
    increment_um3_per_pg
        The specific refraction increment, which is the same number in ml/g.
    colour
        Whose phase gives the optical path; by default the middle one.

    Returns
    -------
    dict
        Columns by name, for `pandas.DataFrame` or `save_cells`.

    Warns
    -----
    UserWarning
        When the figures should be distrusted.
    """
    check_increment(increment_um3_per_pg)
    colour_number(result.layout, colour)
    read = label_reader(find_cells(result) if labels is None else labels, result.layout)
    cells = measure_cells(result, read, increment_um3_per_pg, colour)
    for caveat in caveats(result):
        warnings.warn(caveat, stacklevel=2)
    return cells


def caveats(result: Result) -> list[str]:
    record = result.record
    return [*record.warnings, *record.failures, *[NO_GLASS] * (not all(entry.glass for entry in record.planes))]


def check_increment(increment_um3_per_pg: float) -> None:
    if not 0.01 <= increment_um3_per_pg <= 1:
        raise FpmError(
            f"A refraction increment of {increment_um3_per_pg:g} µm³/pg is outside 0.01 to 1. "
            f"Protein has about {INCREMENT_UM3_PER_PG}."
        )


def measure_cells(result: Result, read: LabelReader, increment_um3_per_pg: float, colour: str | None = None) -> Cells:
    check_increment(increment_um3_per_pg)
    planes, blocks = measured_planes(result.layout, colour_number(result.layout, colour)), chunks_of(result.levels[0])
    tables = []
    for number, plane in enumerate(planes):
        parts = []
        for done, block in enumerate(blocks, number * len(blocks)):
            report(Progress("Measuring", done, len(planes) * len(blocks)))
            parts.append(_block_totals(result, plane, block, whole_numbers(read(plane, block))))
        totals = _by_label(*(np.concatenate(part, -1) for part in zip(*parts, strict=True)))
        tables.append(_columns(result, plane, totals, increment_um3_per_pg))
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def summary(cells: Cells) -> str:
    count, sound = len(cells["label"]), ~(cells["touches_edge"] | cells["distrusted"])
    what = "cells" if len(np.unique(cells["label"])) == count else "rows"
    text = f"{count} {what}, {cells['touches_edge'].sum()} cut by the edge and {cells['distrusted'].sum()} distrusted."
    if not sound.any():
        return text if count else "No cells: the labels are 0 everywhere."
    area, mass = (np.median(cells[name][sound]) for name in ("area_um2", "dry_mass_pg"))
    dyed = max(np.median(column[sound]) for name, column in cells.items() if name.startswith("absorbance")) > STAINED
    return f"{text} Medians of the rest: {area:.4g} µm², {mass:.3g} pg." + f" {DYE}" * bool(dyed)


def save_cells(cells: Cells, path: str | Path, overwrite: bool = False) -> None:
    """As CSV. A figure that is missing stays empty."""

    def rows() -> Iterator[Any]:
        yield cells.keys()
        for row in zip(*cells.values(), strict=True):
            yield [("" if np.isnan(value) else f"{value:.6g}") if isinstance(value, float) else value for value in row]

    save_csv(rows(), Path(path), overwrite)


def _block_totals(result: Result, plane: Plane, block: Region, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    layout, inside = result.layout, labels > 0
    colours = [plane._replace(colour=colour) for colour in range(len(layout.colours) or 1)]

    def values(at: Plane, channel: int) -> np.ndarray:
        return block_of(result, at, channel, block)[inside] if inside.any() else np.empty(0)

    rows, columns = np.add(np.nonzero(inside), [[block.top], [block.left]])
    height, width = result.levels[0].shape[-2:]
    phase, at_edge = values(plane, 1), (rows == 0) | (columns == 0) | (rows == height - 1) | (columns == width - 1)
    doubted = _doubted(result, colours, block)[inside] | ~np.isfinite(phase)
    terms = [np.ones(len(phase)), rows, columns, phase, at_edge, doubted]
    return _by_label(labels[inside], [*terms, *(absorbance(values(at, 0)) for at in colours)], phase)


def _by_label(labels: np.ndarray, terms: Any, heights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each label once, with its (term, label) sums and its highest value. It takes its own output again."""
    found, owner = np.unique(labels, return_inverse=True)
    peaks = np.full(len(found), np.nan)
    np.fmax.at(peaks, owner, heights.astype(float))
    return found, np.array([np.bincount(owner, term, len(found)) for term in terms], float), peaks


def _doubted(result: Result, planes: list[Plane], block: Region) -> np.ndarray:
    layout, mask = result.layout, np.zeros(block.shape, bool)
    for tile in (tile for entry in result.record.planes if entry.plane in planes for tile in entry.residual.by_tile):
        if tile.doubt and (part := tile.region.within(layout.region).scaled(layout.upsampling).intersection(block)):
            mask[part.within(block).slices] = True
    return mask


def _columns(result: Result, plane: Plane, totals: tuple[np.ndarray, ...], increment: float) -> Cells:
    labels, sums, peaks = totals
    layout, to_nm = result.layout, nm_per_rad(result.record)[plane.colour]
    pixels, rows, columns, phase, at_edge, doubted, *absorbances = sums
    place = {"t": ("time", plane.time), "z": ("defocus_um", (layout.defocus_um or [0.0])[plane.depth])}
    area, opd = pixels * layout.pixel_um**2, to_nm * phase / pixels
    names = [f"absorbance_{colour}" for colour in layout.colours] or ["absorbance"]
    return {
        "label": labels,
        **{place[axis][0]: np.full(len(labels), place[axis][1]) for axis in leading_axes(layout)},
        "y_um": layout.origin_um[0] + layout.pixel_um * rows / pixels,
        "x_um": layout.origin_um[1] + layout.pixel_um * columns / pixels,
        "area_um2": area,
        "mean_opd_nm": opd,
        "peak_opd_nm": to_nm * peaks,
        "dry_mass_pg": area * opd / 1000 / increment,
        **{name: total / pixels for name, total in zip(names, absorbances, strict=True)},
        "touches_edge": at_edge > 0,
        "distrusted": doubted > 0,
    }

"""A table of cells: size, shape, optical path, dry mass and absorbance, summed a block at a time.

Dry mass is the integral of the optical path over a cell, divided by the refraction increment.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.channels import colour_number, nm_per_rad
from napari_fpm.io.pyramids import chunks_of
from napari_fpm.measuring import marks
from napari_fpm.measuring.contents import Contents, contents_of
from napari_fpm.measuring.doubts import Doubts
from napari_fpm.measuring.label_files import open_labels
from napari_fpm.measuring.labels import LabelReader, label_blocks, label_reader, leading_axes
from napari_fpm.measuring.masks import MASK, numbered
from napari_fpm.measuring.planes import in_focus, measured_planes
from napari_fpm.measuring.segment import find
from napari_fpm.measuring.shapes import Shapes, shapes_of
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.measurement import INCREMENT_UM3_PER_PG, Cells, Mark, MeasureSettings, RowFilter
from napari_fpm.model.result import Layout, Plane, Result
from napari_fpm.progress import Progress, report
from napari_fpm.quality.caveats import caveats

PLACES = {"t": "time", "z": "defocus_um"}
FIGURES = (
    *("label", "y_um", "x_um", "area_um2", "mean_opd_nm", "peak_opd_nm", "dry_mass_pg", "dry_mass_sd_pg"),
    *("diameter_um", "elongation", "circularity", "solidity", *get_args(Mark)),
)
Figures = TypeVar("Figures", Shapes, Contents)


def measure(
    result: Result,
    labels: Any = None,
    *,
    increment_um3_per_pg: float = INCREMENT_UM3_PER_PG,
    colour: str | None = None,
    weigh_stained: bool = False,
    keep: RowFilter | None = None,
) -> Cells:
    """Measure every cell at every time and depth, without loading the result whole.

    A thick specimen's slices are measured as one picture, so that each cell has one row, with its whole mass.

    Parameters
    ----------
    labels
        An array or a file, with 0 on the background and a number for each cell, on the result's pixels. It is (y, x),
        or has the result's time and depth too. A mask's separate objects are numbered. If None, `find_cells` makes it.
        `result.analysis` gives the outlines that were saved with the result.
    increment_um3_per_pg
        The specific refraction increment, which is the same number in ml/g.
    colour
        Whose phase gives the optical path; by default the middle one.
    weigh_stained
        Whether stained cells get a dry mass, which the dye falsifies, in place of NaN.
    keep
        Which rows to return; by default all.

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
    settings = MeasureSettings(increment_um3_per_pg=increment_um3_per_pg, colour=colour, weigh_stained=weigh_stained)
    analysis, cautions = analysis_of(result, labels, settings.replace(keep=keep or RowFilter()))
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    assert analysis.kept is not None
    return analysis.kept


def analyse(result: Result, labels: Any = None, settings: MeasureSettings | None = None) -> Analysis:
    """As `measure`, but with the outlines and the settings beside the whole table, to be kept with the result.

    An earlier analysis as `labels` is measured again, with its own settings unless others are given.
    """
    if settings is None:
        settings = labels.settings if isinstance(labels, Analysis) else MeasureSettings()
    analysis, cautions = analysis_of(result, labels, settings)
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    return analysis


def analysis_of(result: Result, labels: Any, settings: MeasureSettings) -> tuple[Analysis, list[str]]:
    """The analysis, and the warnings that go with it. An earlier analysis as `labels` keeps its outlines' history."""
    figures = settings.increment_um3_per_pg, settings.colour, settings.weigh_stained
    finding, cautions = None, list(caveats(result.record))
    check_settings(result, settings)
    if isinstance(labels, Analysis):
        cells = measure_cells(result, label_reader(labels.labels, result.layout), *figures)
        return replace(labels, cells=cells, settings=settings), cautions
    if labels is None:
        labels, finding = find(in_focus(result), settings.by, settings.threshold, settings.diameter_um)
    else:
        given = open_labels(Path(labels)) if isinstance(labels, str | Path) else labels
        if (labels := numbered(given, result)) is not given:
            cautions.append(MASK)
    cells = measure_cells(result, label_reader(labels, result.layout), *figures)
    return Analysis(labels, cells, settings, finding), cautions


def check_settings(result: Result, settings: MeasureSettings) -> None:
    """Before any work."""
    check_increment(settings.increment_um3_per_pg)
    colour_number(result.layout, settings.colour)
    places = [PLACES[axis] for axis in leading_axes(in_focus(result).layout)]
    settings.keep.keeps({name: [] for name in (*FIGURES, *_absorbances(result.layout), *places)})


def check_increment(increment_um3_per_pg: float) -> None:
    if not 0.01 <= increment_um3_per_pg <= 1:
        raise FpmError(
            f"A refraction increment of {increment_um3_per_pg:g} µm³/pg is outside 0.01 to 1. "
            f"Protein has about {INCREMENT_UM3_PER_PG}."
        )


def measure_cells(
    result: Result,
    read: LabelReader,
    increment_um3_per_pg: float,
    colour: str | None = None,
    weigh_stained: bool = False,
) -> Cells:
    """The whole table. Labels are read twice: for their shapes, and then along with the result."""
    check_increment(increment_um3_per_pg)
    picture, doubts, number = in_focus(result), Doubts(result.record), colour_number(result.layout, colour)
    planes = measured_planes(picture.layout, number)
    total = 2 * len(planes) * len(chunks_of(picture.levels[0]))
    steps = iter(range(total))

    def blocks(plane: Plane) -> Iterator[tuple[Region, np.ndarray]]:
        for block in label_blocks(read, result, plane):
            report(Progress("Measuring", next(steps), total))
            yield block

    outlines = [shapes_of(blocks(plane), picture.levels[0].shape[-2:]) for plane in planes]
    measured, layout = list(zip(planes, outlines, strict=True)), picture.layout
    shapes = _joined(outlines)
    contents = _joined([contents_of(picture, at, ones, blocks(at), doubts.zones(at)) for at, ones in measured])
    row_planes = [plane for plane, ones in measured for _ in ones.label]
    time, _, depth = np.array(row_planes, np.int64).reshape(-1, 3).T
    place = {"t": time, "z": np.take(layout.defocus_um or [0.0], depth)}
    to_nm, area = nm_per_rad(result.record)[number], shapes.area * layout.pixel_um**2
    mass, mass_sd = area * to_nm * np.array([contents.mean_phase, contents.phase_sd]) / 1000 / increment_um3_per_pg
    stained = marks.stained(shapes, contents, len(planes))
    if not weigh_stained:
        mass[stained] = np.nan
    without_zero = picture.record.without_zero
    mass[np.array([plane in without_zero for plane in row_planes], bool)] = np.nan
    missing = contents.at_gap | ~np.isfinite(contents.mean_phase + contents.absorbance.sum(0))
    doubt = doubts.column(row_planes, contents.in_zones, {"pixels missing": missing, "negative mass": mass < 0})
    return {
        "label": shapes.label if shapes.label.max(initial=0) >= 2**63 else shapes.label.astype(np.int64),
        **{PLACES[axis]: place[axis] for axis in leading_axes(layout)},
        "y_um": layout.origin_um[0] + layout.pixel_um * shapes.centre[0],
        "x_um": layout.origin_um[1] + layout.pixel_um * shapes.centre[1],
        "area_um2": area,
        "mean_opd_nm": to_nm * contents.mean_phase,
        "peak_opd_nm": to_nm * contents.peak_phase,
        "dry_mass_pg": mass,
        **dict(zip(_absorbances(layout), contents.absorbance, strict=True)),
        "touches_edge": shapes.touches_edge,
        "distrusted": doubt != "",
        "diameter_um": 2 * np.sqrt(area / np.pi),
        "elongation": shapes.elongation,
        "circularity": shapes.circularity,
        "solidity": shapes.solidity,
        "clump": marks.clumps(shapes, contents),
        "stained": stained,
        "doubt": doubt,
        "dry_mass_sd_pg": np.where(np.isnan(mass), np.nan, mass_sd),
    }


def _absorbances(layout: Layout) -> list[str]:
    return [f"absorbance_{colour}" for colour in layout.colours] or ["absorbance"]


def _joined(parts: Sequence[Figures]) -> Figures:
    """The labels of several planes, one after another."""
    names = [field.name for field in fields(parts[0])]
    return type(parts[0])(**{name: np.concatenate([getattr(part, name) for part in parts], -1) for name in names})

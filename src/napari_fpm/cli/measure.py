"""napari-fpm measure"""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_fpm.cli import arguments
from napari_fpm.cli.console import console, follow, warn, worded
from napari_fpm.core.errors import FpmError

if TYPE_CHECKING:
    from napari_fpm.model.measurement import RowFilter

LABELS_HELP = "A number for each cell, or a mask: TIFF, PNG, .npy or Zarr. Left out, cells are found."
KEEP_HELP = "Keep only rows in a range, as area_um2=30:60 or solidity=0.9: . Can be repeated."
WITHOUT_HELP = "Leave out rows with these marks: any of clump,edge,distrusted,stained."
OUTLINES_HELP = "Also write the kept cells' outlines, as a label image (.tif)."
STAINED_HELP = "Give stained cells a dry mass too, though a dye falsifies it."
MARKS = {"clump": "clump", "edge": "touches_edge", "distrusted": "distrusted", "stained": "stained"}


def measure(
    result: arguments.SavedResult,
    output: Annotated[Path, typer.Option("--output", "-o", help="CELLS.csv")],
    labels: Annotated[Path | None, typer.Option(help=LABELS_HELP)] = None,
    by: Annotated[str, typer.Option(help="Find cells by opd, by absorbance, or by what suits: auto.")] = "auto",
    threshold: Annotated[float | None, typer.Option(help="Where a cell begins: in nm, or as absorbance.")] = None,
    diameter: Annotated[float | None, typer.Option(help="Of a typical cell, in µm; estimated if left out.")] = None,
    increment: Annotated[float | None, typer.Option(help="The refraction increment, in µm³/pg; else 0.18.")] = None,
    colour: Annotated[str | None, typer.Option(help="Whose phase to measure; the middle one if left out.")] = None,
    pixel: Annotated[float | None, typer.Option(help="The true size of the result's pixels, in µm.")] = None,
    weigh_stained: Annotated[bool | None, typer.Option(help=STAINED_HELP)] = None,
    keep: Annotated[list[str] | None, typer.Option(help=KEEP_HELP)] = None,
    without: Annotated[list[str] | None, typer.Option(help=WITHOUT_HELP)] = None,
    outlines: Annotated[list[Path] | None, typer.Option(help=OUTLINES_HELP)] = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Measure each cell's size, shape, optical path, dry mass and absorbance."""
    from napari_fpm.io.outputs import TABLES, check_target
    from napari_fpm.io.results import open_result
    from napari_fpm.measuring.cells import analysis_of
    from napari_fpm.measuring.label_files import TIFF, save_labels
    from napari_fpm.measuring.report import save_cells, summary
    from napari_fpm.measuring.scale import with_pixel_size
    from napari_fpm.model.measurement import MeasureSettings
    from napari_fpm.progress import watch

    outlines = outlines or []
    check_target(output, TABLES, overwrite)
    for path in outlines:
        if any(source and source.exists() and path.exists() and path.samefile(source) for source in (result, labels)):
            raise FpmError(f"{path} is an input. Choose another name for the outlines.")
        check_target(path, TIFF, overwrite)
    finder = _finder_settings(by, threshold, diameter)
    if labels and finder:
        raise FpmError("--by, --threshold and --diameter are for finding cells. Leave them out, or --labels.")
    opened = open_result(result) if pixel is None else with_pixel_size(open_result(result), pixel)
    given = {
        "increment_um3_per_pg": _finite("--increment", increment),
        "colour": colour,
        "weigh_stained": weigh_stained,
    }
    settings = MeasureSettings(**finder, **{name: value for name, value in given.items() if value is not None})
    if keep or without:
        settings = settings.replace(keep=_row_filter(keep or [], without or []))

    analysis, cautions = follow(watch(lambda: analysis_of(opened, labels, settings)))
    save_cells(analysis.kept, output, overwrite)
    for path in outlines:
        save_labels(opened, analysis, path, overwrite)
    warn(cautions)
    written = ", ".join(map(str, [output, *outlines]))
    console.print(f"Wrote {written}. {worded(summary(analysis.cells, analysis.finding, settings.keep))}")


def _finder_settings(by: str, threshold: float | None, diameter: float | None) -> dict[str, Any]:
    """Those that were given."""
    if by.lower() not in ("auto", "opd", "absorbance"):
        raise FpmError(f"Cannot find cells by '{by}'. Choose auto, opd or absorbance.")
    given = {
        "by": by.lower(),
        "threshold": _finite("--threshold", threshold),
        "diameter_um": _finite("--diameter", diameter),
    }
    return {name: value for name, value in given.items() if value not in (None, "auto")}


def _finite(flag: str, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise FpmError(f"{flag} must be a finite number.")
    return value


def _row_filter(keep: list[str], without: list[str]) -> "RowFilter":
    from napari_fpm.model.measurement import RowFilter

    ranges = {}
    for text in keep:
        try:
            column, span = text.replace(" ", "").split("=")
            least, most = (_finite("--keep", float(end)) if end else None for end in span.split(":"))
        except ValueError:
            raise FpmError(f"Cannot read '{text}'. Give a column and its range, as area_um2=30:60.") from None
        if least is not None and most is not None and least > most:
            raise FpmError(f"The range {text} is empty. Give the least first.")
        if column in ranges:
            raise FpmError(f"--keep names {column} twice. Give both ends at once, as {column}=30:60.")
        ranges[column] = least, most
    marks: list[Any] = [MARKS.get(word, word) for word in re.findall(r"[^, ]+", ",".join(without).lower())]
    if unknown := [mark for mark in marks if mark not in MARKS.values()]:
        raise FpmError(f"There is no mark '{unknown[0]}'. Choose from {', '.join(MARKS)}.")
    return RowFilter(ranges=ranges, without=tuple(marks))

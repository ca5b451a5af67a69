"""napari-fpm measure"""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_fpm.cli import arguments
from napari_fpm.cli.console import console, follow, warn, worded
from napari_fpm.core.errors import FpmError

if TYPE_CHECKING:
    from napari_fpm.model.measurement import RowFilter

LABELS_HELP = "A number for each cell, or a mask: TIFF, PNG, .npy or Zarr. Left out, cells are found."
KEEP_HELP = "Keep only rows in a range, as area_um2=30:60 or solidity=0.9:, or all. Can be repeated."
WITHOUT_HELP = "Leave out rows with these marks: clump, edge, distrusted or stained, joined by commas."
OUTLINES_HELP = "Also write the kept cells' outlines, as GeoJSON (.geojson) or a label image (.tif). Can be repeated."
SAVE_HELP = "Keep the outlines, the table and the settings in the result's own file."
REUSE_HELP = "Measure the outlines that are kept in the result, with their settings where none are given."
STAINED_HELP = "Give stained cells a dry mass too, though a dye falsifies it."
MARKS = {"clump": "clump", "edge": "touches_edge", "distrusted": "distrusted", "stained": "stained"}


def measure(
    result: arguments.SavedResult,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="CELLS.csv")] = None,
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
    save: Annotated[bool, typer.Option("--save", help=SAVE_HELP)] = False,
    reuse: Annotated[bool, typer.Option("--reuse", help=REUSE_HELP)] = False,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Measure each cell's size, shape, optical path, dry mass and absorbance."""
    from napari_fpm.exporting.geojson import OUTLINES, export_outlines
    from napari_fpm.io.outputs import TABLES, check_target
    from napari_fpm.io.results import check_analysis_output, open_result, save_analysis
    from napari_fpm.measuring.cells import analysis_of
    from napari_fpm.measuring.label_files import TIFF, save_labels
    from napari_fpm.measuring.report import save_cells, summary
    from napari_fpm.measuring.scale import with_pixel_size
    from napari_fpm.model.measurement import MeasureSettings
    from napari_fpm.progress import watch

    outlines, finder = outlines or [], _finder_settings(by, threshold, diameter)
    if not (output or outlines or save):
        raise FpmError("Say what to write: a table with -o CELLS.csv, --outlines, or --save.")
    if (labels or reuse) and finder:
        given = "--labels" if labels else "--reuse"
        raise FpmError(f"--by, --threshold and --diameter are for finding cells. Leave them out, or {given}.")
    if labels and reuse:
        raise FpmError("--labels and --reuse each give the outlines. Leave one out.")
    if save and pixel is not None:
        raise FpmError("--save keeps a table only at the result's own scale. Leave out --pixel, or --save.")
    if output:
        check_target(output, TABLES, overwrite)
    for path in outlines:
        if labels and labels.exists() and path.exists() and path.samefile(labels):
            raise FpmError(f"{path} is the input. Choose another name for the outlines.")
        check_target(path, (OUTLINES, *TIFF), overwrite)
    opened = open_result(result) if pixel is None else with_pixel_size(open_result(result), pixel)
    if save:
        check_analysis_output(opened, overwrite)
    stored = opened.analysis if reuse else None
    if reuse and not stored:
        raise FpmError(f"{result} holds no outlines. Measure it with --save first.")
    changes = finder | {
        "increment_um3_per_pg": _finite("--increment", increment),
        "colour": colour,
        "weigh_stained": weigh_stained,
        "keep": _row_filter(keep or [], without or []) if keep or without else None,
    }
    settings = stored.settings if stored else MeasureSettings()
    settings = settings.replace(**{name: value for name, value in changes.items() if value is not None})

    def work() -> tuple[str, list[str]]:
        analysis, cautions = analysis_of(opened, stored or labels, settings)
        assert analysis.cells is not None
        if output:
            save_cells(settings.keep.apply(analysis.cells), output, overwrite)
        for path in outlines:
            if path.suffix.lower() in TIFF:
                save_labels(opened, analysis, path, overwrite)
            else:
                export_outlines(replace(opened, analysis=analysis), path, overwrite)
        if save:
            save_analysis(opened, analysis, overwrite)
        return summary(analysis.cells, analysis.finding, settings.keep), cautions

    text, cautions = follow(watch(work))
    warn(cautions)
    written = [str(path) for path in (output, *outlines) if path]
    if save:
        written.append(f"the analysis into {result}")
    console.print(f"Wrote {', '.join(written)}. {worded(text)}")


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
        if text.lower() == "all":
            continue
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

"""napari-fpm measure"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_fpm.cli import arguments
from napari_fpm.cli.console import console, follow, warn
from napari_fpm.core.errors import FpmError

if TYPE_CHECKING:
    from napari_fpm.measuring.cells import Cells

LABELS_HELP = "A number for each cell, on the result's pixels: TIFF, PNG, .npy or .zarr. Left out, cells are found."


def measure(
    result: arguments.SavedResult,
    output: Annotated[Path, typer.Option("--output", "-o", help="CELLS.csv")],
    labels: Annotated[Path | None, typer.Option(help=LABELS_HELP)] = None,
    by: Annotated[str, typer.Option(help="Find cells by opd, by absorbance, or by what suits: auto.")] = "auto",
    threshold: Annotated[float | None, typer.Option(help="Where a cell begins: in nm, or as absorbance.")] = None,
    diameter: Annotated[float | None, typer.Option(help="Of a typical cell, in µm; estimated if left out.")] = None,
    increment: Annotated[float, typer.Option(help="The specific refraction increment, in µm³/pg.")] = 0.18,
    colour: Annotated[str | None, typer.Option(help="Whose phase to measure; the middle one if left out.")] = None,
    pixel: Annotated[float | None, typer.Option(help="The true size of the result's pixels, in µm.")] = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Measure each cell's area, optical path, dry mass and absorbance."""
    from napari_fpm.io.channels import colour_number
    from napari_fpm.io.outputs import TABLES, check_target
    from napari_fpm.io.results import open_result
    from napari_fpm.measuring import cells
    from napari_fpm.measuring.labels import label_reader
    from napari_fpm.measuring.scale import with_pixel_size
    from napari_fpm.measuring.segment import find_cells
    from napari_fpm.progress import watch

    check_target(output, TABLES, overwrite)
    cells.check_increment(increment)
    if labels and (by != "auto" or threshold is not None or diameter is not None):
        raise FpmError("--by, --threshold and --diameter are for finding cells. Leave them out, or --labels.")
    opened = open_result(result) if pixel is None else with_pixel_size(open_result(result), pixel)
    colour_number(opened.layout, colour)

    def work() -> "Cells":
        signal: Any = by.lower()
        read = label_reader(labels or find_cells(opened, signal, threshold, diameter), opened.layout)
        return cells.measure_cells(opened, read, increment, colour)

    table = follow(watch(work))
    cells.save_cells(table, output, overwrite)
    warn(cells.caveats(opened))
    console.print(f"Wrote {output}. {cells.summary(table)}")

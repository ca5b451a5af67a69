"""napari-fpm export"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from napari_fpm.cli import arguments
from napari_fpm.cli.console import console, follow, warn

OUTPUT_HELP = "PICTURE.png; PICTURE.tif for ImageJ; PICTURE.ome.tif, or CELLS.geojson of a saved analysis, for QuPath."


def export(
    result: arguments.SavedResult,
    output: Annotated[Path, typer.Option("--output", "-o", help=OUTPUT_HELP)],
    phase: Annotated[bool, typer.Option("--phase", help="The phase in radians, instead of the intensity.")] = False,
    nm: Annotated[bool, typer.Option("--nm", help="The phase as optical path in nm.")] = False,
    colour: Annotated[str | None, typer.Option(help="Only this colour, in gray.")] = None,
    time: Annotated[int | None, typer.Option(help="Only this time point, counted from 0.")] = None,
    depth: Annotated[int | None, typer.Option(help="Only this depth, counted from 0.")] = None,
    limits: Annotated[str | None, typer.Option(help="The values of black and of white, as -0.5:2.")] = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Write a result's intensity as through an eyepiece, its phase, or its cells' outlines, for other programs."""
    from napari_fpm.exporting import export as pictures
    from napari_fpm.io.results import open_result
    from napari_fpm.progress import watch
    from napari_fpm.quality.caveats import caveats

    opened, ends = open_result(result), arguments.parse_limits(limits)
    quantity: pictures.Quantity = "opd" if nm else "phase" if phase else "intensity"
    work = partial(pictures.export, colour=colour, time=time, depth=depth, limits=ends, overwrite=overwrite)
    about = follow(watch(partial(work, opened, output, quantity)))
    record = opened.record
    warn([*record.warnings, *record.failures] if quantity == "intensity" else caveats(record))
    console.print(f"Wrote {output}. {about}")

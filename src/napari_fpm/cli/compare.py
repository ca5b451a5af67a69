"""napari-fpm compare"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_fpm.cli import arguments
from napari_fpm.cli.console import follow, warn
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.methods import METHODS

if TYPE_CHECKING:
    from napari_fpm.comparison.entries import Entry
    from napari_fpm.comparison.look import Line
    from napari_fpm.comparison.table import Table

METHODS_HELP = f"To run on the stack, as epie,auto. Of {', '.join(METHODS)}. Given only a stack: epie,cdip-lo,dmftn."


def compare(
    inputs: Annotated[list[Path], typer.Argument(help="A stack, saved results, or both.")],
    methods: Annotated[str | None, typer.Option(help=METHODS_HELP)] = None,
    region: arguments.RegionText = None,
    truth: Annotated[Path | None, typer.Option(help="A TIFF of the true intensity and phase, (2, y, x).")] = None,
    reference: Annotated[str | None, typer.Option(help="The method or saved result to score against.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the table here.")] = None,
    figure: Annotated[Path | None, typer.Option(help="Write the figure here: .png, .pdf or .svg.")] = None,
    nm: Annotated[bool, typer.Option("--nm", help="Show phase as optical path in nm.")] = False,
    background: Annotated[str | None, typer.Option(help="Level the phase on these rows and columns.")] = None,
    line: Annotated[str | None, typer.Option(help="A profile, from row,column to row,column: 10,5:10,60.")] = None,
    profiles: Annotated[Path | None, typer.Option(help="Write the profiles along the line here, as CSV.")] = None,
    setup: arguments.SetupFile = None,
    iterations: arguments.Iterations = None,
    calibrate: arguments.Calibrate = True,
    frame_axis: arguments.FrameAxis = None,
    threads: arguments.Threads = None,
    device: arguments.Device = "auto",
    overwrite: arguments.Overwrite = False,
) -> None:
    """Compare methods or results: PSNR and SSIM against a truth or reference, and otherwise the resolution."""
    from napari_fpm.comparison import export, run
    from napari_fpm.comparison.lineup import line_up, shared_region
    from napari_fpm.comparison.look import Look
    from napari_fpm.comparison.table import measure
    from napari_fpm.io.outputs import TABLES, check_target
    from napari_fpm.io.results import is_result
    from napari_fpm.io.stacks import open_stacks
    from napari_fpm.job import Job
    from napari_fpm.progress import watch

    for path, endings in (csv, TABLES), (profiles, TABLES), (figure, export.FIGURES):
        if path:
            check_target(path, endings, overwrite)
    if profiles and not line:
        raise FpmError("Profiles need a line. Give one with --line.")
    if profiles and csv and profiles.resolve() == csv.resolve():
        raise FpmError("The table and the profiles need a file each. Give them different names.")
    if truth and reference:
        raise FpmError("Give either --truth or --reference.")
    saved = {path.resolve(): _open_saved(path) for path in inputs if is_result(path)}
    sources = [path for path in inputs if path.resolve() not in saved]
    if sources[1:]:
        raise FpmError(f"Neither {sources[0]} nor {sources[1]} is a result. Give at most one stack.")
    colours = Job(tuple(open_stacks(sources[0], setup, frame_axis))).series[0] if sources else []
    stack = colours[0] if colours else None
    chosen = list(dict.fromkeys(methods.lower().replace(",", " ").split())) if methods else []
    chosen = chosen or ([] if saved else list(run.DEFAULT_METHODS))
    if chosen and not stack:
        raise FpmError("Methods need a stack to run on. Add it to the inputs.")
    if reference and reference not in chosen:
        path = Path(reference).resolve()
        saved.setdefault(path, _open_saved(path))
    existing, area = list(saved.values()), arguments.parse_region(region)
    area = shared_region(existing, stack, area) if existing else area
    options = {} if iterations is None else {"iterations": iterations}
    job = Job((stack,) if stack else (), "auto", options, area, calibrate=calibrate, threads=threads, device=device)
    flat, ends = arguments.parse_region(background), arguments.parse_line(line)
    _check_inside(area or job.area, flat, ends)
    frame_shape = next((entry.result.record.frame_shape for entry in existing if entry.result), None)
    true = _open_truth(truth, frame_shape or job.frame_shape) if truth else None

    if chosen:
        lineup = follow(watch(partial(run.run_methods, job, chosen, existing, true)))
    else:
        lineup = line_up(existing, stack, true, area, other_colours=colours[1:])
    made = [entry for entry, _ in lineup.results]  # the saved ones first
    against = lineup.truth
    if reference in chosen:
        against = next((entry for entry in made[len(saved) :] if entry.name.split()[0] == reference), None)
    elif reference:
        against = made[list(saved).index(Path(reference).resolve())]
    table = follow(watch(partial(measure, lineup, against, job)))
    warn(lineup.warnings)
    _print(table)
    if csv:
        export.save_table(table, csv, overwrite)
    look = Look(lineup, in_nm=nm, background=flat)
    if profiles and ends:
        export.save_profiles(look, ends, profiles, overwrite)
    if figure:
        export.save_figure(look, table, figure, ends, overwrite=overwrite)
    if lineup.failures:
        raise FpmError(" ".join(lineup.failures))


def _open_saved(path: Path) -> "Entry":
    from napari_fpm.comparison.entries import result_entry
    from napari_fpm.io.results import open_result

    return result_entry(path.stem.removesuffix(".ome").removesuffix(".fpm"), open_result(path))


def _check_inside(area: Region, background: Region | None, line: "Line | None") -> None:
    if background and not background.intersection(area):
        raise FpmError(f"The background lies outside the comparison ({area}). Choose one inside.")
    if not all(area.intersection(Region(int(row), int(column), 1, 1)) for row, column in line or ()):
        raise FpmError(f"The line leaves the comparison ({area}). Put both ends inside.")


def _open_truth(path: Path, frame_shape: tuple[int, int]) -> "Entry":
    from napari_fpm.comparison.entries import truth_entry
    from napari_fpm.io.stacks import open_reference

    if not path.exists():
        raise FpmError(f"There is no truth at {path}. Check the name.")
    pictures = open_reference(path)
    if len(pictures) != 2:
        raise FpmError(f"{path.name} holds {len(pictures)} pictures. A truth holds two: intensity, then phase.")
    return truth_entry(pictures[0], pictures[1], frame_shape)


def _print(table: "Table") -> None:
    from rich.console import Console
    from rich.table import Table as Grid

    from napari_fpm.comparison.table import COLUMNS, cell

    grid = Grid(box=None, show_header=False)
    for key in table.columns:
        grid.add_row(COLUMNS[key].title, *(cell(row, key) for row in table.rows), style="bold" * (key == "name"))
    Console(markup=False, highlight=False, emoji=False).print(grid, f"{table.basis}.")

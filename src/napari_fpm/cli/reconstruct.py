"""napari-fpm reconstruct"""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_fpm.cli import arguments
from napari_fpm.cli.console import console, follow, warn, worded
from napari_fpm.core.errors import FpmError, unexpected
from napari_fpm.methods import METHODS

if TYPE_CHECKING:
    from napari_fpm.job import Job
    from napari_fpm.model.result import Result

OPTIONS_HELP = "A method's setting, as name=value. " + " ".join(
    f"{name}: {', '.join(field for field in method.options.model_fields if field != 'iterations')}."
    for name, method in METHODS.items()
)


def reconstruct(
    inputs: Annotated[list[Path], typer.Argument(help="Stacks, as files or folders. Several make a batch.")],
    output: Annotated[str, typer.Option("--output", "-o", help="NAME.ome.tif or NAME.ome.zarr; a folder for a batch.")],
    setup: arguments.SetupFile = None,
    method: Annotated[str, typer.Option(help=", ".join(METHODS) + ".")] = "auto",
    iterations: arguments.Iterations = None,
    option: Annotated[list[str] | None, typer.Option(help=OPTIONS_HELP)] = None,
    calibrate: arguments.Calibrate = True,
    flip: Annotated[bool, typer.Option("--flip", help="Turn the calibrated board by 180°; negates the phase.")] = False,
    region: arguments.RegionText = None,
    defocus: Annotated[str | None, typer.Option(help="Focus by hand in µm, or first:last:step for a z stack.")] = None,
    slices: Annotated[bool, typer.Option("--slices", help="Write a thick specimen's slices along z.")] = False,
    exclude: Annotated[str | None, typer.Option(help="Frames to leave out, from 0, as 110,111.")] = None,
    thin: Annotated[int | None, typer.Option(help="Use only this many frames, spread over the aperture.")] = None,
    weights: Annotated[Path | None, typer.Option(help="A learned method's weights, from napari-fpm train.")] = None,
    colour: Annotated[bool, typer.Option("--colour", help="The inputs are the colours of one picture.")] = False,
    zarr: Annotated[bool, typer.Option("--zarr", help="Write a batch as OME-Zarr instead of OME-TIFF.")] = False,
    frame_axis: arguments.FrameAxis = None,
    threads: arguments.Threads = None,
    device: arguments.Device = "auto",
    scheduler: Annotated[str | None, typer.Option(help="Address of a dask.distributed scheduler.")] = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Reconstruct high-resolution intensity and phase."""
    from napari_fpm.batch import result_names
    from napari_fpm.io.stacks import as_colours, open_stacks
    from napari_fpm.job import Job, without_frames
    from napari_fpm.simulation.thinning import thinned

    options: dict[str, Any] = dict(arguments.parse_settings(option or []))
    options |= {} if iterations is None else {"iterations": iterations}
    options |= {"weights": weights} if weights else {}
    template = Job(
        stacks=(),
        method=method.lower(),
        options=options,
        region=arguments.parse_region(region),
        overwrite=overwrite,
        calibrate=calibrate,
        flip=flip,
        defocus_um=arguments.parse_depths(defocus),
        slices=slices,
        threads=threads,
        device=device,
        scheduler=scheduler,
    )
    left_out = arguments.parse_frames(exclude)

    def job_for(paths: list[Path], target: Path) -> Job:
        stacks = [without_frames(stack, left_out) for path in paths for stack in open_stacks(path, setup, frame_axis)]
        stacks = stacks if thin is None else [thinned(stack, thin) for stack in stacks]
        return replace(template, stacks=tuple(as_colours(stacks) if len(paths) > 1 else stacks), output=target)

    # Three stacks into one file can only be its colours.
    target = Path(output)
    is_folder = len(inputs) > 1 or not target.suffix or target.is_dir() or output.endswith(("/", os.sep))
    if colour or target.suffix.lower() in (".tif", ".tiff", ".zarr") or not is_folder:
        if failures := run_and_report(job_for(inputs, target)).record.failures:
            raise FpmError(" ".join(failures))
    else:
        targets = [target / f"{name}.ome.{'zarr' if zarr else 'tif'}" for name in result_names(inputs)]
        _run_batch(inputs, targets, job_for)


def _run_batch(inputs: list[Path], targets: list[Path], job_for: "Callable[[list[Path], Path], Job]") -> None:
    """Each input is a run of its own, and its failure does not stop the others."""
    problems: list[str] = []
    for path, target in zip(inputs, targets, strict=True):
        console.print(f"{path}:", style="bold")
        try:
            job = job_for([path], target)
            problems += [f"{path}: {failure}" for failure in (_finished(job) or run_and_report(job)).record.failures]
        except Exception as error:
            problems.append(f"{path}: {error if isinstance(error, FpmError) else unexpected(error)}")
    if problems:
        raise FpmError("\n  ".join([f"Not all of the {len(inputs)} inputs were reconstructed.", *problems]))


def _finished(job: "Job") -> "Result | None":
    from napari_fpm.batch import finished

    if not (result := finished(job)):
        return None
    warn(result.record.warnings)
    console.print(f"{job.output} is finished already.")
    return result


def run_and_report(job: "Job") -> "Result":
    for note in dict.fromkeys(note for stack in job.stacks for note in stack.notes):
        console.print(worded(note))
    job.check()  # before the seconds that torch takes to load
    from napari_fpm import pipeline

    result = follow(pipeline.run(job))
    warn(result.record.warnings)
    console.print(f"Wrote {job.output} in {result.record.seconds:.1f} s. Residual {result.residual}.")
    return result

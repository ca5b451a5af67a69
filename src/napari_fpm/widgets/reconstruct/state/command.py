"""The command line that repeats a job. Does not import torch."""

from pathlib import Path

from napari_fpm.core.errors import FpmError
from napari_fpm.io.colours import colour_in_name
from napari_fpm.io.stacks import FrameAxisUnknown, RawFormatUnknown, as_colours, open_stacks, require_setup
from napari_fpm.job import Job
from napari_fpm.model.stack import Stack
from napari_fpm.widgets.reconstruct.state.shell import command_line


class SetupNotSaved(FpmError):
    """Answered by saving the setup, and naming that file."""


def command_for(job: Job, setup_file: Path | None = None, thin: int | None = None) -> str:
    """For this platform's shell. The files are opened as the command would, and must give the job's stacks."""
    if any(stack.path is None for stack in job.stacks):
        raise FpmError(
            f"A command reads files, and {job.stacks[0].name} is only in memory. "
            "Save its layer as a TIFF, and open that."
        )
    paths = list(dict.fromkeys(stack.path.absolute() for stack in job.stacks if stack.path))
    stored, frame_axis = _reopened(job, paths, setup_file)
    options, area, depths = dict(job.options), job.area, job.defocus_um
    values = {
        "output": (job.output or Path(f"{Path(job.stacks[0].name).name}.fpm.ome.tif")).absolute(),
        "setup": setup_file and setup_file.absolute(),
        "frame-axis": frame_axis,
        "method": job.method,
        "iterations": options.pop("iterations", None),
        "weights": Path(weights).absolute() if (weights := options.pop("weights", None)) else None,
        "region": job.region and f"{area.top}:{area.top + area.height},{area.left}:{area.left + area.width}",
        "defocus": _depths_text(depths) if depths else None,
        "exclude": ",".join(map(str, _left_out(job, stored))) or None,
        "thin": thin,
        "threads": job.threads,
        "device": None if job.device == "auto" else job.device,
        "scheduler": job.scheduler,
    }
    switches = {"colour": len(paths) > 1, "no-calibrate": not job.calibrate, "flip": job.flip, "slices": job.slices}
    # Joined by =, a value that starts with a minus cannot be taken for a flag.
    words = [f"--{flag}={value}" for flag, value in values.items() if value is not None]
    words += [f"--option={name}={value}" for name, value in options.items() if value is not None]
    words += [f"--{flag}" for flag, on in (switches | {"overwrite": job.overwrite}).items() if on]
    return command_line(["napari-fpm", "reconstruct", *map(str, paths), *words])


def _depths_text(depths: tuple[float, ...]) -> str:
    numbers = (depths[0], depths[-1], depths[1] - depths[0]) if depths[1:] else depths
    return ":".join(f"{number:.10g}" for number in numbers)


def _reopened(job: Job, paths: list[Path], setup_file: Path | None) -> tuple[list[Stack], int | None]:
    def opened(frame_axis: int | None) -> list[Stack]:
        stacks = [stack for path in paths for stack in open_stacks(path, setup_file, frame_axis)]
        try:
            return as_colours(stacks) if len(paths) > 1 else stacks
        except FpmError:  # the form has three wavelengths, and the files do not
            raise _not_saved(job) from None

    try:
        readings: list[tuple[list[Stack], int | None]] = [(opened(None), None)]
    except FrameAxisUnknown as error:
        readings = [(opened(axis), axis) for axis in error.choices]
    except RawFormatUnknown:
        raise _not_saved(job) from None
    shapes = [stack.frames.shape for stack in job.stacks]
    for stacks, frame_axis in readings:
        if [stack.frames.shape for stack in stacks] == shapes:
            return stacks, frame_axis
    raise FpmError(f"{paths[0]} does not hold the frames of {job.stacks[0].name}. Save them as a TIFF, and open that.")


def _left_out(job: Job, stored: list[Stack]) -> list[int]:
    """The frames that the files do not leave out already: the only change of setup that a flag can make."""
    first = stored[0].setup
    more = {*require_setup(job.stacks[0]).frames.exclude} - {*(first.frames.exclude if first else ())}
    for ours, theirs in zip(map(require_setup, job.stacks), (stack.setup for stack in stored), strict=True):
        same = theirs and theirs.with_frames(exclude=()) == ours.with_frames(exclude=())
        if theirs and same and {*theirs.frames.exclude, *more} == {*ours.frames.exclude}:
            continue
        raise _not_saved(job)
    return sorted(more)


def _not_saved(job: Job) -> FpmError:
    """An offer to save the setup, unless a command could not match its colours to the files."""
    cause = "A command takes the setup from a file, and this setup differs from the stack's files."
    files = {stack.path: stack.colour for stack in job.stacks if stack.path}
    unnamed = [path.name for path, colour in files.items() if colour_in_name(path.name) != colour]
    if len(files) > 1 and unnamed:
        return FpmError(
            f"{cause} It tells the colours apart by their files' names, which fails for {', '.join(unnamed)}. "
            "Put red, green and blue into the names, and open them again."
        )
    return SetupNotSaved(cause)

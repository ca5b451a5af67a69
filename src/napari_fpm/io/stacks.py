"""Opening acquisitions: lazy frames, with as much of their setup as can be found."""

import os
import re
from pathlib import Path

import dask.array as da

from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import EditSetup, Key, Message, joined, with_keys
from napari_fpm.io.acquisitions import check_values, split
from napari_fpm.io.arrays import stack_from_array
from napari_fpm.io.colours import as_colours
from napari_fpm.io.description import Description, SetupLike
from napari_fpm.io.failures import FrameAxisUnknown, SeveralStacks
from napari_fpm.io.pixel_size import refuse_oblong
from napari_fpm.io.readers import is_store, looks_like_fpm, read_source, setup_folders
from napari_fpm.io.readers.folder import read_picture
from napari_fpm.io.readers.headerless import RawFormat, RawFormatUnknown
from napari_fpm.io.readers.picture import read_mask
from napari_fpm.io.readers.zarr_store import is_zarr
from napari_fpm.io.setup_file import SETUP_NAME
from napari_fpm.io.setup_keys import missing_keys
from napari_fpm.io.source import Source
from napari_fpm.model.setup import Frames, Setup
from napari_fpm.model.stack import Stack

__all__ = [
    "FrameAxisUnknown",
    "RawFormat",
    "RawFormatUnknown",
    "SeveralStacks",
    "as_colours",
    "looks_like_fpm",
    "missing_keys",
    "open_mask",
    "open_reference",
    "open_stack",
    "open_stacks",
    "require_setup",
    "stack_from_array",
]


def open_stacks(
    path: str | os.PathLike[str],
    setup: SetupLike = None,
    frame_axis: int | None = None,
    raw_format: RawFormat | None = None,
) -> list[Stack]:
    """Every acquisition in a file or folder, in order of time or position, then red, green, blue.

    `setup` is a Setup or the path of a toml file or FPM app project; without it, the fpm.toml beside the file or
    inside the folder.
    `frame_axis` is the stored array's axis that counts the frames; it answers a FrameAxisUnknown.
    `raw_format` says how headerless files are stored; it answers a RawFormatUnknown, and becomes part of the setup.
    Frames are read lazily, as (frame, y, x) in the camera's own values.
    """
    path = Path(os.path.normpath(Path(path).expanduser().absolute()))  # A link keeps the fpm.toml beside itself.
    if not path.exists():
        raise FpmError(f"{path} does not exist.")
    if path.suffix.lower() == ".toml":
        path, setup = path.parent, path if setup is None else setup
    is_plain_folder = path.is_dir() and not is_zarr(path)
    description = Description.find(setup, *setup_folders(path))
    if raw_format:
        description = description.with_frames(**RawFormat(*raw_format)._asdict())
    source = read_source(path, description.stated())
    check_values(path.name, source.array.dtype)
    name = path.name if is_plain_folder else re.sub(r"\.ome$", "", path.stem, flags=re.IGNORECASE)
    return split(source, path, name, description, frame_axis)


def open_stack(
    path: str | os.PathLike[str],
    setup: SetupLike = None,
    frame_axis: int | None = None,
    raw_format: RawFormat | None = None,
) -> Stack:
    """The one acquisition in a file or folder. The arguments are those of `open_stacks`."""
    stacks = open_stacks(path, setup, frame_axis, raw_format)
    if len(stacks) > 1:
        raise SeveralStacks(
            f"{path} holds {len(stacks)} acquisitions (colours, times or positions); open it with open_stacks."
        )
    return stacks[0]


def open_reference(path: str | os.PathLike[str], frames: Frames | None = None) -> da.Array:
    """The (frame, y, x) pictures of a setup's dark_file or blank_file: a stack, a folder or a single picture.

    `frames` gives the shape and type of headerless files.
    """
    source, description = _named_by_setup(Path(path), frames)
    check_values(Path(path).name, source.array.dtype)
    first, *others = split(source, Path(path), Path(path).name, description, None)
    if others:
        raise FpmError(
            f"{path} holds several colours or times; ", with_keys("a {dark_file} or {blank_file} has one, in gray.")
        )
    return first.frames


def open_mask(path: str | os.PathLike[str], frames: Frames | None = None) -> da.Array:
    """Likewise of its mask_file, as 1 on the pixels to ignore. It may also be boolean, in colour, or have a palette."""
    source, description = _named_by_setup(path := Path(path), frames)
    if read_picture(path):
        return da.from_array(read_mask(path)[None].astype("u1"), -1)
    if source.array.dtype != bool:
        check_values(path.name, source.array.dtype)
    masks = [stack.frames != 0 for stack in split(source, path, path.name, description, None)]
    return da.stack(masks).any(0).astype("u1")


def _named_by_setup(path: Path, frames: Frames | None) -> tuple[Source, Description]:
    if not path.exists():
        raise FpmError(
            str(path), with_keys(", which the setup names as {dark_file}, {blank_file} or {mask_file}, does not exist.")
        )
    description = Description({"frames": frames.model_dump(include=set(RawFormat._fields))} if frames else {})
    return read_picture(path) or read_source(path, description.stated()), description


def require_setup(stack: Stack) -> Setup:
    """The stack's setup, once it is complete and fits the frames."""
    if stack.setup is None:
        missing = joined(", ", *map(Key, missing_keys(stack.known)))
        cause = f"The setup of {stack.name} lacks" if stack.known else f"{stack.name} has no setup; it needs"
        advice = [_where_to_describe(stack.path)]
        if stack.colour:
            advice.append(f"What holds for this colour alone goes under [colours.{stack.colour}].")
        raise FpmError(joined(" ", Message(f"{cause} ", missing, "."), *advice, *stack.notes))
    frames, expected, leds = stack.frames.shape[0], stack.setup.frame_count, stack.setup.illumination.led_count
    if frames != expected:
        lit = f"{leds} LEDs" if leds == expected else f"{leds} LEDs in {expected} frames"
        remedy = EditSetup("If no frame is missing or extra, check the board", "illumination")
        raise FpmError(joined(" ", f"{stack.name} has {frames} frames, but its setup has {lit}.", remedy, *stack.notes))
    refuse_oblong(stack)
    return stack.setup


def _where_to_describe(path: Path | None) -> str:
    if not (path and path.is_dir()) or is_store(path):
        return "Describe the microscope in an fpm.toml beside the stack, or name a setup file."
    if (path.parent / SETUP_NAME).is_file() and not (path / SETUP_NAME).is_file():
        return "If the fpm.toml beside this folder describes it, move that inside, or name it as the setup."
    return "Describe the microscope in an fpm.toml inside the folder, or name a setup file."

"""Opening acquisitions: lazy frames, with as much of their setup as can be found."""

import os
import re
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from napari_fpm.errors import FpmError
from napari_fpm.io.acquisitions import check_values, split
from napari_fpm.io.colours import as_colours
from napari_fpm.io.description import Description, SetupLike
from napari_fpm.io.failures import FrameAxisUnknown, SeveralStacks, by
from napari_fpm.io.limits import check_stack
from napari_fpm.io.readers import looks_like_fpm, read_source
from napari_fpm.io.readers.zarr_store import is_zarr
from napari_fpm.io.setup_keys import missing_keys
from napari_fpm.optics.setup import Setup
from napari_fpm.stack import Stack

__all__ = [
    "FrameAxisUnknown",
    "SeveralStacks",
    "as_colours",
    "looks_like_fpm",
    "missing_keys",
    "open_stack",
    "open_stacks",
    "require_setup",
    "stack_from_array",
]


def open_stacks(path: str | os.PathLike[str], setup: SetupLike = None, frame_axis: int | None = None) -> list[Stack]:
    """Every acquisition in a file or folder, in order of time or position, then red, green, blue.

    `setup` is a Setup or the path of a toml file; without it, the fpm.toml beside the file or inside the folder.
    `frame_axis` answers a FrameAxisUnknown.
    """
    path = Path(path).expanduser().resolve() if Path(path).name in ("", "..") else Path(path).expanduser().absolute()
    if not path.exists():
        raise FpmError(f"{path} does not exist.")
    if path.suffix.lower() == ".toml":
        path, setup = path.parent, path if setup is None else setup
    is_plain_folder = path.is_dir() and not is_zarr(path)
    description = Description.find(setup, *([path] if is_plain_folder else [path, path.parent]))
    source = read_source(path, description.stated())
    name = path.name if is_plain_folder else re.sub(r"\.ome$", "", path.stem, flags=re.IGNORECASE)
    return split(source, path, name, description, frame_axis)


def open_stack(path: str | os.PathLike[str], setup: SetupLike = None, frame_axis: int | None = None) -> Stack:
    """The one acquisition in a file or folder. The arguments are those of `open_stacks`."""
    stacks = open_stacks(path, setup, frame_axis)
    if len(stacks) > 1:
        raise SeveralStacks(
            f"{path} holds {len(stacks)} acquisitions (colours, times or positions); open it with open_stacks."
        )
    return stacks[0]


def stack_from_array(array: Any, setup: SetupLike = None, name: str = "stack", frame_axis: int | None = None) -> Stack:
    """A 3-D numpy, dask or zarr array as a stack. Frames come first, unless only the last axis fits the setup."""
    if len(array.shape) != 3 or 0 in array.shape:
        raise FpmError(f"{name} has the shape {by(array.shape)}, but a stack has three axes: frame, y and x.")
    check_values(name, np.dtype(array.dtype))
    description, notes = Description.find(setup), []
    if frame_axis is None:
        frame_axis = 2 if array.shape[0] != description.frame_count({}) == array.shape[2] else 0
        if frame_axis:
            notes.append(f"The last axis of {by(array.shape)} was taken as the frames, because it fits the LEDs.")
    if frame_axis not in range(-3, 3):
        raise FrameAxisUnknown(f"{name} has no axis {frame_axis}; choose from [0, 1, 2].", array.shape, (0, 1, 2))
    frame_axis %= 3
    check_stack(name, array.shape[frame_axis], np.delete(array.shape, frame_axis).tolist())
    frames = da.moveaxis(_as_dask(array, frame_axis), frame_axis, 0) if frame_axis else _as_dask(array, 0)
    complete, known = description.complete(description.stated(), [])
    return Stack(frames, complete, name, known=known, notes=tuple(notes))


class _Uncopied:
    """dask copies a numpy array that it is given, which for a mapped file means reading all of it."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.array(self.array[index], self.dtype.newbyteorder("="))


def _as_dask(array: Any, frame_axis: int) -> da.Array:
    if isinstance(array, da.Array):
        return array
    chunks = tuple(1 if axis == frame_axis else -1 for axis in range(3))
    meta = np.empty((0, 0, 0), np.dtype(array.dtype).newbyteorder("="))
    if isinstance(array, np.ndarray):
        content = [tokenize(np.array(picture)) for picture in array]
        return da.from_array(_Uncopied(array), chunks, name=f"frames-{tokenize(content, chunks)}", meta=meta)
    # Another kind of array can change unseen, so it gets a name that no earlier run had.
    return da.from_array(array, getattr(array, "chunks", None) or chunks, name=False, meta=meta)


def require_setup(stack: Stack) -> Setup:
    """The stack's setup, once it is complete and fits the frames."""
    if stack.setup is None:
        missing = ", ".join(missing_keys(stack.known))
        lacks = f"The setup of {stack.name} lacks {missing}" if stack.known else f"{stack.name} has no setup"
        needs = "" if stack.known else f" It needs {missing}."
        per_colour = f" Each colour has its own section, here [colours.{stack.colour}]." if stack.colour else ""
        raise FpmError(
            f"{lacks}. Describe the microscope in an fpm.toml beside the stack, or name a setup file.{needs}{per_colour}"
        )
    frames, expected, leds = stack.frames.shape[0], stack.setup.frame_count, stack.setup.illumination.led_count
    if frames != expected:
        lit = f"{leds} LEDs" if leds == expected else f"{leds} LEDs in {expected} frames"
        advice = "Check [illumination], and that no frame is missing or extra."
        raise FpmError(" ".join([f"{stack.name} has {frames} frames, but its setup has {lit}.", advice, *stack.notes]))
    return stack.setup

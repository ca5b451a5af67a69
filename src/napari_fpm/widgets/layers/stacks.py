"""An acquisition's frames as layers, and the ordinary microscope's view of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from napari.layers import Image, Layer

from napari_fpm.core.errors import FpmError
from napari_fpm.exporting.eyepiece import GAMMA
from napari_fpm.io.stacks import open_stack, stack_from_array
from napari_fpm.model.stack import Stack
from napari_fpm.quality.bright_field import bright_frames
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.pictures import as_rgb, contrast
from napari_fpm.widgets.layers.placement import LED, TIME, LayerData, Placement, padded
from napari_fpm.widgets.layers.roles import Role, role_of


def acquisition_of(stacks: Sequence[Stack]) -> Acquisition:
    """Named as its first stack, without the time and colour that tell it from the others."""
    first = stacks[0]
    name = first.name.removesuffix(f" {first.colour}")
    return Acquisition(name.removesuffix(" 0") if stacks[-1].time_index else name, tuple(stacks))


def stack_layers(acquisition: Acquisition) -> list[LayerData]:
    """One for each colour. Only the frame on show is read."""
    setup, layers = acquisition.stacks[0].setup, []
    placement = Placement.of_pixel(setup.microscope.pixel_um if setup else None)
    for colour, stacks in acquisition.by_colour.items():
        frames, sliders = stacks[0].frames, {LED: (0.0, 1.0)}
        if len(stacks) > 1:
            frames, sliders = da.stack([stack.frames for stack in stacks]), {TIME: (0.0, 1.0), **sliders}
        keywords = {
            "name": f"{acquisition.name} {colour or ''}".strip(),
            "rgb": False,
            "auto_contrast": True,  # dark-field frames are hundreds of times dimmer than bright ones
            "colormap": colour or "gray",
            "blending": "additive" if colour else "translucent",
            **Role("frames", acquisition).keywords(),
        }
        layers.append((padded(frames, sliders), keywords | placement.keywords(sliders=sliders), "image"))
    return layers


def could_be_frames(layer: Layer) -> bool:
    if kind := role_of(layer).kind:
        return kind == "frames"
    return isinstance(layer, Image) and layer.ndim == 3 and not layer.rgb


def stack_of_layer(array: Any, name: str, path: str | None, frame_axis: int) -> Stack:
    """Another reader's layer as a stack, with whatever its file says of the microscope."""
    stack = stack_from_array(array, name=name, frame_axis=frame_axis)
    with suppress(FpmError):  # the file may be of any kind
        if path and (stored := open_stack(path)).frames.shape == stack.frames.shape:
            return replace(stored, frames=stack.frames, name=name, path=Path(path))
    return stack


def bright_field(stack: Stack) -> np.ndarray:
    """The sum of the frames whose unscattered light enters the objective."""
    return da.nansum(bright_frames(stack), 0).compute()


def bright_field_layer(acquisition: Acquisition, sums: dict[Any, np.ndarray], placement: Placement) -> LayerData:
    """From each colour's `bright_field`."""
    if len(sums) > 1:
        picture = as_rgb({colour: total / contrast(total)[1] for colour, total in sums.items()})
        limits = 0.0, 1.0
    else:
        (picture,) = sums.values()
        limits = contrast(picture)
    keywords = {
        "name": f"{acquisition.name} bright field",
        "rgb": len(sums) > 1,
        "contrast_limits": limits,
        "gamma": GAMMA,
        **Role("bright field", acquisition).keywords(),
    }
    return picture, keywords | placement.keywords(), "image"

"""The first stage: a stack, with its dark and blank frames, decoded once into scratch."""

from pathlib import Path

import dask.array as da
import numpy as np

from napari_fpm.core.engine import Engine
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.frames import repairs
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.frames.frame_store import FrameStore
from napari_fpm.io.stacks import open_mask, open_reference
from napari_fpm.model.setup import Setup
from napari_fpm.model.stack import Stack
from napari_fpm.progress import counting

CONTEXT_PX = 256  # a smaller region is decoded with this much around it, for calibration to work on


def companions(stack: Stack, setup: Setup) -> dict[str, da.Array]:
    """The dark, blank and mask frames that the setup names."""
    found = {}
    for kind in "dark", "blank", "mask":
        if file := getattr(setup.frames, f"{kind}_file"):
            frames = (open_mask if kind == "mask" else open_reference)(file, setup.frames)
            if kind != "blank" and len(frames) != len(stack.frames):
                frames = frames.mean(0, keepdims=True, dtype="float32")
            if frames.shape not in (stack.frames.shape, (1, *stack.frames.shape[1:]) if kind != "blank" else None):
                raise FpmError(
                    f"{kind}_file {Path(file).name} is {frames.shape}, but the stack is {stack.frames.shape}. "
                    "Take both with the same LEDs and the same part of the sensor."
                )
            found[kind] = frames
    return found


def decode(stack: Stack, setup: Setup, region: Region, folder: Path, engine: Engine) -> DecodedStack:
    shape = stack.frames.shape[1:]
    area = Region(0, 0, *shape).around(region.center, (max(region.height, CONTEXT_PX), max(region.width, CONTEXT_PX)))
    stores, tasks = {}, []
    for kind, frames in {"store": stack.frames, **companions(stack, setup)}.items():
        stores[kind] = FrameStore(folder / kind, area, len(frames), np.dtype(frames.dtype).newbyteorder("="))
        tasks += stores[kind].decoding_tasks(frames)
    engine.compute(tasks, counting("Reading the frames", len(tasks)))
    store, mask = stores["store"], stores.pop("mask", None)
    middle = store.read(area.around(area.center, (repairs.WINDOW_PX,) * 2))
    stretches = repairs.stretches(store, stack.frames, middle)
    defects = repairs.defects(store, middle, stretches) | (mask.read(area)[0] != 0 if mask else False)
    if defects.any():
        stores["defects"] = FrameStore(folder / "defects", area, 1, defects.dtype)
        stores["defects"].create()
        stores["defects"].write(0, 0, defects[None])
    return DecodedStack(frame_shape=shape, stretches=stretches, **stores)

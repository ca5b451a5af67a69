"""Every acquisition gets a calibration of its own. From another's it takes only what belongs to the microscope."""

import hashlib
import json
from pathlib import Path

import numpy as np

from napari_fpm.calibration.calibrate import calibrate
from napari_fpm.core.engine import Engine
from napari_fpm.core.files import atomically
from napari_fpm.core.region import Region
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.io.stacks import require_setup
from napari_fpm.model.calibration import Calibration, Origin
from napari_fpm.model.stack import Stack

DIGEST_PX = 16


def calibration_of(
    stack: Stack,
    decoded: DecodedStack,
    earlier: Calibration | None,
    check: bool,
    saved: Path,
    threads: int,
    thick: bool | None,
) -> Calibration:
    """`earlier` as it is, if it came from these frames. Otherwise a new one, `saved` so that a resumed run agrees."""
    if earlier and earlier.depth_ignored and thick is not False and earlier.origin != "any":
        earlier = None  # the thin model bends the board to mimic depth
    enough = earlier and earlier.setup.frame_count == len(stack.frames) and (earlier.slices or not thick)
    if earlier and enough and earlier.origin and earlier.origin in ("any", _origin(stack, decoded, earlier.origin)):
        return earlier
    if not saved.exists():
        found = calibrate(decoded, require_setup(stack), Engine(threads), check, earlier and earlier.instrument, thick)
        fields = found.replace(origin=_origin(stack, decoded)).model_dump(mode="json")
        with atomically(saved, durable=True) as file:
            file.write(json.dumps(fields).encode())  # pydantic's own JSON refuses a path that is not UTF-8
    return Calibration(**json.loads(saved.read_bytes()))


def _origin(stack: Stack, decoded: DecodedStack, like: object = None) -> Origin:
    area = decoded.store.area
    window: Region = like.window if isinstance(like, Origin) else area.around(area.center, (DIGEST_PX,) * 2)
    pixels = decoded.store.read(window) if area.intersection(window) == window else stack.frames[:, *window.slices]
    return Origin(window=window, digest=hashlib.sha256(np.asarray(pixels, np.float32).tobytes()).hexdigest())

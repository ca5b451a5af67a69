"""Files of bare pixels, whose shape and type the setup has to give."""

from collections import Counter
from math import isqrt, prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import EditSetup, Message, SetKeys
from napari_fpm.io.failures import by, some
from napari_fpm.io.limits import check_stack
from napari_fpm.io.setup_file import setup_if_complete
from napari_fpm.io.source import Known, Pictures, RawPage, Source
from napari_fpm.model.setup import Frames, RawType

SUFFIXES = (".raw", ".bin", ".dat")
DTYPES: dict[RawType, str] = {"uint8": "u1", "uint16": "<u2", "uint16-big-endian": ">u2", "float32": "<f4"}


class RawFormat(NamedTuple):
    """Named as the keys under [frames]."""

    raw_shape_px: tuple[int, int]  # rows, columns
    raw_type: RawType

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(DTYPES[self.raw_type])

    @property
    def frame_bytes(self) -> int:
        return prod(self.raw_shape_px) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{by(self.raw_shape_px)} {self.raw_type}"


class RawFormatUnknown(FpmError):
    """Answered by opening again with `raw_format`. `offer` is the one square 8- or 16-bit reading that fits, if any."""

    def __init__(self, message: str, offer: RawFormat | None = None, file_bytes: int = 0) -> None:
        super().__init__(message)
        self.offer, self.file_bytes = offer, file_bytes


def frame_pages(files: list[Path], stated: Known) -> list[RawPage]:
    """Each file is one frame."""
    sizes = [file.stat().st_size for file in files]
    size = Counter(sizes).most_common(1)[0][0]
    subject = f"The {files[0].suffix} files in {files[0].parent}"
    if odd := [f"{file.name} has {own}" for file, own in zip(files, sizes, strict=True) if own != size]:
        raise FpmError(f"{subject} have {size} bytes each, but {some(odd)}; remove or replace it.")
    raw = _stated_format(stated)
    if raw is None or raw.frame_bytes != size:
        raise _question(f"{subject} have no header, and {size} bytes each", raw, size, _square_reading(size))
    check_stack(files[0].parent, len(files), raw.raw_shape_px)
    return [RawPage(file, 0, raw.raw_shape_px, raw.dtype) for file in files]


def read_headerless(path: Path, stated: Known) -> Source:
    """One file with its frames end to end."""
    raw, size = _stated_format(stated), path.stat().st_size
    if raw is None or size % raw.frame_bytes:
        raise _question(f"{path} has no header, and {size} bytes", raw, size, None)
    offsets = range(0, size, raw.frame_bytes)
    check_stack(path, len(offsets), raw.raw_shape_px)
    pages = [RawPage(path, offset, raw.raw_shape_px, raw.dtype) for offset in offsets]
    return Source(Pictures(pages, (len(pages),), raw.raw_shape_px, raw.dtype), "FYX", [path], part=str(raw))


def _stated_format(stated: Known) -> RawFormat | None:
    keys = {key: value for key, value in stated["frames"].items() if key in RawFormat._fields}
    setup_if_complete({"frames": keys}, "Setup")  # for its refusal of a wrong value
    frames = Frames(**keys)
    return RawFormat(frames.raw_shape_px, frames.raw_type) if frames.raw_shape_px and frames.raw_type else None


def _square_reading(size: int) -> RawFormat | None:
    """Twice a square is never a square, so no size fits both types."""
    readings = RawFormat((isqrt(size),) * 2, "uint8"), RawFormat((isqrt(size // 2),) * 2, "uint16")
    return next((raw for raw in readings if 0 < raw.frame_bytes == size), None)


def _question(facts: str, stated: RawFormat | None, size: int, offer: RawFormat | None) -> RawFormatUnknown:
    if stated:
        facts += f", but a frame of {stated} takes {stated.frame_bytes}"
    if offer:
        advice = Message(f"Frames of {offer} would fit.", SetKeys("If that is right", offer._asdict(), "frames"))
    else:
        types = ", ".join(f'"{name}"' for name in DTYPES)
        keys = f"Put the lines raw_shape_px = [rows, columns] and raw_type = one of {types}"
        advice = Message(EditSetup(keys, "frames"))
    return RawFormatUnknown(Message(f"{facts}. ", advice), offer, size)

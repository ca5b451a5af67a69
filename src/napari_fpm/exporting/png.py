"""PNG, written a band at a time. Pillow would hold a whole mosaic in memory."""

import struct
import zlib
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

GRAY, RGB, SUB_FILTER, METRE = 0, 2, 1, 1


def write(file: BinaryIO, bands: Iterable[np.ndarray], shape: tuple[int, ...], pixel_um: float, about: str) -> None:
    """`bands` are rows of an 8-bit (y, x) or (y, x, 3) picture."""

    def chunk(kind: bytes, data: bytes) -> None:
        file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)))

    file.write(b"\x89PNG\r\n\x1a\n")
    chunk(b"IHDR", struct.pack(">IIBBBBB", shape[1], shape[0], 8, RGB if shape[2:] else GRAY, 0, 0, 0))
    per_metre = min(round(1e6 / pixel_um), 2**31 - 1)
    chunk(b"pHYs", struct.pack(">IIB", per_metre, per_metre, METRE))
    chunk(b"iTXt", b"Description\0\0\0\0\0" + about.encode(errors="replace"))
    packer = zlib.compressobj(3)
    for band in bands:
        steps = np.diff(band, axis=1, prepend=np.uint8(0)).reshape(len(band), -1)
        chunk(b"IDAT", packer.compress(np.insert(steps, 0, SUB_FILTER, axis=1).tobytes()))
    chunk(b"IDAT", packer.flush())
    chunk(b"IEND", b"")

"""Noticing that a file which is read lazily has been saved over."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from napari_fpm.core.errors import FpmError

HEAD_BYTES = 4096  # tell two files of one size apart on a disk whose clock counts whole seconds


@dataclass(frozen=True)
class Stamp:
    size: int
    modified_ns: int
    head: bytes

    @classmethod
    def of(cls, file: BinaryIO) -> Self:
        state = os.fstat(file.fileno())
        file.seek(0)
        return cls(state.st_size, state.st_mtime_ns, file.read(HEAD_BYTES))

    @classmethod
    def at(cls, path: Path) -> Self:
        with path.open("rb") as file:
            return cls.of(file)

    def check(self, now: Self, name: Path) -> None:
        if now != self:
            raise FpmError(f"{name} has changed since it was opened. Open it again.")

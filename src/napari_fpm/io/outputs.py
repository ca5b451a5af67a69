"""Writing tables and pictures: whole or not at all, and never over a file unasked."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from napari_fpm.core.errors import FpmError, refuse_existing
from napari_fpm.core.files import atomically

TABLES = (".csv",)


def check_target(path: Path, endings: Sequence[str], overwrite: bool) -> None:
    if not path.name.lower().endswith(tuple(endings)):
        raise FpmError(f"Cannot tell the format of {path.name}. End its name in {' or '.join(endings)}.")
    refuse_existing(path, overwrite)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    try:
        with atomically(path) as file:
            yield file
    except OSError as error:
        raise FpmError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error


def save_csv(rows: Iterable[Iterable[object]], path: Path, overwrite: bool) -> None:
    """With the byte-order mark by which spreadsheets know UTF-8."""
    check_target(path, TABLES, overwrite)
    with writing(path) as file, io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
        csv.writer(text).writerows(rows)


def as_text(text: str) -> str:
    """A spreadsheet would run =A1, and turn 1-2 into a date."""
    return text if not text or text[0].isalpha() else f"'{text}"

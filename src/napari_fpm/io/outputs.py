"""Writing tables and pictures: whole or not at all, and never over a file unasked."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from napari_fpm.core.errors import FpmError, refuse_existing
from napari_fpm.core.files import atomically, check_writable, delete, draft_name, writing_errors
from napari_fpm.io.inputs import refuse_input

TABLES = (".csv",)


def check_target(path: Path, endings: Sequence[str], overwrite: bool) -> None:
    if not path.name.lower().endswith(tuple(endings)):
        raise FpmError(f"Cannot tell the format of {path.name}. End its name in {' or '.join(endings)}.")
    check_writable(path)
    refuse_input(path)
    refuse_existing(path, overwrite)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    with writing_errors(path), atomically(path) as file:
        yield file


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Where to write a file or folder that is to become `path`: in a folder beside it, which is removed afterwards."""
    with writing_errors(path):
        folder = path.with_name(draft_name()).with_suffix(".partial")
        folder.mkdir(parents=True)
        try:
            yield folder / "new"
        finally:
            delete(folder)


def save_csv(rows: Iterable[Iterable[object]], path: Path, overwrite: bool) -> None:
    """With the byte-order mark by which spreadsheets know UTF-8."""
    check_target(path, TABLES, overwrite)
    with writing(path) as file, io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
        csv.writer(text).writerows(rows)


def as_text(text: str) -> str:
    """A spreadsheet would run =A1, and turn 1-2 into a date."""
    return text if not text or text[0].isalpha() else f"'{text}"

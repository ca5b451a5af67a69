"""A result's record as it is stored: with paths relative to the result, and none of its user's folders."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import ValidationError

from napari_fpm.core.errors import FpmError
from napari_fpm.io.setup_file import FILE_KEYS
from napari_fpm.model.result import FORMAT, Record, Result

RECORD_KEY = "napari_fpm"
RAW_FILES = "raw_files"
PATHS = {*FILE_KEYS, "weights"}
MESSAGES = {"warnings", "failures", "corrections", "doubt"}  # which may quote a path


def stored_record(result: Result, path: Path) -> dict[str, Any]:
    """As JSON, for a result that is to be saved at `path`. Without a relative path, a file keeps its name."""
    folders = {Path.home(), path.parent, *(file.parent for file in result.raw_files)}

    def relative(text: str) -> str:
        folders.add(Path(text).parent)
        as_windows = PureWindowsPath(text)  # which parts at either slash
        if as_windows.anchor and not Path(text).anchor:  # an earlier format, written on another system
            return as_windows.name
        return _relative(Path(text), path.parent) or as_windows.name

    stored = _changed(result.record.model_dump(mode="json"), PATHS, relative)
    stored = _changed(stored, MESSAGES, lambda text: _without(folders, text))
    raw_files = [_relative(file, path.parent) for file in result.raw_files]
    return stored | {"format_version": FORMAT, RAW_FILES: raw_files if all(raw_files) else []}


def restored_record(stored: dict[str, Any], path: Path) -> tuple[Record, tuple[Path, ...]]:
    """The record and the raw files of the result at `path`, with whole paths."""

    def whole(text: str) -> str:
        # A path that has an anchor is not ours, and may name another machine, which a mere look would call.
        return os.path.normpath(path.parent / (PureWindowsPath(text).name if PureWindowsPath(text).anchor else text))

    try:
        if stored.get("format_version") == FORMAT:
            stored = _changed(stored, {*PATHS, RAW_FILES}, whole)
        raw_files = tuple(map(Path, stored.pop(RAW_FILES, ())))
        return Record(**stored), raw_files
    except (ValidationError, TypeError) as error:
        raise FpmError(
            f"{path.name} was written by {stored.get('software')}, in a form that this version cannot read. "
            "Upgrade napari-fpm."
        ) from error


def _relative(file: Path, folder: Path) -> str | None:
    """None between two drives, and where the way leads through the top of the disk or through a user's name."""
    file, home = file.resolve(), Path.home().resolve()
    shared = next((one for one in (folder, *folder.parents) if file.is_relative_to(one)), None)
    if shared is None or shared in (Path("/"), *home.parents) or home.name in file.parent.parts[len(shared.parts) :]:
        return None
    return Path(os.path.relpath(file, folder)).as_posix()


def _without(folders: Iterable[Path], text: str) -> str:
    for folder in sorted(folders, key=lambda folder: len(folder.parts), reverse=True):
        if folder.is_absolute() and folder.name:
            text = text.replace(f"{folder}{os.sep}", "")
    return text


def _changed(value: Any, keys: set[str], change: Callable[[str], str], key: str = "") -> Any:
    """JSON, with every text that stands under one of the keys changed."""
    if isinstance(value, dict):
        return {name: _changed(part, keys, change, name) for name, part in value.items()}
    if isinstance(value, list) and value and not isinstance(value[0], float):
        return [_changed(part, keys, change, key) for part in value]
    return change(value) if key in keys and value and isinstance(value, str) else value

"""Opening and saving results, and the rules that keep an existing file safe."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

import dask.array as da
from pydantic import ValidationError

from napari_fpm.core.errors import FpmError, refuse_existing
from napari_fpm.core.files import check_writable, move
from napari_fpm.io import ome_tiff, ome_zarr
from napari_fpm.model.result import Record, Result


def format_of(path: Path) -> ModuleType:
    suffix = path.suffix.lower()
    if suffix not in (".tif", ".tiff", ".zarr"):
        raise FpmError(f"Cannot tell the format of {path.name}. End a result's name in .ome.tif or .ome.zarr.")
    return ome_zarr if suffix == ".zarr" else ome_tiff


def is_result(path: str | Path) -> bool:
    try:
        _put_back(Path(path).resolve())
        return format_of(Path(path)).read_record(Path(path)) is not None
    except (FpmError, OSError, ValueError, SyntaxError):
        return False


def open_result(path: str | Path) -> Result:
    """A saved result, read lazily."""
    path = Path(path).resolve()
    if not is_result(path):
        raise FpmError(f"{path} is not a finished napari-fpm result. Give the .ome.tif or .ome.zarr that a run wrote.")
    stored = format_of(path).read_record(path)
    try:
        record = Record(**stored)
    except ValidationError as error:
        raise FpmError(
            f"{path.name} was written by {stored.get('software')}, in a form that this version cannot read. "
            "Upgrade napari-fpm."
        ) from error
    return Result(format_of(path).read_levels(path, record.layout), record, path)


def save_result(result: Result, path: str | Path, overwrite: bool = False) -> None:
    path = Path(path).resolve()
    check_output(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", path.name + ".", path.parent) as folder:
        draft = Path(folder) / path.name
        if format_of(path) is ome_tiff:
            ome_tiff.write(draft, result.levels, result.record)
        else:
            for level, array in zip(result.levels, ome_zarr.create_levels(draft, result.layout), strict=True):
                da.store(da.asarray(level).rechunk(array.chunks), array, lock=False)  # type: ignore[arg-type]
            ome_zarr.describe(draft, result.record)
        publish(draft, path, overwrite)


def check_output(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    format_of(path)
    check_writable(path)
    _refuse_taken(path, overwrite, inputs)


def _refuse_taken(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    _put_back(path)
    for source in (source.resolve() for source in inputs):
        if source.is_relative_to(path) or (path.exists() and source.exists() and path.samefile(source)):
            raise FpmError(f"{path} is the input. Choose another name for the result.")
    refuse_existing(path, overwrite)
    if path.exists() and not is_result(path):
        raise FpmError(f"{path} is not a napari-fpm result, so it will not be overwritten. Choose another name.")


def publish(draft: Path, path: Path, overwrite: bool) -> None:
    """Give a finished draft its name. An old result goes only once the new one is whole."""
    _refuse_taken(path, overwrite)
    # No rename replaces a folder, so the old one waits beside its name, where `_put_back` finds it after a kill.
    aside, rubbish = _aside(path), draft.with_name("replaced")
    _discard(aside, rubbish)
    try:
        if path.is_dir():
            path.rename(aside)
        move(draft, path)
    finally:
        _put_back(path)
    with suppress(OSError):  # The new result is in place, and the next overwrite tries again.
        _discard(aside, rubbish)


def _aside(path: Path) -> Path:
    return path.with_name(f"{path.name}.before-overwrite")


def _put_back(path: Path) -> None:
    """Undo an overwrite that stopped between its two renames."""
    with suppress(OSError):  # Usually there is nothing to put back.
        if not path.exists():
            _aside(path).rename(path)


def _discard(folder: Path, rubbish: Path) -> None:
    """Renamed first, so that a half-deleted result is never put back."""
    shutil.rmtree(rubbish, ignore_errors=True)
    if folder.exists():
        folder.rename(rubbish)
        shutil.rmtree(rubbish, ignore_errors=True)

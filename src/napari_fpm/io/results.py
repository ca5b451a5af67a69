"""Opening and saving results, and the rules that keep an existing file safe."""

import shutil
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from napari_fpm.core.errors import OVERWRITE, FpmError, refuse_existing
from napari_fpm.core.files import check_writable, move
from napari_fpm.io import analyses, ome_tiff, ome_zarr
from napari_fpm.io.failures import reading
from napari_fpm.io.outputs import drafting
from napari_fpm.io.pyramids import is_stored
from napari_fpm.io.records import restored_record, stored_record
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.result import Layout, Result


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
    with reading(path):
        record, raw_files = restored_record(format_of(path).read_record(path), path)
        levels = format_of(path).read_levels(path, record)
    return Result(levels, record, path, analysis=_analysis_in(path, record.layout), raw_files=raw_files)


def _analysis_in(path: Path, layout: Layout) -> Analysis | None:
    """One that is damaged must not cost the result."""
    try:
        with reading(path):
            return format_of(path).read_analysis(path, layout) if _has_analysis(path) else None
    except FpmError as error:
        warnings.warn(f"The result opens without its analysis. {error}", stacklevel=3)
        return None


def _has_analysis(path: Path) -> bool:
    _put_back(path / ome_zarr.ANALYSIS)
    return format_of(path).has_analysis(path)


def save_result(result: Result, path: str | Path, overwrite: bool = False) -> None:
    """With its analysis, if it has one. It may be saved over the file that it is read from."""
    path = Path(path).resolve()
    check_output(path, overwrite, result.raw_files)
    with drafting(path) as draft:
        format_of(path).write(draft, result, stored_record(result, path))
        if result.path == path and format_of(path) is ome_zarr:
            ome_zarr.copy_other_labels(path, draft)
        publish(draft, path, overwrite)
    if result.path == path:
        _read_from(open_result(path), result, result.analysis)


def deliver(result: Result, store: Path, path: Path, overwrite: bool) -> Result:
    """Save a run's result, whose levels lie in a scratch `store` that a Zarr can simply become."""
    if format_of(path) is ome_tiff:
        draft = store.with_suffix(".tif")
        ome_tiff.write(draft, result, stored_record(result, path))
    else:
        draft = store
        ome_zarr.describe(store, result.record, stored_record(result, path))
    publish(draft, path, overwrite)
    return replace(result, levels=open_result(path).levels, path=path)


def save_analysis(result: Result, analysis: Analysis, overwrite: bool = False) -> Result:
    """Keep an analysis in the file that `result` was opened from, and return the result with it.

    A Zarr gains labels, and a TIFF is written anew. Either way the old one stays whole until the new one is.
    `overwrite` lets it replace an earlier analysis.
    """
    path = check_analysis_output(result, overwrite)
    if format_of(path) is ome_tiff:
        save_result(replace(result, analysis=analysis), path, overwrite=True)
        return open_result(path)
    with drafting(path) as draft:
        ome_zarr.write_analysis(draft, analysis, result.layout)
        (path / ome_zarr.ANALYSIS).parent.mkdir(exist_ok=True)
        _swap(draft, path / ome_zarr.ANALYSIS)
        ome_zarr.list_labels(path, analyses.NAME)
    _read_from(saved := open_result(path), result, analysis)
    return saved


def check_analysis_output(result: Result, overwrite: bool) -> Path:
    """The file that `save_analysis` would write into."""
    path, finest = result.path, result.levels[0]
    if not (path and is_stored(finest) and open_result(path).layout == result.layout):
        raise FpmError(
            "An analysis is kept only with the result that it describes, and this one is not saved as it is now. "
            "Save the result first."
        )
    np.asarray(finest[(0,) * finest.ndim])  # refused if another result has taken the file
    if _has_analysis(path) and not overwrite:
        raise FpmError(f"{path} holds an analysis already.", OVERWRITE)
    check_writable(path)
    return path


def _read_from(saved: Result, result: Result, analysis: Analysis | None) -> None:
    """The file that they may have read from is gone, and the new one holds just their values."""
    result.levels[:] = saved.levels
    if analysis and saved.analysis and is_stored(analysis.labels):
        object.__setattr__(analysis, "labels", saved.analysis.labels)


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
    _swap(draft, path)


def _swap(draft: Path, path: Path) -> None:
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

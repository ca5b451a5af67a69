"""One module per container format, each giving a Source."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from natsort import natsorted

from napari_fpm.core.errors import FpmError
from napari_fpm.io.failures import NoFrames, reading, some
from napari_fpm.io.readers import (
    folder,
    fpm_app,
    hdf5,
    headerless,
    imswitch,
    matlab,
    ndtiff,
    numpy_files,
    picture,
    tiff,
    zarr_store,
)
from napari_fpm.io.readers.frame_names import longest_series
from napari_fpm.io.readers.signatures import true_suffix
from napari_fpm.io.setup_file import FILE_KEYS, SETUP_NAME
from napari_fpm.io.source import Known, Source

READERS: dict[str, Callable[[Path], Source]] = {
    **dict.fromkeys(tiff.SUFFIXES, tiff.read_tiff),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), hdf5.read_hdf5),
    ".mat": matlab.read_mat,
    ".npy": numpy_files.read_npy,
    ".npz": numpy_files.read_npz,
}
LAB_ARRAYS = {"ptychogram", "imlow_HDR", "I_low", "imlow"}


def read_source(path: Path, stated: Known) -> Source:
    with reading(path):
        if zarr_store.is_zarr(path):
            return zarr_store.read_zarr(path)
        if index := ndtiff.index_of(path):
            return ndtiff.read_ndtiff(index)
        if path.is_dir():
            return _read_folder(path, stated)
        if path.stat().st_size == 0:
            raise FpmError(f"{path} is empty; copy or export it again.")
        if path.suffix.lower() in headerless.SUFFIXES:
            return headerless.read_headerless(path, stated)
        if path.suffix.lower() in (*READERS, *folder.SUFFIXES):
            if reader := READERS.get(true_suffix(path)):
                return reader(path)
            raise FpmError(f"{path} is a single picture. Open the folder of all the frames.")
    known = ", ".join([*READERS, *headerless.SUFFIXES])
    raise FpmError(f"{path} is not of a known type. Open a folder of frames, a Zarr store, or {known}.")


def is_store(path: Path) -> bool:
    """A folder that is one stack, as a file would be."""
    return zarr_store.is_zarr(path) or ndtiff.index_of(path) is not None


def setup_folders(path: Path) -> list[Path]:
    """Where a stack's fpm.toml may lie, the nearest first."""
    if index := ndtiff.index_of(path):
        root = index.parent.parent if index.parent.name == ndtiff.FINEST else index.parent
        return [index.parent, root, root.parent]
    return [path] if path.is_dir() and not is_store(path) else [path, path.parent]


def _read_folder(path: Path, stated: Known) -> Source:
    """Its frames, or else the one stack that it holds."""
    references = {Path(stated["frames"][key]) for key in FILE_KEYS if stated["frames"].get(key)}
    files = [file for file in _visible(path) if file.resolve() not in references]
    stacks = [file for file in files if file.suffix.lower() in READERS or (file.is_dir() and is_store(file))]
    if (halves := folder.halves_among(files)) and not any(_is_stack(file, stated) for file in stacks):
        return folder.read_halves(halves, files, stated)
    suffixes = max(folder.FRAME_TYPES, key=lambda suffixes: longest_series(folder.of_type(files, suffixes)))
    if suffixes != folder.SUFFIXES and any(_is_stack(file, stated) for file in stacks):
        suffixes = folder.SUFFIXES  # Beside a stack, numbered files that are not pictures are logs or tables.
    if source := folder.read_frames(path, files, stated, suffixes):
        return source
    dumps = folder.of_type(files, headerless.SUFFIXES)
    raw = [file for file in stacks if _may_be_raw(file)]
    if not (raw or dumps):
        _refuse_unnumbered(path, files)
    stacks = raw or stacks or dumps
    if not stacks:
        raise _no_frames(path, files)
    if len({file.name.partition("_MMStack")[0] for file in stacks}) > 1:
        raise FpmError(f"{path} holds several stacks ({some([file.name for file in stacks])}); open one of them.")
    return read_source(stacks[0], stated)


def _refuse_unnumbered(path: Path, files: list[Path]) -> None:
    pictures = [file.name for file in folder.of_type(files, (*folder.SUFFIXES, ".npy")) if picture.is_picture(file)]
    if len(pictures) > 1:
        raise FpmError(
            f"The names of the pictures in {path} give no order ({some(pictures)}). Number them in the order of the "
            "LEDs, or name half discs alike but for left, right, top and bottom."
        )


def _no_frames(path: Path, files: list[Path]) -> FpmError:
    types = Counter("folder" if file.is_dir() else file.suffix.lower() or "without a suffix" for file in files)
    found = some([f"{kind} ({count})" for kind, count in types.most_common() if kind != ".toml"]) or "nothing else"
    return FpmError(
        f"{path} holds no frames that can be read; it has {found}. Export the frames as one stack, or as a "
        f"numbered series of TIFF, PNG, BMP, JPEG, .npy or headerless ({', '.join(headerless.SUFFIXES)}) files."
    )


def _is_stack(path: Path, stated: Known) -> bool:
    try:
        return _may_be_raw(path) and bool(read_source(path, stated))
    except NoFrames:
        return False


def _may_be_raw(path: Path) -> bool:
    """Single pictures and results lie beside stacks too, as does a simulation's truth."""
    if path.name == "truth.tif":
        return False
    if path.is_file() and path.suffix.lower() in (*tiff.SUFFIXES, ".npy"):
        return not picture.is_picture(path)
    return not zarr_store.is_result(path)


def _visible(path: Path) -> list[Path]:
    return natsorted((file for file in path.iterdir() if not file.name.startswith(".")), key=lambda file: file.stem)


def looks_like_fpm(path: str | os.PathLike[str]) -> bool:
    """Whether a file or folder is evidently an FPM acquisition. Reads headers only, and never raises."""
    path = Path(path)
    suffix = path.suffix.lower()
    try:
        if path.is_dir() and not zarr_store.is_zarr(path):
            described = any((place / SETUP_NAME).is_file() for place in setup_folders(path))
            return described or fpm_app.project_among(_visible(path)) is not None
        if path.name == SETUP_NAME or not path.exists():
            return path.is_file()
        if (path.parent / SETUP_NAME).is_file() and (suffix in READERS or path.is_dir()):
            return _may_be_raw(path)
        if suffix in tiff.SUFFIXES:
            return imswitch.sidecar_of(path) is not None
        if READERS.get(suffix) in (matlab.read_mat, hdf5.read_hdf5):
            names = matlab.variable_names(path)
            return bool(names & LAB_ARRAYS) or (suffix == ".mat" and names >= {"data", "metadata"})
    except Exception:  # An unreadable file is left to other readers.
        return False
    return False

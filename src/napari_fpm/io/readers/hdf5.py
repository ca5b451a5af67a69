"""HDF5 files, which MAT v7.3 files are too."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_fpm.io.readers import labs
from napari_fpm.io.readers.variables import MAX_METADATA_VALUES, frames_variable
from napari_fpm.io.source import Index, Source


@dataclass(frozen=True)
class Dataset:
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    matlab: bool  # MATLAB stores its axes in reverse

    def __getitem__(self, index: Index) -> np.ndarray:
        with _open(self.path) as file:
            return file[self.name][index[::-1]].T if self.matlab else file[self.name][index]


@dataclass(frozen=True)
class Flipped:
    """PtyLab's frames, with the flips that their `orientation` asks for."""

    array: Dataset
    axes: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        mirrored = tuple(
            slice(size - key.stop, size - key.start) if axis in self.axes else key
            for axis, (key, size) in enumerate(zip(index, self.shape, strict=True))
        )
        return np.flip(self.array[mirrored], self.axes)


def _open(path: Path) -> h5py.File:
    return h5py.File(path, "r")


def read_hdf5(path: Path, matlab: bool = False) -> Source:
    order = slice(None, None, -1 if matlab else 1)
    with _open(path) as file:
        datasets = _numeric_datasets(file)
        name, notes = frames_variable(path, {name: dataset.shape[order] for name, dataset in datasets.items()})
        dataset = datasets[name]
        array = Dataset(path, name, dataset.shape[order], dataset.dtype, matlab)
        grain = (dataset.chunks or (1, *dataset.shape[1:]))[order]
    source = Source(array, "?" * len(grain), [path], name, grain, 2 if matlab else None, notes=notes)
    variables = small_variables(path, matlab)
    labs.describe(source, variables)
    if name == "ptychogram" and len(grain) == 3 and not matlab:
        source.axes, flips = labs.ptylab_orientation(variables)
        source.array = Flipped(array, flips)
    return source


def top_names(path: Path) -> set[str]:
    with _open(path) as file:
        return set(file)


def small_variables(path: Path, matlab: bool) -> dict[str, np.ndarray]:
    """Keyed by their paths, such as metadata/objective/na."""
    with _open(path) as file:
        return {
            name: np.asarray(dataset[()]).T if matlab else np.asarray(dataset[()])
            for name, dataset in _numeric_datasets(file).items()
            if dataset.size <= MAX_METADATA_VALUES
            and sum(size > 1 for size in dataset.shape) < 3
            and "MATLAB_empty" not in dataset.attrs
        }


def _numeric_datasets(file: h5py.File) -> dict[str, Any]:
    names: list[str] = []
    file.visit(names.append)
    items = ((name, file[name]) for name in names if not name.startswith("#"))  # MATLAB's own bookkeeping
    return {
        name: item
        for name, item in items
        if isinstance(item, h5py.Dataset) and item.shape is not None and item.dtype.kind in "uifc"
    }

"""What every reader returns: an array that is not yet read, with whatever its file says about it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import numpy as np

from napari_fpm.io.failures import reading
from napari_fpm.model.setup import Pair

Index = tuple[int | slice, ...]  # one entry per axis
Known = dict[str, dict[str, Any]]  # shaped like fpm.toml


class Stored(Protocol):
    """Pickles, holds no open file, and reads only what it is indexed for."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass
class Source:
    array: Stored
    # A letter per axis: Y, X, F (frames), C (channels), S (a pixel's RGB samples), ? (unknown).
    # Any other letter is an axis that may hold frames, times or positions.
    axes: str
    files: list[Path]  # all that the pixels come from
    part: str = ""  # which array of the file
    grain: tuple[int, ...] | None = None  # the smallest block worth reading; one picture if None
    usual_frame_axis: int | None = None  # the format's habit, for unknown axes
    known: Known = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    pixel_um: Pair | None = None  # x and y on the sample
    exposures_ms: np.ndarray | None = None  # one per picture; broadcasts against the array
    led_steps: np.ndarray | None = None  # (LED, xy) in pitches from the board's centre, if the names give them
    channel_names: list[str] = field(default_factory=list)
    channel_wavelengths_um: list[float | None] = field(default_factory=list)


class ReadOnce:
    """An array in a format that can only be read whole. It is kept while the stack lives, and not pickled."""

    def __init__(self, load: Callable[[], np.ndarray], shape: Iterable[int], dtype: np.dtype) -> None:
        self.load, self.shape, self.dtype = load, tuple(shape), dtype
        self._values: np.ndarray | None = None
        self._lock = Lock()

    def __getitem__(self, index: Index) -> np.ndarray:
        with self._lock:
            if self._values is None:
                self._values = self.load()
        return np.array(self._values[index])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.load, self.shape, self.dtype)


@dataclass(frozen=True)
class RawPage:
    """Uncompressed pixels, mapped so that a crop reads only its own rows."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __call__(self, index: Index) -> np.ndarray:
        with reading(self.path):
            return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.shape)[index])


@dataclass(frozen=True)
class Pictures:
    """An array whose pictures are stored one by one, in C order over its leading axes."""

    readers: Sequence[Callable[[Index], np.ndarray]]  # each takes an index into its own picture
    leading: tuple[int, ...]
    picture_shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.leading + self.picture_shape

    def __getitem__(self, index: Index) -> np.ndarray:
        outer, inner = index[: len(self.leading)], index[len(self.leading) :]
        numbers = np.asarray(np.arange(len(self.readers)).reshape(self.leading)[outer])
        crop_shape = np.broadcast_to(0, self.picture_shape)[inner].shape
        values = np.empty(numbers.shape + crop_shape, self.dtype)
        for place, number in np.ndenumerate(numbers):
            values[place] = self.readers[int(number)](inner)
        return values

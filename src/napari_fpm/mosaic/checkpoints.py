"""Solved tiles on disk: what a run resumes from, and what is stitched."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from napari_fpm.core.files import atomically
from napari_fpm.core.region import Region


@dataclass(frozen=True)
class TileFit:
    """How a tile's estimate explains its frames. The first seven are by frame."""

    squared_error: np.ndarray
    squared_signal: np.ndarray
    weight: np.ndarray
    bright: np.ndarray
    background: np.ndarray
    saturated: np.ndarray  # share of the pixels
    black: np.ndarray  # share of them at the frame's lowest value
    aberrations: np.ndarray
    pupil: np.ndarray
    unexplained: np.ndarray  # of held-out pixels, in bright and in dark frames
    detail: np.ndarray  # the variance that `unexplained` is a share of
    sliced: np.ndarray  # whether it was solved as a thick specimen
    pull: np.ndarray  # (y, x) by blocks: the phase that the frames add when the priors let go
    height_sd: np.ndarray  # as a share of the specimen's height
    zero_factor: np.ndarray  # as in `UncertaintyRecord`


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def has(self, tile: Region) -> bool:
        return self._path(tile, "npy").exists()

    def at_depth(self, number: int) -> "Checkpoints":
        """Of one slice of a thick specimen. A tile's slices are saved before the tile itself."""
        return Checkpoints(self.folder / f"slice-{number}")

    def save(self, tile: Region, image: np.ndarray, fit: TileFit, depth_um: np.ndarray | None = None) -> None:
        if depth_um is not None:
            with atomically(self._path(tile, "depth.npy"), durable=True) as file:
                np.save(file, depth_um)
        with atomically(self._path(tile, "npz"), durable=True) as file:
            np.savez(file, **asdict(fit))
        with atomically(self._path(tile, "npy"), durable=True) as file:  # last, as it marks the tile done
            np.save(file, image)

    def image(self, tile: Region) -> np.ndarray:
        """Intensity and unwrapped phase, (2, y, x), mapped from the file."""
        return np.load(self._path(tile, "npy"), mmap_mode="r")

    def depth_um(self, tile: Region) -> np.ndarray:
        """(y, x) on the camera's pixels."""
        return np.load(self._path(tile, "depth.npy"))

    def fit(self, tile: Region) -> TileFit:
        with np.load(self._path(tile, "npz")) as arrays:
            return TileFit(**arrays)

    def _path(self, tile: Region, suffix: str) -> Path:
        return self.folder / f"{tile.top}-{tile.left}.{suffix}"

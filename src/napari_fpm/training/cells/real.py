"""Phase maps of real cells with their outlines, cut, bent and combined into many fields."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_fpm.core.errors import FpmError
from napari_fpm.training.cells.canvas import SHAPE, Drawing, blank, ramp, spread, texture

RAD_PER_PG_UM2 = 2 * np.pi * 0.18 / 0.53  # in green light


class RealCells:
    """From .npz files of `pg_per_um2` and `labels`."""

    def __init__(self, paths: list[Path]) -> None:
        self.maps = [_read(path) for path in paths]

    def __call__(self, rng: np.random.Generator, radius: float) -> Drawing:
        phase, labels = blank(), np.zeros(SHAPE, np.int32)
        for layer in range(rng.integers(1, 5)):
            (tidy, as_measured), more = self._view(rng, radius * (spread(rng, 0.75, 1.33) if layer else 1))
            # Whole colonies are added where they find room, and may touch those that are there.
            colonies = ndimage.label(more)[0]
            sizes = np.bincount(colonies.ravel())
            fits = np.bincount(colonies.ravel(), labels.ravel() > 0) < 0.06 * sizes
            fits[0] = False
            if layer:
                phase += tidy * ndimage.maximum_filter(fits[colonies], 7) * spread(rng, 0.6, 1.4)
            else:
                phase += tidy if rng.random() < 0.5 else as_measured
            labels = np.where(fits[colonies] & (labels == 0), more + labels.max(), labels)
        return Drawing(spread(rng, 0.25, 1.4) * phase, blank(), labels)

    def _view(self, rng: np.random.Generator, radius: float) -> tuple[list[np.ndarray], np.ndarray]:
        phases, labels, own_radius = self.maps[rng.integers(len(self.maps))]
        cells = np.argwhere(labels[::4, ::4])
        centre = 4 * cells[rng.integers(len(cells))] @ [1j, 1]
        point = np.tensordot([1j, 1], np.indices(SHAPE) - rng.uniform(0.2, 0.8, (2, 1, 1)) * SHAPE[0], 1)
        grain = radius * spread(rng, 0.8, 2.5)
        point = point + rng.uniform(0, 0.22) * grain * (texture(rng, grain) + 1j * texture(rng, grain))
        point, stretch = point * np.exp(2j * np.pi * rng.random()), np.exp(abs(rng.normal(0, 0.17)))
        point = (point.real * stretch + 1j * point.imag / stretch) * np.exp(2j * np.pi * rng.random())
        point = centre + point * own_radius / radius
        at = [point.imag, point.real]
        # Spread cells are lower than rounded ones, and their middles stand out more.
        power, knee = np.exp(rng.normal(0.03, 0.17)), 2.0
        views = [ndimage.map_coordinates(phase, at, order=1) for phase in phases]
        views = [np.sign(view) * knee * (abs(view) / knee) ** power for view in views]
        return views, ndimage.map_coordinates(labels, at, order=0, mode="grid-constant")


def _read(path: Path) -> tuple[list[np.ndarray], np.ndarray, float]:
    """The phase with and without what lies between the cells, their labels, and a typical radius."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            phase, labels = RAD_PER_PG_UM2 * stored["pg_per_um2"].astype(np.float32), stored["labels"].astype(np.int32)
    except (OSError, KeyError, ValueError) as error:
        raise FpmError(f"Cannot read {path}. Give an .npz that holds pg_per_um2 and labels.") from error
    distance = ndimage.distance_transform_edt(labels == 0)
    glass = (distance > 6).astype(np.float32)
    phase -= ndimage.gaussian_filter(phase * glass, 25) / ndimage.gaussian_filter(glass, 25).clip(1e-6)
    areas = np.bincount(labels.ravel())[1:]
    tidy = (phase * ramp((7 - distance) / 4)).astype(np.float32)
    return [tidy, phase], labels, float(np.sqrt(np.median(areas[areas > 0]) / np.pi))

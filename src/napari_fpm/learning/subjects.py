"""Random samples to train on: pairs of pictures, cells, bar targets and shapes."""

from dataclasses import dataclass
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
from scipy import ndimage

from napari_fpm.errors import FpmError
from napari_fpm.simulation import specimens
from napari_fpm.simulation.specimens import Shape, unit_range

PICTURE_SUFFIXES = ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"
LARGEST_PICTURE_PX = 512  # larger ones are thinned, so that a folder of photographs fits in memory
MOST_PICTURES = 5000


def read_pictures(folder: Path) -> list[np.ndarray]:
    """Gray, from 0 to 255."""
    paths = sorted(p for p in folder.rglob("*") if p.suffix.lower() in PICTURE_SUFFIXES and not p.name.startswith("."))
    if not paths:
        raise FpmError(f"{folder} holds no pictures. Give a folder of PNG, JPEG, TIFF or BMP files, or none at all.")
    pictures = []
    for path in paths[:: -(-len(paths) // MOST_PICTURES)]:
        try:
            picture = imageio.imread(path, index=0).astype(np.float32)
        except (OSError, ValueError) as error:
            raise FpmError(f"Cannot read the picture {path}. Remove it or save it again.") from error
        picture = picture[..., :3].mean(-1) if picture.ndim == 3 else picture
        step = -(-max(picture.shape) // LARGEST_PICTURE_PX)
        pictures.append((255 * unit_range(ndimage.uniform_filter(picture, step)[::step, ::step])).astype(np.uint8))
    return pictures


@dataclass(frozen=True)
class Subjects:
    pictures: list[np.ndarray]

    def __call__(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        """A complex transmission on the networks' grid."""
        kind = rng.random() if self.pictures else rng.uniform(0.7, 1)
        if kind < 0.58:
            absorbing, delaying = self._picture(shape, rng), self._picture(shape, rng)
        elif kind < 0.7:  # stained tissue delays light where it absorbs
            absorbing = self._picture(shape, rng)
            delaying = 1 - absorbing + rng.uniform(0, 0.3) * self._picture(shape, rng)
        elif kind < 0.82:
            cells = specimens.tissue(shape, rng.uniform(0.3, 1.3), rng, rng.uniform(0.3, 3))
            absorbing, delaying = np.abs(cells) ** rng.uniform(1, 6), np.angle(cells)
        elif kind < 0.88:
            bars = specimens.bars((2 * shape[0], 2 * shape[1]), 1.0, rng, rng.uniform(2.3, 6)).real
            top, left = (rng.integers(side // 3, 2 * side // 3) for side in shape)
            absorbing = unit_range(bars[top : top + shape[0], left : left + shape[1]] ** 2)
            delaying = (1 - absorbing) * rng.integers(2)
        else:
            absorbing = _shapes(shape, rng)
            delaying = _shapes(shape, rng) if rng.random() < 0.4 else 1 - absorbing
        depth = rng.uniform(0.7, 0.98) if rng.random() < 0.8 else rng.uniform(0, 0.7)
        radians = rng.choice([rng.uniform(0.6, 1.4), rng.uniform(0, 0.6), rng.uniform(1.4, 5)], p=[0.72, 0.13, 0.15])
        if radians > 1.4:  # thick samples are smooth, or they would scatter beyond any LED
            delaying = ndimage.gaussian_filter(delaying, radians / 2)
        return specimens.transmission(1 - depth + depth * absorbing, radians * delaying)

    def _picture(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        picture = np.rot90(self.pictures[rng.integers(len(self.pictures))], int(rng.integers(4))) / np.float32(255)
        step = np.exp(rng.uniform(np.log(0.4), np.log(1.2)))
        start = rng.random(2) * np.maximum(np.subtract(picture.shape, step * np.array(shape)), 0)
        return ndimage.affine_transform(picture, [step, step], start, shape, order=2, mode="mirror").clip(0, 1)


def _shapes(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """Ellipses and rectangles of many sizes on a clear ground."""
    image, (y, x) = np.ones(shape, np.float32), np.ogrid[: shape[0], : shape[1]]
    for _ in range(rng.integers(8, 60)):
        sides = np.exp(rng.uniform(np.log(2), np.log(25)) + rng.normal(0, 0.4, 2))
        row, column, reach = rng.integers(shape[0]), rng.integers(shape[1]), int(1.5 * sides.max()) + 2
        rows, columns = slice(max(row - reach, 0), row + reach), slice(max(column - reach, 0), column + reach)
        turned = (x[:, columns] - column + 1j * (y[rows] - row)) * np.exp(2j * np.pi * rng.random())
        across = np.stack([turned.real / sides[0], turned.imag / sides[1]])
        radius = np.linalg.norm(across, np.inf if rng.random() < 0.4 else 2, axis=0)
        image[rows, columns] += np.clip((1 - radius) * sides.min() + 0.5, 0, 1) * (rng.random() - image[rows, columns])
    return image.clip(0, 1)

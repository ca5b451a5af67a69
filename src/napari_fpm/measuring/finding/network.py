"""Outlines by the network, at the scale at which it sees the cells best."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_fpm.measuring.finding.sinks import enlarged, labels_of
from napari_fpm.networks.finder import CELL_PX, NM_PER_RAD, Maps, maps_of, trained_finder

LEAST_SIDE_PX = 24  # of a picture that is still worth searching for large cells
# Where it takes a second or so, cells are shown larger and in up to four ways, and the answers are averaged.
QUICK_PIXELS, CLOSE_CELL_PX = 2**21, 32.0
FLIPS = (), (-2, -1), (-1,), (-2,)
LEAST_CELL_PX, MOST_ENLARGEMENT = 18.0, 3  # elsewhere only smaller cells are enlarged, since that costs time
# A swell of the glass has neither mean over its pixels. A cell in a tight colony has the first, and a small one the
# second. Read from simulations, and from two real fields before they were trained on.
SURELY_INSIDE, SURELY_SHAPED = 0.9, 0.55


@dataclass(frozen=True)
class NetworkFinder:
    """Signals are (2, y, x): optical path in nm, and absorbance. NaN is unknown."""

    smallest: ClassVar[float] = 0.05  # it has learned to pass over debris, and a section cuts slivers from nuclei

    diameter_px: float
    plane_pixels: int

    @staticmethod
    def typical_diameter_px(samples: list[np.ndarray]) -> float:
        """Each sample is shown at every octave. The pixels of cells that the network is sure of vote on their size."""
        sizes, votes = [], []
        for signals in samples:
            for step in 2 ** np.arange(max(1, 1 + np.log2(max(signals.shape[1:]) / LEAST_SIDE_PX)) // 1):
                maps = _maps(signals, step)
                diameter = maps.log_diameter.exp()
                suited = (-((diameter / CELL_PX).log() / 0.8).square()).exp()
                # A cell's votes add up to the root of its size, or the tissue between lumens would outvote the nuclei.
                vote = maps.inside.sigmoid() * maps.sure.sigmoid() ** 2 * suited * step**0.5 / diameter**1.5
                sizes.append(diameter[maps.inside > 0].numpy() * step)
                votes.append(vote[maps.inside > 0].numpy())
        size, vote = np.concatenate(sizes), np.concatenate(votes)
        return float(np.quantile(size, 0.5, weights=vote, method="inverted_cdf")) if vote.any() else CELL_PX

    def __call__(self, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        step, looks = self._view()
        maps = _maps(signals, step, looks)
        labels = labels_of(maps.inside[0].numpy() > 0, maps.offset[0].numpy(), maps.log_diameter[0].numpy())
        areas = np.bincount(labels.ravel()).clip(1)
        within, sure = (
            np.bincount(labels.ravel(), part.sigmoid().ravel()) / areas for part in (maps.inside, maps.sure)
        )
        inside = _resized(maps.inside, signals.shape[1:])[0].numpy() > 0
        return enlarged(labels, inside & np.isfinite(signals).all(0)), (within > SURELY_INSIDE) | (sure > SURELY_SHAPED)

    def _view(self) -> tuple[float, int]:
        """The width of the network's pixels in the signals', and how many ways it looks at them."""
        step = max(self.diameter_px / CLOSE_CELL_PX, 1 / MOST_ENLARGEMENT)
        if looks := int(QUICK_PIXELS * step**2 / self.plane_pixels):
            return step, looks
        return max(self.diameter_px / min(max(self.diameter_px, LEAST_CELL_PX), CELL_PX), 1 / MOST_ENLARGEMENT), 1


@torch.no_grad()
def _maps(signals: np.ndarray, step: float, looks: int = 1) -> Maps:
    """On pixels that are `step` of the signals' wide."""
    shape = tuple(max(round(side / step), 1) for side in signals.shape[1:])
    known = np.isfinite(signals).all(0)
    pictures = _resized(torch.from_numpy(np.where(known, [*signals, known], 0)).float(), shape)[:, None]
    answers = []
    for axes in FLIPS[:looks]:
        path_nm, absorbance, share = pictures.flip(axes)
        answers.append(maps_of(trained_finder(), path_nm / NM_PER_RAD, absorbance, (share > 0.5).float()).flipped(axes))
    maps = Maps(*(torch.stack(parts).mean(0) for parts in zip(*answers, strict=True)))
    return maps._replace(inside=torch.where(pictures[2] > 0.5, maps.inside, -1))


def _resized(pictures: Tensor, shape: tuple[int, ...]) -> Tensor:
    if pictures.shape[1:] == shape:
        return pictures
    return functional.interpolate(pictures[None], shape, mode="bilinear", antialias=shape[0] < pictures.shape[1])[0]

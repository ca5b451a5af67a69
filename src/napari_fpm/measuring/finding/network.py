"""Outlines by the network, at the scale at which it sees the cells best."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_fpm.measuring.finding.sinks import enlarged, labels_of
from napari_fpm.networks.finder import CELL_PX, NM_PER_RAD, Maps, maps_of, trained_finder

LEAST_CELL_PX = 18.0  # smaller cells are enlarged to this, which costs time
LEAST_SIDE_PX = 24  # of a picture that is still worth searching for large cells
# Where it takes a second or so, a picture is enlarged more and shown in up to four ways, and the answers are averaged.
QUICK_PIXELS = 2**21
FLIPS = (), (-2, -1), (-1,), (-2,)
LEAST_SURE = 0.35  # over a cell's pixels; under it are mostly swells of the glass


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
                vote = maps.inside.sigmoid() * maps.sure.sigmoid() ** 2 * suited * step / diameter
                sizes.append(diameter[maps.inside > 0].numpy() * step)
                votes.append(vote[maps.inside > 0].numpy())
        size, vote = np.concatenate(sizes), np.concatenate(votes)
        return float(np.quantile(size, 0.5, weights=vote, method="inverted_cdf")) if vote.any() else CELL_PX

    def __call__(self, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        step = max(self.diameter_px / CELL_PX, 1 / 3)
        looks = int(QUICK_PIXELS * step**2 / self.plane_pixels)
        if not looks and step < 1:
            step = max(min(self.diameter_px / LEAST_CELL_PX, 1), step)
        maps = _maps(signals, step, max(looks, 1))
        labels = labels_of(maps.inside[0].numpy() > 0, maps.offset[0].numpy(), maps.log_diameter[0].numpy())
        sure = (maps.inside.sigmoid() * maps.sure.sigmoid()).numpy().ravel()
        accepted = np.bincount(labels.ravel(), sure) >= LEAST_SURE * np.bincount(labels.ravel())
        inside = _resized(maps.inside, signals.shape[1:])[0].numpy() > 0
        return enlarged(labels, inside & np.isfinite(signals).all(0)), accepted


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

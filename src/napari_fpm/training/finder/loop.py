"""The finder's loss, and the loop that lowers it while other processes draw."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from napari_fpm.networks.finder import CELL_PX, Maps, maps_of
from napari_fpm.training.cells.mixture import any_specimen
from napari_fpm.training.cells.real import RealCells
from napari_fpm.training.examples import Examples, Pool, joined
from napari_fpm.training.finder.views import Views, as_tensors, views_of
from napari_fpm.training.optimizer import Optimizer

DRAWN_TOGETHER = 4


def losses(maps: Maps, views: Views) -> Tensor:
    """Of the four maps. A picture with few cells counts as much as a crowded one."""
    inside, diameter = views.labels > 0, views.diameter
    numbers = views.labels[:, None].float()
    highest = functional.max_pool2d(numbers, 5, 1, 2)
    lowest = -functional.max_pool2d(-torch.where(numbers > 0, numbers, torch.inf), 5, 1, 2)
    contact = torch.where(highest > lowest, 3.0, 1.0)[:, 0]  # where cells touch, a pixel carries the most mass
    small = (CELL_PX / diameter).clamp(0.3, 2)
    share = torch.where(inside, small, 0)
    share = share / (share.sum((1, 2), True) + 1500)
    suited = (-((diameter / CELL_PX).log() / 1.3).square()).exp().clamp(min=0.1)
    pointer = views.offset / (views.offset.norm(dim=1, keepdim=True) + 1e-6).sqrt()
    astray = ((maps.pointer - pointer).square().sum(1) / diameter + 1e-4).sqrt()
    missized = (maps.log_diameter - diameter.log()).abs()
    right = ((maps.offset - views.offset).norm(dim=1) < 0.15 * diameter + 0.5) & (missized < 0.3)
    wrong_side = functional.binary_cross_entropy_with_logits(maps.inside, inside.float(), reduction="none")
    misjudged = functional.binary_cross_entropy_with_logits(maps.sure, right.float(), reduction="none")
    terms = [
        2 * wrong_side * views.known / (views.known.sum((1, 2), True) + 5000),
        3 * astray * share * contact * suited,
        0.7 * missized * share,
        0.2 * misjudged * share,
    ]
    return torch.stack([term.sum((1, 2)).mean() for term in terms])


@dataclass
class _Drawings(IterableDataset):
    real: RealCells | None
    seed: int

    def __iter__(self) -> Iterator[Examples]:
        worker = get_worker_info()
        rng = np.random.default_rng([self.seed, worker.id if worker else 0])
        while True:
            yield joined([as_tensors(any_specimen(rng, self.real)) for _ in range(DRAWN_TOGETHER)])


def train(
    network: nn.Module, real: RealCells | None, minutes: float, rate: float, batch: int, workers: int, seed: int
) -> Iterator[Tensor]:
    """Change the network in place, and yield each step's losses. Each step takes a few new drawings."""
    device, rng = next(network.parameters()).device, np.random.default_rng(seed)
    optimizer, generator = Optimizer(network), torch.Generator(device).manual_seed(seed)
    pool, started = Pool(100 * batch, device), time.monotonic()
    drawings = DataLoader(
        _Drawings(real, seed), batch_size=None, num_workers=workers, prefetch_factor=8 if workers else None
    )
    for step, drawn in enumerate(drawings):
        if (done := (time.monotonic() - started) / 60 / minutes) >= 1:
            return
        pool.add(drawn)
        views = views_of(pool.draw(batch, rng), generator)
        terms = losses(maps_of(network, views.phase, views.absorbance, views.known), views)
        optimizer.descend(terms.sum(), rate, step, done)
        yield terms.detach()

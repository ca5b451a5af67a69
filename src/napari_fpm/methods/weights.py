"""How much each frame should count, judged from how well it is fitted."""

from dataclasses import replace

import torch
from torch import Tensor

from napari_fpm.methods.base import Estimate, Tiles

PEERS = 11  # frames of similar brightness that a frame is compared with
TOLERATED = 2.5  # times its peers' squared error, before a frame is weighted down
MOST_WHEN_DOUBTED = 0.2
OUTLYING_PIXEL = 3.0  # times the frame's RMS error


def reweighted(tiles: Tiles, estimate: Estimate, by_noise: bool = True) -> Estimate:
    """Weight down frames that fit much worse than their peers: on the pupil's edge, stray-lit, or misplaced."""
    error, power = mean_squared_error(tiles, estimate), tiles.statistics.power
    weight = trusted_weight(tiles)
    # Among sparse frames no other stands in for one that is weighted down, so it would fit ever worse.
    if not tiles.sparse:
        usual = _median_of_peers(error, power)
        lonely = (power / _median_of_peers(power, power).clamp(min=1e-20)).clamp(min=1).sqrt()
        weight = weight * (TOLERATED * lonely * usual / error).clamp(max=1) ** 1.5
        if by_noise:  # on real data, bright frames carry the larger errors
            weight = weight * (usual.median(1, keepdim=True).values / usual).clamp(max=1).sqrt()
    return replace(estimate, levels=replace(estimate.levels, weight=weight, limit=OUTLYING_PIXEL * error.sqrt()))


def trusted_weight(tiles: Tiles) -> Tensor:
    """A frame on the edge has great leverage on slow phase, and is never modelled quite well enough to deserve it."""
    return tiles.levels.weight * torch.where(tiles.trust < 1, MOST_WHEN_DOUBTED, 1)


def mean_squared_error(tiles: Tiles, estimate: Estimate) -> Tensor:
    """(tile, frame), never zero."""
    return estimate.squared_error / tiles.statistics.pixels + 1e-12


def _median_of_peers(values: Tensor, brightness: Tensor) -> Tensor:
    order = brightness.argsort(dim=1, stable=True)
    count = values.shape[1]
    peers = min(PEERS, count)
    medians = values.gather(1, order).unfold(1, peers, 1).median(2).values
    window = (torch.arange(count, device=values.device) - peers // 2).clamp(0, count - peers)
    return torch.empty_like(values).scatter(1, order, medians[:, window])

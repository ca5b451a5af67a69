"""The cell finder's network: for each pixel, whether it lies in a cell, where that cell's centre is, and its size.

Pixels that point to one centre make one cell, as in Cellpose (Stringer et al., Nature Methods 18, 100, 2021). Here
they point straight at it, and the network is shown physical units, so that no picture has to be normalised.
"""

from functools import cache, partial
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from napari_fpm.networks.loading import half_precision, seeded
from napari_fpm.networks.unet import UNet
from napari_fpm.networks.weight_files import SHIPPED, Size

WEIGHTS = SHIPPED / "finder.safetensors"
SIZE = Size(widths=(32, 64, 96, 128), depths=(1, 1, 2, 3))
STRIDE = 16
CELL_PX = 26.0  # the diameter that it outlines best
NM_PER_RAD = 530 / (2 * torch.pi)  # its phase is that of green light


class Maps(NamedTuple):
    """Each is (picture, y, x), with (y, x) as a second axis for `pointer`."""

    inside: Tensor  # logit
    pointer: Tensor  # the offset to the centre over the root of its length, which makes a centre a sharp sink
    log_diameter: Tensor  # in pixels
    sure: Tensor  # logit of the pointer and the diameter being right

    @property
    def offset(self) -> Tensor:
        return self.pointer * torch.hypot(*self.pointer.split(1, 1))

    def flipped(self, axes: tuple[int, ...]) -> "Maps":
        """Along y (-2), x (-1) or both."""
        turn = self.pointer.new_tensor([-1 if axis in axes else 1 for axis in (-2, -1)])[:, None, None]
        return Maps(*(part.flip(axes) for part in self._replace(pointer=self.pointer * turn)))


def new_finder(seed: int = 0) -> nn.Module:
    return seeded(partial(UNet, SIZE, 5, 5), seed)


@cache
def trained_finder() -> nn.Module:
    network = new_finder()
    network.load_state_dict(load_file(WEIGHTS))
    return network.eval().requires_grad_(False)


def maps_of(network: nn.Module, phase: Tensor, absorbance: Tensor, known: Tensor) -> Maps:
    """From (picture, y, x) of any size. Thin margins and dense colonies both matter, so each signal comes twice."""
    height, width = phase.shape[1:]
    signals = [(phase / 0.1).asinh() / 2, phase.clamp(-6, 24) / 2, (absorbance / 0.05).asinh() / 2, 2 * absorbance]
    features = torch.stack([*signals, torch.ones_like(phase)], -1) * known[..., None]
    features = functional.pad(features, (0, 0, 0, -width % STRIDE, 0, -height % STRIDE)).movedim(-1, 1)
    with half_precision(phase.device):
        found = network(features)[..., :height, :width]
    return Maps(4 * found[:, 0], 3 * found[:, 1:3], found[:, 3] + 3, 2 * found[:, 4])

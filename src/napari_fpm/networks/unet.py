"""The U-Net of all three networks, and cDIP's: correction = U-Net(features of an estimate, frames).

Ronneberger, Fischer and Brox, MICCAI 2015, with residual blocks and pixel shuffles. methods/cdip.py names cDIP's paper.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_fpm.networks.slots import sparse_rings
from napari_fpm.networks.view import CORRECTIONS, FEATURES
from napari_fpm.networks.weight_files import Size


class Block(nn.Module):
    """Two convolutions around a shortcut. Without normalisation, a tile's result is its own, whatever its batch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(functional.silu(self.first(x)))


class UNet(nn.Module):
    def __init__(self, size: Size, inputs: int, outputs: int, with_frames: bool = False) -> None:
        super().__init__()
        widths, pairs = size.widths, list(pairwise(size.widths))

        def blocks(level: int) -> nn.Sequential:
            return nn.Sequential(*(Block(widths[level]) for _ in range(size.depths[level])))

        self.field = nn.Conv2d(inputs, widths[0], 4, 2, 1)
        self.frames = nn.Conv2d(len(sparse_rings()), widths[1], 3, padding=1) if with_frames else None
        self.encoders, self.decoders = (nn.ModuleList(map(blocks, range(len(pairs)))) for _ in range(2))
        self.downs = nn.ModuleList(nn.Conv2d(narrow, wide, 2, 2) for narrow, wide in pairs)
        self.bottom = blocks(-1)
        self.ups = nn.ModuleList(_doubling(wide, narrow, 1) for narrow, wide in pairs)
        self.head = _doubling(widths[0], outputs, 3)
        for parameter in self.head.parameters():  # so that an untrained network changes nothing
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, slots: Tensor | None = None) -> Tensor:
        features = features.contiguous(memory_format=torch.channels_last)
        x, skips = self.field(features), []
        for level, (encoder, down) in enumerate(zip(self.encoders, self.downs, strict=True)):
            if level == 1 and self.frames and slots is not None:
                x = x + self.frames(slots.contiguous(memory_format=torch.channels_last))
            skips.append(encoder(x))
            x = down(skips[-1])
        x = self.bottom(self.enriched(x, features))
        for up, decoder in zip(reversed(self.ups), reversed(self.decoders), strict=True):
            x = decoder(skips.pop() + up(x))
        return self.head(x).float()

    def enriched(self, coarsest: Tensor, features: Tensor) -> Tensor:
        return coarsest


class Corrector(UNet):
    """Corrections span orders of magnitude, so one more channel sets their size. It starts small."""

    def __init__(self, size: Size, with_frames: bool = True) -> None:
        super().__init__(size, FEATURES, CORRECTIONS + 1, with_frames)
        nn.init.constant_(self.get_parameter("head.0.bias")[4 * CORRECTIONS :], -10)

    def forward(self, features: Tensor, slots: Tensor | None = None) -> Tensor:
        corrections, gain = super().forward(features, slots).split(CORRECTIONS, 1)
        return corrections * (2 * (0.3 * gain).sigmoid())


def _doubling(wide: int, narrow: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(wide, 4 * narrow, kernel, padding=kernel // 2), nn.PixelShuffle(2))

"""cDIP's network."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_fpm.learning.canvas import CORRECTIONS, FIELD_FEATURES, sparse_rings

WIDTHS = 24, 48, 64, 96  # at a half, a quarter, an eighth and a sixteenth of the canvas


class Block(nn.Module):
    """Two convolutions around a shortcut. Without normalisation, a tile's result is its own, whatever its batch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(functional.silu(self.first(x)))


def head(width: int) -> nn.Sequential:
    """To a correction at twice the size. It starts at zero, so an untrained network changes nothing."""
    last = nn.Conv2d(width, 4 * CORRECTIONS, 3, padding=1)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(last, nn.PixelShuffle(2))


def doubling(wide: int, narrow: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(wide, 4 * narrow, 1), nn.PixelShuffle(2))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        pairs = list(pairwise(WIDTHS))
        self.field = nn.Conv2d(FIELD_FEATURES, WIDTHS[0], 4, 2, 1)
        self.frames = nn.Conv2d(len(sparse_rings()), WIDTHS[1], 3, padding=1)
        self.encoders = nn.ModuleList(Block(width) for width in WIDTHS[:-1])
        self.downs = nn.ModuleList(nn.Conv2d(narrow, wide, 2, 2) for narrow, wide in pairs)
        self.bottom = nn.Sequential(Block(WIDTHS[-1]), Block(WIDTHS[-1]))
        self.ups = nn.ModuleList(doubling(wide, narrow) for narrow, wide in pairs)
        self.decoders = nn.ModuleList(Block(width) for width in WIDTHS[:-1])
        self.head = head(WIDTHS[0])

    def forward(self, features: Tensor, slots: Tensor) -> Tensor:
        x, skips = self.field(features.contiguous(memory_format=torch.channels_last)), []
        for level, (encoder, down) in enumerate(zip(self.encoders, self.downs, strict=True)):
            if level == 1:
                x = x + self.frames(slots.contiguous(memory_format=torch.channels_last))
            skips.append(encoder(x))
            x = down(skips[-1])
        x = self.bottom(x)
        for up, decoder in zip(reversed(self.ups), reversed(self.decoders), strict=True):
            x = decoder(skips.pop() + up(x))
        return self.head(x).float()

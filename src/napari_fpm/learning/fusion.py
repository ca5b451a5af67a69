"""DMFTN's network: the base layers of three image classifiers, fused, and a decoder of pixel shuffles."""

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from types import ModuleType

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_fpm.learning.canvas import FIELD_FEATURES
from napari_fpm.learning.unet import Block, doubling, head

BRANCHES = {"resnet": "resnet50.a1_in1k", "xception": "xception41.tf_in1k", "densenet": "densenet121.ra_in1k"}
WIDTHS = 32, 48, 64, 96


@cache
def _timm() -> ModuleType:
    """timm loads triton, whose LLVM crashes beside the one in Mesa's OpenGL unless it binds to its own symbols."""
    if hasattr(os, "RTLD_DEEPBIND") and find_spec("triton"):
        flags = sys.getdlopenflags()
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
        try:
            import_module("triton")
        finally:
            sys.setdlopenflags(flags)
    return import_module("timm")


def _branch(name: str, pretrained: bool = False) -> nn.Module:
    return _timm().create_model(BRANCHES[name], pretrained=pretrained, features_only=True, out_indices=(2,))


class FusionNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleDict({name: _branch(name) for name in BRANCHES})
        fused = sum(branch.feature_info.channels()[0] for branch in self.branches.values())  # type: ignore
        pairs = list(pairwise(WIDTHS))
        self.fuse = nn.Conv2d(fused, WIDTHS[-1], 1)
        nn.init.zeros_(self.fuse.weight)  # or the classifiers' large features would drown the skips at first
        # The classifiers throw fine detail away, so a light encoder carries it to the decoder.
        self.field = nn.Conv2d(FIELD_FEATURES, WIDTHS[0], 4, 2, 1)
        self.encoders = nn.ModuleList(Block(width) for width in WIDTHS[:-1])
        self.downs = nn.ModuleList(nn.Conv2d(narrow, wide, 2, 2) for narrow, wide in pairs)
        self.bottom = Block(WIDTHS[-1])
        self.ups = nn.ModuleList(doubling(wide, narrow) for narrow, wide in pairs)
        self.decoders = nn.ModuleList(Block(width) for width in WIDTHS[:-1])
        self.head = head(WIDTHS[0])

    def load_imagenet(self) -> list[str]:
        """Start each branch from its ImageNet weights, and return the names of those that the hub served."""
        loaded = []
        for name, branch in self.branches.items():
            try:
                branch.load_state_dict(_branch(name, pretrained=True).state_dict())
            except OSError:
                continue
            loaded.append(name)
        return loaded

    def forward(self, features: Tensor) -> Tensor:
        features = features.contiguous(memory_format=torch.channels_last)
        picture = functional.avg_pool2d(features[:, :3], 2)
        fused = self.fuse(torch.cat([branch(picture)[0] for branch in self.branches.values()], 1))
        x, skips = self.field(features), []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encoder(x))
            x = down(skips[-1])
        x = self.bottom(x + 0.1 * fused)
        for up, decoder in zip(reversed(self.ups), reversed(self.decoders), strict=True):
            x = decoder(skips.pop() + up(x))
        return self.head(x).float()

"""DMFTN's network: the base layers of three image classifiers, fused, and a decoder of pixel shuffles.

    correction = decoder( encoder(x) + conv₁ₓ₁[ResNet50(x), Xception(x), DenseNet121(x)] )

From "Deep Multi-Feature Transfer Network for Fourier Ptychographic Microscopy Imaging Reconstruction".
"""

import threading

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_fpm.networks.imports import safely_imported
from napari_fpm.networks.unet import Corrector
from napari_fpm.networks.weight_files import Size

BRANCHES = {"resnet": "resnet50.a1_in1k", "xception": "xception41.tf_in1k", "densenet": "densenet121.ra_in1k"}
_ONE_AT_A_TIME = threading.Lock()  # timm's Xception keeps its features on the module, which tiles share


def _branch(name: str, pretrained: bool = False) -> nn.Module:
    return safely_imported("timm").create_model(BRANCHES[name], pretrained, features_only=True, out_indices=(2,))


class FusionNet(Corrector):
    """The classifiers throw fine detail away, so their fused features join a U-Net that carries it past them."""

    def __init__(self, size: Size) -> None:
        super().__init__(size, with_frames=False)
        self.branches = nn.ModuleDict({name: _branch(name) for name in BRANCHES})
        fused = sum(branch.feature_info.channels()[0] for branch in self.branches.values())  # type: ignore
        self.fuse = nn.Conv2d(fused, size.widths[-1], 1)
        nn.init.zeros_(self.fuse.weight)  # or the classifiers' large features would drown the skips at first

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

    def enriched(self, coarsest: Tensor, features: Tensor) -> Tensor:
        picture = functional.avg_pool2d(features[:, :3], 2).contiguous(memory_format=torch.channels_last)
        with _ONE_AT_A_TIME:
            found = [branch(picture)[0] for branch in self.branches.values()]
        return coarsest + 0.1 * self.fuse(torch.cat(found, 1))

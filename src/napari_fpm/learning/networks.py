"""Making, loading and saving the networks."""

import threading
from functools import lru_cache
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from napari_fpm.errors import FpmError
from napari_fpm.learning.fusion import FusionNet
from napari_fpm.learning.unet import UNet
from napari_fpm.learning.weight_files import CARD_KEY, Card, Family, read_card, weights_path
from napari_fpm.mosaic.files import atomically

_SEEDING = threading.Lock()


def new_network(family: Family, seed: int = 0) -> nn.Module:
    with _SEEDING, torch.random.fork_rng([]):  # other plugins share torch's generator
        torch.default_generator.manual_seed(seed)
        network = UNet() if family == "cdip" else FusionNet()
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def load_network(family: Family, path: Path) -> nn.Module:
    read_card(path, family)
    network = new_network(family)
    try:
        network.load_state_dict(
            {name: value for name, value in load_file(path).items() if not name.startswith("adam.")}
        )
    except RuntimeError:
        raise FpmError(f"The weights in {path.name} do not fit the {family} network. Train them again.") from None
    return network


def trained_network(family: Family, chosen: Path | None, device: torch.device) -> nn.Module:
    """Shared between tiles, so not to be changed."""
    path = weights_path(family, chosen)
    return _cached(family, path, path.stat().st_mtime_ns, device)


@lru_cache(maxsize=2)
def _cached(family: Family, path: Path, _modified: int, device: torch.device) -> nn.Module:
    return load_network(family, path).to(device).eval().requires_grad_(False)


def save_tensors(path: Path, tensors: dict[str, Tensor], card: Card, **metadata: str) -> None:
    plain = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    with atomically(path, durable=True) as file:
        file.write(save(plain, {CARD_KEY: card.model_dump_json(), **metadata}))


def applied(network: nn.Module, *inputs: Tensor) -> Tensor:
    """Run in bfloat16 where the hardware has it, which halves the time; emulated, it would be far slower."""
    device = next(network.parameters()).device
    native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    with torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, native and device.type != "mps"):
        return network(*(tensor.to(device) for tensor in inputs)).to(inputs[0].device)

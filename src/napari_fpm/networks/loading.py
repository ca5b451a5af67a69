"""Making, loading and saving the networks."""

import re
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from napari_fpm.core.errors import FpmError
from napari_fpm.core.files import atomically
from napari_fpm.networks.dmftn import FusionNet
from napari_fpm.networks.unet import Corrector
from napari_fpm.networks.view import FEATURES, View
from napari_fpm.networks.weight_files import CARD_KEY, Card, Family, Size, read_card, weights_path

_SEEDING = threading.Lock()


def new_network(family: Family, size: Size, seed: int = 0) -> nn.Module:
    return seeded(partial(Corrector if family == "cdip" else FusionNet, size), seed)


def seeded(make: Callable[[], nn.Module], seed: int = 0) -> nn.Module:
    with _SEEDING, torch.random.fork_rng([]):  # other plugins share torch's generator
        torch.default_generator.manual_seed(seed)
        network = make()
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def load_network(family: Family, path: Path) -> nn.Module:
    card = read_card(path, family)
    network = new_network(family, card.size)
    tensors = {name: value for name, value in load_file(path).items() if not name.startswith("adam.")}
    try:
        network.load_state_dict(_from_format_1(tensors) if card.format_version == 1 else tensors)
    except (KeyError, RuntimeError):
        raise FpmError(f"The weights in {path.name} do not fit the {family} network. Train them again.") from None
    return network


def _from_format_1(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Its lone blocks become sequences of one, it ignores the features that it never saw, and its gain is 1."""
    lone = r"^(bottom|(?:en|de)coders\.\d)\.(?=first|second)"
    tensors = {re.sub(lone, r"\1.0.", name): value for name, value in tensors.items()}
    added = {"field.weight": (0, 0, 0, 0, 0, FEATURES - 5), "head.0.weight": (0,) * 7 + (4,), "head.0.bias": (0, 4)}
    return tensors | {name: nn.functional.pad(tensors[name], zeros) for name, zeros in added.items()}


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


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it, which halves the time; emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    allowed = (
        device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )  # the user may have capped it
    return allowed and torch.cpu._is_avx512_bf16_supported()


def half_precision(device: torch.device) -> torch.autocast:
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, has_bfloat16(device))


def applied(network: nn.Module, view: View) -> Tensor:
    inputs = view.inputs()
    with half_precision(view.field.device):
        return network(*inputs)

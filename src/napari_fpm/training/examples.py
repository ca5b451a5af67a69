"""Examples to learn from: square crops of a view and its target, and the pool from which batches are drawn."""

from dataclasses import fields

import numpy as np
import torch
from torch import Tensor

from napari_fpm.networks.slots import SLOT_STRIDE, mirrored_slots
from napari_fpm.networks.view import View

CROP_PX = 144
Examples = dict[str, Tensor]  # the parts of a View, and "target"; examples along the first axis


def cropped(view: View, target: Tensor, rng: np.random.Generator) -> Examples:
    """Random crops, which cover about half of each tile."""
    whole = {part.name: getattr(view, part.name) for part in fields(view)} | {"target": target}
    shape = np.array(target.shape[1:])
    starts = rng.integers(
        (shape - CROP_PX) // SLOT_STRIDE + 1, size=(max(1, round(0.5 * shape.prod() / CROP_PX**2)), 2)
    )

    def cut(name: str, top: int, left: int) -> Tensor:
        part, step = whole[name], 1 if name == "slots" else SLOT_STRIDE
        side = step * CROP_PX // SLOT_STRIDE
        return part if part.ndim == 1 else part.narrow(-2, top * step, side).narrow(-1, left * step, side)

    return joined([{name: cut(name, *start) for name in whole} for start in starts.tolist()])


def joined(parts: list[Examples]) -> Examples:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def flipped(examples: Examples, axis: int) -> Examples:
    """Along x (-1) or y (-2). The LEDs flip with the picture."""
    turned = {name: part if part.ndim == 1 else part.flip(axis) for name, part in examples.items()}
    return turned | {"slots": turned["slots"][:, mirrored_slots(axis)]} if turned["slots"].shape[1] else turned


class Pool:
    """Holds the latest examples."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.capacity, self.device, self.added = capacity, device, 0
        self._kept: Examples = {}

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, examples: Examples) -> None:
        count = min(len(next(iter(examples.values()))), self.capacity)
        places = (self.added + torch.arange(count, device=self.device)) % self.capacity
        for name, part in examples.items():
            if name not in self._kept:
                self._kept[name] = part.new_empty(self.capacity, *part.shape[1:], device=self.device)
            self._kept[name][places] = part[:count].to(self.device)
        self.added += count

    def draw(self, count: int, rng: np.random.Generator) -> Examples:
        places = torch.as_tensor(rng.integers(len(self), size=count), device=self.device)
        return {name: part[places] for name, part in self._kept.items()}

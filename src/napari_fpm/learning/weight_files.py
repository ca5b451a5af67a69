"""Weights as safetensors, with a card that says what they were trained for. Reading a card does not import torch."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from napari_fpm.errors import FpmError
from napari_fpm.optics.coverage import coverage
from napari_fpm.optics.setup import Model, Pair, Setup

Family = Literal["cdip", "dmftn"]
SHIPPED = Path(__file__).parent.parent / "weights"
CARD_KEY = "napari_fpm"


class Card(Model):
    format_version: Literal[1] = 1
    family: Family
    reach: Pair  # range of the steepest illumination NA over the objective's
    overlap: Pair
    steps: int
    minutes: float
    pictures: int
    imagenet_branches: tuple[str, ...] = ()

    def mismatch(self, setup: Setup) -> str | None:
        """How the setup lies outside what the weights have seen, if it does."""
        figures = coverage(setup)
        reach = figures.synthetic_na / setup.microscope.objective_na - 1
        if not self.reach[0] <= reach <= self.reach[1]:
            return f"LEDs out to {self.reach[0]:.1f} to {self.reach[1]:.1f} pupil radii, and these reach {reach:.1f}"
        if not self.overlap[0] <= figures.overlap <= self.overlap[1]:
            return f"an overlap of {self.overlap[0]:.0%} to {self.overlap[1]:.0%}, and this is {figures.overlap:.0%}"
        if setup.multiplexed:
            return "one LED to a frame, and these frames have several"
        return None


def weights_path(family: Family, chosen: Path | None) -> Path:
    return Path(chosen) if chosen else SHIPPED / f"{family}.safetensors"


def read_card(path: Path, family: Family) -> Card:
    try:
        with safe_open(path, "numpy") as file:
            card = Card.model_validate_json((file.metadata() or {})[CARD_KEY])
    except FileNotFoundError:
        raise FpmError(
            f"The weights {path} do not exist. Check the name, or leave it out for the shipped ones."
        ) from None
    except ValidationError:
        raise FpmError(
            f"{path.name} holds weights in a form that this version cannot read. Upgrade napari-fpm."
        ) from None
    except (OSError, SafetensorError, KeyError):
        raise FpmError(f"{path.name} is not a weights file. Give a .safetensors that napari-fpm train wrote.") from None
    if card.family != family:
        raise FpmError(f"{path.name} holds {card.family} weights, and this method needs {family}'s. Choose others.")
    return card


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()

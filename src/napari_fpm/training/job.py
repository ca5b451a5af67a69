"""What to train and how, and what training reports. Does not import torch."""

from dataclasses import dataclass
from pathlib import Path

from napari_fpm.core.errors import FpmError, refuse_existing
from napari_fpm.model.setup import Setup
from napari_fpm.model.stack import Stack
from napari_fpm.networks.weight_files import Family, read_card, weights_path
from napari_fpm.progress import Event


@dataclass(frozen=True, eq=False)
class TrainingJob:
    family: Family
    output: Path
    setup: Setup | None = None  # the one board to train for; any board if None
    pictures: Path | None = None  # a folder; generated samples alone if None
    real_stacks: tuple[Stack, ...] = ()  # DMFTN only: mixed in, with their iterative reconstructions as targets
    from_scratch: bool = False
    start_from: Path | None = None  # weights to fine-tune; the shipped ones if None
    minutes: float = 10.0
    steps: int | None = None  # instead of minutes
    seed: int = 0
    threads: int | None = None
    device: str = "auto"
    overwrite: bool = False
    rate: float | None = None  # the highest learning rate; a gentle one when fine-tuning if None
    cell_maps: tuple[Path, ...] = ()  # .npz files of real cells' `pg_per_um2` and `labels`

    @property
    def checkpoint(self) -> Path:
        return self.output.with_name(self.output.name + ".partial")

    def check(self) -> None:
        if self.family not in ("cdip", "dmftn"):
            raise FpmError(f"There is no network '{self.family}'. Choose cdip or dmftn.")
        if self.output.suffix != ".safetensors":
            raise FpmError(f"End the name {self.output.name} in .safetensors.")
        refuse_existing(self.output, self.overwrite)
        if not (self.minutes > 0 and (self.steps is None or self.steps > 0)):
            raise FpmError("Train for a positive number of minutes or steps.")
        if self.rate is not None and not 0 < self.rate <= 0.01:
            raise FpmError("Give a learning rate above 0 and at most 0.01, or none.")
        if self.pictures and not self.pictures.is_dir():
            raise FpmError(f"{self.pictures} is not a folder. Give a folder of pictures, or none at all.")
        if self.real_stacks and self.family != "dmftn":
            raise FpmError("Only dmftn learns from real stacks; cdip-lo fits itself to each stack as it runs.")
        if self.from_scratch and self.start_from:
            raise FpmError("Start either from scratch or from a weights file, not both.")
        if not self.from_scratch:
            start = weights_path(self.family, self.start_from)
            read_card(start, self.family)
            if self.output.exists() and self.output.samefile(start):
                raise FpmError(f"{self.output} is what training starts from. Choose another name for the new weights.")


@dataclass(frozen=True)
class Trained(Event):
    """One step. Losses are relative to the network's input, so under 1 is a gain."""

    step: int
    loss: float
    validation: float | None  # on samples never trained on; measured now and then

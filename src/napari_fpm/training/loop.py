"""The training loop that both networks share: checkpointed, resumable and cancellable."""

import hashlib
import math
import time
from collections.abc import Generator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

from napari_fpm.core.engine import default_threads, torch_threads
from napari_fpm.core.errors import OVERWRITE, FpmError
from napari_fpm.core.files import check_writable, delete, writing_errors
from napari_fpm.methods.devices import exclusive, pick_device
from napari_fpm.model.coverage import coverage
from napari_fpm.model.result import SOFTWARE
from napari_fpm.networks import loading
from napari_fpm.networks.dmftn import FusionNet
from napari_fpm.networks.weight_files import SIZES, Card, read_card, weights_path
from napari_fpm.progress import Cancelled, Note, Progress, check_cancelled, report, watch
from napari_fpm.training.cells.real import RealCells
from napari_fpm.training.examples import Examples, Pool, flipped, joined
from napari_fpm.training.job import Trained, TrainingJob
from napari_fpm.training.optimizer import Optimizer
from napari_fpm.training.specimens import Specimens, read_pictures
from napari_fpm.training.tasks import CdipTask, DmftnTask

RATE, FINE_TUNING_RATE = 1.5e-3, 5e-5
REAL_SHARE = 0.25
VALIDATION_SCENES, VALIDATION_PASSES = 6, 3
VALIDATION_SHARE = 0.03  # of the pictures, set aside
CHECKPOINT_EVERY_S = 60.0
# What the random boards of `scenes` span: the reach in pupil radii, and the overlap. cDIP's network is shown a
# subset of a dense stack.
ANY_BOARD = {"cdip": ((1.8, 5.5), (0.03, 1.0)), "dmftn": ((0.4, 5.5), (0.45, 0.9))}


def train(job: TrainingJob) -> Generator[Any, None, None]:
    """Yield Progress, Note and Trained events, and last the Card. Close it to cancel; the same job then resumes."""
    return watch(partial(_train, job))


def _train(job: TrainingJob) -> Card:
    job.check()
    check_writable(job.output)
    with writing_errors(job.output), torch_threads(job.threads or default_threads()):
        device = pick_device(job.device)
        report(Progress("Preparing"))
        pictures = read_pictures(job.pictures) if job.pictures else []
        with exclusive(device):
            trainer = _Trainer(job, device, pictures)
        return trainer.run()


def _sizes(device: torch.device) -> tuple[int, int, int]:
    """The examples in a batch and in the pool, at about a megabyte each, and the scale of a scene."""
    if device.type != "cuda":
        return 8, 1500, 1
    share = int(np.clip(torch.cuda.get_device_properties(device).total_memory // 10**10, 1, 8))
    return 16 * share, 2000 * share, 32 * share


class _Trainer:
    """Holds the device for one step at a time, so that a reconstruction can run meanwhile."""

    def __init__(self, job: TrainingJob, device: torch.device, pictures: list[np.ndarray]) -> None:
        self.job, self.device = job, device
        aside = int(VALIDATION_SHARE * len(pictures) + 0.9)
        order = np.random.default_rng(0).permutation(len(pictures))
        angles = coverage(job.setup).na / job.setup.microscope.objective_na if job.setup else None
        kind = CdipTask if job.family == "cdip" else DmftnTask
        self.batch, self.capacity, scale = _sizes(self.device)
        real = RealCells(list(job.cell_maps)) if job.cell_maps else None
        self.task = kind(Specimens([pictures[n] for n in order[aside:]], self.device, real), angles, scale)
        self.examiner = kind(Specimens([pictures[n] for n in order[:aside]], self.device), angles, 1 + scale // 32)
        self.network, self.card = self._start(len(pictures))
        settings = SOFTWARE, self.card, job.setup, job.from_scratch, job.start_from, job.seed, job.cell_maps
        self.fingerprint = hashlib.sha256(
            repr((settings, [s.frames.name for s in job.real_stacks])).encode()
        ).hexdigest()
        self.optimizer = Optimizer(self.network)
        if job.checkpoint.exists():
            self._resume()

    def _start(self, pictures: int) -> tuple[nn.Module, Card]:
        job, (reach, overlap) = self.job, ANY_BOARD[self.job.family]
        if job.setup:
            figures = coverage(job.setup)
            radii = figures.synthetic_na / job.setup.microscope.objective_na - 1
            reach, overlap = (
                (0.8 * radii, 1.25 * radii),
                (max(figures.overlap - 0.15, 0), min(figures.overlap + 0.15, 1)),
            )
        if job.from_scratch:
            size = SIZES[job.family]
            network = loading.new_network(job.family, size, job.seed)
            branches = tuple(network.load_imagenet()) if isinstance(network, FusionNet) else ()
            if job.family == "dmftn":
                report(Note(f"Branches that start from ImageNet weights: {', '.join(branches) or 'none'}."))
        else:
            start = weights_path(job.family, job.start_from)
            network, known = loading.load_network(job.family, start), read_card(start, job.family)
            size, branches = known.size, known.imagenet_branches
        card = Card(
            family=job.family,
            size=size,
            reach=reach,
            overlap=overlap,
            steps=0,
            minutes=0,
            pictures=pictures,
            imagenet_branches=branches,
        )
        return network.to(self.device), card

    def _resume(self) -> None:
        path = self.job.checkpoint
        card = read_card(path, self.job.family)
        with safe_open(path, "pt") as file:
            same = file.metadata().get("fingerprint") == self.fingerprint
        if same:
            self.optimizer.update(0.0)  # makes the optimizers' state, to be filled
            stored = load_file(path)
            for name, tensor in (self.network.state_dict() | self.optimizer.moments()).items():
                tensor.copy_(stored[name])
            self.card = card
            report(Note(f"Continuing from step {card.steps}."))
        elif not self.job.overwrite:
            raise FpmError(
                f"{path} holds unfinished training with other settings. Repeat that one, or choose another name.",
                OVERWRITE,
            )

    def _save_checkpoint(self) -> None:
        tensors = self.network.state_dict() | self.optimizer.moments()
        with exclusive(self.device):
            loading.save_tensors(self.job.checkpoint, tensors, self.card, fingerprint=self.fingerprint)

    @property
    def done(self) -> float:
        return self.card.steps / self.job.steps if self.job.steps else self.card.minutes / self.job.minutes

    def run(self) -> Card:
        try:
            self._learn()
            self._save_weights()
        except (Cancelled, OSError):
            if self.card.steps:
                self._save_checkpoint()
            raise
        delete(self.job.checkpoint)
        return self.card

    def _save_weights(self) -> None:
        with exclusive(self.device):
            weights = {
                name: value.half() if value.is_floating_point() else value
                for name, value in self.network.state_dict().items()
            }
            loading.save_tensors(self.job.output, weights, self.card)

    def _learn(self) -> None:
        job, rng = self.job, np.random.default_rng([self.job.seed, self.card.steps])
        with exclusive(self.device):
            exam, real, pool = self._exam(), Pool(self.capacity // 2, self.device), Pool(self.capacity, self.device)
        for stack in job.real_stacks:
            from napari_fpm.training.real import real_examples

            for examples in real_examples(stack, real.capacity // len(job.real_stacks), rng):
                with exclusive(self.device):
                    real.add(examples)
        shown, saved, examined = 0.0, time.monotonic(), -1.0
        while self.done < 1:
            with exclusive(self.device):
                started = time.monotonic()
                # Until the pool has filled, each example would otherwise be seen many times over.
                shown += self.batch / (self.task.uses if len(pool) > self.capacity // 8 else 1)
                while pool.added < shown:
                    self._add_scene(pool, rng)
                borrowed = rng.binomial(self.batch, REAL_SHARE) if len(real) else 0
                batch = pool.draw(self.batch - borrowed, rng)
                loss = self._step(joined([batch, real.draw(borrowed, rng)]) if borrowed else batch, rng)
                minutes = self.card.minutes + (time.monotonic() - started) / 60
                self.card = self.card.replace(steps=self.card.steps + 1, minutes=minutes)
                validation = None
                if self.done >= min(examined + 0.05, 1):
                    validation, examined = self._validate(exam), self.done
            report(Trained(self.card.steps, loss, validation))
            remaining = 60 * minutes * (1 - min(self.done, 1)) / self.done
            report(Progress("Training", int(1000 * min(self.done, 1)), 1000, remaining))
            if time.monotonic() - saved > CHECKPOINT_EVERY_S:
                self._save_checkpoint()
                saved = time.monotonic()

    @torch.no_grad()
    def _exam(self) -> list[Examples]:
        count = min(VALIDATION_SCENES, self.job.steps or VALIDATION_SCENES)
        scenes = (self.examiner.examples(self.network.eval(), np.random.default_rng([1, 1, n])) for n in range(count))
        return [examples for scene in scenes for examples in islice(scene, VALIDATION_PASSES)]

    @torch.no_grad()
    def _add_scene(self, pool: Pool, rng: np.random.Generator) -> None:
        for examples in self.task.examples(self.network.eval(), rng):
            check_cancelled()
            pool.add(examples)

    def _step(self, batch: Examples, rng: np.random.Generator) -> float:
        for axis in -1, -2:
            batch = flipped(batch, axis) if rng.integers(2) else batch
        with torch.enable_grad():
            loss = self.task.losses(self.network.train(), batch).mean()
            rate = self.job.rate or (RATE if self.job.from_scratch else FINE_TUNING_RATE)
            self.optimizer.descend(loss, rate, self.card.steps, self.done)
        return math.exp(loss.item())

    @torch.no_grad()
    def _validate(self, exam: list[Examples]) -> float:
        return float(torch.cat([self.task.losses(self.network.eval(), batch) for batch in exam]).mean().exp())

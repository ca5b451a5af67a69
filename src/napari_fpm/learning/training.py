"""The training loop that both networks share: checkpointed, resumable and cancellable."""

import hashlib
import time
from collections import deque
from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

from napari_fpm.errors import Cancelled, FpmError
from napari_fpm.learning import networks
from napari_fpm.learning.adam import Adam
from napari_fpm.learning.fusion import FusionNet
from napari_fpm.learning.lessons import CdipLesson, DmftnLesson, Example
from napari_fpm.learning.subjects import Subjects, read_pictures
from napari_fpm.learning.training_job import Trained, TrainingJob
from napari_fpm.learning.weight_files import Card, read_card, weights_path
from napari_fpm.mosaic.engine import default_threads, pick_device, torch_threads
from napari_fpm.optics.coverage import coverage
from napari_fpm.progress import Note, Progress, report, watch

BATCH = 8
POOL = 1500  # recent examples, from which batches are drawn
RATE, FINE_TUNING_RATE, WARM_UP_STEPS = 8e-4, 2e-4, 50
REAL_SHARE = 0.25
VALIDATION_SCENES, VALIDATION_SHARE = 6, 0.03  # of the pictures, set aside
CHECKPOINT_EVERY_S = 60.0
# What the random boards of `scenes` span: the reach in pupil radii, and the overlap. cDIP's network is shown a
# subset of a dense stack.
ANY_BOARD = {"cdip": ((1.8, 5.5), (0.03, 1.0)), "dmftn": ((0.4, 5.5), (0.45, 0.9))}


def train(job: TrainingJob) -> Generator[Any, None, None]:
    """Yield Progress, Note and Trained events, and last the Card. Close it to cancel; the same job then resumes."""
    return watch(partial(_train, job))


def _train(job: TrainingJob) -> Card:
    job.check()
    try:
        with torch_threads(job.threads or default_threads()):
            return _Trainer(job).run()
    except OSError as error:
        raise FpmError(f"Cannot write {job.output}: {error.strerror or error}. Check the disk, and repeat.") from error


class _Trainer:
    def __init__(self, job: TrainingJob) -> None:
        self.job, self.device = job, pick_device(job.device)
        report(Progress("Preparing"))
        pictures = read_pictures(job.pictures) if job.pictures else []
        aside = int(VALIDATION_SHARE * len(pictures) + 0.9)
        order = np.random.default_rng(0).permutation(len(pictures))
        angles = coverage(job.setup).na / job.setup.microscope.objective_na if job.setup else None
        kind = CdipLesson if job.family == "cdip" else DmftnLesson
        self.lesson = kind(Subjects([pictures[n] for n in order[aside:]]), angles, self.device)
        self.examiner = kind(Subjects([pictures[n] for n in order[:aside]]), angles, self.device)
        settings = job.family, job.setup, len(pictures), job.from_scratch, job.start_from, job.seed
        self.fingerprint = hashlib.sha256(
            repr((settings, [s.frames.name for s in job.real_stacks])).encode()
        ).hexdigest()
        self.network, self.card = self._start(len(pictures))
        self.adam = Adam(list(self.network.parameters()))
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
            network = networks.new_network(job.family, job.seed)
            branches = tuple(network.load_imagenet()) if isinstance(network, FusionNet) else ()
            if job.family == "dmftn":
                report(Note(f"Branches that start from ImageNet weights: {', '.join(branches) or 'none'}."))
        else:
            start = weights_path(job.family, job.start_from)
            network, branches = networks.load_network(job.family, start), read_card(start, job.family).imagenet_branches
        card = Card(
            family=job.family,
            reach=reach,
            overlap=overlap,
            steps=0,
            minutes=0,
            pictures=pictures,
            imagenet_branches=branches,
        )
        return network.to(self.device), card

    def _moments(self) -> dict[str, torch.Tensor]:
        return {f"adam.{n}": moment for n, moment in enumerate([*self.adam.means, *self.adam.squares])}

    def _resume(self) -> None:
        path = self.job.checkpoint
        card = read_card(path, self.job.family)
        with safe_open(path, "pt") as file:
            same = file.metadata().get("fingerprint") == self.fingerprint
        if same:
            stored = load_file(path)
            for name, tensor in (self.network.state_dict() | self._moments()).items():
                tensor.copy_(stored[name])
            self.card, self.adam.steps = card, card.steps
            report(Note(f"Continuing from step {card.steps}."))
        elif not self.job.overwrite:
            raise FpmError(
                f"{path} holds unfinished training with other settings. "
                "Repeat that one, choose another name, or ask to overwrite (--overwrite)."
            )

    def _save_checkpoint(self) -> None:
        tensors = self.network.state_dict() | self._moments()
        networks.save_tensors(self.job.checkpoint, tensors, self.card, fingerprint=self.fingerprint)

    @property
    def done(self) -> float:
        return self.card.steps / self.job.steps if self.job.steps else self.card.minutes / self.job.minutes

    def run(self) -> Card:
        job = self.job
        try:
            self._learn()
        except Cancelled:
            if self.card.steps:
                self._save_checkpoint()
            raise
        weights = {
            name: value.half() if value.is_floating_point() else value
            for name, value in self.network.state_dict().items()
        }
        networks.save_tensors(job.output, weights, self.card)
        job.checkpoint.unlink(missing_ok=True)
        return self.card

    def _learn(self) -> None:
        job, rng = self.job, np.random.default_rng([self.job.seed, self.card.steps])
        scenes = min(VALIDATION_SCENES, job.steps or VALIDATION_SCENES)
        exam = [e for n in range(scenes) for e in self._examples(self.examiner, np.random.default_rng([1, 1, n]))]
        real = []
        if job.real_stacks:
            from napari_fpm.learning.real import real_examples

            real = [example for stack in job.real_stacks for example in real_examples(stack, rng)]
        pool: deque[Example] = deque(maxlen=POOL)
        owed, saved, examined = float(4 * BATCH), time.monotonic(), -1.0
        while self.done < 1:
            started = time.monotonic()
            # Until the pool is full, each example would otherwise be seen many times over.
            owed += BATCH / (self.lesson.uses if len(pool) > POOL // 6 else self.lesson.uses / 3)
            while owed > 0:
                fresh = self._examples(self.lesson, rng)
                pool.extend(fresh)
                owed -= len(fresh)
            sources = [real if real and rng.random() < REAL_SHARE else pool for _ in range(BATCH)]
            loss = self._step([source[rng.integers(len(source))].turned(rng) for source in sources], rng)
            minutes = self.card.minutes + (time.monotonic() - started) / 60
            self.card = self.card.replace(steps=self.adam.steps, minutes=minutes)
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
    def _examples(self, lesson: CdipLesson | DmftnLesson, rng: np.random.Generator) -> list[Example]:
        return lesson.examples(self.network.eval(), rng)

    def _step(self, batch: list[Example], rng: np.random.Generator) -> float:
        self.network.train()
        with torch.enable_grad():
            after, before = self.lesson.losses(self.network, batch, rng)
            # Roots, so that hopeless examples do not drown the ordinary ones.
            loss = (after + 1e-3 * before.mean()).sqrt().sum() / before.sqrt().sum()
            gradients = torch.autograd.grad(loss, self.adam.parameters, materialize_grads=True)
        norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
        if norm.isfinite():
            rate = RATE if self.job.from_scratch else FINE_TUNING_RATE
            rate *= min((self.adam.steps + 1) / WARM_UP_STEPS, 1, 2 * (1 - self.done) + 0.01)
            self.adam.step([gradient / norm.clamp(min=1) for gradient in gradients], rate)
        return _ratio(after.detach(), before)

    @torch.no_grad()
    def _validate(self, exam: list[Example]) -> float:
        self.network.eval()
        rng, starts = np.random.default_rng(0), range(0, len(exam), BATCH)
        losses = [self.lesson.losses(self.network, exam[start : start + BATCH], rng) for start in starts]
        return _ratio(*(torch.cat(part) for part in zip(*losses, strict=True)))


def _ratio(after: torch.Tensor, before: torch.Tensor) -> float:
    return float(after.sqrt().sum() / before.sqrt().sum()) ** 2

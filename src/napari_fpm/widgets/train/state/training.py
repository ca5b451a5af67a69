"""One training after another: from the form to a job, and from its events to a file of weights."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field
from qtpy.QtCore import QObject, Signal

from napari_fpm.core.errors import FpmError
from napari_fpm.io.stacks import require_setup
from napari_fpm.model.setup import Model, Setup
from napari_fpm.progress import Progress
from napari_fpm.training.job import Trained, TrainingJob
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.state.choices import Choices
from napari_fpm.widgets.state.opener import Opener
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.task import Events, Task


class TrainChoices(Model):
    network: Literal["cdip", "dmftn"] = Field("cdip", description="The network to train")
    train_for: Literal["current setup", "any board"] = Field(
        "current setup", description="The LEDs of the setup that the widgets share, or random boards"
    )
    begin_with: Literal["shipped weights", "a weights file", "scratch"] = Field(
        "shipped weights", description="Fine-tune weights, or start anew, which takes much longer"
    )
    start_from: Path | None = Field(None, description="A .safetensors file from earlier training")
    pictures: Path | None = Field(None, description="A folder of pictures; left out, generated samples alone")
    minutes: float = Field(10.0, description="How long to train, in minutes")
    output: Path | None = Field(None, description="NAME.safetensors; stopped training into the same file continues")
    steps: int | None = Field(None, description="Train for this many steps instead of a time")
    device: Literal["auto", "cpu", "cuda", "mps"] = Field(
        "auto", description="Where to compute; auto prefers an NVIDIA GPU"
    )
    threads: int | None = Field(None, ge=1, description="CPU threads; left out, one for each core")
    seed: int = Field(0, ge=0, description="The same number gives the same samples")


def training_events(job: TrainingJob) -> Events:
    yield Progress("Loading")
    from napari_fpm.training.loop import train  # imports torch, which takes seconds

    yield from train(job)


class Training(QObject):
    changed = Signal()  # what the next job would be
    stepped = Signal()

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.task, self.opener = session, Task(self), Opener(session, self)
        self.choices = Choices(TrainChoices, self)
        self.real_stacks: list[Acquisition] = []  # the ticked ones
        self.started: TrainingJob | None = None  # the last one
        self.steps: list[Trained] = []
        self.opener.pick_at_start()
        self.task.reported.connect(self._on_event)
        session.layer_removed.connect(self._on_layer_removed)
        for signal in self.choices.changed, session.draft.changed, session.layers_changed:
            signal.connect(self.changed)

    def learn_from(self, acquisitions: list[Acquisition]) -> None:
        self.real_stacks = acquisitions
        self.changed.emit()

    def start(self, job: TrainingJob) -> None:
        """Replacing or continuing whatever is at its output."""
        resuming = job.checkpoint.exists()
        if not (resuming and self.started and self.started.output == job.output):
            self.steps = []
            self.stepped.emit()
        self.started = replace(job, overwrite=resuming or job.output.exists())
        self.task.follow(partial(training_events, self.started))

    def can_resume(self, job: TrainingJob) -> bool:
        # Just after Cancel, the checkpoint may still be on its way to the disk.
        was_stopped = self.steps and self.started and self.started.output == job.output and not job.output.exists()
        return bool(was_stopped) or job.checkpoint.exists()

    def job(self) -> TrainingJob:
        """Not yet checked. Until a file is chosen, its output is a suggestion."""
        chosen = self.choices.validated()
        start_from = chosen.start_from if chosen.begin_with == "a weights file" else None
        if chosen.begin_with == "a weights file" and not start_from:
            raise FpmError("Choose the weights file to begin with.")
        ticked = self.real_stacks if chosen.network == "dmftn" else []
        real_stacks = tuple(stack for acquisition in ticked for stack in self.session.stacks(acquisition))
        for stack in real_stacks:
            require_setup(stack)
        return TrainingJob(
            family=chosen.network,
            output=(chosen.output or Path(f"my-{chosen.network}.safetensors")).expanduser().absolute(),
            setup=self._setup() if chosen.train_for == "current setup" else None,
            pictures=chosen.pictures and chosen.pictures.expanduser(),
            real_stacks=real_stacks,
            from_scratch=chosen.begin_with == "scratch",
            start_from=start_from and start_from.expanduser(),
            minutes=chosen.minutes,
            steps=chosen.steps,
            seed=chosen.seed,
            threads=chosen.threads,
            device=chosen.device,
        )

    def _setup(self) -> Setup:
        if setup := self.session.draft.shown:
            return setup
        raise FpmError("There is no complete setup yet. Open a stack, describe one in Simulate, or choose any board.")

    def _on_event(self, event: object) -> None:
        if isinstance(event, Trained):
            while self.steps and self.steps[-1].step >= event.step:  # resumed from an earlier checkpoint
                self.steps.pop()
            self.steps.append(event)
            self.stepped.emit()

    def _on_layer_removed(self) -> None:
        self.real_stacks = [one for one in self.real_stacks if one in self.session.acquisitions()]

"""Train and Cancel, and the way from the new weights to Reconstruct."""

from collections.abc import Callable
from dataclasses import replace

from napari_fpm.networks.weight_files import Card
from napari_fpm.widgets.train.state.training import Training
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.parts import Button
from napari_fpm.widgets.views.setup_panel import summary_of
from napari_fpm.widgets.views.task_bar import TaskBar


class RunBar(TaskBar):
    def __init__(self, training: Training, use_weights: Callable[[], None]) -> None:
        run = Button("Train", "Train, or continue what was stopped", self._start)
        use = Button("Use in Reconstruct", "Choose this network's method there, with the new weights", use_weights)
        super().__init__(training.task, run, use, counts=False)
        self.training, self.use = training, use
        use.setEnabled(False)
        training.changed.connect(self.refresh)
        training.task.succeeded.connect(self._on_success)
        self.refresh()

    def expected(self) -> str:
        job = self.training.job()
        replace(job, overwrite=True).check()  # an existing file is asked about at the start
        self.run.setText("Resume" if self.training.can_resume(job) else "Train")
        length = f"{job.steps} steps" if job.steps else f"{job.minutes:g} min"
        return f"{length} for {summary_of(job.setup) if job.setup else 'any board'}."

    def _start(self) -> None:
        job, choices = self.training.job(), self.training.choices
        if not choices["output"]:
            if not (path := dialogs.file_to_save(self, "Save the weights as", job.output, "Weights (*.safetensors)")):
                return
            choices.set("output", str(path if path.suffix == ".safetensors" else f"{path}.safetensors"))
            job = self.training.job()
        if job.output.exists() and not dialogs.confirm(self, f"{job.output} exists already. Replace it?"):
            return
        question = f"{job.output} is unfinished. It continues if the settings are the same, and starts again otherwise."
        if job.checkpoint.exists() and not dialogs.confirm(self, f"{question} Go on?"):
            return
        self.use.setEnabled(False)
        self.training.start(job)

    def _on_success(self, card: Card) -> None:
        assert self.training.started
        lines = [f"Wrote {self.training.started.output.name} after {card.steps} steps."]
        for last in [one for one in self.training.steps if one.validation is not None][-1:]:
            lines.append(f"Validation loss: {last.validation:.2f} of the input's.")
        self.outcome.say(lines)
        self.use.setEnabled(True)

"""A folder of acquisitions, run one after another into files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_fpm import batch
from napari_fpm.comparison.run import outcome
from napari_fpm.core.errors import FpmError, unexpected
from napari_fpm.io.stacks import open_stacks
from napari_fpm.job import Job
from napari_fpm.model.setup import Setup
from napari_fpm.progress import Cancelled, Event, report
from napari_fpm.widgets.reconstruct.state.settings import RunSettings
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.state.task import Task

WAITING, RUNNING, TRUSTED, DISTRUSTED, FAILED = "waiting", "running", "trusted", "distrusted", "failed"


@dataclass(frozen=True)
class Verdict(Event):
    source: Path
    word: str = WAITING
    reasons: tuple[str, ...] = ()
    result: Path | None = None


class Queue(QObject):
    changed = Signal()

    def __init__(self, session: Session, settings: RunSettings, parent: QObject) -> None:
        super().__init__(parent)
        self.session, self.settings, self.task = session, settings, Task(self)
        self.verdicts: dict[Path, Verdict] = {}
        self.skipped: set[Path] = set()
        self.output: Path | None = None  # the folder for the results
        self.uses_form = False
        self.task.reported.connect(self._on_event)
        self.task.busy_changed.connect(self._on_busy_changed)

    def open(self, folder: Path) -> None:
        if not (sources := batch.acquisitions_in(folder)):
            raise FpmError(f"{folder} holds no stacks. Choose the folder around their files or folders.")
        self.verdicts, self.skipped = {source: Verdict(source) for source in sources}, set()
        self.output = folder / batch.RESULTS_FOLDER
        self.changed.emit()

    def plan(self) -> tuple[dict[Path, Job], Setup | None]:
        """A job for each acquisition, still without its stacks, and any setup for all. An FpmError says why not."""
        if self.output is None:
            raise FpmError("Choose a folder with a file or a folder for each acquisition.")
        draft, template = self.session.draft, self.settings.job()
        if self.uses_form and len(draft.by_colour) > 1:
            raise FpmError("The form has several colours. Save its setup in the folder instead of ticking the box.")
        jobs = {
            source: replace(template, output=self.output / f"{name.removesuffix('.fpm')}.fpm.ome.tif")
            for source, name in zip(self.verdicts, batch.result_names(list(self.verdicts)), strict=True)
            if source not in self.skipped
        }
        if not jobs:
            raise FpmError("Tick some acquisitions.")
        return jobs, draft.setup(draft.colour) if self.uses_form else None

    def start(self) -> None:
        jobs, setup = self.plan()
        self.verdicts |= {source: Verdict(source) for source in jobs}
        self.task.call(partial(_run, jobs, setup))

    def _on_event(self, event: object) -> None:
        if isinstance(event, Verdict):
            self.verdicts[event.source] = event
            self.changed.emit()

    def _on_busy_changed(self) -> None:
        self.verdicts |= {source: Verdict(source) for source, last in self.verdicts.items() if last.word == RUNNING}
        self.changed.emit()


def _run(jobs: Mapping[Path, Job], setup: Setup | None) -> None:
    """One failure does not stop the others."""
    for number, (source, template) in enumerate(jobs.items(), 1):
        report(Verdict(source, RUNNING))
        try:
            job = replace(template, stacks=tuple(open_stacks(source, setup) if setup else batch.stacks_of(source)))
            job.check()
            record = (batch.finished(job) or outcome(job, f"{number} of {len(jobs)}: ")).record
        except Cancelled:
            raise
        except Exception as error:
            report(Verdict(source, FAILED, ((error if isinstance(error, FpmError) else unexpected(error)).message,)))
        else:
            reasons = *record.warnings, *record.failures
            report(Verdict(source, DISTRUSTED if reasons else TRUSTED, reasons, job.output))

"""Several methods on one region, with one calibration. These functions block; run them under `progress.watch`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from napari_fpm.comparison.entries import Entry, result_entry
from napari_fpm.comparison.lineup import Lineup, line_up, shared_region
from napari_fpm.core.errors import FpmError, unexpected
from napari_fpm.core.remedies import Message
from napari_fpm.job import Job
from napari_fpm.model.events import Calibrated
from napari_fpm.progress import Cancelled, Progress, report
from napari_fpm.runs.forecast import forecast, size_text

DEFAULT_METHODS = "epie", "cdip-lo", "dmftn"


def check(job: Job, methods: Sequence[str], existing: Sequence[Entry] = ()) -> None:
    """Refuse what cannot be compared, before anything is run."""
    for method in methods:
        replace(job, method=method).check()
    shared_region(existing, job.stacks[0], job.area)
    if (expected := forecast(replace(job, method="epie"))).needs_file:  # a method that needs no weights
        raise FpmError(
            f"Each result would be {size_text(expected.layout.nbytes)}, too large to keep in memory. "
            "Choose a smaller region, or reconstruct into files and compare those."
        )


def run_methods(job: Job, methods: Sequence[str], existing: Sequence[Entry] = (), truth: Entry | None = None) -> Lineup:
    """`job` holds one stack, and all but the method. A method that fails is named in the lineup's failures."""
    check(job, methods, existing)
    # What a method with slices finds serves the others too, but not the reverse.
    thorough = next((method for method in ("auto", "multislice") if method in methods), methods[0])
    calibrations = outcome(replace(job, method=thorough), "", calibrate_only=True)
    entries, failures = list(existing), []
    for number, method in enumerate(methods, 1):
        try:
            label = f"{method} ({number} of {len(methods)}): "
            result = outcome(replace(job, method=method, calibrations=tuple(calibrations)), label)
            entries.append(result_entry(method, result))
        except FpmError as error:
            failures.append(Message(f"{method} failed. ", error.message))
    return line_up(entries, job.stacks[0], truth, job.area, failures)


def outcome(job: Job, label: str, calibrate_only: bool = False) -> Any:
    """The pipeline's last event, with its progress passed on under a label. Every failure is an FpmError."""
    report(Progress(f"{label}Loading"))
    from napari_fpm import pipeline  # imports torch, which takes seconds

    try:
        with closing((pipeline.run_calibration if calibrate_only else pipeline.run)(job)) as events:
            for event in events:
                if isinstance(event, Progress):
                    report(replace(event, stage=label + event.stage))
                elif isinstance(event, Calibrated) and calibrate_only:
                    report(event)
    except (FpmError, Cancelled):
        raise
    except Exception as error:
        raise unexpected(error) from error
    return event

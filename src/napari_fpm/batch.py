"""Many acquisitions, each into a result of its own: finding them, naming the results, and going on after a stop."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from natsort import os_sorted

from napari_fpm.io.description import Description
from napari_fpm.io.failures import reading
from napari_fpm.io.readers import READERS
from napari_fpm.io.results import is_result, open_result
from napari_fpm.io.setup_file import FILE_KEYS, SETUP_NAME
from napari_fpm.io.stacks import open_stacks
from napari_fpm.job import Job
from napari_fpm.model.result import Result
from napari_fpm.model.stack import Stack

RESULTS_FOLDER = "fpm-results"


def acquisitions_in(folder: Path) -> list[Path]:
    """Its files of stacks and its folders, without results and the dark, blank and mask files of its setup."""
    frames = Description.find(None, folder).stated().get("frames", {})
    others = {Path(frames[key]).resolve() for key in FILE_KEYS if frames.get(key)}
    with reading(folder):
        return [
            path
            for path in os_sorted(folder.iterdir())
            if (path.is_dir() or path.suffix.lower() in READERS)
            and not (path.name.startswith(".") or path.name.endswith((".partial", RESULTS_FOLDER)))
            and not (path.resolve() in others or is_result(path))
        ]


def stacks_of(path: Path) -> list[Stack]:
    """A folder without a setup of its own takes the one beside it, as a file does."""
    shared = path.parent / SETUP_NAME
    return open_stacks(path, shared if shared.is_file() and not (path / SETUP_NAME).is_file() else None)


def result_names(inputs: Sequence[Path]) -> list[str]:
    """Each input's name; with its folder's, and then a number, where names repeat."""
    names = [path.resolve().name if path.is_dir() else path.stem.removesuffix(".ome") for path in inputs]
    for prefixes in [path.resolve().parent.name for path in inputs], range(1, len(inputs) + 1):
        counts = Counter(name.casefold() for name in names)
        names = [
            f"{prefix}-{name}" if counts[name.casefold()] > 1 else name
            for prefix, name in zip(prefixes, names, strict=True)
        ]
    return names


def finished(job: Job) -> Result | None:
    """The result of this very job, from a batch that was stopped later."""
    from napari_fpm.runs.fingerprint import fingerprint  # imports torch

    if job.overwrite or not (job.output and is_result(job.output)):
        return None
    result = open_result(job.output)
    return result if result.record.fingerprint == fingerprint(job) else None

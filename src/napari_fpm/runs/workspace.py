"""The folder in which a run keeps its unfinished work: within OUTPUT.partial, or a temporary one.

Each attempt from the start gets a numbered folder of its own. So a file that could not be deleted, because another
program had it open, is neither in a later run's way nor taken for its work.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from napari_fpm.core.errors import OVERWRITE, FpmError
from napari_fpm.core.files import atomically, cannot_write, delete

MARKER, LOCK = "UNFINISHED.txt", "lock"
FINGERPRINT, DISCARDED = "fingerprint", "discarded"  # files in an attempt's folder
EXPLANATION = "An unfinished napari-fpm result. Repeat the same run to continue it, or delete this folder.\n"


def partial_folder(output: Path) -> Path:
    return output.with_name(output.name + ".partial")


def is_unfinished(output: Path) -> bool:
    """Whether an earlier run left solved tiles for this output."""
    return any(map(_holds_tiles, _attempts(partial_folder(output))))


@contextmanager
def open_workspace(output: Path | None, fingerprint: str, overwrite: bool) -> Iterator[Path]:
    """Removed on success. After a failure it stays, if it holds a solved tile and there is an output to resume."""
    try:
        if output is None:
            with TemporaryDirectory(prefix="napari-fpm-", ignore_cleanup_errors=True) as temporary:
                yield Path(temporary)
        else:
            with _locked(output) as folder, _attempt(folder, fingerprint, overwrite) as work:
                yield work
    except OSError as error:
        problem = cannot_write(output or "the scratch files", error)
        if output and is_unfinished(output):
            problem = FpmError(problem.message, " The solved tiles are kept, and the same run continues from them.")
        raise problem from error


@contextmanager
def _locked(output: Path) -> Iterator[Path]:
    folder = partial_folder(output)
    marker, lock = folder / MARKER, FileLock(folder / LOCK, timeout=0)
    ours = marker.exists() or all(path.name == LOCK or path.suffix == ".draft" for path in folder.glob("*"))
    if not ours or folder.is_file():
        raise FpmError(f"{folder} is in the way and is not napari-fpm's. Move it, or choose another output.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire()
    except Timeout:
        raise FpmError(f"Another run is writing {output}. Wait for it, or choose another output.") from None
    try:
        if not marker.exists():
            with atomically(marker, durable=True) as file:
                file.write(EXPLANATION.encode())
        yield folder
    finally:
        lock.release()
        if not _attempts(folder):
            _remove(folder, last=MARKER)


@contextmanager
def _attempt(folder: Path, fingerprint: str, overwrite: bool) -> Iterator[Path]:
    earlier = _attempts(folder)
    same = next((one for one in earlier if _fingerprint_of(one) == fingerprint), None)
    others = [one for one in earlier if one != same]
    if not overwrite and any(map(_holds_tiles, others)):
        raise FpmError(
            f"{folder} holds an unfinished result from other input or settings. "
            "Repeat that run to finish it, or choose another output.",
            OVERWRITE,
        )
    for other in others:
        _discard(other)
    work = same or next(path for number in itertools.count(1) if not (path := folder / str(number)).exists())
    try:
        if not same:
            with atomically(work / FINGERPRINT, durable=True) as file:
                file.write(fingerprint.encode())
        delete(work / "frames")
        yield work
    except BaseException:
        if not _holds_tiles(work):
            _discard(work)
        raise
    _discard(work)


def _attempts(folder: Path) -> list[Path]:
    with suppress(OSError):  # Usually there is no such folder.
        return [path for path in folder.iterdir() if path.is_dir()]
    return []


def _fingerprint_of(work: Path) -> str | None:
    if (work / DISCARDED).exists() or not (work / FINGERPRINT).exists():
        return None
    return (work / FINGERPRINT).read_bytes().decode(errors="replace")


def _holds_tiles(work: Path) -> bool:
    return not (work / DISCARDED).exists() and any(work.glob("tiles/*/*.npy"))


def _discard(work: Path) -> None:
    """Marked first, so that half-deleted work is never resumed."""
    try:
        (work / DISCARDED).touch()
    except OSError:  # as on a full disk, where deleting is all that helps
        delete(work / FINGERPRINT)
    _remove(work, last=DISCARDED)


def _remove(folder: Path, last: str) -> None:
    """The file `last` says what the folder is, so it stays for as long as anything else does."""
    with suppress(OSError):
        for path in list(folder.iterdir()):
            if path.name != last:
                delete(path)
        if all(path.name == last for path in folder.iterdir()):
            delete(folder)

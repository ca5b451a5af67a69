"""Files that either exist whole or not at all, and what to tell the user when one cannot be written.

On Windows a file that any program has open can be neither replaced nor deleted, and a path may be limited to 259
characters. So clean-up never fails a run, and scratch names are short.
"""

import errno
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from napari_fpm.core.errors import FpmError

PAUSES_S = (0.01, 0.05, 0.2, 0.5)  # for a virus scanner or a synchronising program to close a new file
WINDOWS_NAME_TOO_LONG, WINDOWS_SHARING_VIOLATION = 206, 32


def draft_name() -> str:
    return f"{secrets.token_hex(4)}.draft"


@contextmanager
def atomically(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename. A `durable` file also outlives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(draft_name())
    try:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        move(draft, path)
    finally:
        delete(draft)


def move(source: Path, target: Path) -> None:
    """Rename over any file at `target`, waiting briefly if either is open elsewhere."""
    for pause in PAUSES_S:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def delete(path: Path) -> None:
    """Remove a scratch file or folder, but for what is open elsewhere."""
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def nearest_folder(path: Path) -> Path:
    """The innermost folder above `path` that exists already."""
    found = next((parent for parent in path.absolute().parents if parent.exists()), None)
    if not found:
        raise FpmError(f"Cannot write {path}: there is no drive {path.anchor}. Connect it, or choose another place.")
    if not found.is_dir():
        raise FpmError(f"Cannot write {path}: {found} is a file, and not a folder. Choose another place.")
    return found


def check_writable(path: Path) -> None:
    """Refuse now what could not be written at the end of the work. Changes nothing."""
    with writing_errors(path):
        folder = nearest_folder(path)
        probe = folder / draft_name()
        if folder == path.absolute().parent:
            probe.touch()
        else:
            try:
                probe.mkdir()  # at the top of a Windows drive, users may make folders but not files
            except OSError as error:
                raise FpmError(
                    f"Cannot write {path}: its folder is not there, and cannot be made in {folder}. "
                    "Connect the drive that it is on, or choose another place."
                ) from error
        delete(probe)
        with suppress(FileNotFoundError):
            path.replace(path)  # does nothing, but fails wherever replacing it would
            if os.name == "nt" and path.is_file() and not os.access(path, os.W_OK):
                raise FpmError(f"Cannot replace {path}: it is read-only. Choose another name.")


@contextmanager
def writing_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: Path | str, error: OSError) -> FpmError:
    """The cause, and the remedy that suits it."""
    windows_code, cause = getattr(error, "winerror", None), error.strerror or error
    # Windows reports a rename over an open file as "Access is denied".
    if windows_code == WINDOWS_SHARING_VIOLATION or (isinstance(error, PermissionError) and error.filename2):
        held = "it" if str(path) in (error.filename, error.filename2) else error.filename2 or error.filename
        return FpmError(f"Cannot write {path}: {held} is open in another program, or protected. Close it, and repeat.")
    if error.errno == errno.ENAMETOOLONG or windows_code == WINDOWS_NAME_TOO_LONG:
        remedy = "Choose a shorter name, or a folder with a shorter path."
    elif error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = "Free some space, and repeat."
    elif error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        remedy = "Choose a folder that you may write to."
    else:
        remedy = "Check that the drive is connected, and that the name is valid and the path not too long."
    return FpmError(f"Cannot write {path}: {cause}. {remedy}")

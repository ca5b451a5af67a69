"""The ways in which opening can fail, each as one message."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from napari_fpm.core.errors import FpmError
from napari_fpm.progress import Cancelled

HDF5_IN_USE = ("unable to lock file", "already open for write")  # h5py gives these no error number of their own


class FrameAxisUnknown(FpmError):
    """Answered by opening again with `frame_axis` set to one of `choices`, which index `shape`."""

    def __init__(self, message: str, shape: Sequence[int] = (), choices: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.shape, self.choices = tuple(shape), tuple(choices)


class SeveralStacks(FpmError):
    """One stack was asked of a file that holds several colours, times or positions."""


class NoFrames(FpmError):
    """A sound file that holds something else, such as a calibration."""


def damaged(path: Path, cause: str) -> FpmError:
    """Only for a file of a known format that is shown to lack something."""
    return FpmError(
        f"Cannot read {path}: {cause}. Unless a program is still writing it, the file is truncated or damaged; "
        "copy or export it again."
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Decoders raise almost any type, for damage and for what they do not support; the user needs the file's name."""
    try:
        yield
    except (FpmError, Cancelled, MemoryError):
        raise
    except (FileNotFoundError, IsADirectoryError) as error:
        # Windows words one error in several ways, and in the user's language.
        raise FpmError(f"Cannot read {path}: {os.strerror(error.errno or errno.ENOENT)}.") from error
    except Exception as error:
        raise FpmError(f"Cannot read {path}: {_cause_and_remedy(error)}") from error


def _cause_and_remedy(error: Exception) -> str:
    cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    number = error.errno if isinstance(error, OSError) else None
    if number in (errno.EAGAIN, errno.EBUSY) or any(words in cause for words in HDF5_IN_USE):
        return "another program has it open. Close it there, and try again."
    if number in (errno.EACCES, errno.EPERM):  # which is also how Windows reports a file in use
        return "permission denied. Check its permissions, and close it in any program that has it open."
    if number in (errno.EIO, errno.ESTALE, errno.EMFILE):
        return f"{cause}. Check the disk or its connection, and try again."
    return f"{cause}. Copy it again, or export it as uncompressed TIFF."


def some(names: Sequence[object], most: int = 5) -> str:
    """A list short enough for a message."""
    listed = ", ".join(map(str, names[:most]))
    return listed if len(names) <= most else f"{listed} and {len(names) - most} more"


def by(shape: Sequence[int]) -> str:
    return " × ".join(map(str, shape))

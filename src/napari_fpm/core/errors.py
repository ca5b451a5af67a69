"""The exceptions that reach users."""

import logging
from pathlib import Path

from napari_fpm.core.remedies import Message, Part, Remedy, SetOption

OVERWRITE = SetOption("To replace it", "overwrite", True)


class FpmError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy.

    A remedy that names an option or a setup's key is given as data (see `core.remedies`), and never as text.
    Not a RuntimeError, which napari's generator workers swallow.
    """

    def __init__(self, *parts: Part) -> None:
        super().__init__(Message(*parts))

    @property
    def message(self) -> Message:
        return Message(*self.args)

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        return self.message.remedies


def unexpected(error: Exception) -> FpmError:
    """A bug as a message, with its traceback in the log."""
    logging.getLogger("napari_fpm").error("Unexpected failure", exc_info=error)
    return FpmError(f"Unexpected {type(error).__name__}: {error}")


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise FpmError(f"{path} exists already. Choose another name.", OVERWRITE)

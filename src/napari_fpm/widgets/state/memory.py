"""The last setup, kept between starts. Losing it is no reason to trouble the user."""

import os
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import QStandardPaths

from napari_fpm.core.errors import FpmError
from napari_fpm.io.setup_file import load_setup, save_setup
from napari_fpm.model.setup import Frames, Setup
from napari_fpm.runs.pace import FOLDER_VARIABLE


def memory_file() -> Path:
    usual = Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericConfigLocation), "napari-fpm")
    return Path(os.environ.get(FOLDER_VARIABLE) or usual) / "last-setup.toml"


def recall() -> Setup | None:
    with suppress(FpmError):
        return load_setup(memory_file())
    return None


def remember(setup: Setup) -> None:
    """The microscope and the board; the rest belongs to one acquisition."""
    if (lasting := setup.replace(frames=Frames())) != recall():
        with suppress(FpmError, OSError):
            memory_file().parent.mkdir(parents=True, exist_ok=True)
            save_setup(lasting, memory_file(), overwrite=True)

"""A simulated acquisition on disk: stack.tif, fpm.toml and truth.tif in one folder."""

from pathlib import Path

import numpy as np
import tifffile

from napari_fpm.core.errors import OVERWRITE, FpmError
from napari_fpm.io.setup_file import SETUP_NAME, save_setup
from napari_fpm.io.stacks import require_setup
from napari_fpm.simulation.experiment import Simulated

STACK_NAME, TRUTH_NAME = "stack.tif", "truth.tif"


def check_folder(folder: Path, overwrite: bool, inputs: tuple[Path, ...] = ()) -> None:
    for path in (folder / name for name in (STACK_NAME, SETUP_NAME, TRUTH_NAME)):
        if path.exists() and any(map(path.samefile, inputs)):
            raise FpmError(f"{path} is an input of this simulation. Choose another folder.")
        if path.exists() and not overwrite:
            raise FpmError(f"{path} exists already. Choose another folder.", OVERWRITE)


def save_simulated(simulated: Simulated, folder: Path, overwrite: bool = False) -> None:
    check_folder(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, pictures in (STACK_NAME, np.asarray(simulated.stack.frames)), (TRUTH_NAME, simulated.truth):
            tifffile.imwrite(folder / name, pictures, photometric="minisblack", compression="zlib")
    except OSError as error:
        raise FpmError(f"Cannot write into {folder}: {error.strerror or error}. Choose another folder.") from error
    save_setup(require_setup(simulated.stack), folder / SETUP_NAME, overwrite)

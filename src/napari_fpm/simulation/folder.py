"""A simulated acquisition on disk: stack.tif, fpm.toml and truth.tif in one folder."""

from pathlib import Path

import numpy as np
import tifffile

from napari_fpm.core.errors import OVERWRITE, FpmError
from napari_fpm.core.files import check_writable
from napari_fpm.io.outputs import writing
from napari_fpm.io.setup_file import SETUP_NAME, save_setup
from napari_fpm.io.stacks import require_setup
from napari_fpm.simulation.experiment import Simulated

STACK_NAME, TRUTH_NAME = "stack.tif", "truth.tif"


def check_folder(folder: Path, overwrite: bool, inputs: tuple[Path, ...] = ()) -> None:
    for path in (folder / name for name in (STACK_NAME, SETUP_NAME, TRUTH_NAME)):
        check_writable(path)
        if path.exists() and any(map(path.samefile, inputs)):
            raise FpmError(f"{path} is an input of this simulation. Choose another folder.")
        if path.exists() and not (folder / TRUTH_NAME).exists():
            raise FpmError(f"{path} is not part of a simulation, so it will not be overwritten. Choose another folder.")
        if path.exists() and not overwrite:
            raise FpmError(f"{path} exists already. Choose another folder.", OVERWRITE)


def save_simulated(simulated: Simulated, folder: Path, overwrite: bool = False) -> None:
    check_folder(folder, overwrite)
    # The truth first, since it marks the folder as a simulation's.
    for name, pictures in (TRUTH_NAME, simulated.truth), (STACK_NAME, np.asarray(simulated.stack.frames)):
        with writing(folder / name) as file:
            tifffile.imwrite(file, pictures, photometric="minisblack", compression="zlib")
    save_setup(require_setup(simulated.stack), folder / SETUP_NAME, overwrite)

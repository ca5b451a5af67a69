"""The small simulated stacks that ship with the package; scripts/make_samples.py writes them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile

from napari_fpm.io.stacks import open_stack
from napari_fpm.stack import Stack

FOLDER = Path(__file__).parent / "sample_data"


def open_sample(name: str) -> Stack:
    return replace(open_stack(FOLDER / name / "stack.tif"), name=name)


def sample_truth(name: str) -> np.ndarray:
    """(2, y, x) intensity and phase, on the grid of the sample's result."""
    return tifffile.imread(FOLDER / name / "truth.tif").astype(np.float32)

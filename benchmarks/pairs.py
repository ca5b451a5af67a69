"""Pairs of test pictures under the independent simulator, for the learned methods' tables."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from common import SHARED  # also puts the simulator on the path

# isort: split
import make_case
from skimage import io

from napari_fpm import open_stack

PICTURES = sorted((SHARED / "training/test").iterdir())


def pair(number):
    order = np.random.default_rng(0).permutation(len(PICTURES))
    return [io.imread(PICTURES[n]) for n in order[2 * number : 2 * number + 2]]


@contextmanager
def written(case, number):
    """The pair's folder, for the scorer, and its stack."""
    with tempfile.TemporaryDirectory() as folder:
        make_case.write(case, pair(number), number, Path(folder))
        yield Path(folder), open_stack(Path(folder) / "stack.tif")


def spread(values, digits=1):
    return f"{np.mean(values):.{digits}f} ± {np.std(values):.{digits}f}"

"""Where to compute. torch calls a GPU available even when it has no kernels for it, so `auto` tries it first.

`auto` never picks an Apple GPU. The methods have not run on one, and MPS fails by aborting the process, which neither
a trial nor a second attempt on the CPU would survive.
"""

import threading
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch

from napari_fpm.core.errors import FpmError
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.inverse.objective import Objective
from napari_fpm.methods.gradient import auto_stages
from napari_fpm.methods.options import AutoOptions
from napari_fpm.methods.stages import solve
from napari_fpm.model.setup import GridBoard, Microscope, Setup
from napari_fpm.physics.fourier import phasor
from napari_fpm.physics.thin import ThinSample
from napari_fpm.progress import Cancelled, Note, report

AGREEMENT = 0.02  # of the spectra; rounding alone leaves a tenth of it
_MPS = threading.RLock()
_PASSED: set[str] = set()  # A failure is not remembered: another program may have held the memory for a moment.


def pick_device(name: str) -> torch.device:
    gpus = [kind for kind in ("cuda", "mps") if getattr(torch, kind).is_available()]
    if name not in ("auto", *gpus, "cpu"):
        raise FpmError(f"There is no {name} device here. Choose auto or {' or '.join([*gpus, 'cpu'])}.")
    if name != "auto":
        return torch.device(name)
    if "cuda" not in gpus:
        return torch.device("cpu")
    if "cuda" not in _PASSED and (trouble := _trouble(torch.device("cuda"))):
        report(Note(f"The cuda device is not used, because a small trial on it {trouble}. Running on the CPU."))
        return torch.device("cpu")
    _PASSED.add("cuda")
    return torch.device("cuda")


def repeat_trial() -> None:
    """Have `auto` try the GPU again before it next picks it, since work on it has failed."""
    _PASSED.clear()


def exclusive(device: torch.device) -> AbstractContextManager:
    """Held while using a device. MPS has one stream, and aborts when two threads drive it."""
    return _MPS if device.type == "mps" else nullcontext()


def _trouble(device: torch.device) -> str | None:
    try:
        found = _trial(device)
    except Cancelled:
        raise
    except Exception as error:  # of any type, from a missing kernel to a lack of memory
        return f"failed ({type(error).__name__}: {str(error).partition(chr(10))[0]})"
    expected = _trial(torch.device("cpu"))
    return None if (found - expected).norm() < AGREEMENT * expected.norm() else "disagreed with the CPU"


@torch.no_grad()
def _trial(device: torch.device) -> torch.Tensor:
    """Sweeps and gradient steps on a tiny tile, whose frames are simulated on the CPU."""
    microscope = Microscope(wavelength_um=0.5, objective_na=0.1, magnification=4, camera_pixel_um=6.5)
    setup = Setup(microscope=microscope, illumination=GridBoard(rows=3, columns=3, pitch_mm=4, height_mm=65))
    here, there = (ThinSample.at(setup, (16, 16), [np.zeros(2)], device=where) for where in ("cpu", device))
    phase = torch.from_numpy(np.random.default_rng(0).uniform(0, 1, (1, *here.grid.cell))).float()
    measured = Measurements.joined([Measurements.of(here.predict(here.spectrum_of(phasor(phase))), 1e-4)], device)
    return solve(auto_stages(AutoOptions(iterations=3), False), Objective(there, measured)).spectrum.cpu()

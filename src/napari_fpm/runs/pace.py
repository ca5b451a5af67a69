"""How fast this machine is: a short trial, and what its last runs took. Losing that record troubles nobody."""

import json
import os
import timeit
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from scipy import fft

from napari_fpm.core.files import atomically

FOLDER_VARIABLE = "NAPARI_FPM_CONFIG"
TRIAL_S = 0.6e-3  # on the machine on which the forecast's constants were measured
REMEMBERED = 3  # runs of each kind, whose median counts


@cache
def _trial() -> float:
    picture = np.ones((320, 320), np.complex64)
    return (
        float(np.median(timeit.repeat(lambda: fft.ifft2(fft.fft2(picture) * picture), number=1, repeat=15))) / TRIAL_S
    )


def slowness(kind: str) -> float:
    """The factor on the time of this kind of work."""
    return float(np.median(_history().get(kind) or _trial()))


def remember(kind: str, factor: float) -> None:
    history = _history()
    history[kind] = [*history.get(kind, []), factor][-REMEMBERED:]
    with suppress(OSError), atomically(_file()) as file:
        file.write(json.dumps(history).encode())


def _history() -> dict[str, list[float]]:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        stored = json.loads(_file().read_bytes())
        return {kind: [float(factor) for factor in factors if 0 < factor < 1e4] for kind, factors in stored.items()}
    return {}


def _file() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("napari-fpm")) / "pace.json"

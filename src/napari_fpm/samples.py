"""The simulated stacks of Open Sample. Three ship as files, which scripts/make_samples.py writes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile

from napari_fpm.io.stacks import open_stack
from napari_fpm.simulation.experiment import Conditions, Experiment, Simulated
from napari_fpm.simulation.folder import STACK_NAME, TRUTH_NAME
from napari_fpm.simulation.presets import preset_setup

FOLDER = Path(__file__).parent / "sample_data"
SHIPPED = "tissue", "cells", "bars"
_BENCH = preset_setup("bench")
EXPERIMENTS = {
    # As on a real bench, the tissue's microscope is not quite what its fpm.toml says.
    "tissue": Experiment(_BENCH, Conditions(board_turn_deg=1.5, board_shift_mm=(0.3, -0.2), focus_error_um=20, seed=1)),
    # At this height four LEDs lie just inside the objective's edge, which is what shows smooth cells.
    "cells": Experiment(
        _BENCH.with_illumination(rows=7, columns=7, height_mm=59),
        Conditions(width_px=144, height_px=120, focus_error_um=15, photons=10_000, seed=6),
        "cells",
    ),
    "bars": Experiment(_BENCH, Conditions(width_px=64, height_px=64, seed=1), "bars"),
    "sparse": Experiment(preset_setup("cdip-lo"), Conditions(width_px=128, height_px=128, seed=2)),
    "noisy": Experiment(preset_setup("dmftn"), Conditions(photons=1000, read_noise=3, seed=3)),
    "thick": Experiment(_BENCH.with_illumination(rows=7, columns=7), Conditions(seed=5), "thick"),
    "wide": Experiment(_BENCH.with_illumination(rows=9, columns=9), Conditions(width_px=400, height_px=300, seed=4)),
}


def load_sample(name: str) -> Simulated:
    """A stack and its truth, by a key of EXPERIMENTS. One that does not ship is simulated now, which imports torch."""
    if name not in SHIPPED:
        return replace(EXPERIMENTS[name], name=name).run()
    stack = replace(open_stack(FOLDER / name / STACK_NAME), name=name)
    return Simulated(stack, tifffile.imread(FOLDER / name / TRUTH_NAME).astype(np.float32))

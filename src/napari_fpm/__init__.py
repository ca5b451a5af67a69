"""Fourier ptychographic microscopy: high-resolution intensity and phase from frames taken under an LED array.

Names are imported on first use, so that napari's start-up does not pay for torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Analysis": "model.analysis",
    "FpmError": "core.errors",
    "MeasureSettings": "model.measurement",
    "Result": "model.result",
    "RowFilter": "model.measurement",
    "Setup": "model.setup",
    "Stack": "model.stack",
    "analyse": "measuring.cells",
    "as_colours": "io.stacks",
    "calibrate": "api",
    "export": "exporting.export",
    "find_cells": "measuring.segment",
    "level_on_glass": "measuring.glass",
    "load_setup": "io.setup_file",
    "measure": "measuring.cells",
    "open_result": "io.results",
    "open_stack": "io.stacks",
    "open_stacks": "io.stacks",
    "reconstruct": "api",
    "save_analysis": "io.results",
    "save_cells": "measuring.report",
    "save_labels": "measuring.label_files",
    "save_result": "io.results",
    "save_setup": "io.setup_file",
    "stack_from_array": "io.stacks",
    "thinned": "simulation.thinning",
    "with_pixel_size": "measuring.scale",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

"""The gate's cases: where each one's frames come from, and how its result is scored."""

import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import make_cells
import make_zoo
import numpy as np
import real
import run_lab
import score_lab
from common import REAL, real_stack

import napari_fpm
from napari_fpm import Result, Stack

# Their results look right and their sign is known, so a warning on one is a false alarm.
KNOWN_GOOD = "blood-blue", "blood-green", "blood-red", "dpc-cells", "smear-spiral"


@dataclass(frozen=True)
class RealCase:
    name: str
    method = "auto"

    @property
    def needs(self) -> Path:
        return REAL / self.name

    def stack(self) -> Stack:
        return real_stack(self.needs)

    def figures(self, result: Result) -> dict:
        figures = real.figures(self.name, self.stack(), result)
        return {"right": True, **figures} if self.name in KNOWN_GOOD else figures


@dataclass(frozen=True)
class SimulatedCase:
    folder: Callable[[], Path]  # simulates the acquisition, unless that was done before
    method: str = "auto"
    needs: Path | None = None  # data that the repository lacks
    finds_cells: bool = False

    def stack(self) -> Stack:
        return napari_fpm.open_stack(self.folder() / "stack.tif")

    def figures(self, result: Result) -> dict:
        folder = self.folder()
        score = score_lab.score(folder, result.intensity, result.phase)
        figures = {"right": score["grade"] == "right"}
        figures |= {key: score[key] for key in ("intensity_db", "phase_rad", "mass_error")}
        figures |= {"zero_error_rad": abs(score["glass_rad"]), "level_error": round(abs(score["clear_level"] - 1), 2)}
        if self.finds_cells:
            found = make_cells.finding(folder, np.asarray(napari_fpm.find_cells(result)), result.phase)
            figures |= {key: found[key] for key in ("f1", "weighed")}
        return figures


def cells(name: str, layout: str = "grid") -> SimulatedCase:
    path = make_cells.FIELDS / f"{name}.npz"

    def folder() -> Path:
        field = np.load(path)
        return make_cells.acquisition(name, field["pg_per_um2"], field["labels"], layout)

    return SimulatedCase(folder, needs=path, finds_cells=True)


def lab(
    seed: int, faults: set[str] | None, side: int = 192, layout: str = "grid", method: str = "auto"
) -> SimulatedCase:
    return SimulatedCase(partial(run_lab.acquisition, seed, faults, side, layout), method)


def zoo(seed: int, specimen: str, bench: str = "plain") -> SimulatedCase:
    return SimulatedCase(
        partial(make_zoo.acquisition, seed, make_zoo.SPECIMENS[specimen], bench), finds_cells=specimen == "section"
    )


SHORT = {
    "short-cells": lab(500, set(), 96),
    "short-smear": lab(501, {"turned", "exposures"}, 96),
    "short-dpc": lab(505, set(), 96, "dpc"),
}
CASES = {
    **{f"real-{name}": RealCase(name) for name in real.SPECIMENS},
    **{f"cells-{name}": cells(name) for name in make_cells.TEST_FIELDS},
    "cells-a2780-01-coded": cells("a2780-01", "coded"),
    "cells-flat-15-dpc": cells("flat-15", "dpc"),
    **SHORT,
    **{f"lab-{seed}": lab(seed, None) for seed in range(500, 510)},
    **{f"zoo-{name}": zoo(seed, name) for seed, name in enumerate(make_zoo.SPECIMENS, 504)},
    "zoo-monolayer-dim": zoo(510, "monolayer", "dim"),
    "zoo-neurons-coarse": zoo(511, "neurons", "coarse"),
    "few-rings37": lab(501, set(), 128, "rings37"),
    "few-oblique37": lab(500, set(), 128, "oblique37"),
    "few-coded": lab(502, set(), 128, "coded"),
    "thick": lab(500, {"thick"}, 128),
    "method-dmftn": lab(505, set(), 128, method="dmftn"),
    "method-epie": lab(506, set(), 128, method="epie"),
}


def run(name: str, folder: Path | None, reuse: bool) -> tuple[dict, str]:
    """A case's figures, and a remark: its CPU time, and what it warned of or died of. Results are kept in `folder`."""
    case, started = CASES[name], time.process_time()
    kept = folder and folder / f"{name}.ome.tif"
    warnings.simplefilter("ignore")
    try:
        if reuse and kept.exists():
            result = napari_fpm.open_result(kept)
            result = replace(result, levels=[np.asarray(result.levels[0])])
        else:
            result = napari_fpm.reconstruct(case.stack(), case.method, threads=1, device="cpu")
            if kept:
                napari_fpm.save_result(result, kept, overwrite=True)
        said = "\n".join(result.record.warnings)
        figures = {"outcome": "solved", "warned": bool(said), **case.figures(result)}
    except napari_fpm.FpmError as error:
        figures, said = {"outcome": "refused"}, str(error)
    except Exception:
        figures, said = {"outcome": "crashed"}, traceback.format_exc(limit=-2)
    return figures, f"{time.process_time() - started:.0f} CPU s. {said}".strip()

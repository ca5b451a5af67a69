"""The middle stage: solve the tiles that have no checkpoint yet, nearest the user's view first."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from napari_fpm.core.engine import Engine
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.methods.devices import pick_device, repeat_trial
from napari_fpm.model.events import TilePreview
from napari_fpm.mosaic.solver import Failure, TileSolver
from napari_fpm.progress import Note, Progress, report

GPU_BATCHES_AT_ONCE = {"cuda": 2, "mps": 1}  # one is read or saved while another is solved, where threads may share


class TileCounter:
    """Progress over all planes, with the time remaining judged from the tiles solved in this run."""

    def __init__(self) -> None:
        self.done, self.total, self.resumed, self._started = 0, 0, 0, 0.0

    def add(self, count: int) -> None:
        self.done, self._started = self.done + count, self._started or time.monotonic()
        solved, elapsed = self.done - self.resumed, time.monotonic() - self._started
        report(
            Progress(
                "Solving tiles", self.done, self.total, elapsed / solved * (self.total - self.done) if solved else None
            )
        )


def solve_tiles(
    solver: TileSolver, engine: Engine, counter: TileCounter, look_at: tuple[float, float] | None, previews: bool
) -> dict[Region, Failure]:
    """Returns the tiles that failed, unless all did."""
    plan, checkpoints = solver.plan, solver.checkpoints
    tiles = sorted(plan.tiles, key=lambda tile: np.hypot(*np.subtract(tile.center, look_at or plan.region.center)))
    waiting = [tile for tile in tiles if not checkpoints.has(tile)]

    def show(tile: Region) -> None:
        if previews:
            image = np.array(checkpoints.image(tile))
            report(TilePreview(solver.plane, plan.in_result(tile), image, checkpoints.fit(tile).pupil))

    def solved(tile: Region) -> None:
        show(tile)
        counter.add(1)

    if resumed := len(tiles) - len(waiting):
        report(Note(f"Continuing an unfinished run, with {resumed} tiles solved."))
    counter.resumed += resumed
    counter.add(resumed)
    for tile in tiles:
        if checkpoints.has(tile):
            show(tile)
    if not waiting:
        return {}
    solver = replace(solver, watched=waiting[0] if previews else None)
    failures = _attempt(solver, engine, waiting, solved)
    if failures and solver.device != "cpu":
        failures = _again_on_the_cpu(solver, engine, failures, solved)
    counter.add(len(failures))
    trace = next((failure.traceback for failure in failures.values() if failure.traceback), "")
    if trace:
        logging.getLogger("napari_fpm").error("A tile failed\n%s", trace)
    if len(failures) == len(tiles):
        raise _failed(failures, trace)
    return failures


def _attempt(
    solver: TileSolver, engine: Engine, tiles: list[Region], solved: Callable[[Region], None]
) -> dict[Region, Failure]:
    """Solve tiles on the solver's device, and return those that failed."""
    failures = {}

    def finished(outcome: dict[Region, Failure | None]) -> None:
        for tile, failure in outcome.items():
            if failure:
                failures[tile] = failure
            else:
                solved(tile)

    # A cluster's workers know their own devices.
    gpu = None if engine.client else GPU_BATCHES_AT_ONCE.get(pick_device(solver.device).type)
    if gpu:
        solver, engine = replace(solver, threads=engine.threads), replace(engine, threads=min(engine.threads, gpu))
    try:
        (fitting,) = engine.map(solver.batch_size, [engine.threads])
    except RuntimeError:  # A GPU that has failed cannot tell its free memory. Its tiles will fail, and say why.
        fitting = 1
    size = min(fitting, -(-len(tiles) // engine.threads))
    engine.map(solver, [tiles[n : n + size] for n in range(0, len(tiles), size)], finished)
    return {tile: failures[tile] for tile in tiles if tile in failures}


def _again_on_the_cpu(
    solver: TileSolver, engine: Engine, failures: dict[Region, Failure], solved: Callable[[Region], None]
) -> dict[Region, Failure]:
    """The GPU is blamed only once the CPU has solved one of its tiles, since the fault may lie in the frames."""
    blamed = False

    def rescued(tile: Region) -> None:
        nonlocal blamed
        if not blamed:
            blamed = True
            repeat_trial()
            cause = failures[tile].cause.partition("\n")[0]
            report(Note(f"Tiles that failed on the GPU ({cause}) are solved on the CPU: {len(failures)} of them."))
        solved(tile)

    return _attempt(replace(solver, device="cpu"), engine, list(failures), rescued)


def _failed(failures: dict[Region, Failure], trace: str) -> FpmError:
    named = "; ".join(f"{tile} ({failure.cause})" for tile, failure in sorted(failures.items())[:5])
    remedy = "Please report this, with the traceback in the log."
    remedy = remedy if trace else "Check the setup and the frames there, or choose a region without them."
    error = FpmError(f"Every tile failed: {named}. {remedy}")
    if trace:
        error.add_note(trace)
    return error

"""Speed in fpm-rs sweeps, with both programs held to AVX2: python benchmarks/speed.py --fpm-rs PYTHON [PART ...]

A sweep is EPRY on one thread, over as many pixels and frames. Imports and compiling are left out.
The parts are update, calibration, tiles, look, field and rings. --native lets every library use all that the CPU has.
"""

import os
import platform
import sys

if "--native" not in sys.argv and platform.machine() in ("x86_64", "AMD64"):  # before any of these libraries loads
    os.environ |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "ATEN_CPU_CAPABILITY": "avx2"}
    os.environ |= {"MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2", "OPENBLAS_CORETYPE": "Haswell"}
    os.environ["NPY_DISABLE_CPU_FEATURES"] = "X86_V4 AVX512_ICL AVX512_SPR"

import argparse
import json
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from common import OneTile, case_folder, real_stacks, scored
from field import field_stack
from rival import run_fpm_rs

from napari_fpm import calibrate, open_stack, pipeline, reconstruct, stack_from_array
from napari_fpm.core.region import Region
from napari_fpm.job import Job
from napari_fpm.model.events import FirstLook
from napari_fpm.mosaic.plan import MORE_BORDER_PX, plan_tiles

AWKWARD = 430, 570
WHOLE_RUN = """
import json, sys, time
from pathlib import Path
from napari_fpm import open_stack, pipeline
from napari_fpm.job import Job
from napari_fpm.progress import Progress
from napari_fpm.runs.forecast import Forecast
started, first_seen, found = time.monotonic(), {}, {}
for event in pipeline.run(Job((open_stack(sys.argv[1]),), output=Path(sys.argv[2]), overwrite=True, threads=2)):
    if isinstance(event, Progress):
        first_seen.setdefault(event.stage, (time.monotonic() - started, time.process_time()))
    elif isinstance(event, Forecast):
        found["forecast"] = event.seconds
print(json.dumps(found | {
    "whole": time.monotonic() - started,
    "calibration": first_seen["Solving tiles"][0],
    "tiles_cpu": time.process_time() - first_seen["Solving tiles"][1],
    "GiB": int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20,
}))
"""


def cpu_seconds(work):
    started = time.process_time()
    return work(), time.process_time() - started


def update_us(tile):
    """Per LED, over ten default sweeps: pupil recovery, weighing and the first guess included."""
    seconds = min(tile.run("epie", iterations=10)[1] for _ in range(3))
    return 1e6 * seconds / 10 / tile.objective.physics.illumination.frame_count


class Bench:
    def __init__(self, python, side):
        self.folder, self.side = case_folder("tile"), side
        self.stack = open_stack(self.folder / "stack.tif")
        _, seconds, frames = run_fpm_rs(python, self.stack, 100, "Epry", iterations=10, pupil_step=0.01)
        self.rival_us = 1e6 * seconds / frames / 10
        print(f"fpm-rs EPRY update of 128²: {self.rival_us:.0f} µs")
        self.found = calibrate(self.stack, threads=1)

    def sweeps(self, seconds, stack):
        return f"{seconds:.1f} s, {seconds / (1e-6 * self.rival_us * stack.frames.size / 128**2):.1f} sweeps"

    def update(self):
        tile = OneTile(self.stack, self.found, 0)
        ours, score = update_us(tile), scored(self.folder, tile.picture(tile.run("epie", iterations=10)[0]))[0]
        print(f"ePIE update of 128²: {ours:.0f} µs, {self.rival_us / ours:.1f}×; ten sweeps score {score:.1f} dB")
        plan = plan_tiles(Region(0, 0, *AWKWARD), 4, 1)
        padded = np.pad(np.asarray(self.stack.frames), [(0, 0), *((0, n - 128) for n in plan.window)], "reflect")
        large = OneTile(stack_from_array(padded, self.stack.setup), self.found, MORE_BORDER_PX)
        ours = update_us(large) * len(plan.tiles) * 128**2 / np.prod(AWKWARD)
        print(f"The same over {AWKWARD}, overlap and border counted: {ours:.0f} µs, {self.rival_us / ours:.1f}×")

    def calibration(self):
        for name in "tile", "misaligned":
            whole = open_stack(case_folder(name) / "stack.tif")
            inner = np.asarray(whole.frames).reshape(15, 15, 128, 128)[1:-1, 1:-1].reshape(169, 128, 128)
            stack = stack_from_array(inner, whole.setup.with_illumination(rows=13, columns=13))
            seconds = cpu_seconds(lambda stack=stack: calibrate(stack, threads=1))[1]
            print(f"Calibrating 128² × 169 of {name}, CPU: {self.sweeps(seconds, stack)}")

    def tiles(self):
        stack = open_stack(field_stack(AWKWARD))
        found = calibrate(stack)
        seconds = cpu_seconds(lambda: reconstruct(stack, calibration=found, threads=1))[1]
        print(f"Reading, tiles and stitching of {AWKWARD} × 225, CPU: {self.sweeps(seconds, stack)}")

    def look(self):
        for stack in self.stack, open_stack(field_stack((self.side,) * 2)):
            started = time.monotonic()
            with closing(pipeline.run(Job((stack,), previews=True))) as events:
                next(event for event in events if isinstance(event, FirstLook))
                print(f"First look at {stack.frames.shape}: {time.monotonic() - started:.2f} s")

    def field(self):
        for path in field_stack(AWKWARD), field_stack((self.side,) * 2):
            with tempfile.TemporaryDirectory() as scratch:
                run = json.loads(
                    subprocess.check_output([sys.executable, "-c", WHOLE_RUN, path, Path(scratch) / "r.ome.zarr"])
                )
            stack = open_stack(path)
            print(
                f"{stack.frames.shape} on two threads, file to file: {self.sweeps(run['whole'], stack)} (forecast "
                f"{run['forecast']:.0f} s), of which reading and calibration {run['calibration']:.0f} s; tiles and "
                f"stitching, CPU: {self.sweeps(run['tiles_cpu'], stack)}; peak memory {run['GiB']:.2f} GiB"
            )

    def rings(self):
        for name, stack in real_stacks("phase-rings"):
            print(f"{name}, CPU: {cpu_seconds(lambda stack=stack: reconstruct(stack, threads=1))[1]:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["update", "calibration", "tiles", "look", "field", "rings"])
    parser.add_argument("--fpm-rs", required=True, help="a Python that has fpm-rs")
    parser.add_argument("--field", type=int, default=2048, help="side of the whole field")
    parser.add_argument("--native", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    bench = Bench(arguments.fpm_rs, arguments.field)
    for part in arguments.parts:
        getattr(bench, part)()

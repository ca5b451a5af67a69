"""A whole field on a GPU: python benchmarks/gpu.py [--field 2048] [METHOD ...]

Each method runs file to file on 361 frames, after one calibration and a small run that wakes the GPU.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch
from field import field_stack

from napari_fpm import calibrate, open_stack, pipeline
from napari_fpm.core.region import Region
from napari_fpm.job import Job
from napari_fpm.progress import Progress

OPTIONS = {"epie": {"iterations": 20}}


def timed_run(job):
    started, first_seen = time.monotonic(), {}
    for event in pipeline.run(job):
        if isinstance(event, Progress):
            first_seen.setdefault(event.stage, time.monotonic())
    tiles = first_seen["Stitching"] - first_seen["Solving tiles"]
    return (
        f"tiles {tiles:.1f} s, file to file {time.monotonic() - started:.1f} s, residual {event.residual.overall:.4f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["epie", "auto"])
    parser.add_argument("--field", type=int, default=2048, help="side of the whole field")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.exit(message="Skipped: torch finds no CUDA device. --device names another, such as mps or cpu.\n")
    stack = open_stack(field_stack((arguments.field,) * 2, 19, arguments.device))
    started, calibration = time.monotonic(), calibrate(stack)
    name = torch.cuda.get_device_name() if arguments.device == "cuda" else arguments.device
    print(f"{name}; decoding and calibration on the CPU {time.monotonic() - started:.1f} s", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for method in arguments.methods:
            output, options = Path(scratch) / "result.ome.zarr", OPTIONS.get(method, {})
            job = Job(
                (stack,), method, options, None, output, True, calibrations=(calibration,), device=arguments.device
            )
            timed_run(replace(job, region=Region(0, 0, 64, 64)))
            print(f"{method} {job.options}: {timed_run(job)}", flush=True)

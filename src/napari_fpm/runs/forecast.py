"""How long a job will take, and how much room it needs. Does not import torch."""

import math
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from napari_fpm.core.errors import FpmError
from napari_fpm.core.files import nearest_folder, writing_errors
from napari_fpm.io.stacks import require_setup
from napari_fpm.job import Job
from napari_fpm.methods import METHODS, Cost
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.coverage import coverage
from napari_fpm.model.result import Layout
from napari_fpm.progress import Event
from napari_fpm.runs import pace

LARGEST_IN_MEMORY = 10**9  # bytes of result; a larger one needs a file
LARGEST_UPSAMPLING = 32
TILE_PX, BORDER_PX, LONE_BORDER_PX, OVERLAP_PX = 286, 18, 38, 25  # of a usual tile plan
TILE_OVERHEAD = 1.25  # of the scratch files, from that overlap
FURTHER_THREAD = 0.8  # of the first one's worth in solving tiles; in calibration, half of that
CALIBRATION_S, CALIBRATION_S_PER_LED, CALIBRATION_S_PER_PATCH = 3.8, 0.011, 0.9
THICK_CALIBRATION, CODED_CALIBRATION = 3.0, 0.45  # times that
PATCH_PX, SMALLEST_PATCH = 128, 0.3  # a patch smaller than that takes less, down to this share
READING_S_PER_PIXEL = 6e-9
SPARSE_GRADIENT = Cost(0.6, 0, 4.1e-5)  # it takes many more steps there
CODED_S_PER_LED = 1.5e-7
USUAL_SLICES = 5
SLICES_PER_FRAME = 10.0  # slices of a spectrum as large as the frame, which cost as much as it
LEAST_LESSON_S = 1.0  # shorter work is mostly overhead


@dataclass(frozen=True)
class Forecast(Event):
    layout: Layout
    seconds: float
    scratch_bytes: int
    calibration_seconds: float  # of `seconds`

    @property
    def solving_seconds(self) -> float:
        return self.seconds - self.calibration_seconds

    @property
    def result_bytes(self) -> int:
        return self.layout.nbytes * 4 // 3 if max(self.layout.sizes.values()) > 1024 else self.layout.nbytes

    @property
    def needs_file(self) -> bool:
        return self.layout.nbytes > LARGEST_IN_MEMORY

    def __str__(self) -> str:
        sizes = self.layout.sizes
        return (
            f"{sizes['x']} × {sizes['y']} pixels of {self.layout.pixel_um:.3g} µm, {size_text(self.result_bytes)}, "
            f"in roughly {duration_text(self.seconds)}."
        )


def forecast(job: Job, upsampling: int | None = None, thick: Calibration | None = None) -> Forecast:
    """`thick` holds the slices, once calibration has found them."""
    slices = thick and thick.slices
    setups = [require_setup(stack) for stack in job.series[0]]
    upsampling = upsampling or max(coverage(setup).upsampling for setup in setups)
    if upsampling > LARGEST_UPSAMPLING:
        raise FpmError(
            f"This setup would need {upsampling} result pixels per camera pixel, and the limit is "
            f"{LARGEST_UPSAMPLING}. Check the magnification and the camera's pixel size."
        )
    layout = Layout(
        region=job.area,
        upsampling=upsampling,
        pixel_um=setups[0].microscope.pixel_um / upsampling,
        times=len(job.series),
        colours=job.colours,
        defocus_um=slices.depths_um(thick.setup.microscope.defocus_um)
        if thick and slices and job.slices
        else job.defocus_um,
    )
    pixels, (calibration, solving) = (
        job.area.height * job.area.width,
        _reference_seconds(
            job, next((one.slices.count for one in (thick, *job.calibrations) if one and one.slices), 0)
        ),
    )
    calibration, solving = calibration * pace.slowness(_kinds(job)[0]), solving * pace.slowness(_kinds(job)[1])
    frames = sum(pixels * len(stack.frames) * stack.frames.dtype.itemsize for stack in job.series[0])
    frames *= 1 + bool(setups[0].frames.dark_file) + bool(setups[0].frames.blank_file)
    # A TIFF is copied out of a finished zarr store.
    copies = TILE_OVERHEAD + (0 if job.output and job.output.suffix.lower() == ".zarr" else 4 / 3)
    return Forecast(layout, solving + calibration, int(frames + copies * layout.nbytes), calibration)


def learn(job: Job, calibration_s: float, solving_s: float) -> None:
    """Tell the next forecast what this run took."""
    reference = _reference_seconds(job)
    for kind, took, usual in zip(_kinds(job), (calibration_s, solving_s), reference, strict=True):
        if min(took, usual) > LEAST_LESSON_S:
            pace.remember(kind, took / usual)


def _kinds(job: Job) -> tuple[str, str]:
    return f"calibration{' sparse' * job.choice.sparse}", f"{job.choice.method} {job.device}"


def _reference_seconds(job: Job, slices: int = 0) -> tuple[float, float]:
    """Of reading and calibrating, and of the rest, on the machine on which the constants were measured."""
    setup, choice = require_setup(job.series[0][0]), job.choice
    figures, leds, threads = coverage(setup), len(setup.frame_of_led), job.threads or psutil.cpu_count(False) or 1
    sides = np.divide(job.area.shape, setup.coarsening)
    counts = np.ceil((sides - OVERLAP_PX).clip(1) / (TILE_PX - OVERLAP_PX))
    tiles, border = counts.prod(), BORDER_PX if counts.max() > 1 else LONE_BORDER_PX
    cells = (sides + (counts - 1) * OVERLAP_PX + 2 * counts * border).prod()
    samples = math.ceil(1 / figures.sampling) ** 2
    spectrum = (
        2 * setup.coarsening * figures.synthetic_na * setup.microscope.pixel_um / setup.microscope.wavelength_um
    ) ** 2
    cost = SPARSE_GRADIENT if choice.method == "gradient" and choice.sparse else METHODS[choice.method].cost
    if setup.multiplexed:  # every step takes all the LEDs
        cost = cost._replace(per_led=cost.per_led + CODED_S_PER_LED)
    if choice.thick or (slices and choice.thick is None):
        cost = METHODS["multislice"].cost
        layers = slices or getattr(choice.options, "slice_count", None) or USUAL_SLICES
        cost = cost._replace(
            per_led=cost.per_led * (1 + layers * spectrum / SLICES_PER_FRAME), per_spectrum=cost.per_spectrum * layers
        )
    planes = len(job.stacks) * (len(job.defocus_um) or 1)
    solving = tiles * cost.per_tile + cells * (cost.per_led * leds * samples + cost.per_spectrum * spectrum)
    solving *= planes * max((choice.options.iterations or cost.iterations) / cost.iterations, cost.fixed)

    patches = (sides // 146).clip(1, 3).prod()
    searching = (CALIBRATION_S + CALIBRATION_S_PER_LED * leds) * (1 if job.calibrate else 0.4)
    searching *= SMALLEST_PATCH + (1 - SMALLEST_PATCH) * (sides / PATCH_PX).clip(0, 1).prod()
    searching *= THICK_CALIBRATION if choice.thick else CODED_CALIBRATION if setup.multiplexed else 1
    calibrating = (
        (len(job.stacks) - len(job.calibrations)) * samples * (searching + CALIBRATION_S_PER_PATCH * (patches - 1))
    )
    calibrating += READING_S_PER_PIXEL * len(job.stacks) * setup.frame_count * math.prod(job.area.shape)
    return (
        float(calibrating / (1 + FURTHER_THREAD / 2 * (min(threads, 3) - 1))),
        float(solving / (1 + FURTHER_THREAD * (min(threads, tiles) - 1))),
    )


def check_room(job: Job, expected: Forecast, workspace: Path | None = None) -> None:
    if expected.needs_file and not job.output:
        raise FpmError(
            f"The result would be {size_text(expected.layout.nbytes)}, too large to keep in memory. "
            "Choose an output file, or a smaller region."
        )
    folder = nearest_folder(job.output) if job.output else Path(tempfile.gettempdir())
    needed = expected.scratch_bytes + (expected.result_bytes if job.output else 0)
    with writing_errors(job.output or folder):
        written = sum(path.stat().st_size for path in workspace.rglob("*") if path.is_file()) if workspace else 0
        free = shutil.disk_usage(folder).free + written
    if needed > free:
        raise FpmError(
            f"The result and its scratch files need {size_text(needed)}, but {folder} has room for {size_text(free)}. "
            "Free some space, or choose an output on another disk."
        )


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 0.1):.1f} MB"


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"

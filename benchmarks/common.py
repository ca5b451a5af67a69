"""What the benchmarks share. Their cases come from make_case.py and score.py, which share no code with the package.

Data that the repository lacks is optional, and named by environment variables:

FPM_REAL      real stacks, each in a folder with its fpm.toml; ../shared/real by default. A missing one is skipped
FPM_PICTURES  8-bit pictures that no network was trained on. Without them, scikit-image's own are used
FPM_CASES     where simulated cases are kept between runs; the temporary folder by default
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import score as scorer
import torch

from napari_fpm import load_setup, open_stack
from napari_fpm.core.engine import Engine
from napari_fpm.core.region import Region
from napari_fpm.frames.decode import decode
from napari_fpm.frames.response import measure_response
from napari_fpm.frames.survey import survey
from napari_fpm.methods import METHODS, make_options, stages
from napari_fpm.model import geometry
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.coverage import coverage
from napari_fpm.mosaic.plan import LONE_TILE_BORDER_PX, MORE_BORDER_PX, plan_tiles
from napari_fpm.mosaic.solver import tile_objective
from napari_fpm.quality.scores import as_field

CASES = Path(os.environ.get("FPM_CASES", Path(tempfile.gettempdir()) / "napari-fpm-cases"))
REAL = Path(os.environ.get("FPM_REAL", Path(__file__).resolve().parents[2] / "shared" / "real"))
HEADERLESS = {"smear-spiral": {"raw_shape_px": (256, 256), "raw_type": "uint8"}}


def case_folder(name, seed=0):
    folder = CASES / f"{name}{seed}"
    if not (folder / "fpm.toml").exists():
        script = Path(__file__).with_name("make_case.py")
        subprocess.run([sys.executable, script, name, folder, "--seed", str(seed)], check=True)
    return folder


def real_stack(folder):
    if folder.name in HEADERLESS:
        return open_stack(folder, load_setup(folder / "fpm.toml").with_frames(**HEADERLESS[folder.name]))
    return open_stack(next(chain(folder.glob("*.mat"), folder.glob("stack.tif")), folder))


def real_stacks(*names):
    """The name and the stack of those that are at hand."""
    for name in names:
        folder = REAL / name
        if not (folder / "fpm.toml").exists():
            print(f"{name}: skipped. Set FPM_REAL to a folder that holds {name}/, with its frames and an fpm.toml.")
            continue
        yield name, real_stack(folder)


def field_of(result):
    return as_field(np.asarray(result.intensity), np.asarray(result.phase))


def scored(folder, field):
    """Intensity and phase PSNR, intensity and phase SSIM, and the phase's trend."""
    found = scorer.score(folder, field)
    names = "intensity_psnr", "phase_psnr", "intensity_ssim", "phase_ssim", "phase_trend_rad"
    return np.array([found.get(name, 0) for name in names])


def scores_text(figures):
    return "PSNR {:.1f} / {:.1f} dB, SSIM {:.3f} / {:.3f}".format(*figures[:4])


class OneTile:
    """A small stack as a method's input, so that the method alone can be timed."""

    def __init__(self, stack, calibration=None, border_px=MORE_BORDER_PX + LONE_TILE_BORDER_PX):
        setup, whole, engine = (calibration or stack).setup, Region(0, 0, *stack.frames.shape[1:]), Engine(1)
        self.coverage, blur = coverage(setup), round(setup.microscope.blur_px(geometry.defocus_um(setup)))
        plan = plan_tiles(whole, self.coverage.upsampling, blur, coarsening=setup.coarsening)
        plan = replace(plan, blur_px=blur + border_px)
        with tempfile.TemporaryDirectory() as folder:
            decoded = decode(stack, setup, whole, Path(folder), engine)
            if not calibration:
                response = measure_response(decoded, setup, survey(decoded, setup, engine), whole)
                calibration = Calibration(stated=setup, setup=setup, response=response, checked=False)
            self.objective = tile_objective(decoded, calibration, [whole], plan)

    def estimates(self, method, **options):
        return stages.run(METHODS[method].stages(make_options(method, options), self.coverage.sparse), self.objective)

    def run(self, method, limit_s=np.inf, **options):
        return timed(self.estimates(method, **options), limit_s)

    def picture(self, estimate):
        """Cut to the measured frequencies, as every result is."""
        band = estimate.physics.measured_band(0.5, self.objective.measurements.used)
        return estimate.physics.render(estimate.spectrum * band, self.coverage.upsampling)[0].numpy()


@torch.no_grad()
def timed(estimates, limit_s=np.inf):
    """A method's last estimate within the limit, and the processor time that it took."""
    started = time.thread_time()
    for estimate in estimates:  # noqa: B007
        if time.thread_time() - started >= limit_s:
            break
    return estimate, time.thread_time() - started

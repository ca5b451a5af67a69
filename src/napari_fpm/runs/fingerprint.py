"""What tells whether a run, finished or not, is the one that is asked for now."""

import hashlib

from napari_fpm.frames.decode import companions
from napari_fpm.io.stacks import require_setup
from napari_fpm.job import Job
from napari_fpm.model.result import SOFTWARE
from napari_fpm.networks.weight_files import digest


def fingerprint(job: Job) -> str:
    """Of everything that decides the result."""
    inputs = [
        (stack.frames.name, stack.setup, [frames.name for frames in companions(stack, require_setup(stack)).values()])
        for stack in job.stacks
    ]
    method = job.choice, job.choice.weights and digest(job.choice.weights)
    settings = *method, job.area, job.calibrate, job.calibrations, job.flip, job.defocus_um, job.slices
    return hashlib.sha256(repr((SOFTWARE, inputs, settings)).encode()).hexdigest()

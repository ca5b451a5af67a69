"""The last calibration, which serves again while its frames, setup and region stay as they were."""

from dataclasses import dataclass, replace
from typing import Any, Self

from napari_fpm.job import Job
from napari_fpm.model.calibration import Calibration


@dataclass(frozen=True)
class KeptCalibration:
    calibrations: tuple[Calibration, ...] = ()  # by colour
    made_for: tuple[Any, ...] = ()
    found_afresh: bool = False  # False if flipped or reopened: calibrating again would not give it
    flipped: bool = False

    def serving(self, job: Job) -> Self:
        return replace(self, made_for=_inputs(job))

    def applied_to(self, job: Job) -> Job:
        # A run into a file finds its own calibration, so that the same run can continue it after a restart.
        if self.made_for == _inputs(job) and (job.flip or not job.output or not self.found_afresh):
            return replace(job, calibrations=self.calibrations)
        return job

    def after(self, job: Job, found: tuple[Calibration, ...]) -> "KeptCalibration":
        """What to keep once `job`, which may have started from this one, has ended with `found`."""
        reused = bool(job.calibrations)
        afresh = not job.flip and (self.found_afresh or not reused)
        return KeptCalibration(found, _inputs(job), afresh, job.flip != (reused and self.flipped))


def _inputs(job: Job) -> tuple[Any, ...]:
    return job.area, job.calibrate, [(stack.frames.name, stack.setup) for stack in job.series[0]]

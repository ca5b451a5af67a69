"""The Python front end."""

import warnings
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from napari_fpm import pipeline
from napari_fpm.core.region import Region
from napari_fpm.job import Job
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.result import Result
from napari_fpm.model.stack import Stack


def reconstruct(
    stack: Stack | Sequence[Stack],
    method: str = "auto",
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    region: tuple[int, int, int, int] | None = None,
    calibrate: bool = True,
    calibration: Calibration | Sequence[Calibration] = (),
    defocus_um: float | Sequence[float] = (),
    slices: bool = False,
    threads: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    **options: Any,
) -> Result:
    """Reconstruct a stack, or the colours and time points of one acquisition.

    Parameters
    ----------
    stack
        From `open_stack` or `stack_from_array`; or several, from `open_stacks` or `as_colours`.
    method
        "auto", "epie", "gradient", "multislice", "cdip-lo", "cdip-l", "cdip-o" or "dmftn".
    output, overwrite
        An .ome.tif or .ome.zarr to write, and whether it may replace an earlier result. Repeating a run that
        stopped resumes it.
    region
        (top, left, height, width) in camera pixels; the whole frames if None.
    calibrate
        False takes the board and the focus as stated.
    calibration
        An earlier one, or one for each colour. If it came from other frames, only the microscope's part is taken:
        the board and the pupil. The focus and the frames' levels are then found afresh.
    defocus_um
        The focus in µm, set by hand. Several depths, rising in equal steps, make a z stack.
    slices
        Give a thick specimen's slices along z, in place of the picture with all of them in focus.
    threads, device, scheduler
        How many CPU threads; "auto", "cpu", "cuda" or "mps"; the address of a dask cluster's scheduler.
    **options
        The method's own, such as `iterations` or `flat_glass`. `napari_fpm.methods.options` lists them.

    Returns
    -------
    Result
        `intensity`, 1 on empty glass, and `phase` in radians, 0 on empty glass, with pixels of `pixel_um`.
        They are numpy arrays, or dask arrays over `output`.

    Warns
    -----
    UserWarning
        When the result should be distrusted. Corrections are not warnings: `result.calibration.summary` has them.

    Raises
    ------
    FpmError
        For a problem that the user can fix.
    """
    job = Job(
        stacks=(stack,) if isinstance(stack, Stack) else tuple(stack),
        method=method,
        options=options,
        region=Region(*map(int, region)) if region else None,
        output=Path(output) if output else None,
        overwrite=overwrite,
        calibrate=calibrate,
        calibrations=(calibration,) if isinstance(calibration, Calibration) else tuple(calibration),
        defocus_um=tuple(np.atleast_1d(defocus_um).astype(float).tolist()),
        slices=slices,
        threads=threads,
        device=device,
        scheduler=scheduler,
    )
    result = _last(pipeline.run(job))
    for warning in (*result.record.warnings, *result.record.failures):
        warnings.warn(warning, stacklevel=2)
    return result


def calibrate(stack: Stack, *, threads: int | None = None) -> Calibration:
    """Find the board's pose, the pupil, the focus and the frames' gains, without reconstructing the field.

    `threads` is the number of CPU threads. The calibration can be passed to `reconstruct`, and its `setup` saved.
    """
    return _last(pipeline.run_calibration(Job((stack,), threads=threads)))[0]


def _last(events: Generator[Any, None, None]) -> Any:
    with closing(events):
        return deque(events, 1)[0]

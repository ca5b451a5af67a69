"""napari-fpm calibrate"""

from pathlib import Path
from typing import Annotated

import typer

from napari_fpm.cli import arguments
from napari_fpm.cli.console import console, follow, warn
from napari_fpm.core.errors import FpmError, refuse_existing
from napari_fpm.core.files import check_writable


def calibrate(
    stack: Annotated[Path, typer.Argument(help="A stack, as a file or a folder.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the calibrated setup here.")] = None,
    setup: arguments.SetupFile = None,
    flip: Annotated[bool, typer.Option("--flip", help="Turn the calibrated board by 180°.")] = False,
    region: arguments.RegionText = None,
    frame_axis: arguments.FrameAxis = None,
    threads: arguments.Threads = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Find the true geometry, pupil and focus from the frames, and list the corrections."""
    from napari_fpm import pipeline
    from napari_fpm.io.pixel_size import pixel_doubts
    from napari_fpm.io.setup_file import save_setup, setup_to_toml
    from napari_fpm.io.stacks import open_stacks
    from napari_fpm.job import Job
    from napari_fpm.model.calibration import UNSETTLED_TURN

    if output and output.suffix.lower() != ".toml":
        raise FpmError(f"A setup is saved as TOML. End the name {output.name} in .toml.")
    if output:
        check_writable(output)
        refuse_existing(output, overwrite)
    stacks = tuple(open_stacks(stack, setup, frame_axis))
    warn(dict.fromkeys(doubt for one in stacks for doubt in pixel_doubts(one)))
    job = Job(stacks, region=arguments.parse_region(region), flip=flip, threads=threads)
    for colour, found in zip(job.colours or [None], follow(pipeline.run_calibration(job)), strict=True):
        warn(found.warnings if found.turn_settled else (*found.warnings, UNSETTLED_TURN))
        if output:
            target = output.with_stem(f"{output.stem}-{colour}") if colour else output
            save_setup(found.setup, target, overwrite)
            console.print(f"Wrote {target}.")
        else:
            print(setup_to_toml(found.setup))

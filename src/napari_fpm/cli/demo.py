"""napari-fpm demo"""

import os
import sys
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from napari_fpm.cli.reconstruct import run_and_report


def demo(
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file, with no window.")] = None,
) -> None:
    """Reconstruct the sample: in napari, or to a file where there is no screen."""
    has_screen = sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
    if has_screen and find_spec("napari") and not output:
        from napari_fpm.widgets.demo import show_demo

        return show_demo()

    from napari_fpm.job import Job
    from napari_fpm.samples import load_sample

    names = (Path(f"demo{f'-{n}' * (n > 1)}.ome.tif") for n in count(1))
    output = output or next(name for name in names if not name.exists())
    run_and_report(Job((load_sample("tissue").stack,), output=output))
    return None

"""The command line: a thin front end over the pipeline. Commands import torch only once they run."""

import typer

from napari_fpm.cli import calibrate, compare, demo, export, measure, reconstruct, simulate, train
from napari_fpm.cli.console import tidy_errors

app = typer.Typer(
    help="Fourier ptychographic microscopy: high-resolution intensity and phase from an LED-array stack.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    reconstruct.reconstruct,
    calibrate.calibrate,
    measure.measure,
    export.export,
    compare.compare,
    simulate.simulate,
    train.train,
    demo.demo,
):
    app.command()(tidy_errors(command))

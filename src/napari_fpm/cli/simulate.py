"""napari-fpm simulate"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from napari_fpm.cli import arguments
from napari_fpm.cli.console import console, follow
from napari_fpm.core.errors import FpmError


def simulate(
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A folder; without it, figures only.")] = None,
    setup: Annotated[Path | None, typer.Option(help="The microscope's fpm.toml.")] = None,
    preset: Annotated[
        str | None, typer.Option(help="Instead of a setup: bench (default), dpc, cdip-lo, dmftn.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="Built in: tissue (default), cells, bars or thick.")] = None,
    intensity: Annotated[Path | None, typer.Option(help="A picture to use as the sample's intensity.")] = None,
    phase: Annotated[Path | None, typer.Option(help="A picture to use as the sample's phase.")] = None,
    darkest: Annotated[float, typer.Option(help="Share of the light that passes a picture's darkest pixel.")] = 0.1,
    phase_range: Annotated[float, typer.Option(help="Radians from a picture's darkest pixel to its brightest.")] = 1.0,
    size: Annotated[str, typer.Option(help="Width and height of a frame in pixels, as 128 or 400x300.")] = "96",
    photons: Annotated[float, typer.Option(help="Counts of a clear pixel; 0 is an ideal camera.")] = 20_000,
    read_noise: Annotated[float, typer.Option(help="RMS counts added by the sensor.")] = 2.0,
    gaussian_noise: Annotated[float, typer.Option(help="Further RMS noise, as a share of a clear pixel.")] = 0.0,
    defocus: Annotated[float, typer.Option(help="Defocus that the setup does not state, in µm.")] = 0.0,
    turn: Annotated[float, typer.Option(help="Turn of the board that the setup does not state, in degrees.")] = 0.0,
    shift: Annotated[tuple[float, float], typer.Option(help="The board's unstated x and y offset, in mm.")] = (0, 0),
    seed: Annotated[int, typer.Option(help="The same number gives the same cells and noise.")] = 0,
    table: Annotated[Path | None, typer.Option(help="Save the board's best LEDs as this CSV file.")] = None,
    best: Annotated[int, typer.Option(help="How many LEDs go into that table.")] = 37,
    threads: arguments.Threads = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Show what a board would resolve, and simulate a stack with its truth."""
    from pydantic import ValidationError

    from napari_fpm.io.setup_file import load_setup
    from napari_fpm.progress import watch
    from napari_fpm.simulation.experiment import Conditions, Experiment
    from napari_fpm.simulation.folder import check_folder, save_simulated
    from napari_fpm.simulation.pictures import read_picture
    from napari_fpm.simulation.planning import advice, prospects, save_best_leds
    from napari_fpm.simulation.presets import preset_setup

    if setup and preset:
        raise FpmError("Give either --setup or --preset, not both.")
    stated = load_setup(setup) if setup else preset_setup((preset or "bench").lower())
    print("\n".join(prospects(stated).lines()))
    if text := advice(stated):
        console.print(text)
    if table:
        console.print(f"Wrote the best {save_best_leds(stated, best, table, overwrite)} LEDs to {table}.")
    if output is None:
        console.print("To simulate a stack, name a folder with -o.")
        return
    width, height = arguments.parse_size(size)
    try:
        conditions = Conditions(
            width_px=width,
            height_px=height,
            darkest=darkest,
            phase_range_rad=phase_range,
            photons=photons,
            read_noise=read_noise,
            gaussian_noise=gaussian_noise,
            focus_error_um=defocus,
            board_turn_deg=turn,
            board_shift_mm=shift,
            seed=seed,
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise FpmError(f"{first['loc'][0]} = {first['input']}: {first['msg']}.") from None
    absorbing, delaying = (read_picture(path) if path else None for path in (intensity, phase))
    check_folder(output, overwrite, tuple(filter(None, (setup, intensity, phase))))
    target = target or (None if intensity or phase else "tissue")
    experiment = Experiment(stated, conditions, target, absorbing, delaying)
    save_simulated(follow(watch(partial(experiment.run, threads))), output, overwrite)
    console.print(f"Wrote {output}: {experiment}")

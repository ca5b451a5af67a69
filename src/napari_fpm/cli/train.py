"""napari-fpm train"""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_fpm.cli import arguments
from napari_fpm.cli.console import console, follow


def train(
    network: Annotated[str, typer.Argument(help="cdip or dmftn.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="NAME.safetensors")],
    setup: Annotated[Path | None, typer.Option(help="Train for this fpm.toml's board; for any if left out.")] = None,
    pictures: Annotated[Path | None, typer.Option(help="A folder of pictures to add to the generated samples.")] = None,
    cells: Annotated[list[Path] | None, typer.Option(help="A map of real cells, as .npz. May be repeated.")] = None,
    real: Annotated[list[Path] | None, typer.Option(help="dmftn: a real stack to mix in. May be repeated.")] = None,
    start_from: Annotated[Path | None, typer.Option(help="Weights to fine-tune; the shipped ones if left out.")] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from no weights of ours.")] = False,
    minutes: Annotated[float, typer.Option(help="How long to train.")] = 10.0,
    steps: Annotated[int | None, typer.Option(help="Train for this many steps instead.")] = None,
    rate: Annotated[float | None, typer.Option(help="The highest learning rate; raise it for long runs.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    threads: arguments.Threads = None,
    device: arguments.Device = "auto",
    overwrite: arguments.Overwrite = False,
) -> None:
    """Train or fine-tune a network. After a stop, the same command continues."""
    from napari_fpm.io.setup_file import load_setup
    from napari_fpm.io.stacks import open_stack
    from napari_fpm.training import loop as training
    from napari_fpm.training.job import TrainingJob

    job = TrainingJob(
        family=network.lower().split("-")[0],  # type: ignore[arg-type]  # checked by the job
        output=output,
        setup=load_setup(setup) if setup else None,
        pictures=pictures,
        cell_maps=tuple(cells or ()),
        real_stacks=tuple(open_stack(path) for path in real or []),
        from_scratch=from_scratch,
        start_from=start_from,
        minutes=minutes,
        steps=steps,
        rate=rate,
        seed=seed,
        threads=threads,
        device=device,
        overwrite=overwrite,
    )
    card = follow(_with_losses(training.train(job)))
    console.print(f"Wrote {output} after {card.steps} steps in {card.minutes:.1f} min.")


def _with_losses(events: Generator[Any, None, None]) -> Generator[Any, None, None]:
    from napari_fpm.training.job import Trained

    losses = []
    with closing(events):
        for event in events:
            if isinstance(event, Trained):
                losses.append(event.loss)
                if event.validation is not None:
                    mean, losses = sum(losses) / len(losses), []
                    console.print(
                        f"Step {event.step}: loss {mean:.3f}, validation {event.validation:.3f} of the input's."
                    )
            yield event

"""What all commands show: messages, errors and a progress bar."""

import io
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import wraps
from typing import Any

import typer
from rich import progress as bars
from rich.console import Console

from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import Wording

# Without markup, a file name with brackets stays text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class CommandWording(Wording):
    def option(self, name: str, value: object) -> str:
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            return f"add --{flag}" if value else f"add --no-{flag}"
        return f"add --{flag} {value}"


worded = CommandWording().of


def tidy_errors(command: Callable) -> Callable:
    @wraps(command)
    def guarded(*arguments: Any, **keywords: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does, for a locale without µ
        try:
            command(*arguments, **keywords)
        except FpmError as error:
            console.print(f"Error: {worded(error.message)}", style="red")
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            console.print("Stopped. The same command continues from what was finished.")
            raise typer.Exit(130) from None

    return guarded


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        console.print(f"Warning: {worded(warning)}", style="yellow")


def follow(events: Generator[Any, None, None]) -> Any:
    """Show a run's events, and return its last."""
    from napari_fpm.model.events import Calibrated
    from napari_fpm.progress import Note, Progress
    from napari_fpm.runs.forecast import Forecast, duration_text

    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TextColumn("{task.fields[status]}")
    with (
        closing(events),
        bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task("Starting", total=None, status="")
        for event in events:
            if isinstance(event, Progress):
                status = f"{event.done}/{event.total}" if event.total else ""
                status += f", {duration_text(event.remaining_s)} left" if event.remaining_s else ""
                bar.update(task, description=event.stage, completed=event.done, total=event.total or 1, status=status)
            elif isinstance(event, Forecast):
                console.print(f"Expect {event}")
            elif isinstance(event, Note):
                console.print(worded(event.text))
            elif isinstance(event, Calibrated):
                for line in event.calibration.summary:
                    console.print(f"  {worded(line)}")
    return event

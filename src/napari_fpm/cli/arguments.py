"""Options that several commands share, and how their text is read."""

import re
from pathlib import Path
from typing import Annotated

import typer

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region

SavedResult = Annotated[Path, typer.Argument(help="The .ome.tif or .ome.zarr that a run wrote.")]
SetupFile = Annotated[Path | None, typer.Option("--setup", help="The fpm.toml to use, if not the one by the stack.")]
FrameAxis = Annotated[int | None, typer.Option(help="Which axis runs over the LEDs, where the file does not say.")]
Iterations = Annotated[int | None, typer.Option(help="Exactly this many; until converged if left out.")]
Calibrate = Annotated[bool, typer.Option(help="Find the true geometry and focus from the frames.")]
Threads = Annotated[int | None, typer.Option(min=1, help="CPU threads; all cores if left out.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
RegionText = Annotated[str | None, typer.Option("--region", help="Camera rows and columns, as 380:636,370:626.")]


def parse_region(text: str | None) -> Region | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+):(\d+),(\d+):(\d+)", text.replace(" ", ""), re.ASCII)):
        raise FpmError(f"Cannot read the region '{text}'. Give rows, then columns, as 380:636,370:626.")
    top, bottom, left, right = map(int, match.groups())
    return Region(top, left, bottom - top, right - left)


def parse_line(text: str | None) -> tuple[tuple[int, int], tuple[int, int]] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+),(\d+):(\d+),(\d+)", text.replace(" ", ""), re.ASCII)):
        raise FpmError(f"Cannot read the line '{text}'. Give the row and column of each end, as 10,5:10,60.")
    return (int(match[1]), int(match[2])), (int(match[3]), int(match[4]))


def parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,9})(?:[x×](\d{1,9}))?", text.replace(" ", "").lower(), re.ASCII)):
        raise FpmError(f"Cannot read the size '{text}'. Give the width and height in pixels, as 128 or 400x300.")
    return int(match[1]), int(match[2] or match[1])


def parse_depths(text: str | None) -> tuple[float, ...]:
    from napari_fpm.job import depth_range

    try:
        numbers = [float(part) for part in text.split(":")] if text else []
    except ValueError:
        numbers = [0.0, 0.0]
    if len(numbers) not in (0, 1, 3):
        raise FpmError(f"Cannot read the defocus '{text}'. Give one depth in µm, or first:last:step, as -20:20:10.")
    return depth_range(*numbers) if len(numbers) == 3 else tuple(numbers)


def parse_limits(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise FpmError(f"Cannot read the limits '{text}'. Give the values of black and white, as -0.5:2.") from None
    return low, high


def parse_frames(text: str | None) -> list[int]:
    if text and not re.fullmatch(r"\d+(,\d+)*", text.replace(" ", ""), re.ASCII):
        raise FpmError(f"Cannot read the frames '{text}'. Give their numbers from 0, as 110,111,119.")
    return [int(number) for number in text.split(",")] if text else []


def parse_settings(pairs: list[str]) -> dict[str, str]:
    if unreadable := [pair for pair in pairs if "=" not in pair]:
        raise FpmError(f"Cannot read the option '{unreadable[0]}'. Give it as name=value.")
    return {name.strip().replace("-", "_"): value.strip() for name, value in (pair.split("=", 1) for pair in pairs)}

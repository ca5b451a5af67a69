"""LED tables as spreadsheets save them, read into the keys of a `table` layout."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import Message, message_of, with_keys
from napari_fpm.io.failures import reading
from napari_fpm.io.illuminate import parse_illuminate
from napari_fpm.io.limits import read_text
from napari_fpm.model.setup import MAX_LEDS

# Keyed by letters alone, so that "X (mm)" and "NA x" are found too.
COLUMNS = {"xmm": "x_mm", "ymm": "y_mm", "zmm": "z_mm", "nax": "na_x", "nay": "na_y", "frame": "frame"}
POSITIONS, ANGLES = {"x_mm", "y_mm"}, {"na_x", "na_y"}
COMMENT = re.compile(r"\s*#(\s|$)")  # and not a spreadsheet's #N/A
SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|ergebnis|average|mean):?", re.IGNORECASE)
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)


def read_led_table(path: Path, height_mm: float | None = None) -> dict[str, Any]:
    """`positions_mm` or `angles_na`, and perhaps `frame_of_led`. `height_mm` becomes a position's missing z."""
    with reading(path):
        text = read_text(path)
    parse = parse_illuminate if path.suffix.lower() == ".json" or text.lstrip().startswith("{") else parse_table
    try:
        table = parse(text, height_mm)
    except (ValueError, csv.Error) as error:
        raise FpmError(f"{path}: ", message_of(error), ".") from error
    return table | {"height_mm": height_mm} if "angles_na" in table and height_mm is not None else table


def parse_table(text: str, height_mm: float | None = None) -> dict[str, Any]:
    lines = text.split("\n")
    start, delimiter, header = _find_header(lines)
    names = [name for name in COLUMNS.values() if name in header]
    if set(names) >= POSITIONS | ANGLES:
        raise ValueError(f"line {start} has both positions and angles; keep x_mm, y_mm, z_mm or na_x, na_y")
    if repeated := [name for name in names if header.count(name) > 1]:
        raise ValueError(f"line {start} has the column {repeated[0]} twice; keep one")
    axes = ["na_x", "na_y"] if set(names) >= ANGLES else [name for name in names if name.endswith("_mm")]
    if axes == ["x_mm", "y_mm"] and height_mm is None:
        raise ValueError(
            Message(f"line {start} has no z_mm column; ", with_keys("add it, or give {height_mm} in the setup"))
        )
    if "z_mm" in axes and height_mm is not None:
        raise ValueError(
            Message(
                f"line {start} has a z_mm column, which gives the heights; ",
                with_keys("remove {height_mm} from the setup"),
            )
        )

    rows: list[tuple[float, ...]] = []
    frames: dict[int, float] = {}
    marks: dict[str, int] = {}
    listed = [row for row in _rows(lines, start, delimiter, len(header)) if not any(map(SUMMARY.fullmatch, row[1]))]
    for line, cells in listed:
        values = {name: _number(cells[header.index(name)], name, line, marks) for name in axes}
        if line == listed[-1][0] and _is_sum(values, rows, cells, listed[-2][1] if rows else cells):
            break
        _check_led(values, line)
        if "x_mm" in values and height_mm is not None:
            values["z_mm"] = height_mm
        rows.append(tuple(values.values()))
        if "frame" in names:
            frames[line] = _number(cells[header.index("frame")], "frame", line, marks)
        if len(rows) > MAX_LEDS:
            raise ValueError(f"line {line} is past the limit of {MAX_LEDS} LEDs")
    if not rows:
        raise ValueError(f"there are no LEDs below the header on line {start}")

    key, frame_of_led = "angles_na" if "na_x" in axes else "positions_mm", _count_from_zero(frames)
    if len(set(frame_of_led)) < len(frame_of_led):
        return {key: rows, "frame_of_led": frame_of_led}
    return {key: [row for _, row in sorted(zip(frame_of_led, rows, strict=True))] if frames else rows}


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that splits it, and its columns."""
    for number, line in enumerate(lines[:100], 1):
        for delimiter in "\t;,| ":
            cells: list[str] = next(_split([line], delimiter), [])
            header = [COLUMNS.get(re.sub(r"[\W_]", "", cell.lower()), "") for cell in cells]
            if set(header) >= POSITIONS or set(header) >= ANGLES:
                return number, delimiter, header
    raise ValueError(
        f"no line names the columns (line 1 reads {lines[0][:40]!r}). Their order and unit cannot be guessed: "
        "head them x_mm,y_mm,z_mm or na_x,na_y, and save the file as UTF-8 CSV"
    )


def _split(lines: list[str], delimiter: str) -> Any:
    if delimiter == " ":
        lines = [line.strip().removeprefix("# ") for line in lines]
    return csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)


def _rows(lines: list[str], start: int, delimiter: str, width: int) -> Iterator[tuple[int, list[str]]]:
    reader = _split(["" if COMMENT.match(line) else line for line in lines[start:]], delimiter)
    for row in reader:
        line, cells = start + reader.line_num, [cell.strip() for cell in row]
        if any(cells[width:]):
            raise ValueError(
                f"line {line} has {len(cells)} cells under a header of {width}; "
                "with decimal commas, separate the columns by semicolons"
            )
        if any(cells):
            yield line, cells + [""] * width


def _number(cell: str, column: str, line: int, marks: dict[str, int]) -> float:
    """`marks` collects the line where each decimal mark was first seen: with both, 1,000 is ambiguous."""
    if not cell:
        raise ValueError(f"line {line} has no value for {column}")
    spelt = cell.replace("−", "-")
    if not NUMBER.fullmatch(spelt) or not math.isfinite(value := float(spelt.replace(",", "."))):
        raise ValueError(f"line {line} has {cell[:40]!r} for {column}, which is not a plain number")
    for mark in set(spelt) & {".", ","}:
        marks.setdefault(mark, line)
    if len(marks) == 2:
        raise ValueError(
            f"line {marks['.']} has a point in a number and line {marks[',']} a comma; "
            "use one decimal mark, and no thousands separator"
        )
    return value


def _is_sum(values: dict[str, float], above: list[tuple[float, ...]], cells: list[str], before: list[str]) -> bool:
    """A spreadsheet's sum, in any language. Without z, a board's centre also equals the sum, so it needs a label."""
    sums = [sum(column) for column in zip(*above, strict=True)]
    labelled = any(
        NUMBER.fullmatch(theirs) and ours and not NUMBER.fullmatch(ours)
        for ours, theirs in zip(cells, before, strict=False)
    )
    adds_up = all(math.isclose(a, b, rel_tol=1e-3, abs_tol=1e-3) for a, b in zip(values.values(), sums, strict=False))
    return len(above) > 1 and adds_up and ("z_mm" in values or labelled)


def _check_led(values: dict[str, float], line: int) -> None:
    if "na_x" in values and math.hypot(*values.values()) >= 1:
        raise ValueError(f"line {line} has an NA of 1 or more; give sines, not degrees or millimetres")
    if values.get("z_mm", 1) <= 0:
        raise ValueError(f"line {line} has z_mm = {values['z_mm']:g}; give the distance to the sample, above 0")


def _count_from_zero(frame_on_line: dict[int, float]) -> list[int]:
    first = 0 if 0 in frame_on_line.values() else 1
    expected = set(range(first, first + len(set(frame_on_line.values()))))
    for line, frame in frame_on_line.items():
        if frame not in expected:
            raise ValueError(
                f"line {line} has frame {frame:g}, but no line has frame "
                f"{min(expected - set(frame_on_line.values()))}; number the frames from 0 or 1, without a gap"
            )
    return [int(frame) - first for frame in frame_on_line.values()]

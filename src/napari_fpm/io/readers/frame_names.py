"""Which of a folder's pictures are frames, and in what order, going by their names."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from natsort import natsorted

from napari_fpm.core.errors import FpmError
from napari_fpm.io.colours import colour_in_name
from napari_fpm.io.failures import some
from napari_fpm.model.stack import COLOURS

FIDELITY = {".tif": 0, ".tiff": 0, ".png": 1, ".bmp": 2, ".jpg": 3, ".jpeg": 3}
NOT_A_FRAME = re.compile(r"dark(?![ _-]?field)|blank|background|flat|preview|thumb")
COLUMN_AND_ROW = [
    re.compile(r"(?P<column>-?\d+), ?(?P<row>-?\d+)\D*$"),
    re.compile(r"(?<![a-z])(x|c|col|column)[ _=]?(?P<column>-?\d+)[ _,-]*(y|r|row)[ _=]?(?P<row>-?\d+)"),
    re.compile(r"(?<![a-z])(y|r|row)[ _=]?(?P<row>-?\d+)[ _,-]*(x|c|col|column)[ _=]?(?P<column>-?\d+)"),
]


@dataclass
class Ordered:
    files: list[Path]
    notes: list[str] = field(default_factory=list)
    places: list[tuple[int, int]] = field(default_factory=list)  # each LED's column and row, if the names give them
    spelt_out: bool = False  # and not inferred from digits that could be a count


def longest_series(files: list[Path]) -> int:
    return max(map(len, _families(files).values()), default=0)


def frame_series(pictures: list[Path]) -> list[list[Path]]:
    """The files that are named alike but for their numbers: none, one series, or one each for red, green and blue."""
    families = _families(pictures)
    most = max(map(len, families.values()), default=0)
    if most < 2:
        return []
    rivals: dict[str, list[Path]] = {}
    for (pattern, _), files in sorted(families.items()):  # Of two copies of a series, the lossless one comes first.
        if len(files) > max(1, most / 2):
            rivals.setdefault(pattern, files)
    return [rivals[pattern] for pattern in one_or_three(rivals)]


def one_or_three(rivals: dict[str, list[Path]]) -> list[str]:
    """The series' patterns of names: the only one, or those of red, green and blue."""
    if len(rivals) < 2:
        return list(rivals)
    by_colour = {colour_in_name(pattern): pattern for pattern in rivals}
    if len(rivals) == 3 and set(by_colour) == set(COLOURS):
        return [by_colour[colour] for colour in COLOURS]
    examples = some([f"{len(files)} like {files[0].name}" for files in rivals.values()])
    folder = next(iter(rivals.values()))[0].parent
    raise FpmError(f"{folder} holds several series of pictures ({examples}); give each its own folder.")


def _families(files: list[Path]) -> dict[tuple[str, int], list[Path]]:
    families: dict[tuple[str, int], list[Path]] = defaultdict(list)
    for file in files:
        families[re.sub(r"-?\d+", "#", plain_name(file)), FIDELITY.get(file.suffix.lower(), 0)].append(file)
    wanted = {kind: files for kind, files in families.items() if not NOT_A_FRAME.search(kind[0])}
    return wanted if max(map(len, wanted.values()), default=0) > 1 else families


def in_order(files: list[Path]) -> Ordered:
    files = natsorted(files, key=plain_name)
    if on_board := _by_coordinates(files):
        return on_board
    fields = list(zip(*([int(digits) for digits in re.findall(r"\d+", file.stem)] for file in files), strict=True))
    varying = [place for place, numbers in enumerate(fields) if len(set(numbers)) > 1]
    # Beside an exposure or a time of day, the counter is the number that never repeats and is densest.
    counters = [place for place in varying if len(set(fields[place])) == len(files)]
    if not counters:
        if len(varying) > 1:
            return Ordered(files, [f"The frames were sorted by each number in turn: {some([f.name for f in files])}."])
        numbers = fields[varying[0]] if varying else (0,) * len(files)
        twice = Counter(numbers).most_common(1)[0][0]
        twins = [file.name for file, number in zip(files, numbers, strict=True) if number == twice]
        raise FpmError(f"{some(twins)} in {files[0].parent} have the same number; remove all but one.")
    counter = min(counters, key=lambda place: max(fields[place]) - min(fields[place]))
    if len(varying) > 1 and max(fields[counter]) - min(fields[counter]) > 2 * len(files):
        return Ordered(files)  # a time of day, which natural order has right
    numbered = sorted(zip(fields[counter], files, strict=True))
    step = min(after - before for (before, _), (after, _) in pairwise(numbered))
    gaps = [f"between {a.name} and {b.name}" for (m, a), (n, b) in pairwise(numbered) if n - m > step]
    files = [file for _, file in numbered]
    if gaps and (places := _run_together([re.findall(r"\d+", file.stem)[counter] for file in files])):
        return Ordered(files, places=places)
    return Ordered(files, [f"The numbering has a gap {some(gaps)}."] if gaps else [])


def _by_coordinates(files: list[Path]) -> Ordered | None:
    for pattern in COLUMN_AND_ROW:
        found = [match for file in files if (match := pattern.search(plain_name(file)))]
        if len(found) < len(files):
            continue
        rows, columns = (_unhyphenated([match[axis] for match in found]) for axis in ("row", "column"))
        places = dict(zip(zip(rows, columns, strict=True), files, strict=True))
        if len(places) < len(files) or len(set(rows)) == 1 or len(set(columns)) == 1:
            continue
        raster = sorted(places)
        return Ordered([places[place] for place in raster], [], [(x, y) for y, x in raster], spelt_out=True)
    return None


def _run_together(numbers: list[str]) -> list[tuple[int, int]]:
    """Column and row from numbers like 00, 01, 10, 11. Only a symmetric board tells them from a count with gaps."""
    half, odd = divmod(len(numbers[0]), 2)
    if odd or len(set(map(len, numbers))) > 1:
        return []
    places = [(int(number[half:]), int(number[:half])) for number in numbers]
    columns, rows = ({place[axis] for place in places} for axis in (0, 1))
    unbroken = all(len(axis) == max(axis) - min(axis) + 1 > 1 for axis in (columns, rows))
    mirrored = {(min(columns) + max(columns) - x, y) for x, y in places}
    flipped = {(x, min(rows) + max(rows) - y) for x, y in places}
    return places if unbroken and set(places) == mirrored == flipped else []


def _unhyphenated(numbers: list[str]) -> list[int]:
    """A minus before every number is a hyphen, as in led-7,8."""
    sign = -1 if all(number.startswith("-") for number in numbers) else 1
    return [sign * int(number) for number in numbers]


def plain_name(file: Path) -> str:
    return unicodedata.normalize("NFC", file.stem).casefold()

"""Which warnings touch the figures of which cells, from a result's record of any format. Does not import torch."""

from napari_fpm.model.calibration import UNSETTLED_TURN
from napari_fpm.model.result import Plane, Record
from napari_fpm.quality.doubts import (
    ABOUT_TILES,
    MISFIT,
    NO_GLASS,
    UNCERTAIN,
    left_open,
    time_point_of,
    with_time_points,
)

# A record holds only the text of its warnings, so they are told by words that every release has used.
SHORT_FORMS = {
    "sign of the phase": "sign is open",
    "could not be checked": "not checked",
    "could not be solved": "not solved",
    "No empty glass": "no glass",
    UNCERTAIN: "uncertain heights",
    "the glass varied": "uneven glass",
    "height of wide features": "little glass nearby",
    "no bright-field LED is oblique": "no oblique light",
    "pixel size is probably wrong": "pixel size in doubt",
    "too little detail to calibrate": "not calibrated",
    "weights were trained for": "unsuited weights",
    "saturated": "saturated frames",
    "black level": "clipped black level",
    "fits the frames poorly": "poor fit",
    MISFIT: "poor fit",
}


def in_short(warning: str) -> str:
    """A few words for a table's cell, of a plane's warning or a tile's doubt. Any other gives its first sentence."""
    short = (short for words, short in SHORT_FORMS.items() if words in warning)
    return next(short, warning.split(". ")[0].rstrip("."))


def warnings_by_plane(record: Record) -> dict[Plane, tuple[str, ...]]:
    """For every plane of the layout, the warnings that touch all its cells. A tile's doubt touches only its own.

    A cell has an absorbance in each colour, so it shares the warnings of the other colours, but for their sign.
    """
    stored: dict[int | None, list[str]] = {}
    for time, line in map(time_point_of, (*record.warnings, *record.failures)):
        if not line.startswith(ABOUT_TILES) and line != UNSETTLED_TURN:
            stored.setdefault(time, []).append(line)
    entries, found = {entry.plane: entry for entry in record.planes}, {}
    for plane in record.layout.planes:
        lines = [*stored.get(None, ()), *stored.get(plane.time, ())]
        if plane in entries:
            lines += left_open(entries[plane])  # earlier versions did not store these as warnings
            colours = [plane._replace(colour=colour) for colour in range(len(record.layout.colours) or 1)]
            if not all(entries[colour].glass for colour in colours):
                lines.append(NO_GLASS)
        found[plane] = tuple(dict.fromkeys(lines))
    return found


def caveats(record: Record) -> tuple[str, ...]:
    """All that someone who measures the result must know, each once: of planes, of tiles and of failed time points."""
    said, by_time = (*record.warnings, *record.failures), dict[int, list[str]]()
    known, by_plane = set(map(time_point_of, said)), warnings_by_plane(record)
    for plane in (entry.plane for entry in record.planes):
        unsaid = [line for line in by_plane[plane] if known.isdisjoint({(None, line), (plane.time, line)})]
        by_time.setdefault(plane.time, []).extend(unsaid)
    return (*said, *with_time_points(by_time, record.layout.times > 1))

"""The entries of one comparison, and the region that they share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import takewhile

import numpy as np

from napari_fpm.comparison.entries import TRUTH, Entry, bright_field_entry, compared_plane
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.job import SMALLEST_PX
from napari_fpm.model.result import Result
from napari_fpm.model.stack import Stack

MEASURED_PX = 1024  # of a result; a mosaic is measured in its middle


@dataclass(frozen=True, eq=False)
class Lineup:
    entries: tuple[Entry, ...]  # the bright field, the results, the truth
    region: Region
    stack: Stack | None = None
    failures: tuple[str, ...] = ()

    @property
    def results(self) -> list[tuple[Entry, Result]]:
        return [(entry, entry.result) for entry in self.entries if entry.result]

    @property
    def warnings(self) -> list[str]:
        """Each under its results' names, unless it holds for all."""
        whose: dict[str, list[str]] = {}
        for entry, result in self.results:
            for warning in result.record.warnings:
                whose.setdefault(warning, []).append(entry.name)
        return [f"{', '.join(names)}: " * (len(names) < len(self.results)) + text for text, names in whose.items()]

    @property
    def truth(self) -> Entry | None:
        return next((entry for entry in self.entries if entry.phase and not entry.result), None)

    @property
    def upsampling(self) -> int:
        return max(entry.upsampling for entry in self.entries)

    @property
    def camera_pixel_um(self) -> float:
        return _camera_pixel_um(self.results[0][1])

    @property
    def window(self) -> Region:
        """Where scores, offsets and spectra are measured."""
        side = MEASURED_PX // self.upsampling
        return self.region.around(self.region.center, (side, side))

    def wavelength_um(self, entry: Entry) -> float:
        return compared_plane(entry.result or self.results[0][1]).calibration.setup.microscope.wavelength_um


def line_up(
    results: Sequence[Entry],
    stack: Stack | None = None,
    truth: Entry | None = None,
    region: Region | None = None,
    failures: Iterable[str] = (),
    other_colours: Sequence[Stack] = (),
) -> Lineup:
    """The stack, if given, adds the bright field, and its other colours put that in colour."""
    made, failures = [entry.result for entry in results if entry.result], list(failures)
    if not made:
        raise FpmError(" ".join(failures) or "There is nothing to compare. Choose some methods or results.")
    shared = shared_region(results, stack, region)
    entries = [*_named_apart(results), *([truth] if truth else [])]
    if stack:
        try:
            entries.insert(0, bright_field_entry([stack, *other_colours], shared, results[0]))
        except FpmError as error:
            failures.append(error.message)
    return Lineup(tuple(entries), shared, stack, tuple(failures))


def shared_region(results: Sequence[Entry], stack: Stack | None, region: Region | None) -> Region:
    """Refuses results that cannot be of one field of view."""
    made = [entry.result for entry in results if entry.result]
    shapes = {result.record.frame_shape for result in made} | ({stack.frames.shape[1:]} if stack else set())
    pixels = [_camera_pixel_um(result) for result in made]
    if len(shapes) > 1 or not np.allclose(pixels, pixels[:1], rtol=0.02):
        raise FpmError("These come from frames of different sizes or pixels. Compare results of one field of view.")
    regions = [entry.region for entry in results] + ([region] if region else [])
    shared = reduce(lambda one, other: one.intersection(other) or Region(0, 0, 0, 0), regions)
    if min(shared.shape) < SMALLEST_PX:
        raise FpmError(
            f"The regions ({'; '.join(map(str, dict.fromkeys(regions)))}) share fewer than {SMALLEST_PX} pixels "
            "on a side. Choose ones that overlap."
        )
    return shared


def distinct_parts(names: Sequence[str]) -> list[str]:
    """Without the leading words that all share, which would push what differs out of sight."""
    words = [re.findall(r"[^ _-]*[ _-]+|.+", name) for name in names]
    columns = zip(*(parts[:-1] for parts in words), strict=False) if len(set(names)) > 1 else ()
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    return [re.sub(r"^\(([^()]+)\)", r"\1", "".join(parts[shared:])) for parts in words]


def _camera_pixel_um(result: Result) -> float:
    return result.pixel_um * result.layout.upsampling


def _named_apart(entries: Sequence[Entry]) -> list[Entry]:
    taken, named = {TRUTH}, []
    for entry in entries:
        name, number = entry.name, 1
        while name in taken:
            name = f"{entry.name} ({(number := number + 1)})"
        taken.add(name)
        named.append(replace(entry, name=name))
    return named

"""What can stand in a comparison: a result, a truth, or the ordinary microscope's view."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from napari_fpm.comparison.pictures import Patch, Picture
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.exporting.eyepiece import as_seen
from napari_fpm.io.channels import plain_text
from napari_fpm.io.failures import by
from napari_fpm.measuring.planes import in_focus
from napari_fpm.model.result import Plane, PlaneRecord, Result
from napari_fpm.model.stack import COLOURS, Stack
from napari_fpm.quality.bright_field import bright_frames
from napari_fpm.quality.scores import as_field

TRUTH, BRIGHT_FIELD = "truth", "bright field"
OVERVIEW_PX = 512


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    region: Region
    upsampling: int
    intensity: Picture
    phase: Picture | None = None
    result: Result | None = None
    stack: Stack | None = None  # that the result came from, where known
    colours: Mapping[str, Picture] = dataclasses.field(default_factory=dict)  # each one's intensity, if several

    def field(self, region: Region) -> np.ndarray:
        """Complex, on the entry's own pixels."""
        patch = Patch.over(region, self.upsampling)
        return as_field(self.intensity(patch), self.phase(patch) if self.phase else np.zeros(patch.shape))

    def has_gaps(self, region: Region) -> bool:
        """Whether a part of it could not be solved, or was masked."""
        return self.intensity.has_gaps(Patch.over(region, self.upsampling))

    def rgb(self, patch: Patch) -> np.ndarray:
        """As through an eyepiece. A colour that was not acquired stays black."""
        planes = [self.colours[name](patch) if name in self.colours else np.zeros(patch.shape) for name in COLOURS]
        return as_seen(np.stack(planes, -1))


def compared_plane(result: Result, colour: int = 0) -> PlaneRecord:
    """The first time, at the middle depth."""
    middle = len(result.layout.defocus_um) // 2
    return next(found for found in result.record.planes if (found.plane.colour, found.plane.depth) == (colour, middle))


def result_entry(name: str, result: Result, stack: Stack | None = None) -> Entry:
    focused = in_focus(result)
    name, layout, plane = plain_text(name), focused.layout, compared_plane(focused).plane

    def picture(at: Plane, channel: int) -> Picture:
        levels = [level[layout.index(at, channel)] for level in focused.levels]
        return Picture(levels, layout.region[:2], 1 / layout.upsampling)

    colours = {colour: picture(plane._replace(colour=number), 0) for number, colour in enumerate(layout.colours)}
    return Entry(name, layout.region, layout.upsampling, picture(plane, 0), picture(plane, 1), result, stack, colours)


def truth_entry(intensity: Any, phase: Any, frame_shape: tuple[int, int]) -> Entry:
    """Both cover the whole frames, on a grid that is a whole number of times finer."""
    whole, upsampling = Region(0, 0, *frame_shape), max(intensity.shape[-1] // frame_shape[1], 1)
    if not intensity.shape == phase.shape == whole.scaled(upsampling).shape:
        raise FpmError(
            f"The truth is {by(intensity.shape)} pixels, which is no multiple of the frames' {by(frame_shape)}. "
            "Give the truth of this stack."
        )
    first, second = (Picture([picture], (0, 0), 1 / upsampling) for picture in (intensity, phase))
    return Entry(TRUTH, whole, upsampling, first, second)


def bright_field_entry(stacks: Sequence[Stack], region: Region, like: Entry) -> Entry:
    """In colour, if `stacks` are the colours of the result `like`."""
    first = _bright_field(stacks[0], region, like, 0, like.intensity)
    if [stack.colour for stack in stacks] != list(like.colours):
        return Entry(BRIGHT_FIELD, region, 1, first)
    colours = {
        name: _bright_field(stacks[number], region, like, number, picture) if number else first
        for number, (name, picture) in enumerate(like.colours.items())
    }
    return Entry(BRIGHT_FIELD, region, 1, first, colours=colours)


def _bright_field(stack: Stack, region: Region, like: Entry, colour: int, intensity: Picture) -> Picture:
    """The mean of the bright-field frames, less the camera's offset, and as bright as the result's `intensity`."""
    assert like.result
    plane, frames = compared_plane(like.result, colour), bright_frames(stack, region)
    offset = np.median(plane.residual.frame_backgrounds) * plane.calibration.response.clear
    image = np.nan_to_num(da.nanmean(frames, 0).compute() - offset)
    image *= intensity(Patch.over(region, like.upsampling, OVERVIEW_PX)).mean() / max(image.mean(), 1e-30)
    return Picture([image], region[:2], 1)

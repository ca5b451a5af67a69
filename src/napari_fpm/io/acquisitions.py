"""Splitting a stored array into its colours, times and positions, each a Stack with its own setup."""

from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path

import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.io.axes import find_axes, with_joined_axes
from napari_fpm.io.colours import colour_in_name, colour_of_wavelength, wavelength_doubts
from napari_fpm.io.description import Description, overlay, plausible
from napari_fpm.io.lazy import FrameView, fingerprint, lazy_frames
from napari_fpm.io.limits import check_stack
from napari_fpm.io.named_board import with_named_leds
from napari_fpm.io.pixel_size import pixel_doubts, recorded_pixel_um, with_sample_pixel
from napari_fpm.io.source import Known, Source
from napari_fpm.model.stack import COLOURS, Colour, Stack

Axes = tuple[int, int, int]
Channels = list[tuple[dict[int, int], Colour | None]]  # each one's place along the colour axis, if there is one


def check_values(name: str, dtype: np.dtype) -> None:
    if dtype.kind not in "uif":
        raise FpmError(f"{name} holds values of type {dtype}, but a camera's frames are real numbers.")


def split(source: Source, path: Path, name: str, description: Description, frame_axis: int | None) -> list[Stack]:
    from_file, ignored = plausible(source.known)
    frame_count = description.frame_count(from_file)
    if frame_axis is None:
        source = with_joined_axes(source, frame_count)
    shape = source.array.shape
    axes, inferred = find_axes(source, path.name, frame_axis, frame_count)
    others = [axis for axis in range(len(shape)) if axis not in axes]
    check_stack(path, shape[axes[0]], [shape[axes[1]], shape[axes[2]]], prod(shape[axis] for axis in others))

    channels, about_colour = _channels(source, path, axes, others, description, from_file)
    series = [axis for axis in others if axis not in channels[0][0]]
    times = list(np.ndindex(*(shape[axis] for axis in series)))
    notes = [*description.notes, *source.notes, *ignored, *inferred, *about_colour]
    if unlabelled := [str(axis) for axis in series if source.axes[axis] in "?C" and shape[axis] > 1]:
        notes.append(f"Axis {' and '.join(unlabelled)} was taken as times or positions, not as colours.")

    stacks, token = [], fingerprint(source)
    stated = {colour: description.stated(colour) for _, colour in channels}
    for (time_index, time), (channel, colour) in product(enumerate(times), channels):
        fixed = dict(zip(series, time, strict=True)) | channel
        label = colour if len(channels) > 1 else None
        known = with_named_leds(overlay(from_file, stated[colour]), source.led_steps)
        if not (colour and "wavelength_um" in description.colours.get(colour, {})):
            _settle_wavelength(known, source, fixed, label)
        recorded = overlay(from_file, {})
        _settle_wavelength(recorded, source, fixed, label)
        pixel_um = recorded_pixel_um(source.pixel_um, from_file, known)
        known, about_pixel = with_sample_pixel(known, source.pixel_um)
        setup, known = description.complete(known, _exposures_ms(source, axes, fixed))
        suffix = (f" {time_index}" if len(times) > 1 else "") + (f" {colour}" if len(channels) > 1 else "")
        frames = lazy_frames(source, axes, fixed, path, token)
        doubts = wavelength_doubts(known, recorded, path.name, label)
        stack = Stack(frames, setup, name + suffix, path, known, label, time_index, recorded_pixel_um=pixel_um)
        stacks.append(replace(stack, notes=(*pixel_doubts(stack), *doubts, *notes, *about_pixel)))
    return stacks


def _channels(
    source: Source, path: Path, axes: Axes, others: list[int], description: Description, from_file: Known
) -> tuple[Channels, list[str]]:
    shape, labels = source.array.shape, source.axes
    samples = next((axis for axis in others if labels[axis] == "S" or _trails_as_rgb(source, axis)), None)
    if samples is not None and not _is_gray(source, path, axes, others, samples):
        wavelength_um = overlay(from_file, description.stated())["microscope"].get("wavelength_um")
        if isinstance(wavelength_um, float) and not description.colours:
            colour = colour_of_wavelength(wavelength_um)
            note = f"The frames are RGB; only {colour}, the LEDs' colour, is used. Add [colours] to use all three."
            return [({samples: COLOURS.index(colour)}, None)], [note]
        return [({samples: place}, colour) for place, colour in enumerate(COLOURS)], []

    gray = {} if samples is None else {samples: 0}
    for axis in others:
        if axis != samples and shape[axis] > 1 and labels[axis] == "C" and (named := _named_colours(source, axis)):
            return [(gray | {axis: named.index(colour)}, colour) for colour in COLOURS if colour in named], []
    for axis in others:
        could_be_colours = labels[axis] == "C" or (labels[axis] == "?" and description.colours)
        if axis != samples and shape[axis] == 3 and could_be_colours:
            note = "The three channels do not name their colours, and were taken as red, green and blue."
            return [(gray | {axis: place}, colour) for place, colour in enumerate(COLOURS)], [note]
    if not description.colours:
        return [(gray, None)], []
    if (own := colour_in_name(path.name)) and own in description.colours:
        return [(gray, own)], [f"[colours.{own}] was applied, going by the name {path.name}."]
    recorded = overlay(from_file, {})
    _settle_wavelength(recorded, source, {}, None)
    if (um := recorded["microscope"].get("wavelength_um")) and (own := colour_of_wavelength(um)) in description.colours:
        return [(gray, own)], [f"[colours.{own}] was applied, going by the file's wavelength of {um:g} µm."]
    return [(gray, None)], [f"[colours] was not applied: the name {path.name} does not say which of them this is."]


def _trails_as_rgb(source: Source, axis: int) -> bool:
    return source.axes[axis:] == "?" and source.array.shape[axis] == 3 and source.usual_frame_axis is None


def _is_gray(source: Source, path: Path, axes: Axes, others: list[int], samples: int) -> bool:
    """Judged from the first and the middle frame, since either may be black."""
    if source.array.shape[samples] < 3:
        return True
    views = [FrameView(source.array, axes, dict.fromkeys(others, 0) | {samples: place}, path) for place in range(3)]
    for frame in (0, views[0].shape[0] // 2):
        red, green, blue = (view[frame,] for view in views)
        if not (np.array_equal(red, green, equal_nan=True) and np.array_equal(red, blue, equal_nan=True)):
            return False
    return True


def _named_colours(source: Source, axis: int) -> list[Colour | None] | None:
    by_wavelength = [colour_of_wavelength(um) if um else None for um in source.channel_wavelengths_um]
    for colours in (by_wavelength, [colour_in_name(name) for name in source.channel_names]):
        if len(colours) == len(set(colours) - {None}) == source.array.shape[axis]:
            return colours
    return None


def _settle_wavelength(known: Known, source: Source, fixed: dict[int, int], colour: Colour | None) -> None:
    """One wavelength for the whole file cannot hold for each of its colours; a channel's own fills the gap."""
    microscope = known["microscope"]
    shared = microscope.get("wavelength_um")
    if colour and isinstance(shared, float) and 0.1 < shared < 15 and colour_of_wavelength(shared) != colour:
        del microscope["wavelength_um"]
    wavelengths = source.channel_wavelengths_um
    channel = fixed.get(source.axes.find("C"), 0 if len(set(wavelengths)) == 1 else len(wavelengths))
    own = wavelengths[channel] if channel < len(wavelengths) else None
    if own and 0.1 < own < 15 and colour in (None, colour_of_wavelength(own)):
        microscope.setdefault("wavelength_um", own)


def _exposures_ms(source: Source, axes: Axes, fixed: dict[int, int]) -> list[float]:
    if source.exposures_ms is None:
        return []
    place = tuple(slice(None) if axis == axes[0] else fixed.get(axis, 0) for axis in range(len(source.axes)))
    exposures = np.broadcast_to(source.exposures_ms, source.array.shape)[place]
    return list(exposures.tolist()) if np.all((exposures > 0) & np.isfinite(exposures)) else []

"""What OME-XML, Micro-Manager and ImageJ say about a TIFF's pixels, light and exposures."""

import json
import re
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple, Self
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_fpm.io.source import Source
from napari_fpm.io.units import MILLISECONDS, length_um, sample_pixel_um
from napari_fpm.model.setup import Pair

MICRO_MANAGER_TAG = 51123
RESOLUTION_UNITS = {2: "inch", 3: "cm"}


class Shot(NamedTuple):
    """What Micro-Manager notes with each picture, in all of its formats."""

    exposure_ms: float = np.nan
    pixel_um: Pair | None = None

    @classmethod
    def from_tags(cls, tags: Any) -> Self:
        try:
            exposure_ms = float(tags.get("Exposure-ms", tags.get("Exposure", np.nan)))
            return cls(exposure_ms, sample_pixel_um((tags.get("PixelSizeUm"), "µm")))
        except (AttributeError, TypeError, ValueError):  # Other programs keep other things in these places.
            return cls()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            return cls.from_tags(json.loads(text))
        except ValueError:
            return cls()


def shot_of_file(tiff: tifffile.TiffFile) -> Shot:
    """Saved as separate files, a picture has its notes in ImageJ's Info property."""
    if tags := micro_manager_tags(tiff.pages.first):
        return Shot.from_tags(tags)
    return Shot.from_json(tiff.pages.first.tags.valueof("IJMetadata", {}).get("Info", ""))


def add_shots(source: Source, shots: list[Shot]) -> None:
    source.pixel_um = source.pixel_um or shots[0].pixel_um
    exposures = np.array([shot.exposure_ms for shot in shots])
    if np.isfinite(exposures).any() and (source.exposures_ms is None or np.isfinite(exposures).all()):
        source.exposures_ms = exposures.reshape(_one_per_picture(source))


def is_result(tiff: tifffile.TiffFile) -> bool:
    xml = tiff.ome_metadata or ""
    return 'Name="intensity' in xml and 'Name="phase' in xml


def claimed_planes(tiff: tifffile.TiffFile) -> int:
    """How many pictures the metadata announces; tifffile would make room for them all."""
    summary = (tiff.micromanager_metadata or {}).get("Summary", {})
    planned = prod(int(summary.get(key, 1)) for key in ("Channels", "Slices", "Positions", "Frames"))
    images = re.findall(r"<(?:\w+:)?Pixels\s[^>]*", tiff.ome_metadata or "")
    return max(planned, sum(prod(map(int, re.findall(r'\bSize[CZT]="(\d+)"', image))) for image in images))


def add_metadata(source: Source, tiff: Any, series: list[Any]) -> None:
    if tiff.is_ome:
        try:
            _add_ome(source, ElementTree.fromstring(tiff.ome_metadata), [tiff.series.index(one) for one in series])
        except (ElementTree.ParseError, ValueError, IndexError) as error:
            source.notes.append(f"Part of the OME metadata could not be read, and was ignored ({error}).")
    source.pixel_um = source.pixel_um or _pixel_of_resolution(tiff)
    if MICRO_MANAGER_TAG in tiff.pages.first.tags:
        add_shots(source, [Shot.from_tags(micro_manager_tags(page)) for one in series for page in one])
        summary = (tiff.micromanager_metadata or {}).get("Summary", {})
        source.channel_names = source.channel_names or list(summary.get("ChNames", []))


def pixel_of_file(tiff: Any) -> Pair | None:
    """Of a frame that has a file of its own."""
    with suppress(ElementTree.ParseError, ValueError):
        if tiff.is_ome and (pixel_um := _pixel_of_ome(ElementTree.fromstring(tiff.ome_metadata).find("{*}Image"))):
            return pixel_um
    return _pixel_of_resolution(tiff)


def _pixel_of_resolution(tiff: Any) -> Pair | None:
    """ImageJ keeps its unit in the description, since TIFF has only inches and centimetres."""
    tags, imagej = tiff.pages.first.tags, tiff.imagej_metadata or {}
    unit = imagej.get("unit") or RESOLUTION_UNITS.get(tags.valueof("ResolutionUnit"))
    (across, width), (down, height) = (tags.valueof(name, (0, 1)) for name in ("XResolution", "YResolution"))
    return sample_pixel_um((across and width / across, unit), (down and height / down, imagej.get("yunit", unit)))


def _pixel_of_ome(image: ElementTree.Element | None) -> Pair | None:
    if image is None or (pixels := image.find("{*}Pixels")) is None:
        return None
    width, height = ((pixels.get(f"PhysicalSize{at}"), pixels.get(f"PhysicalSize{at}Unit", "µm")) for at in "XY")
    return sample_pixel_um(width, height)


def micro_manager_tags(page: Any) -> dict[str, Any]:
    handle = page.parent.filehandle
    was_closed = handle.closed  # as the other files of a split series are
    handle.open()
    try:
        tags = page.aspage().tags.valueof(MICRO_MANAGER_TAG)
    finally:
        if was_closed:
            handle.close()
    return tags if isinstance(tags, dict) else {}


def _one_per_picture(source: Source) -> list[int]:
    return [1 if label in "YXS" else size for label, size in zip(source.axes, source.array.shape, strict=True)]


def _add_ome(source: Source, ome: ElementTree.Element, image_numbers: list[int]) -> None:
    images = ome.findall("{*}Image")
    if not images:
        return
    image = images[image_numbers[0]]
    source.pixel_um = _pixel_of_ome(image)
    channels = image.findall("{*}Pixels/{*}Channel")
    source.channel_names = [channel.get("Name", "") for channel in channels]
    source.channel_wavelengths_um = [_wavelength_um(channel) for channel in channels]

    used = {settings.get("ID") for settings in image.iterfind("{*}ObjectiveSettings")}
    objectives = [lens for lens in ome.iterfind("{*}Instrument/{*}Objective") if not used or lens.get("ID") in used]
    if len(objectives) == 1:
        lens = objectives[0]
        found = {
            "objective_na": lens.get("LensNA"),
            "magnification": lens.get("CalibratedMagnification") or lens.get("NominalMagnification"),
        }
        if float(found["objective_na"] or 0) >= 1 and (settings := image.find("{*}ObjectiveSettings")) is not None:
            found["medium_index"] = settings.get("RefractiveIndex")
        source.known["microscope"] = {key: float(value) for key, value in found.items() if value}

    exposures = np.full(_one_per_picture(source), np.nan)
    for position, number in enumerate(image_numbers):
        for plane in images[number].iterfind("{*}Pixels/{*}Plane[@ExposureTime]"):
            place = tuple(position if label == "R" else int(plane.get(f"The{label}", 0)) for label in source.axes)
            unit_ms = MILLISECONDS.get(plane.get("ExposureTimeUnit", "s"), np.nan)
            exposures[place] = float(plane.attrib["ExposureTime"]) * unit_ms
    source.exposures_ms = exposures


def _wavelength_um(channel: ElementTree.Element) -> float | None:
    for key in ("ExcitationWavelength", "EmissionWavelength"):
        if key in channel.attrib:
            return length_um(channel.get(key), channel.get(f"{key}Unit", "nm"))
    return None

"""A result's colours: each channel's tint and wavelength, and a name that is not one colour's."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from napari_fpm.core.errors import FpmError
from napari_fpm.model.result import Layout, Record

GRAY = "FFFFFF"
TINTS = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


class Channel(NamedTuple):
    name: str
    tint: str  # RRGGBB
    wavelength_nm: float | None  # unknown in a record without planes


def wavelengths_nm(record: Record) -> list[float]:
    """One for each colour."""
    return [round(1000 * found.setup.microscope.wavelength_um, 3) for found in record.calibrations]


def nm_per_rad(record: Record) -> list[float]:
    """From each colour's phase to optical path."""
    return [wavelength / math.tau for wavelength in wavelengths_nm(record)]


def colour_number(layout: Layout, colour: str | None) -> int:
    """By default the middle one, onto which the others were registered."""
    if colour is None:
        return len(layout.colours) // 2
    if colour.lower() not in layout.colours:
        remedy = f"Choose from {', '.join(layout.colours)}" if layout.colours else "It has just one, so name none"
        raise FpmError(f"The result has no colour '{colour}'. {remedy}.")
    return layout.colours.index(colour.lower())


def channels_of(record: Record) -> list[Channel]:
    wavelengths: Sequence[float | None] = wavelengths_nm(record) if record.planes else [None]
    return [
        Channel(name, TINTS.get(name.split()[-1], GRAY), wavelengths[number % len(wavelengths)])
        for number, name in enumerate(record.layout.channels)
    ]


def name_of(record: Record) -> str:
    """The record names the first colour's stack, which must not stand for all."""
    name, colours = plain_text(record.stack_name), record.layout.colours
    return without_colour(name, colours[0]) if colours else name


def plain_text(name: str) -> str:
    """What XML and UTF-8 can hold. A file name's bytes that are not UTF-8 are taken as Latin-1."""
    name = re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), name)
    return re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "_", name)


def without_colour(name: str, colour: str) -> str:
    """smear_red, R_smear and smearRed are all smear."""
    apart = rf"(?<![^\W\d_])(?i:{colour}|{colour[0]})(?![^\W\d_])|(?<=[a-z]){colour.capitalize()}(?![a-z])"
    found = list(re.finditer(rf"[ _.-]*(?:{apart})", name))
    if not found:
        return name
    word = max(reversed(found), key=lambda match: len(match[0].strip(" _.-")))  # spelt out, before an initial
    return (name[: word.start()] + name[word.end() :]).strip(" _.-") or "colour"

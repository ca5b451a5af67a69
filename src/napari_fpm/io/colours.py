"""Telling red, green and blue acquisitions apart."""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import isclose

from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import EditSetup, Message, SetKeys
from napari_fpm.io.source import Known
from napari_fpm.model.stack import COLOURS, Colour, Stack

SAME_WAVELENGTH = 0.01  # relative; as much as rounding to 10 nm changes it


def colour_of_wavelength(wavelength_um: float) -> Colour:
    return "blue" if wavelength_um < 0.495 else "green" if wavelength_um < 0.58 else "red"


def colour_in_name(name: str) -> Colour | None:
    """The one colour that a name spells out or gives as an initial, as in smear_red or G_012."""
    words = set(re.findall(r"[^\W\d_]+", name.lower()))
    named = [colour for colour in COLOURS if colour in words] or [colour for colour in COLOURS if colour[0] in words]
    return named[0] if len(named) == 1 else None


def wavelength_doubts(used: Known, recorded: Known, name: str, channel: Colour | None) -> list[str]:
    """A note if the setup's wavelength is not the file's own or, failing that, not of the colour that it is named."""
    used_um, own_um = (keys.get("microscope", {}).get("wavelength_um") for keys in (used, recorded))
    if not isinstance(used_um, int | float):
        return []
    named = channel or colour_in_name(name)
    if own_um:
        if isclose(used_um, own_um, rel_tol=SAME_WAVELENGTH):
            return []
        evidence = f"{name} records {own_um:g} µm"
    elif named and named != colour_of_wavelength(used_um) and (channel or named in name.lower()):  # not by an initial
        evidence = f"this channel of {name} is {named}" if channel else f"the name {name} says {named}"
    else:
        return []
    return [
        Message(
            f"The setup's wavelength of {used_um:g} µm is used, but {evidence}.",
            EditSetup("If the setup is another colour's, give each colour its wavelength and focus", "colours"),
        )
    ]


def as_colours(stacks: Sequence[Stack]) -> list[Stack]:
    """Three acquisitions of one field, labelled and ordered red, green, blue by their wavelengths."""
    if len(stacks) != 3:
        raise FpmError(f"A colour picture needs three stacks, one each for red, green and blue, not {len(stacks)}.")
    if len({stack.frames.shape[1:] for stack in stacks}) > 1:
        sizes = ", ".join(f"{stack.name} {stack.frames.shape[1]} × {stack.frames.shape[2]}" for stack in stacks)
        raise FpmError(f"The three colours need frames of one size, but these differ: {sizes}.")
    by_wavelength = {_wavelength_um(stack): stack for stack in stacks}
    if len(by_wavelength) < 3:
        listed = ", ".join(f"{stack.name} {_wavelength_um(stack):g} µm" for stack in stacks)
        raise FpmError(
            f"The three colours need different wavelengths, not {listed}.", SetKeys("For each", {"wavelength_um": None})
        )
    longest_first = sorted(by_wavelength, reverse=True)
    return [replace(by_wavelength[um], colour=colour) for um, colour in zip(longest_first, COLOURS, strict=True)]


def _wavelength_um(stack: Stack) -> float:
    if stack.setup:
        return stack.setup.microscope.wavelength_um
    if "wavelength_um" not in stack.known.get("microscope", {}):
        raise FpmError(
            f"The colour of {stack.name} is unknown.", SetKeys("For that stack", {"microscope.wavelength_um": None})
        )
    return float(stack.known["microscope"]["wavelength_um"])

"""The stacks of one field of view as the viewer holds them, with their form."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from napari_fpm.model.result import digest_of
from napari_fpm.model.stack import Colour, Stack

Keys = dict[str, dict[str, Any]]  # shaped like fpm.toml, and perhaps incomplete or wrong


@dataclass(eq=False)
class Acquisition:
    """Every colour and time of one field of view."""

    name: str
    stacks: tuple[Stack, ...] = field(repr=False)
    scaled_by_setup: bool = True  # False for a layer whose scale is the user's own
    synthetic: bool = False  # simulated or thinned, so its setup is not that of the user's microscope
    edited: dict[Colour | None, Keys] = field(default_factory=dict, repr=False)  # the form, by colour
    thinned_from: tuple[tuple[Stack, ...], int] | None = field(default=None, repr=False)  # and the count asked for

    @property
    def by_colour(self) -> dict[Colour | None, list[Stack]]:
        """Each colour's stacks in order of time."""
        grouped: dict[Colour | None, list[Stack]] = {}
        for stack in sorted(self.stacks, key=lambda stack: stack.time_index):
            grouped.setdefault(stack.colour, []).append(stack)
        return grouped

    @property
    def first_times(self) -> list[Stack]:
        """Each colour's first."""
        return [stacks[0] for stacks in self.by_colour.values()]

    @cached_property
    def digest(self) -> str:
        """As in the record of a result that was made from it."""
        return digest_of(self.first_times[0])

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.stacks[0].frames.shape[1:]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for stack in self.stacks for note in stack.notes))

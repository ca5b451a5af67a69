"""What the user says of an acquisition, laid over what its files say."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from napari_fpm.core.remedies import Message
from napari_fpm.io.setup_file import SETUP_NAME, read_with_notes, setup_if_complete, stated_keys
from napari_fpm.io.setup_keys import LAYOUTS, SECTIONS, TABLE_ROWS, explain, location, mistakes
from napari_fpm.io.source import Known
from napari_fpm.model.setup import Setup
from napari_fpm.model.stack import COLOURS, Colour

SetupLike = Setup | str | os.PathLike[str] | None


@dataclass(frozen=True)
class Description:
    """An fpm.toml, an FPM app project, a Setup, or nothing."""

    mapping: Mapping[str, Any] = field(default_factory=dict)
    folder: Path | None = None
    origin: str = "Setup"
    notes: tuple[str, ...] = ()

    @classmethod
    def find(cls, setup: SetupLike, *folders: Path) -> Self:
        """The given setup, or else the first fpm.toml in these folders."""
        if isinstance(setup, Setup):
            # A Setup is whole; a file adds only what it knows of its own frames.
            return cls(setup.model_dump() | {"frames": setup.frames.model_dump(exclude_unset=True)})
        beside = (folder / SETUP_NAME for folder in folders if (folder / SETUP_NAME).is_file())
        path = next(beside, None) if setup is None else Path(setup)
        if path is None:
            return cls()
        mapping, notes = read_with_notes(path)
        return cls(mapping, path.parent, str(path), tuple(notes))

    def with_frames(self, **keys: Any) -> Self:
        self.stated()  # refuses a [frames] that is no section
        return replace(self, mapping={**self.mapping, "frames": {**self.mapping.get("frames", {}), **keys}})

    @property
    def colours(self) -> Mapping[str, Any]:
        colours = self.mapping.get("colours")
        return colours if isinstance(colours, Mapping) else {}

    def stated(self, colour: Colour | None = None) -> Known:
        return stated_keys(self.mapping, self.folder, colour, self.origin)

    def frame_count(self, from_file: Known) -> int | None:
        """How many frames the LEDs make, which can be known before the rest of the setup is."""
        any_colour = next((colour for colour in COLOURS if colour in self.colours), None)
        lights = overlay(from_file, self.stated(any_colour))["illumination"]
        try:
            board: Any = LAYOUTS[str(lights.get("layout"))].model_validate(lights)
        except (KeyError, ValidationError):
            return None
        return int(board.frames_lit().max()) + 1

    def complete(self, known: Known, exposures_ms: list[float]) -> tuple[Setup | None, Known]:
        """The setup, if nothing is missing, and all that is known."""
        setup = setup_if_complete(known, self.origin)
        # Exposures that do not fit are left out, so that the user hears of the frames' number instead.
        if exposures_ms and not known["frames"].get("exposures_ms"):
            known = known | {"frames": known["frames"] | {"exposures_ms": exposures_ms}}
            if setup and setup.frame_count == len(exposures_ms):
                setup = setup.with_frames(exposures_ms=exposures_ms)
        return setup, {name: section for name, section in known.items() if section}


def overlay(from_file: Known, stated: Known) -> Known:
    """Key by key, except that a board described anew replaces the file's."""
    merged = {name: from_file.get(name, {}) | stated.get(name, {}) for name in SECTIONS}
    theirs, ours = from_file.get("illumination", {}), stated.get("illumination", {})
    other_layout = "layout" in theirs and ours.get("layout", theirs["layout"]) != theirs["layout"]
    if other_layout or TABLE_ROWS & set(ours):
        merged["illumination"] = dict(ours)
    return merged


def plausible(from_file: Known) -> tuple[Known, list[str]]:
    """Without the values that cannot be right: a placeholder in a file must not keep it from opening."""
    kept, notes = {name: dict(section) for name, section in from_file.items()}, list[str]()
    for problem in mistakes(from_file):
        section, *keys = map(str, location(problem) or ["frames"])
        notes.append(Message("Ignored in the file's metadata: ", explain(problem), "."))
        if keys:
            kept[section].pop(keys[0], None)
        else:
            kept[section] = {}
    return kept, notes

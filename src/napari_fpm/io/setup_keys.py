"""The keys of fpm.toml, and what to tell a user who left one out or got one wrong."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from napari_fpm.core.remedies import Key, Message, SetKeys, message_of
from napari_fpm.model.setup import Frames, GridBoard, HalfBoard, LedTable, Microscope, Model, RingBoard, Setup

LAYOUTS: dict[str, type[Model]] = {"grid": GridBoard, "rings": RingBoard, "halves": HalfBoard, "table": LedTable}
TABLE_ROWS = {"file", "positions_mm", "angles_na"}
SECTIONS = {
    "microscope": set(Microscope.model_fields),
    "illumination": {"file"}.union(*(board.model_fields for board in LAYOUTS.values())),
    "frames": set(Frames.model_fields),
}
SECTION_OF = {key: section for section, keys in SECTIONS.items() for key in keys}
TURN_THE_BOARD = SetKeys("If the phase comes out negated", {"illumination.rotation_deg": 180})


def missing_keys(known: Mapping[str, Any]) -> list[str]:
    """What a setup still needs, as "section.key"."""
    lights = known.get("illumination", {})
    layout = str(lights.get("layout"))
    missing = [f"microscope.{key}" for key in _required(Microscope) if key not in known.get("microscope", {})]
    if "layout" not in lights:
        missing.append("illumination.layout")
    elif layout == "table" and not TABLE_ROWS & set(lights):
        missing.append("illumination.file")
    elif layout in LAYOUTS:
        missing += [f"illumination.{key}" for key in _required(LAYOUTS[layout]) if key not in lights]
    return missing


def _required(model: type[Model]) -> list[str]:
    return [key for key, field in model.model_fields.items() if field.is_required()]


def mistakes(mapping: Mapping[str, Any]) -> list[ErrorDetails]:
    """What is wrong with a setup, other than being incomplete."""
    lights = mapping.get("illumination", {})
    if lights.get("layout") == "table" and not TABLE_ROWS & set(lights):
        mapping = {key: section for key, section in mapping.items() if key != "illumination"}
    try:
        Setup.model_validate(mapping)
    except ValidationError as error:
        return [problem for problem in error.errors() if not _is_absence(problem)]
    return []


def _is_absence(problem: ErrorDetails) -> bool:
    within_a_list = any(isinstance(part, int) for part in problem["loc"])
    return problem["type"] in ("missing", "union_tag_not_found") and not within_a_list


def location(problem: ErrorDetails) -> list[str | int]:
    """Section, key and place in a list, without the layout that pydantic puts among them."""
    return [part for part in problem["loc"] if part not in LAYOUTS]


def explain(problem: ErrorDetails) -> Message:
    place = location(problem)
    key = Key(".".join(part for part in place if isinstance(part, str)))
    entry = next((f", entry {part + 1}" for part in place if isinstance(part, int)), "")
    match problem["type"]:
        case "union_tag_invalid":
            layout = str(problem["input"]["layout"])
            return Message(Key("illumination.layout"), f' cannot be "{layout}"{suggestion(layout, LAYOUTS)}')
        case "extra_forbidden":
            return Message(key, f' does not apply to layout = "{problem["loc"][1]}"; remove it')
        case "missing":
            return Message(key, f"{entry} lacks a number")
        case "value_error":
            cause = message_of(problem["ctx"]["error"])
            return Message(key, ": ", cause) if key.name else Message(cause)
    expected = problem["msg"].replace("Input should be", "it should be").replace("valid tuple", "list in [ ]")
    return Message(key, f"{entry} is {problem['input']!r:.40}, but {expected[0].lower()}{expected[1:]}")


def unknown_key(key: str, section: str) -> str:
    """`section` is empty at the top of the file."""
    if key in SECTION_OF:
        return f"{key} belongs under [{SECTION_OF[key]}]"
    if not section:
        return f"[{key}] is not a section{suggestion(key, [*SECTIONS, 'colours', 'format_version'])}"
    return f"{section}.{key} is not a key{suggestion(key, SECTIONS.get(section, SECTION_OF))}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    containing = [choice for choice in choices if word.lower() in choice.split("_")]
    close = get_close_matches(word.lower(), choices, n=1) or containing
    return f"; did you mean {close[0]}?" if close else f"; the choices are {', '.join(choices)}"

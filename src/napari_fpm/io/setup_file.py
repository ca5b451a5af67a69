"""Reading and writing fpm.toml."""

import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from napari_fpm.core.errors import FpmError, refuse_existing
from napari_fpm.core.files import atomically, writing_errors
from napari_fpm.core.remedies import joined
from napari_fpm.io.failures import reading
from napari_fpm.io.inputs import refuse_input
from napari_fpm.io.led_table import read_led_table
from napari_fpm.io.limits import read_text
from napari_fpm.io.setup_keys import (
    SECTION_OF,
    SECTIONS,
    TABLE_ROWS,
    explain,
    missing_keys,
    mistakes,
    suggestion,
    unknown_key,
)
from napari_fpm.model.setup import Setup
from napari_fpm.model.stack import COLOURS, Colour

SETUP_NAME = "fpm.toml"
FORMAT_VERSION = 1
FILE_KEYS = ("dark_file", "blank_file", "mask_file")
# A stack's own metadata can supply these, so a value that was set is saved even when it is the default.
OVERRIDING_KEYS = {"defocus_um", "offset_mm", "rotation_deg", "values"}

Setups = Setup | Mapping[Colour, Setup] | Mapping[Colour | None, Setup]  # None keys the only setup of a gray stack


def load_setup(path: str | os.PathLike[str], colour: Colour | None = None) -> Setup:
    """The complete setup in an fpm.toml or an FPM app project. Each key names its unit, as in `wavelength_um`.

    `colour` ("red", "green" or "blue") applies that colour's section of the file.
    """
    path = Path(path)
    mapping, notes = read_with_notes(path)
    try:
        return parse_setup(mapping, path.parent, colour, origin=str(path))
    except FpmError as error:
        raise FpmError(joined(" ", error.message, *notes)) from error


def parse_setup(
    mapping: Mapping[str, Any], folder: Path | None = None, colour: Colour | None = None, origin: str = "Setup"
) -> Setup:
    """Validate a mapping shaped like fpm.toml. File names are relative to `folder`."""
    stated = stated_keys(mapping, folder, colour, origin)
    if setup := setup_if_complete(stated, origin):
        return setup
    colours = list(mapping.get("colours", {}))
    choice = f" It describes the colours {', '.join(colours)}; choose one." if colours and colour not in colours else ""
    raise FpmError(f"{origin} lacks {', '.join(missing_keys(stated))}.{choice}")


def setup_if_complete(keys: Mapping[str, Any], origin: str) -> Setup | None:
    """A wrong value is an error even while other keys are missing."""
    if problems := mistakes(keys):
        raise _refusal(origin, explain(problems[0]))
    return None if missing_keys(keys) else Setup.model_validate(keys)


def read_toml(path: Path) -> dict[str, Any]:
    """An fpm.toml, or an FPM app project in the shape of one."""
    return read_with_notes(path)[0]


def read_with_notes(path: Path) -> tuple[dict[str, Any], list[str]]:
    if path.suffix.lower() == ".mat":
        from napari_fpm.io.readers.fpm_app import read_project  # The readers import this module.

        return read_project(path)
    with reading(path):
        text = read_text(path)
    try:
        return tomllib.loads(text), []
    except tomllib.TOMLDecodeError as error:
        raise FpmError(
            f"{path} is not valid TOML: {error}. Write numbers with a decimal point and no unit, "
            'words in straight "quotes" and paths with /, and save the file as UTF-8.'
        ) from error


def stated_keys(
    mapping: Mapping[str, Any], folder: Path | None, colour: Colour | None = None, origin: str = "Setup"
) -> dict[str, dict[str, Any]]:
    """The three sections, perhaps incomplete, with a colour's overrides applied and the files they name resolved."""
    _check_names(mapping, origin)
    sections = {name: dict(mapping.get(name, {})) for name in SECTIONS}
    lights, overrides = sections["illumination"], mapping.get("colours", {}).get(colour, {})
    if TABLE_ROWS & set(overrides):
        for key in TABLE_ROWS:
            lights.pop(key, None)
    for key, value in overrides.items():
        sections[SECTION_OF[key]][key] = value

    if isinstance(lights.get("layout"), str):
        lights["layout"] = lights["layout"].strip().lower()
    if "file" in lights:
        if lights.setdefault("layout", "table") != "table" or len(TABLE_ROWS & set(lights)) > 1:
            raise _refusal(origin, 'illumination.file needs layout = "table", and no other list of LEDs')
        height_mm = lights.pop("height_mm", None)
        if height_mm is not None and type(height_mm) not in (int, float):
            raise _refusal(origin, f"illumination.height_mm is {height_mm!r}, but it should be a number")
        lights |= read_led_table(_resolve(lights.pop("file"), folder), height_mm)
    for key in FILE_KEYS:
        if sections["frames"].get(key) is not None:
            sections["frames"][key] = str(_resolve(sections["frames"][key], folder))
    return sections


def _check_names(mapping: Mapping[str, Any], origin: str) -> None:
    version = mapping.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise _refusal(origin, f"format_version {version} is newer than this napari-fpm reads; upgrade napari-fpm")
    if version != FORMAT_VERSION:
        raise _refusal(origin, f"format_version is {version!r}, but it should be {FORMAT_VERSION}")
    for name, section in mapping.items():
        if name == "colours":
            _check_section(name, section, None, origin)
            for colour, overrides in section.items():
                if colour not in COLOURS:
                    raise _refusal(origin, f"[colours.{colour}] is not a colour{suggestion(colour, COLOURS)}")
                _check_section(f"colours.{colour}", overrides, set(SECTION_OF), origin)
        elif name in SECTIONS:
            _check_section(name, section, SECTIONS[name], origin)
        elif name != "format_version":
            raise _refusal(origin, unknown_key(name, ""))


def _check_section(name: str, section: object, keys: set[str] | None, origin: str) -> None:
    if not isinstance(section, Mapping):
        raise _refusal(origin, f"{name} should be a section, headed [{name}]")
    if keys and (unknown := [key for key in section if key not in keys]):
        raise _refusal(origin, unknown_key(unknown[0], name))


def _refusal(origin: str, cause: str) -> FpmError:
    return FpmError(f"{origin}: ", cause, "" if cause.endswith("?") else ".")


def _resolve(name: object, folder: Path | None) -> Path:
    return ((folder or Path()) / Path(str(name)).expanduser()).resolve()


def setup_to_toml(setup: Setups) -> str:
    """Of several colours, what all state alike goes into the three sections, and the rest under [colours.*]."""
    keys = {colour: _keys_to_save(one) for colour, one in _by_colour(setup).items()}
    first, *others = keys.values()
    common = {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}
    if None not in keys:
        common.pop("wavelength_um", None)  # A shared one would also open the stack of a colour that is not listed.
    document = tomlkit.document()
    document["format_version"] = FORMAT_VERSION
    for name in SECTIONS:
        if section := {key: value for key, value in common.items() if SECTION_OF[key] == name}:
            document[name] = _table(section)
    if None not in keys:
        document["colours"] = {
            colour: _table({key: value for key, value in keys[colour].items() if key not in common})
            for colour in COLOURS
            if colour in keys
        }
    return tomlkit.dumps(document)


def save_setup(setup: Setups, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write a setup, or {colour: setup}, as one file. An old file stays whole until the new one is.

    It is replaced only with `overwrite`. Files that the setup names are given relative to `path`.
    """
    path = Path(path)
    target = path.resolve()  # A link stays a link.
    text = setup_to_toml({colour: _relative(one, target.parent) for colour, one in _by_colour(setup).items()})
    if re.search("[\ud800-\udfff]", text):
        raise FpmError(
            f"Cannot write {path}: the path to a file that the setup names is not UTF-8, which TOML needs. "
            "Rename that file or its folder, or save the setup beside it."
        )
    refuse_input(path)
    refuse_existing(path, overwrite)
    with writing_errors(target), atomically(target, durable=True) as stream:
        stream.write(text.encode())


def _by_colour(setup: Setups) -> dict[Colour | None, Setup]:
    setups: dict[Colour | None, Setup] = {None: setup} if isinstance(setup, Setup) else dict(setup.items())
    if not setups or not (set(setups) <= set(COLOURS) or set(setups) == {None}):
        raise FpmError(f"Setups are saved by colour ({', '.join(COLOURS)}), but these are keyed {list(setups)}.")
    return setups


def _keys_to_save(setup: Setup) -> dict[str, Any]:
    keys: dict[str, Any] = {"layout": setup.illumination.layout}
    for model in (getattr(setup, name) for name in SECTIONS):
        for key, value in model.model_dump(mode="json").items():
            changed = getattr(model, key) != type(model).model_fields[key].default
            if changed or key in OVERRIDING_KEYS & model.model_fields_set:
                keys[key] = value
    return keys


def _table(keys: Mapping[str, Any]) -> Table:
    table = tomlkit.table()
    for key, value in keys.items():
        has_rows = isinstance(value, list) and isinstance(value[0], list)
        table[key] = tomlkit.item(value).multiline(True) if has_rows else value
    return table


def _relative(setup: Setup, folder: Path) -> Setup:
    for key in FILE_KEYS:
        if file := getattr(setup.frames, key):
            with suppress(ValueError):  # Windows has no relative path to another drive.
                setup = setup.with_frames(**{key: Path(os.path.relpath(Path(file).resolve(), folder)).as_posix()})
    return setup

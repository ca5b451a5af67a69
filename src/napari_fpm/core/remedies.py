"""Messages that hold what to do as data, which Python, the command line and the window each word for themselves."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Self


@dataclass(frozen=True)
class Key:
    """A setup's key within a sentence, with or without its section: "height_mm" or "illumination.height_mm"."""

    name: str


@dataclass(frozen=True)
class SetOption:
    """Run again with an option changed: `SetOption("To replace it", "overwrite", True)`."""

    purpose: str
    name: str  # as Python's keyword, from which the flag follows
    value: object


@dataclass(frozen=True)
class SetKeys:
    """Give a setup's keys: `SetKeys("If the phase is negated", {"illumination.rotation_deg": 180})`."""

    purpose: str
    values: Mapping[str, object]  # None for a value that only the user knows
    section: str = ""  # of them all, if their names leave it out


@dataclass(frozen=True)
class EditSetup:
    """Any other change to the setup: `EditSetup("Check the board", "illumination")`."""

    action: str
    section: str = ""


Remedy = SetOption | SetKeys | EditSetup  # each is a sentence of its own
Part = str | Key | Remedy


class Wording:
    """Python's. Another front end overrides what it calls differently; an empty sentence is left out."""

    def of(self, text: str) -> str:
        """A Message in these words. Any other text is returned as it is."""
        return self.join(text.parts) if isinstance(text, Message) else text

    def join(self, parts: tuple[Part, ...]) -> str:
        text = ""
        for part in parts:
            if isinstance(part, str):
                text += part
            elif isinstance(part, Key):
                text += self.key(part.name)
            elif sentence := self.remedy(part):
                text = f"{text.rstrip(' ')} {sentence}".lstrip(" ")
        return text

    def remedy(self, remedy: Remedy) -> str:
        match remedy:
            case SetOption(purpose, name, value):
                action = self.option(name, value)
                return f"{purpose}, {action}." if action else ""
            case SetKeys(purpose, values, section):
                settings = (
                    self.key(key) if value is None else self.setting(key, value) for key, value in values.items()
                )
                return f"{purpose}, set {' and '.join(settings)} {self.place(section)}."
            case EditSetup(action, section):
                return f"{action} {self.place(section)}."

    def key(self, name: str) -> str:
        return name

    def option(self, name: str, value: object) -> str:
        return f"pass {name}={value!r}"

    def setting(self, key: str, value: object) -> str:
        return f"{key} = {json.dumps(value)}"  # numbers, words and lists of them are the same in TOML

    def place(self, section: str) -> str:
        return f"under [{section}] in fpm.toml" if section else "in fpm.toml"


class Message(str):
    """An error's, note's or warning's text, in Python's words, with the parts that it was joined from.

    A Message can be a part of another. An f-string, or storing it in a record, keeps only the text.
    """

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        flat = tuple(inner for part in parts for inner in (part.parts if isinstance(part, Message) else (part,)))
        message = super().__new__(cls, Wording().join(flat))
        message.parts = flat
        return message

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        return tuple(part for part in self.parts if isinstance(part, Remedy))

    @property
    def cause(self) -> "Message":
        """Without the remedies."""
        return Message(*(part for part in self.parts if not isinstance(part, Remedy)))


def joined(separator: str, *parts: Part) -> Message:
    """As `separator.join`, but the parts stay data."""
    between = [piece for part in parts for piece in (separator, part)]
    return Message(*between[1:])


def with_keys(template: str) -> Message:
    """A fixed text in which each {name} is a Key. Text from a user goes beside it, and never into it."""
    parts: list[Part] = []
    for text, name, _, _ in Formatter().parse(template):
        parts += [text, Key(name)] if name else [text]
    return Message(*parts)


def message_of(error: Exception) -> str:
    """With its parts, if it was raised with a Message."""
    return error.args[0] if error.args and isinstance(error.args[0], Message) else str(error)

"""Words as one line for this platform's shell: cmd.exe on Windows, and a POSIX shell elsewhere."""

import re
import shlex
import sys
from collections.abc import Iterable

from napari_fpm.core.errors import FpmError


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(_for_cmd, words)) if sys.platform == "win32" else shlex.join(words)


def _for_cmd(word: str) -> str:
    if re.search(r"[\r\n]", word):
        raise FpmError(f"cmd.exe cannot take the line break in {word!r}. Remove it.")
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    # cmd.exe expands %NAME% even within quotes, and a caret escapes only outside them.
    return "^%".join(_quoted(part) if part else "" for part in word.split("%")) or '""'


def _quoted(text: str) -> str:
    """Backslashes before a quote are doubled. A quote is doubled too, since cmd.exe ignores a backslash before it."""
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", text).replace('"', '""') + '"'

"""Half-disc frames that are named for their sides, such as dpc_left or dl, and not numbered."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import Key
from napari_fpm.io.failures import some
from napari_fpm.io.readers.frame_names import FIDELITY, NOT_A_FRAME, one_or_three, plain_name
from napari_fpm.model.layouts import SIDES

SPELLINGS = {
    "left": ("left", "west", "l"),
    "right": ("right", "east", "r"),
    "top": ("top", "up", "upper", "north", "t", "u"),
    "bottom": ("bottom", "bot", "down", "lower", "south", "b", "d"),
}
WHOLE_SETS = {"left", "right"}, {"top", "bottom"}, set(SIDES)


def side_series(pictures: list[Path]) -> list[dict[str, Path]]:
    """By side, the files whose names differ only in it: none, one series, or one each for red, green and blue."""
    families: dict[tuple[str, int], list[tuple[str, Path]]] = defaultdict(list)
    for file in pictures:
        name = re.sub(r"\d+", "#", plain_name(file))
        for side, words in SPELLINGS.items():
            for found in (found for word in words for found in re.finditer(word, name)):
                pattern = f"{name[: found.start()]}*{name[found.end() :]}"
                families[pattern, FIDELITY.get(file.suffix.lower(), 0)].append((side, file))
    whole: dict[str, dict[str, Path]] = {}
    for (pattern, _), named in sorted(families.items()):  # Of two copies of a series, the lossless one comes first.
        if set(dict(named)) in WHOLE_SETS and len(dict(named)) == len(named) and not NOT_A_FRAME.search(pattern):
            whole.setdefault(pattern, dict(named))
    most = max(map(len, whole.values()), default=0)
    rivals = {pattern: list(files.values()) for pattern, files in whole.items() if len(files) == most}
    return [whole[pattern] for pattern in one_or_three(rivals)]


def sides_in_order(series: list[dict[str, Path]], board: Mapping[str, Any]) -> list[str]:
    """As the stated board has them, or else in the usual order."""
    named, files = [side for side in SIDES if side in series[0]], list(series[0].values())
    about = f"The frames in {files[0].parent} are named for their sides ({some([file.name for file in files])})"
    if board.get("layout", "halves") != "halves":
        raise FpmError(
            f"{about}, which does not tell their order on this board. Number them in the order of its LEDs, or make ",
            Key("illumination.layout"),
            ' "halves".',
        )
    stated = str(board.get("sides", "")).lower().replace(",", " ").split() or named
    if any(sorted(stated) != sorted(one) for one in series):
        raise FpmError(f"{about}, but ", Key("illumination.sides"), f' is "{" ".join(stated)}". Name the same in both.')
    return stated

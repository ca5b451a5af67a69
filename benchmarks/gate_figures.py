"""The gate's figures: what each is, how far it may move, and whether a move is for the better."""

import json
import math
from pathlib import Path
from typing import NamedTuple

BETTER, WORSE, CHANGED = "better", "WORSE", "changed"
OUTCOMES = "crashed", "refused", "solved"  # from worst to best
LOWER, HIGHER = -1, 1


class Rule(NamedTuple):
    """A figure has moved once it differs by more than both `least` and `share` of its stored value."""

    better: int
    least: float
    share: float = 0.0


# By a figure's first word. Rounding differs between CPUs and a solver magnifies it: see docs/benchmarks.md.
RULES = {
    # Against a truth, from score_lab.py and make_cells.py.
    "intensity_db": Rule(HIGHER, 0.7),
    "phase_rad": Rule(LOWER, 0.005, 0.15),
    "mass_error": Rule(LOWER, 0.01, 0.2),
    "zero_error_rad": Rule(LOWER, 0.02, 0.15),  # the glass's median phase
    "level_error": Rule(LOWER, 0.02, 0.15),  # the glass's intensity, from 1
    "f1": Rule(HIGHER, 0.05),
    "weighed": Rule(HIGHER, 0.07),
    # Without a truth, from real.py.
    "glass_rms_rad": Rule(LOWER, 0.007, 0.15),
    "height_rad": Rule(HIGHER, 0.02, 0.1),  # the specimen's phase. Solvers lose height, and a wrong sign negates it
    "height_error": Rule(LOWER, 0.04),  # of bars, against a large square of the same height
    "contrast": Rule(HIGHER, 0.05),  # of bars, at their own period
    "tears_percent": Rule(LOWER, 0.05, 0.3),  # neighbouring pixels whose phases differ by over π / 2
    "residual": Rule(LOWER, 0.002, 0.05),
    "held_out": Rule(LOWER, 0.02, 0.15),  # the share of the frames' detail that is mispredicted on held-out pixels
}


class Change(NamedTuple):
    verdict: str
    figure: str
    before: object
    after: object

    def __str__(self) -> str:
        return f"{self.verdict:8}{self.figure}: {self.before} -> {self.after}"


def changes(before: dict, after: dict) -> list[Change]:
    """Between two sets of one case's figures.

    `right` is not compared, since a figure near one of its limits would flip it. It says whether a warning is due.
    """
    if before["outcome"] != after["outcome"]:
        gained = OUTCOMES.index(after["outcome"]) > OUTCOMES.index(before["outcome"])
        return [Change(BETTER if gained else WORSE, "outcome", before["outcome"], after["outcome"])]
    found = []
    for figure in before | after:
        old, new = before.get(figure), after.get(figure)
        if figure == "right" or old == new:
            continue
        verdict = _of_warning(new, after.get("right")) if figure == "warned" else _of_number(figure, old, new)
        if verdict:
            found.append(Change(verdict, figure, old, new))
    return found


def _of_warning(warned: bool, right: bool | None) -> str:
    if right is None:
        return CHANGED
    return WORSE if warned == right else BETTER


def _of_number(figure: str, old: float | None, new: float | None) -> str | None:
    if new is None or math.isnan(new):
        return WORSE
    if old is None or math.isnan(old):
        return CHANGED
    rule = RULES[figure.split()[0]]
    gain = round(rule.better * (new - old), 6)
    if abs(gain) <= max(rule.least, rule.share * abs(old)):
        return None
    return BETTER if gain > 0 else WORSE


def load(path: Path) -> dict[str, dict]:
    return json.loads(path.read_text("utf-8"))


def store(path: Path, figures: dict[str, dict]) -> None:
    """A line for each case, so that a diff shows which ones moved."""
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(one)}" for name, one in figures.items())
    path.write_text(f"{{\n{lines}\n}}\n", "utf-8")

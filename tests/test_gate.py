"""The gate tells a loss from a gain and from rounding, and outlives a case that kills its process."""

import importlib
import os
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
STORED = {"outcome": "solved", "warned": False, "right": True, "phase_rad": 0.1, "contrast 9-1": 0.5}


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("gate")


@pytest.mark.parametrize(
    ("before", "after", "verdicts"),
    [
        ({}, {"phase_rad": 0.11, "contrast 9-1": 0.45, "right": False}, []),
        ({"phase_rad": 0.004}, {"phase_rad": 0.008}, []),
        ({}, {"phase_rad": 0.12, "contrast 9-1": 0.6}, ["WORSE", "better"]),
        ({}, {"phase_rad": 0.08, "contrast 9-1": 0.4}, ["better", "WORSE"]),
        ({}, {"phase_rad": float("nan")}, ["WORSE"]),
        ({"f1": 0.5}, {}, ["WORSE"]),
        ({}, {"f1": 0.5}, ["changed"]),
        ({"height_rad": 0.6}, {"height_rad": -0.6}, ["WORSE"]),
        ({}, {"warned": True}, ["WORSE"]),
        ({}, {"warned": True, "right": False}, ["better"]),
        ({"warned": True}, {"right": False}, ["WORSE"]),
        ({"right": None}, {"warned": True, "right": None}, ["changed"]),
        ({}, {"outcome": "refused"}, ["WORSE"]),
        ({"outcome": "crashed"}, {"outcome": "refused"}, ["better"]),
    ],
)
def test_a_figure_counts_once_it_leaves_its_tolerance(gate, before, after, verdicts):
    changes = gate.gate_figures.changes(STORED | before, STORED | after)
    assert [change.verdict for change in changes] == verdicts


def test_every_stored_figure_has_a_rule_and_storing_changes_nothing(gate, tmp_path):
    stored = gate.gate_figures.load(gate.STORED)
    names = {figure.split()[0] for figures in stored.values() for figure in figures}
    assert names == {"outcome", "warned", "right", *gate.gate_figures.RULES}
    gate.gate_figures.store(tmp_path / "gate.json", stored)
    assert (tmp_path / "gate.json").read_text("utf-8") == gate.STORED.read_text("utf-8")


def solve_or_die(name):
    if name == "fatal":
        os._exit(1)
    return STORED, ""


def test_a_case_that_kills_its_process_is_a_loss_and_the_next_still_runs(gate, capsys):
    names = ["fatal", "sound"]
    found, lost = gate.report(names, gate.in_workers(solve_or_die, names, 1), dict.fromkeys(names, STORED))
    assert lost
    assert found == {"fatal": {"outcome": "crashed"}, "sound": STORED}
    assert "WORSE: fatal" in capsys.readouterr().out
    assert not gate.report(["sound"], [(STORED, "")], {"sound": STORED})[1]

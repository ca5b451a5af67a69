"""Outputs and scratch files where a drive is missing, or another program has a file open, as happens on Windows."""

import errno
import os
import string
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from fpm_helpers import QUICK, cells, stack_of

from napari_fpm import FpmError, pipeline, reconstruct, save_result
from napari_fpm.core import files
from napari_fpm.io.outputs import TABLES, check_target, save_csv
from napari_fpm.job import Job
from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.solver import TileSolver
from napari_fpm.networks.weight_files import read_card
from napari_fpm.progress import Note
from napari_fpm.runs.workspace import is_unfinished, open_workspace
from napari_fpm.training import loop
from napari_fpm.training.job import TrainingJob


@contextmanager
def held_open(path):
    """Nothing can delete, rename or replace the file meanwhile. Other systems are made to refuse as Windows does."""
    held = path.stat()

    def refusing(function):
        def refuse(*paths, **keywords):
            for one in paths:
                try:
                    found = os.stat(one, dir_fd=keywords.get("dir_fd"))
                except FileNotFoundError:
                    continue
                if os.path.samestat(found, held):
                    target = str(paths[1]) if paths[1:] else None
                    raise PermissionError(errno.EACCES, "Access is denied", str(paths[0]), None, target)
            return function(*paths, **keywords)

        return refuse

    with path.open("rb"), pytest.MonkeyPatch.context() as patch:
        if os.name != "nt":
            for name in "unlink", "rename", "replace":
                patch.setattr(os, name, refusing(getattr(os, name)))
        yield


@pytest.fixture
def missing_drive(monkeypatch):
    if os.name == "nt":
        return next(drive for letter in string.ascii_uppercase[::-1] if not (drive := Path(f"{letter}:/")).exists())
    exists, drive = Path.exists, Path("//")  # POSIX's second root
    monkeypatch.setattr(Path, "exists", lambda path, **how: path.anchor != drive.anchor and exists(path, **how))
    return drive


def test_a_table_on_a_missing_drive_is_refused(missing_drive):
    with pytest.raises(FpmError, match=r"there is no drive .*Connect it"):
        check_target(missing_drive / "fpm" / "cells.csv", TABLES, False)


@pytest.mark.parametrize(("name", "cause"), [("file/cells.csv", "is a file"), ("n" * 300 + ".csv", "short|too long")])
def test_a_place_that_cannot_hold_a_table_is_refused(name, cause, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FpmError, match=cause):
        save_csv([[1]], tmp_path / name, False)


def test_a_folder_that_cannot_be_made_suggests_a_missing_drive(tmp_path, monkeypatch):
    def denied(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "mkdir", denied)
    with pytest.raises(FpmError, match="Connect the drive"):
        check_target(tmp_path / "stick" / "cells.csv", TABLES, False)


def test_checking_a_place_changes_nothing(tmp_path):
    (old := tmp_path / "old.csv").write_text("1")
    before = old.stat().st_mtime_ns
    for path in old, tmp_path / "new.csv", tmp_path / "folder" / "new.csv":
        check_target(path, TABLES, True)
    assert (list(tmp_path.iterdir()), old.read_text(), old.stat().st_mtime_ns) == ([old], "1", before)


def test_a_table_that_is_open_elsewhere_is_refused_before_the_work(tmp_path):
    (table := tmp_path / "cells.csv").write_text("1")
    with held_open(table), pytest.raises(FpmError, match=r"it is open in another program.*Close it"):
        check_target(table, TABLES, True)


def test_a_file_that_is_open_for_a_moment_is_waited_for(tmp_path, monkeypatch):
    (table := tmp_path / "cells.csv").write_text("1")
    with ExitStack() as scanner:
        scanner.enter_context(held_open(table))
        monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda _: scanner.close()))
        with files.atomically(table) as file:
            file.write(b"2")
    assert (list(tmp_path.iterdir()), table.read_text()) == ([table], "2")


def add_tile(work):
    (tile := work / "tiles" / "0-0-0" / "0-0.npy").parent.mkdir(parents=True)
    tile.touch()
    return tile


@pytest.mark.parametrize("next_run", ["same", "other"])
@pytest.mark.parametrize("name", ["tiles/0-0-0/0-0.npy", "fingerprint", "../UNFINISHED.txt"])
def test_a_scratch_file_that_is_open_at_clean_up_blocks_nothing(name, next_run, tmp_path):
    output = tmp_path / "out.ome.tif"
    with ExitStack() as scanner:
        with open_workspace(output, "same", False) as work:
            add_tile(work)
            scanner.enter_context(held_open(work / name))
        assert (work / name).resolve().exists()
        assert not is_unfinished(output)
        with open_workspace(output, next_run, False) as work:
            assert not list(work.rglob("*.npy"))
    with open_workspace(output, next_run, False):
        pass
    assert not list(tmp_path.iterdir())


def test_a_tile_that_cannot_be_deleted_is_not_mixed_into_another_run(tmp_path):
    output = tmp_path / "out.ome.tif"
    with pytest.raises(KeyboardInterrupt), open_workspace(output, "first", False) as work:
        tile = add_tile(work)
        raise KeyboardInterrupt
    assert is_unfinished(output)
    with held_open(tile), open_workspace(output, "second", True) as work:
        assert not list(work.rglob("*.npy"))


def test_a_temporary_file_that_is_open_at_clean_up_costs_no_result(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with ExitStack() as scanner, open_workspace(None, "", False) as work:
        scanner.enter_context(held_open(tile := add_tile(work)))
    assert tile.exists()


def test_a_folder_of_the_users_own_is_left_alone(tmp_path):
    (own := tmp_path / "out.ome.tif.partial" / "notes" / "a.txt").parent.mkdir(parents=True)
    own.touch()
    with pytest.raises(FpmError, match="in the way"), open_workspace(tmp_path / "out.ome.tif", "", True):
        pass
    assert own.exists()


@pytest.fixture(scope="module")
def quick_job():
    stack = stack_of(cells().frames)
    calibration = reconstruct(stack, **QUICK).calibration
    return Job((stack,), "epie", {"iterations": 2}, calibrations=(calibration,), threads=1, overwrite=True)


def test_a_result_on_a_missing_drive_is_refused(quick_job, missing_drive, monkeypatch):
    monkeypatch.setattr(Path, "resolve", Path.absolute)  # which would turn POSIX's second root into its first
    with pytest.raises(FpmError, match="there is no drive"):
        list(pipeline.run(replace(quick_job, output=missing_drive / "fpm" / "out.ome.tif")))


def test_a_result_that_is_open_elsewhere_is_refused_before_solving(quick_job, tmp_path, monkeypatch):
    job = replace(quick_job, output=tmp_path / "out.ome.tif")
    list(pipeline.run(job))
    monkeypatch.setattr(TileSolver, "__call__", lambda *_: pytest.fail("A tile was solved."))
    with held_open(job.output), pytest.raises(FpmError, match=r"it is open in another program.*Close it"):
        list(pipeline.run(job))
    assert list(tmp_path.iterdir()) == [job.output]


def test_a_result_that_is_opened_during_the_run_costs_no_tile(quick_job, tmp_path, monkeypatch):
    job, save = replace(quick_job, output=tmp_path / "out.ome.tif"), Checkpoints.save
    list(pipeline.run(job))
    with ExitStack() as viewer, monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", lambda *tile: save(*tile) or viewer.enter_context(held_open(job.output)))
        with pytest.raises(FpmError, match=r"it is open in another program.*Close it.*tiles are kept"):
            list(pipeline.run(job))
    assert Note("Continuing an unfinished run, with 1 tiles solved.") in list(pipeline.run(job))
    assert list(tmp_path.iterdir()) == [job.output]


@pytest.mark.parametrize("name", ["out.ome.tif", "out.ome.zarr"])
def test_scratch_paths_are_little_longer_than_the_outputs(name, quick_job, tmp_path, monkeypatch):
    """Every file is written under a scratch name, and then renamed."""
    output, renamed = tmp_path.resolve() / name, []
    for function in os.replace, os.rename, os.link:
        monkeypatch.setattr(os, function.__name__, lambda *paths, f=function: renamed.extend(paths) or f(*paths))
    *_, result = pipeline.run(replace(quick_job, output=output))
    save_result(result, output.with_name(name.replace("out", "two")))
    assert 30 < max(len(str(path)) for path in renamed) - len(str(output)) <= 40


def test_weights_that_are_opened_during_training_cost_no_step(tmp_path, monkeypatch):
    (output := tmp_path / "own.safetensors").touch()
    job, learn = TrainingJob("cdip", output, steps=1, threads=1, device="cpu", overwrite=True), loop._Trainer._learn
    with ExitStack() as viewer, monkeypatch.context() as patch:
        patch.setattr(loop._Trainer, "_exam", lambda _: [])
        patch.setattr(loop._Trainer, "_validate", lambda *_: 1.0)
        patch.setattr(loop._Trainer, "_learn", lambda self: learn(self) or viewer.enter_context(held_open(output)))
        with pytest.raises(FpmError, match="it is open in another program"):
            list(loop.train(job))
    assert read_card(job.checkpoint, "cdip").steps == 1

"""`auto` uses a GPU only once it has been seen to work. These tests stand the CPU in for one."""

import os
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from fpm_helpers import QUICK, SETUP, cells, stack_of

from napari_fpm import pipeline, reconstruct
from napari_fpm.job import Job
from napari_fpm.methods import devices
from napari_fpm.mosaic.solver import TileSolver
from napari_fpm.progress import Note, Progress
from napari_fpm.training import loop
from napari_fpm.training.job import TrainingJob


@pytest.fixture
def claimed_gpu(monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("a real GPU is present")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_PASSED", set())


@pytest.fixture
def working_gpu(claimed_gpu, monkeypatch):
    """It passes the trial, and solves on the CPU. Gives the devices on which tiles were solved."""
    solve, used = TileSolver._solve, []

    def stand_in(self, batch):
        used.append(self.device)
        solve(replace(self, device="cpu"), batch)

    monkeypatch.setattr(devices, "_trial", lambda _: torch.ones(1))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (10**10, 10**10))
    monkeypatch.setattr(TileSolver, "_solve", stand_in)
    return used


@pytest.fixture(scope="module")
def job():
    """Of two tiles."""
    board = SETUP.with_illumination(rows=5, columns=5, height_mm=52)
    stack = stack_of(cells(board, (48, 300)).frames, board)
    return Job(
        (stack,), "epie", {"iterations": 2}, calibrations=(reconstruct(stack, device="cpu", **QUICK).calibration,)
    )


def notes_and_result(job):
    *events, result = pipeline.run(job)
    return [event.text for event in events if isinstance(event, Note)], result


def out_of_memory(*_):
    raise torch.OutOfMemoryError("CUDA out of memory.\nAdvice for programmers.")


def fail_on_the_gpu(patch, where=lambda tile: True):
    solve = TileSolver._solve

    def failing(self, batch):
        return out_of_memory() if self.device == "cuda" and any(map(where, batch)) else solve(self, batch)

    patch.setattr(TileSolver, "_solve", failing)


def test_a_gpu_that_cannot_run_is_passed_over_with_the_reason(claimed_gpu):
    (note,), result = notes_and_result(Job((stack_of(cells().frames),), "epie", {"iterations": 4}, calibrate=False))
    assert "cuda device is not used, because a small trial on it failed" in note
    assert result.residual == reconstruct(stack_of(cells().frames), device="cpu", **QUICK).residual


@pytest.mark.parametrize(("factor", "chosen"), [(1.001, "cuda"), (1.1, "cpu")])
def test_a_gpu_must_agree_with_the_cpu(factor, chosen, claimed_gpu, monkeypatch):
    expected = devices._trial(torch.device("cpu"))
    monkeypatch.setattr(devices, "_trial", lambda device: expected * (factor if device.type == "cuda" else 1))
    assert devices.pick_device("auto").type == chosen


def test_auto_leaves_an_apple_gpu_alone_unless_it_is_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_trial", lambda _: torch.ones(1))
    assert [devices.pick_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]


def test_a_failed_trial_is_repeated_and_a_passed_one_is_not(working_gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(devices, "_trial", out_of_memory)
        assert devices.pick_device("auto").type == "cpu"
    assert devices.pick_device("auto").type == "cuda"
    monkeypatch.setattr(devices, "_trial", out_of_memory)
    assert devices.pick_device("auto").type == "cuda"


def test_a_tile_that_fails_on_the_gpu_is_solved_on_the_cpu(job, working_gpu, monkeypatch):
    with monkeypatch.context() as patch:
        fail_on_the_gpu(patch, lambda tile: tile.left == 0)
        *events, result = pipeline.run(job)
    assert working_gpu == ["cuda", "cpu"]
    assert [event.text for event in events if isinstance(event, Note)] == [
        "Tiles that failed on the GPU (OutOfMemoryError: CUDA out of memory.) are solved on the CPU: 1 of them."
    ]
    assert [one.done for one in events if isinstance(one, Progress) and one.stage == "Solving tiles"][-1] == 2
    working_gpu.clear()
    notes, undisturbed = notes_and_result(job)
    assert (notes, set(working_gpu)) == ([], {"cuda"})
    np.testing.assert_allclose(result.levels[0], undisturbed.levels[0], atol=1e-3)


def test_a_gpu_that_stops_working_costs_no_run(job, working_gpu, monkeypatch):
    assert devices.pick_device("auto").type == "cuda"
    fail_on_the_gpu(monkeypatch)
    monkeypatch.setattr(torch.cuda, "mem_get_info", out_of_memory)
    monkeypatch.setattr(devices, "_trial", out_of_memory)
    (note,), result = notes_and_result(job)
    assert note.endswith("2 of them.")
    assert np.isfinite(result.levels[0]).all()
    assert devices.pick_device("auto").type == "cpu"


def test_training_holds_the_device_for_each_step_and_frees_it_in_between(tmp_path, monkeypatch):
    lock, held = threading.RLock(), {}

    def watch(owner, name):
        function = getattr(owner, name)

        def watched(*arguments, **keywords):
            held.setdefault(name, set()).add(lock._is_owned())
            return function(*arguments, **keywords)

        monkeypatch.setattr(owner, name, watched)

    using = "_start", "_exam", "_add_scene", "_step", "_validate"
    for owner, name in [*((loop._Trainer, name) for name in using), (loop.loading, "save_tensors"), (loop, "Trained")]:
        watch(owner, name)
    monkeypatch.setattr(loop, "exclusive", lambda _: lock)
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    list(loop.train(TrainingJob("cdip", tmp_path / "own.safetensors", steps=1, threads=1, device="cpu")))
    assert held == {name: {True} for name in (*using, "save_tensors")} | {"Trained": {False}}


def test_autograd_which_gpus_use_passes_the_trial(monkeypatch):
    expected = devices._trial(torch.device("cpu"))
    monkeypatch.setattr(devices.Objective, "fused", False)
    assert (devices._trial(torch.device("cpu")) - expected).norm() < 0.1 * devices.AGREEMENT * expected.norm()


def test_a_start_that_fits_a_network_is_never_batched():
    stacks = (stack_of(cells().frames),)
    assert Job(stacks, "gradient", {"start": "cdip-lo"}).choice.fits_network
    assert not Job(stacks, "gradient", {"start": "dmftn"}).choice.fits_network


def test_the_kernel_imports_where_numba_can_keep_no_cache():
    unwritable = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    subprocess.run(
        [sys.executable, "-c", "import napari_fpm.inverse.fused.kernel"], env=os.environ | unwritable, check=True
    )

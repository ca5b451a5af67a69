"""Every method, and training, on a GPU against the CPU."""

import gc

import numpy as np
import pytest
import torch
from fpm_helpers import SETUP, cells, field_of, on_every_gpu, psnr, stack_of

from napari_fpm import pipeline, reconstruct
from napari_fpm.job import Job
from napari_fpm.methods import METHODS
from napari_fpm.methods.devices import pick_device
from napari_fpm.mosaic import schedule
from napari_fpm.progress import Note
from napari_fpm.quality.scores import score
from napari_fpm.training.job import Trained, TrainingJob
from napari_fpm.training.loop import train


@pytest.fixture
def no_second_attempt(monkeypatch):
    """Solving on the CPU what failed on the GPU would hide the failure."""
    monkeypatch.setattr(schedule, "_again_on_the_cpu", lambda _solver, _engine, failures, _: pytest.fail(str(failures)))


@on_every_gpu
@pytest.mark.parametrize("method", METHODS)
def test_a_method_is_as_good_as_on_the_cpu(method, device, no_second_attempt):
    simulation, steps = cells(), {"iterations": 20} if method == "cdip-o" else {}
    here = reconstruct(stack_of(simulation.frames), method, calibrate=False, device="cpu", **steps)
    there = reconstruct(stack_of(simulation.frames), method, calibration=here.calibration, device=device, **steps)
    assert (np.subtract(psnr(there, simulation.truth), psnr(here, simulation.truth)) > -1).all()


@on_every_gpu
def test_a_mosaic_solved_in_batches_is_the_same(device, no_second_attempt):
    stack = stack_of(cells(SETUP, (200, 360)).frames)
    here = reconstruct(stack, "epie", iterations=5, calibrate=False, device="cpu")
    there = reconstruct(stack, "epie", iterations=5, calibration=here.calibration, device=device)
    found = score(field_of(there), field_of(here))
    assert min(found.intensity_psnr, found.phase_psnr) > 50


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no device")
def test_a_gpu_out_of_memory_hands_its_tiles_to_the_cpu_and_is_used_again_later():
    job = Job((stack_of(cells(SETUP, (200, 360)).frames),), "epie", {"iterations": 5}, calibrate=False)
    assert pick_device("auto").type == "cuda"
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)  # limits this process alone
    try:
        *events, rescued = pipeline.run(job)
        assert any(isinstance(event, Note) and "solved on the CPU" in event.text for event in events)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert pick_device("auto").type == "cuda"
    *events, there = pipeline.run(job)
    assert not any(isinstance(event, Note) and "CPU" in event.text for event in events)
    found = score(field_of(there), field_of(rescued))
    assert min(found.intensity_psnr, found.phase_psnr) > 50


@on_every_gpu
@pytest.mark.parametrize("family", ["cdip", "dmftn"])
def test_the_shipped_weights_fine_tune(family, device, tmp_path):
    real = (stack_of(cells().frames),) * (family == "dmftn")
    *events, card = train(TrainingJob(family, tmp_path / "own.safetensors", real_stacks=real, steps=2, device=device))
    assert card.steps == 2
    assert [event for event in events if isinstance(event, Trained)][-1].validation < 1

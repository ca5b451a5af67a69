"""The shipped networks, their weight files, and training."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from fpm_helpers import MICROSCOPE, SETUP, cells, psnr, stack_of
from safetensors.torch import load_file, save_file
from torch.utils._python_dispatch import TorchDispatchMode

from napari_fpm import FpmError, pipeline, reconstruct, thinned
from napari_fpm.job import Job
from napari_fpm.model.coverage import coverage
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import LedTable, Setup
from napari_fpm.networks import loading as networks
from napari_fpm.networks import resampling
from napari_fpm.networks.slots import sparse_rings
from napari_fpm.networks.view import FEATURES
from napari_fpm.networks.weight_files import CARD_KEY, SHIPPED, read_card
from napari_fpm.progress import Note
from napari_fpm.simulation.camera import Camera, simulate
from napari_fpm.simulation.specimens import bars, tissue
from napari_fpm.simulation.thinning import sparse_frames
from napari_fpm.training.examples import flipped
from napari_fpm.training.job import Trained, TrainingJob
from napari_fpm.training.loop import _Trainer, train
from napari_fpm.training.tasks import full_rings

# Another wavelength, NA and pixel than any that training sees.
SPARSE = Setup(
    microscope=MICROSCOPE.replace(wavelength_um=0.63, objective_na=0.12, camera_pixel_um=5),
    illumination=LedTable(angles_na=(0.12 * sparse_rings()).tolist()),
)


@pytest.fixture(scope="module")
def sparse():
    return simulate(SPARSE, tissue, (56, 56), Camera(photons=0, gaussian_noise=1e-5), seed=5)


def test_auto_picks_cdip_for_sparse_frames_and_it_beats_epie(sparse):
    stack = stack_of(sparse.frames, SPARSE)
    *events, result = pipeline.run(Job((stack,), calibrate=False))
    assert result.record.method == "cdip-lo"
    assert any(isinstance(event, Note) and "with cdip-l" in event.text for event in events)
    plain = reconstruct(stack, "epie", calibration=result.calibration)
    assert (np.subtract(psnr(result, sparse.truth), psnr(plain, sparse.truth)) > 3).all()


def test_the_last_steps_of_cdip_do_not_fit_the_noise():
    noisy = simulate(SPARSE, tissue, (56, 56), Camera(photons=0, gaussian_noise=1e-3), seed=5)
    plain = reconstruct(stack_of(noisy.frames, SPARSE), "gradient", calibrate=False)
    learned = reconstruct(stack_of(noisy.frames, SPARSE), "cdip-lo", calibration=plain.calibration)
    assert psnr(learned, noisy.truth)[0] > psnr(plain, noisy.truth)[0] - 1


def test_an_absorbing_sample_is_solved_far_out_of_focus():
    setup = SPARSE.with_microscope(defocus_um=45)  # half a wave at the pupil's edge
    target = simulate(setup, bars, (56, 56), Camera(photons=0, gaussian_noise=1e-5), seed=2)
    plain = reconstruct(stack_of(target.frames, setup), "gradient", calibrate=False, iterations=100)
    learned = reconstruct(stack_of(target.frames, setup), "cdip-l", calibration=plain.calibration)
    assert psnr(learned, target.truth)[0] > psnr(plain, target.truth)[0] + 3


def test_fitting_an_untrained_network_lowers_the_misfit(sparse):
    stack = stack_of(sparse.frames, SPARSE)
    start = reconstruct(stack, "cdip-o", calibrate=False, iterations=1)
    fitted = reconstruct(stack, "cdip-o", calibration=start.calibration, iterations=40)
    assert fitted.residual.overall < 0.97 * start.residual.overall


def test_dmftn_keeps_little_of_a_correction_that_the_frames_contradict(monkeypatch):
    simulation, applied = cells(), networks.applied
    stack, plain = stack_of(simulation.frames), reconstruct(stack_of(simulation.frames), calibrate=False)
    monkeypatch.setattr(resampling, "applied", lambda *arguments: 30 * applied(*arguments))
    wild = reconstruct(stack, "dmftn", calibration=plain.calibration)
    assert psnr(wild, simulation.truth)[0] > psnr(plain, simulation.truth)[0] - 1.5  # whole, it costs over 15 dB


def test_dmftn_improves_on_its_input_and_gradient_continues_from_it():
    setup = SETUP.with_illumination(rows=11, columns=11)
    noisy = simulate(setup, tissue, (48, 48), Camera(photons=0, gaussian_noise=1e-3), seed=7)
    stack = stack_of(noisy.frames, setup)
    before = reconstruct(stack, "epie", iterations=1, calibrate=False)
    after = reconstruct(stack, "dmftn", calibration=before.calibration)
    assert (np.subtract(psnr(after, noisy.truth), psnr(before, noisy.truth)) > 1).all()
    continued, afresh = (
        reconstruct(stack, "gradient", start=start, iterations=2, calibration=before.calibration)
        for start in ("dmftn", "bright-field")
    )
    assert not np.array_equal(continued.phase, after.phase)
    assert (np.subtract(psnr(continued, noisy.truth), psnr(afresh, noisy.truth)) > 1).all()


def test_threads_that_share_a_network_each_get_their_own_answer():
    network = networks.trained_network("dmftn", None, torch.device("cpu"))
    inputs = torch.randn(4, 1, FEATURES, 32, 32, generator=torch.Generator().manual_seed(0))
    alone = [network(features, None) for features in inputs]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(network, [*inputs] * 10, [None] * 40))
    torch.testing.assert_close(together, alone * 10, rtol=1e-3, atol=1e-4)


def test_weights_that_do_not_suit_are_never_used_silently(sparse):
    with pytest.warns(UserWarning, match="dmftn weights were trained for an overlap of"):
        reconstruct(stack_of(sparse.frames, SPARSE), "dmftn", calibrate=False)


def test_wrong_weight_files_are_refused(tmp_path):
    stack = stack_of(cells().frames)
    with pytest.raises(FpmError, match="holds dmftn weights"):
        reconstruct(stack, "cdip-l", weights=SHIPPED / "dmftn.safetensors")
    torch.save({}, tmp_path / "pickled.safetensors")
    with pytest.raises(FpmError, match="not a weights file"):
        reconstruct(stack, "cdip-l", weights=tmp_path / "pickled.safetensors")


@pytest.mark.parametrize(("family", "limit_mb", "least_steps"), [("cdip", 10, 1000), ("dmftn", 15, 500)])
def test_the_shipped_weights_are_trained_and_small(family, limit_mb, least_steps):
    path = SHIPPED / f"{family}.safetensors"
    assert path.stat().st_size < limit_mb * 1e6
    # A card counts the last of several runs alone, which for DMFTN was 600 steps on a GPU.
    assert read_card(path, family).steps > least_steps


def _ripple(shape, spread=1.0):
    count = int(np.prod(shape))
    return spread * (torch.arange(count, dtype=torch.float64) ** 2 * 0.7 + count).sin().reshape(shape)


@pytest.mark.parametrize("family", ["cdip", "dmftn"])
def test_weights_of_format_1_answer_as_they_did(family, tmp_path):
    """A real file is large, so the record holds one's card, its shapes, and its answer when filled like this."""
    stored = json.loads((Path(__file__).parent / "data/weights-1.json").read_text())[family]
    tensors = {
        name: (_ripple(shape, np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.3) + name.endswith("running_var")).half()
        for name, shape in stored["shapes"].items()
    }
    save_file(tensors, tmp_path / "old.safetensors", {CARD_KEY: stored["card"]})
    network = networks.load_network(family, tmp_path / "old.safetensors").eval()
    features = torch.cat([_ripple([1, 5, 32, 32]), _ripple([1, FEATURES - 5, 32, 32])], 1).float()
    answer = network(features, _ripple([1, 37, 8, 8]).float()).detach()
    np.testing.assert_allclose(answer.flatten()[::97], stored["answer"], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("axis", [-1, -2])
def test_a_flipped_example_flips_its_leds_too(axis):
    y, x = np.mgrid[-4:5, -4:5]
    waves = torch.tensor(np.array([[na_x * x + na_y * y for na_x, na_y in sparse_rings()]]))
    np.testing.assert_allclose(flipped({"slots": waves}, axis)["slots"], waves, atol=1e-9)


def test_the_teacher_has_the_papers_130_leds():
    assert len(np.unique(full_rings().round(6), axis=0)) == 130


def test_training_resumes_after_a_cancel_and_its_file_can_be_used(sparse, tmp_path):
    job = TrainingJob("cdip", tmp_path / "own.safetensors", SPARSE, steps=30, threads=1)
    with closing(train(job)) as events:
        next(event for event in events if isinstance(event, Trained))
    assert job.checkpoint.exists()
    assert not job.output.exists()
    with pytest.raises(FpmError, match="other settings"):
        list(train(replace(job, seed=1)))
    *events, card = train(replace(job, steps=read_card(job.checkpoint, "cdip").steps + 1))
    assert [event.step for event in events if isinstance(event, Trained)] == [card.steps]
    assert not job.checkpoint.exists()
    assert card.mismatch(SPARSE) is None
    assert card.mismatch(SETUP)
    own, shipped = (
        networks.load_network("cdip", path).field.weight for path in (job.output, SHIPPED / "cdip.safetensors")
    )
    assert 0 < (own - shipped).abs().max() < 0.05
    assert not reconstruct(
        stack_of(sparse.frames, SPARSE), "cdip-l", weights=job.output, calibrate=False
    ).record.warnings


def test_muon_keeps_to_float32_where_bfloat16_would_be_emulated(tmp_path, monkeypatch):
    products = set()

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            products.update([args[0].dtype] if func is torch.ops.aten.addmm.default else [])
            return func(*args, **(kwargs or {}))

    monkeypatch.setattr(networks, "has_bfloat16", lambda device: False)
    trainer = _Trainer(TrainingJob("cdip", tmp_path / "own.safetensors", device="cpu"), torch.device("cpu"), [])
    with Watching():
        trainer.optimizer.update(1e-3)
    assert products == {torch.float32}


def test_dmftn_fine_tunes_on_a_real_stack(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_fpm.training.loop.REAL_SHARE", 0.9)
    monkeypatch.setattr("napari_fpm.training.loop.VALIDATION_SCENES", 1)

    def weights_from(name, seed):
        real = (stack_of(cells(seed=seed).frames),)
        *events, card = train(TrainingJob("dmftn", tmp_path / name, SETUP, real_stacks=real, steps=2, threads=1))
        assert card.steps == 2
        assert [event for event in events if isinstance(event, Trained)][-1].validation < 1
        return torch.cat([tensor.flatten().float() for tensor in load_file(tmp_path / name).values()])

    first = weights_from("a.safetensors", 3)
    assert torch.equal(first, weights_from("b.safetensors", 3))
    assert not torch.equal(first, weights_from("c.safetensors", 4))


@pytest.mark.parametrize("height_mm", [25, 90, 900])  # from one bright-field LED to nothing else
@pytest.mark.parametrize("count", [1, 2, 9, 20])
def test_thinning_keeps_as_many_frames_as_asked_where_they_fit(count, height_mm):
    kept = sparse_frames(SETUP.with_illumination(height_mm=height_mm), count)
    assert 24 in kept
    assert len(kept) == count or (len(kept) < count and height_mm == 25)


def test_thinning_keeps_each_frame_with_its_led_and_most_of_the_aperture():
    setup = SETUP.with_illumination(rows=15, columns=15, height_mm=90, rotation_deg=7, order="spiral")
    few = thinned(stack_of(np.arange(225.0)[:, None, None] * np.ones((16, 16)), setup), 37)
    kept = np.asarray(few.frames[:, 0, 0]).astype(int)
    assert len(kept) == 37
    assert 0 in kept
    np.testing.assert_allclose(illumination_na(few.setup), illumination_na(setup)[kept])
    assert coverage(few.setup).bright.sum() == 5
    assert coverage(few.setup).synthetic_na > 0.85 * coverage(setup).synthetic_na

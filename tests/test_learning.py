"""The shipped networks, their weight files, and training."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from fpm_helpers import MICROSCOPE, SETUP, cells, psnr, stack_of

from napari_fpm import FpmError, pipeline, reconstruct, thinned
from napari_fpm.job import Job
from napari_fpm.learning import networks
from napari_fpm.learning.canvas import sparse_rings
from napari_fpm.learning.lessons import Example, full_rings
from napari_fpm.learning.training import train
from napari_fpm.learning.training_job import Trained, TrainingJob
from napari_fpm.learning.weight_files import SHIPPED, read_card
from napari_fpm.optics.coverage import coverage
from napari_fpm.optics.geometry import illumination_na
from napari_fpm.optics.setup import LedTable, Setup
from napari_fpm.progress import Note
from napari_fpm.simulation.camera import Camera, simulate
from napari_fpm.simulation.specimens import tissue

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


def test_fitting_an_untrained_network_lowers_the_misfit(sparse):
    stack = stack_of(sparse.frames, SPARSE)
    start = reconstruct(stack, "cdip-o", calibrate=False, iterations=1)
    fitted = reconstruct(stack, "cdip-o", calibration=start.calibration, iterations=40)
    assert fitted.residual.overall < 0.97 * start.residual.overall


def test_dmftn_improves_on_its_input_and_gradient_continues_from_it():
    setup = SETUP.with_illumination(rows=11, columns=11)
    noisy = simulate(setup, tissue, (48, 48), Camera(photons=0, gaussian_noise=1e-3), seed=7)
    stack = stack_of(noisy.frames, setup)
    before = reconstruct(stack, "epie", iterations=1, calibrate=False)
    after = reconstruct(stack, "dmftn", calibration=before.calibration)
    assert (np.subtract(psnr(after, noisy.truth), psnr(before, noisy.truth)) > 1).all()
    continued = reconstruct(stack, "gradient", start="dmftn", calibration=before.calibration)
    assert continued.residual.overall < after.residual.overall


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


@pytest.mark.parametrize(("family", "limit_mb"), [("cdip", 10), ("dmftn", 15)])
def test_the_shipped_weights_are_trained_and_small(family, limit_mb):
    path = SHIPPED / f"{family}.safetensors"
    assert path.stat().st_size < limit_mb * 1e6
    assert read_card(path, family).steps > 1000


def test_a_turned_example_turns_its_leds_too():
    y, x = np.mgrid[-4:5, -4:5]
    ramp = torch.tensor(2.0 * x + y)
    for seed in range(16):
        turned = Example(ramp, ramp, ramp[None], np.array([[2.0, 1.0]])).turned(np.random.default_rng(seed))
        np.testing.assert_allclose(turned.frames[0], turned.angles[0, 0] * x + turned.angles[0, 1] * y)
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


def test_dmftn_fine_tunes_on_a_real_stack(tmp_path):
    job = TrainingJob(
        "dmftn", tmp_path / "own.safetensors", SETUP, real_stacks=(stack_of(cells().frames),), steps=2, threads=1
    )
    *events, card = train(job)
    assert card.steps == 2
    assert [event for event in events if isinstance(event, Trained)][-1].validation < 1


def test_thinning_keeps_each_frame_with_its_led_and_most_of_the_aperture():
    setup = SETUP.with_illumination(rows=15, columns=15, height_mm=90, rotation_deg=7, order="spiral")
    few = thinned(stack_of(np.arange(225.0)[:, None, None] * np.ones((16, 16)), setup), 37)
    kept = np.asarray(few.frames[:, 0, 0]).astype(int)
    assert len(kept) == 37
    assert 0 in kept
    np.testing.assert_allclose(illumination_na(few.setup), illumination_na(setup)[kept])
    assert coverage(few.setup).synthetic_na > 0.85 * coverage(setup).synthetic_na

"""The iterative methods, on frames whose truth is known."""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from fpm_helpers import QUICK, SETUP, SHARED, cells, field_of, needs_shared, psnr, stack_of
from scipy import ndimage

from napari_fpm import FpmError, open_stack, pipeline, reconstruct
from napari_fpm.inverse.losses import amplitude_loss
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.inverse.objective import Objective
from napari_fpm.job import Job
from napari_fpm.methods import METHODS
from napari_fpm.methods.stages import solve
from napari_fpm.model.events import Convergence
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import LedTable
from napari_fpm.physics.thin import ThinSample
from napari_fpm.physics.unwrap import unwrapped_phase
from napari_fpm.quality.scores import shift_between
from napari_fpm.simulation.camera import Camera, simulate
from napari_fpm.simulation.specimens import tissue


@pytest.fixture(scope="module")
def plain():
    return reconstruct(stack_of(cells().frames), calibrate=False, threads=1)


@pytest.mark.parametrize(("method", "least"), [("epie", (34, 14)), ("gradient", (35.5, 28)), ("auto", (35.5, 28))])
def test_each_method_recovers_the_sample(method, least, plain):
    result = reconstruct(stack_of(cells().frames), method, calibration=plain.calibration, threads=1)
    assert np.greater(psnr(result, cells().truth), least).all()
    assert result.residual.bright < 0.02


def test_the_result_is_quantitative_with_nothing_fitted():
    def discs(shape, pixel_um, rng):
        y, x = (np.mgrid[: shape[0], : shape[1]] - np.array(shape)[:, None, None] / 2) * pixel_um
        phase, stain = (np.clip(7 - np.hypot(x + at, y + 9), 0, 1) for at in (18, -20))
        return ((1 - 0.4 * stain) * np.exp(1.2j * phase)).astype(np.complex64)

    simulation = simulate(SETUP, discs, (64, 64))
    result = reconstruct(stack_of(simulation.frames), threads=1)
    clear = ndimage.binary_erosion(np.abs(simulation.whole - 1) < 1e-3, iterations=8)
    cell = ndimage.binary_erosion(np.angle(simulation.whole) > 1.19, iterations=3)
    assert result.intensity[clear].mean() == pytest.approx(1, abs=0.05)
    assert result.phase[clear].std() < 0.1
    assert result.phase[cell].mean() - result.phase[clear].mean() == pytest.approx(1.2, rel=0.1)
    assert np.abs(shift_between(simulation.truth, field_of(result))).max() < result.layout.upsampling / 4


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_frames_scale_does_not_matter(scale):
    expected = reconstruct(stack_of(cells().frames), **QUICK)
    found = reconstruct(stack_of(cells().frames * scale), **QUICK)
    np.testing.assert_allclose(found.intensity, expected.intensity, atol=3e-3)


def spoil(frames, fault):
    frames, rng = frames.astype(np.float32), np.random.default_rng(0)
    if fault == "saturated":
        return np.minimum(frames, np.quantile(frames[24], 0.9))
    if fault == "hot":
        frames[:, rng.integers(48, size=6), rng.integers(48, size=6)] += 4000
    elif fault == "nan":
        frames[rng.random(frames.shape) < 0.01] = np.nan
        frames[5] = np.nan
    elif fault == "dead LEDs":
        frames[[17, 26]] = rng.normal(100, 2, (2, 48, 48))
    elif fault == "stray light":
        frames[[2, 40]] += 400
        frames[10] += np.linspace(0, 2000, 48)
    elif fault == "uneven LEDs":
        frames = (frames - 100) * rng.uniform(0.7, 1.3, (49, 1, 1)) + 100
    return frames


@pytest.mark.parametrize("fault", ["saturated", "hot", "nan", "dead LEDs", "stray light", "uneven LEDs"])
def test_faults_are_handled_without_help(fault, plain):
    result = reconstruct(stack_of(spoil(cells().frames, fault)), calibrate=False, threads=1)
    assert psnr(result, cells().truth)[0] > psnr(plain, cells().truth)[0] - 3.5


@pytest.mark.parametrize("method", ["epie", "gradient"])
def test_iterations_are_exact(method, plain):
    job = Job((stack_of(cells().frames),), method, {"iterations": 23}, calibrations=(plain.calibration,), previews=True)
    stages = [event.stage for event in pipeline.run(job) if isinstance(event, Convergence)]
    assert stages.count(stages[-1]) == 23


def test_epie_recovers_a_pupil_and_gerchberg_saxton_does_not(plain):
    simulation = cells(SETUP.with_microscope(aberrations_rad=(0.15, 0.2)))
    plain_gs, unaware = (
        {"recover_pupil": False, "adaptive_step": False, "robust": False},
        plain.calibration.replace(origin="any"),
    )
    with_pupil, without = (
        reconstruct(stack_of(simulation.frames), "epie", calibration=unaware, iterations=25, **options)
        for options in ({}, plain_gs)
    )
    assert psnr(with_pupil, simulation.truth)[0] > psnr(without, simulation.truth)[0] + 3
    # The Fit tab predicts with these terms. ePIE's pupil is free in every pixel, and its smooth part reaches only 0.049
    # and 0.109 rad, or 0.052 and 0.113 after 100 sweeps. A perfect lens gives under 0.006.
    assert np.greater(with_pupil.residual.by_tile[0].aberrations[1:3], (0.04, 0.09)).all()


def test_unknown_methods_and_options_are_named():
    with pytest.raises(FpmError, match="no method 'epi'"):
        reconstruct(stack_of(cells().frames), "epi")
    with pytest.raises(FpmError, match="no option 'steps'"):
        reconstruct(stack_of(cells().frames), "epie", steps=3)


def objective_of(frames):
    intensity = torch.tensor((np.array(frames) - 100.0) / 2e4, dtype=torch.float32)
    return Objective(ThinSample.at(SETUP, (32, 32), [np.zeros(2)] * len(frames)), Measurements.of(intensity, 1e-4))


@pytest.mark.parametrize("method", ["epie", "auto"])
def test_a_tile_depends_neither_on_its_batch_nor_on_the_kernel(method):
    first, second = cells().frames[:, :32, :32], cells().frames[:, 16:, 16:]
    stages, both = METHODS[method].stages(METHODS[method].options(iterations=6), False), objective_of([second, first])
    with torch.no_grad():
        alone, batched, portable = (
            solve(stages, objective).spectrum[-1]
            for objective in (objective_of([first]), both, replace(both, loss=partial(amplitude_loss)))
        )
    assert (batched - alone).norm() < 1e-3 * alone.norm()
    assert (portable - alone).norm() < 5e-3 * alone.norm()


def test_phase_is_unwrapped_around_an_opaque_spot():
    y, x = np.mgrid[-60:60, -60:60]
    phase, opaque = 9 * np.exp(-(x**2 + y**2) / 900), np.hypot(x - 25, y) < 8
    field = np.where(opaque, 0.01 * np.exp(7j * np.random.default_rng(0).random(x.shape)), np.exp(1j * phase))
    assert np.ptp((unwrapped_phase(field) - phase)[~opaque]) < 1e-3


def test_a_run_changes_nothing_global_in_torch():
    before = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()
    reconstruct(stack_of(cells().frames), **QUICK)
    assert (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()) == before


@pytest.mark.parametrize("method", ["epie", "gradient"])
def test_undersampled_frames_made_by_binning(method):
    fine = simulate(SETUP, tissue, (64, 64), Camera(photons=0))
    binned = fine.frames.reshape(49, 32, 2, 32, 2).mean((2, 4))
    result = reconstruct(
        stack_of(binned, SETUP.with_microscope(camera_pixel_um=13)), method, calibrate=False, iterations=40
    )
    assert psnr(result, fine.truth)[0] > {"epie": 30, "gradient": 33}[method]


@pytest.mark.parametrize("method", ["epie", "gradient"])
def test_multiplexed_frames_made_by_summing(method):
    single, na = cells(), illumination_na(SETUP)
    dark = np.random.default_rng(0).permutation(np.flatnonzero(np.hypot(*na.T) > 0.1))
    frame_of_led = np.zeros(49, int)
    frame_of_led[np.hypot(*na.T) < 0.1], frame_of_led[dark] = np.arange(9), 9 + np.arange(40) // 2
    summed = np.array([(single.frames[frame_of_led == frame] - 100.0).sum(0) for frame in range(29)])
    lights = LedTable(positions_mm=SETUP.illumination.unposed_mm().tolist(), frame_of_led=frame_of_led.tolist())
    result = reconstruct(stack_of(summed, SETUP.replace(illumination=lights)), method, threads=1)
    assert psnr(result, single.truth)[0] > {"epie": 30, "gradient": 33}[method]


@needs_shared
def test_an_independent_simulator_agrees_on_every_convention(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SHARED / "tools")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    import make_case
    import score
    from skimage import data

    case = replace(make_case.TILE, shape=(56, 72), leds=9, defocus_um=40)
    make_case.write(case, [data.camera(), data.astronaut()], 0, tmp_path)
    stack = open_stack(tmp_path / "stack.tif")
    result = reconstruct(replace(stack, setup=stack.setup.with_microscope(sign_known=True)))  # photographs show none
    figures = score.score(tmp_path, field_of(result))
    assert figures["intensity_psnr"] > 35
    assert figures["phase_psnr"] > 21
    assert figures["phase_trend_rad"] < 0.3
    assert result.setup.microscope.defocus_um == pytest.approx(40, abs=3)

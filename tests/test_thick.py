"""Thick specimens: the multislice physics against closed forms, and whole runs."""

from collections import deque
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from fpm_helpers import MICROSCOPE, QUICK, SETUP, cells, psnr, stack_of
from scipy import ndimage

from napari_fpm import FpmError, as_colours, open_result, pipeline, reconstruct
from napari_fpm.comparison.entries import result_entry
from napari_fpm.job import Job
from napari_fpm.physics.fourier import phasor, to_spectrum
from napari_fpm.physics.lanes.propagation import ThroughSlices
from napari_fpm.physics.multislice import Multislice, through_slices
from napari_fpm.physics.thin import ThinSample
from napari_fpm.progress import Note
from napari_fpm.simulation import specimens
from napari_fpm.simulation.camera import LAYER_SPACING, simulate
from napari_fpm.simulation.presets import preset_setup

SMALL = SETUP.with_illumination(rows=5, columns=5)
SPACING_UM = LAYER_SPACING * MICROSCOPE.depth_of_field_um
BY_HAND = {"first_um": -SPACING_UM, "last_um": SPACING_UM, "slice_count": 3, "calibrate": False, "threads": 1}


def _flat_waves(defocus_um=0.0):
    physics = ThinSample.at(SMALL.with_microscope(defocus_um=defocus_um), (24, 24), [np.zeros(2)], blur=8)
    return physics.with_illumination(curvature_per_um=0.0)


def _rough_spectrum(physics):
    return to_spectrum(phasor(torch.rand(1, *physics.grid.spectrum, generator=torch.Generator().manual_seed(0))))


def test_one_slice_is_the_thin_model():
    thin = _flat_waves(20)
    spectrum = _rough_spectrum(thin)
    torch.testing.assert_close(Multislice.of(thin, 1, 30).predict(spectrum[:, None]), thin.predict(spectrum))


@pytest.mark.parametrize("filled", [0, 1, 3])
def test_empty_slices_are_a_defocus(filled):
    thin = _flat_waves(10 + 20 * (filled - 1.5))
    spectrum = _rough_spectrum(thin)
    spectra = to_spectrum(torch.ones(1, 4, *thin.grid.spectrum))
    spectra[:, filled] = spectrum
    found = Multislice.of(_flat_waves(10), 4, 20).predict(spectra)
    assert (found - thin.predict(spectrum)).abs().max() < 3e-3


def test_the_fast_path_agrees_with_autograd():
    generator = torch.Generator().manual_seed(1)
    spectra, seed = (torch.randn(3, 48, 80, dtype=torch.complex64, generator=generator) / 50 for _ in range(2))
    inputs = spectra.requires_grad_(), torch.randn(3, 48, 80, generator=generator).requires_grad_()
    waves = through_slices(*inputs), ThroughSlices.apply(*inputs)
    for plain, fast in zip(*((wave, *torch.autograd.grad(wave, inputs, seed)) for wave in waves), strict=True):
        assert (plain - fast).norm() < 1e-5 * plain.norm()


def test_immersion_admits_an_na_above_1_and_lengthens_depths():
    with pytest.raises(ValueError, match="medium_index"):
        MICROSCOPE.replace(objective_na=1.2)
    assert MICROSCOPE.replace(objective_na=1.2, medium_index=1.515).objective_na == 1.2
    in_water = SMALL.with_microscope(defocus_um=1.33 * 20, medium_index=1.33)
    wet, dry = ThinSample.at(in_water, (24, 24), [np.zeros(2)], blur=8).pupil, _flat_waves(20).pupil
    assert ((wet.wavefront - dry.wavefront) * dry.aperture()[0]).abs().max() < 0.005


@cache
def _thick():
    layers = []

    def specimen(*arguments):
        layers.extend(specimens.thick(*arguments))
        return np.array(layers)

    simulation = simulate(SMALL, specimen, (64, 64), seed=2)
    top, left = np.subtract(layers[0].shape, simulation.truth.shape) // 2
    return simulation, np.angle(layers)[:, top:, left:][:, : len(simulation.truth), : len(simulation.truth)]


def test_auto_notices_depth_says_so_and_finds_each_cells():
    simulation, heights = _thick()
    *events, result = pipeline.run(Job((stack_of(simulation.frames, SMALL),), previews=True, threads=1))
    assert any(isinstance(event, Note) and "thick" in event.text and "epie" in event.text for event in events)
    thin = reconstruct(stack_of(simulation.frames, SMALL), "epie", calibration=result.calibration, threads=1)
    assert psnr(result, simulation.truth)[0] > psnr(thin, simulation.truth)[0] + 4
    alone = ndimage.binary_erosion((heights > 0.3).sum(0) == 1, iterations=4)
    wrong = np.abs(result.depth_um - (heights.argmax(0) - 1) * SPACING_UM) > SPACING_UM / 2
    assert wrong[alone].mean() < 0.15
    assert result.slices.phase.shape == (result.calibration.slices.count, *result.phase.shape)


def test_slices_are_saved_along_z_with_their_depths(tmp_path):
    simulation, heights = _thick()
    stack = stack_of(simulation.frames, SMALL)
    reconstruct(stack, "multislice", slices=True, output=tmp_path / "z.ome.tif", **BY_HAND)
    result = open_result(tmp_path / "z.ome.tif")
    assert result.layout.defocus_um == pytest.approx((-SPACING_UM, 0, SPACING_UM))
    likeness = np.corrcoef(np.asarray(result.phase).reshape(3, -1), heights.reshape(3, -1))[:3, 3:]
    assert (np.diag(likeness) > 0.7).all()
    assert result.depth_um.shape == result.phase.shape[1:]


def test_a_calibration_that_ignored_depth_is_not_taken_to_deny_it():
    stack = stack_of(_thick()[0].frames, SMALL)
    thin = reconstruct(stack, "epie", iterations=1, threads=1)
    assert thin.calibration.depth_ignored
    (found,) = deque(pipeline.run_calibration(Job((stack,), calibrations=(thin.calibration,), threads=1)), 1)[0]
    assert found.slices


def test_depths_set_by_hand_do_not_become_a_later_runs_focus():
    simulation = cells(SMALL, (32, 32))
    stack, far = stack_of(simulation.frames, SMALL), BY_HAND | {"first_um": 100, "last_um": 200, "iterations": 1}
    later = reconstruct(stack, calibration=reconstruct(stack, "multislice", **far).calibration, **QUICK)
    assert later.setup.microscope.defocus_um == 0


def test_each_colour_keeps_its_own_focus_and_compare_takes_all_the_slices():
    setups = [SMALL.with_microscope(wavelength_um=um, defocus_um=z) for um, z in ((0.63, 0), (0.525, 40), (0.47, 80))]
    stacks = as_colours([stack_of(cells(setup, (32, 32)).frames, setup) for setup in setups])
    result = reconstruct(stacks, slices=True, calibrate=False, threads=1, slice_count=2, iterations=1)
    assert [one.setup.microscope.defocus_um for one in result.record.calibrations] == pytest.approx([0, 40, 80], abs=20)
    field = result_entry("", result).field(result.layout.region)
    np.testing.assert_allclose(abs(field) ** 2, result.intensity[0].prod(0).clip(0), atol=1e-4)


def test_sparse_frames_have_no_slices():
    sparse = preset_setup("cdip-lo")
    with pytest.raises(FpmError, match="overlap too little"):
        Job((stack_of(np.ones((37, 48, 48), "u2"), sparse),), slices=True).check()


def test_a_thin_specimen_stays_thin():
    result = reconstruct(stack_of(cells().frames), threads=1)
    assert result.calibration.slices is None
    assert result.depth_um is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "epie", "slices": True}, "has no slices"),
        ({"defocus_um": (5.0,)}, "takes no defocus"),
        ({"options": {"first_um": 4}}, "both first_um and last_um"),
    ],
)
def test_contradictory_wishes_are_refused(change, cause):
    with pytest.raises(FpmError, match=cause):
        replace(Job((stack_of(cells().frames),), "multislice"), **change).check()

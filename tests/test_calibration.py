"""Calibration finds what is wrong with a stated setup, and says so when nothing explains the frames."""

import numpy as np
import pytest
import tifffile
from fpm_helpers import QUICK, SETUP, cells, field_of, on_glass, psnr, stack_of

from napari_fpm import FpmError, calibrate, reconstruct
from napari_fpm.model.calibration import flipped
from napari_fpm.model.coverage import coverage
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import LedTable
from napari_fpm.quality.prediction import predict_frame
from napari_fpm.quality.scores import score
from napari_fpm.simulation.camera import simulate

SHAPE = 64, 64
ASKEW = SETUP.with_illumination(mirrored=True, rotation_deg=93, offset_mm=(1.6, -1.1), height_mm=71)


def angle_error(found, true):
    """Of the nearer of the two turns by 180°."""
    return min(np.abs(illumination_na(setup) - illumination_na(true)).max() for setup in (found, flipped(found)))


@pytest.mark.parametrize("as_table", [False, True])
def test_a_transposed_offset_defocused_board_is_found(as_table):
    true = ASKEW.with_microscope(defocus_um=-170)
    stated = SETUP.replace(illumination=LedTable(angles_na=illumination_na(SETUP).tolist())) if as_table else SETUP
    found = calibrate(stack_of(cells(true, SHAPE).frames, stated))
    assert angle_error(found.setup, true) < 2e-3
    assert abs(found.setup.microscope.defocus_um) == pytest.approx(170, abs=5)
    assert any("mirrored" in line for line in found.corrections)


def test_a_wrong_na_is_reported_and_the_pixel_size_kept():
    simulation = cells(SETUP.with_microscope(aberrations_rad=(0.9, -0.5, 0.3)), SHAPE)
    result = reconstruct(stack_of(simulation.frames, SETUP.with_microscope(objective_na=0.125)))
    assert result.setup.microscope.objective_na == pytest.approx(0.1, rel=0.02)
    assert result.pixel_um * result.layout.upsampling == pytest.approx(SETUP.microscope.pixel_um)
    assert any("pupil's radius" in line for line in result.calibration.corrections)
    assert psnr(result, simulation.truth)[0] > 34


def test_a_true_setup_is_left_alone():
    found = calibrate(stack_of(cells().frames))
    assert found.setup.illumination == SETUP.illumination
    assert found.setup.microscope.defocus_um == 0
    assert not any("180°" in line for line in found.summary)


def test_half_bright_frames_settle_the_turn():
    stated = SETUP.with_illumination(height_mm=40, pitch_mm=2)
    true = stated.with_illumination(rotation_deg=180)
    found = calibrate(stack_of(cells(true, SHAPE).frames, stated))
    assert found.turn_settled
    assert np.abs(illumination_na(found.setup) - illumination_na(true)).max() < 3e-3


def test_a_flip_negates_the_phase():
    setup = SETUP.replace(illumination=LedTable(angles_na=illumination_na(SETUP).tolist()))
    setup = setup.with_microscope(defocus_um=30, aberrations_rad=(0.2, 0, 0.2))
    stack = stack_of(cells(setup).frames, setup)
    upright = reconstruct(stack, **QUICK)
    turned = reconstruct(stack, calibration=upright.calibration.flipped(), **QUICK)
    assert score(field_of(turned).conj(), field_of(upright)).phase_psnr > 35


def test_shuffled_frames_are_refused():
    with pytest.raises(FpmError, match="shuffled"):
        reconstruct(stack_of(np.random.default_rng(0).permutation(cells().frames)))


@pytest.mark.parametrize("specimen", [{"height_rad": 0.1}, {"height_rad": 3, "radius_um": 30}], ids=["faint", "smooth"])
def test_a_specimen_with_little_detail_is_given_no_false_focus_and_keeps_its_board(specimen):
    found = calibrate(stack_of(on_glass(**specimen).frames))
    assert abs(found.setup.microscope.defocus_um) < 10
    assert angle_error(found.setup, SETUP) < 2e-3
    assert not found.warnings


def test_an_exact_sparse_board_is_not_rescaled():
    setup = SETUP.with_illumination(rows=5, columns=5, pitch_mm=9)
    assert coverage(setup).sparse
    assert calibrate(stack_of(cells(setup, SHAPE).frames, setup)).setup.illumination == setup.illumination


def test_single_leds_are_found():
    moves = np.random.default_rng(0).normal(0, 0.003, (49, 2))
    true = SETUP.with_illumination(corrections_na=moves.tolist()).with_microscope(defocus_um=80)
    errors = illumination_na(calibrate(stack_of(cells(true, SHAPE).frames)).setup) - illumination_na(true)
    assert errors.std(0).max() < 0.4 * moves.std()


def test_a_soft_edge_is_found():
    found = calibrate(stack_of(cells(SETUP.with_microscope(pupil_edge_na=0.012), SHAPE).frames))
    assert found.setup.microscope.pupil_edge_na == pytest.approx(0.012, abs=0.004)


def test_a_tilted_focus_and_a_shifting_pupil_are_found():
    true = SETUP.with_microscope(focus_tilt_um_per_mm=(80, 0), pupil_shift_na_per_mm=0.012)
    # A simulation has one pupil, so the field is put together from strips that each have their own.
    strips = [cells(true.with_frames(center_offset_px=(x, 0)), (48, 184), n) for n, x in enumerate((-184, 0, 184))]
    found = calibrate(stack_of(np.concatenate([strip.frames for strip in strips], 2))).setup.microscope
    assert found.focus_tilt_um_per_mm[0] == pytest.approx(80, rel=0.25)
    assert found.pupil_shift_na_per_mm == pytest.approx(0.012, rel=0.3)


def test_an_empty_slide_comes_out_clear_and_uncalibrated():
    bright = np.hypot(*illumination_na(SETUP).T) < 0.1
    frames = np.random.default_rng(0).poisson(100 + 20_000 * bright[:, None, None], (49, 40, 40))
    with pytest.warns(UserWarning, match="too little detail"):
        result = reconstruct(stack_of(frames))
    assert np.abs(result.intensity - 1).mean() < 0.03


def test_exposures_dark_frames_and_a_blank_slide_are_used(tmp_path):
    clean, bright = cells(), np.hypot(*illumination_na(SETUP).T) < 0.1
    exposures = np.where(bright, 1.0, 12.0)
    dark = np.random.default_rng(0).uniform(0, 600, (48, 48))
    shading = np.linspace(0.6, 1, 48) * exposures[:, None, None]
    shading[~bright] = 12
    tifffile.imwrite(tmp_path / "dark.tif", dark.astype("f4"))
    tifffile.imwrite(
        tmp_path / "blank.tif", (2e4 * bright[:, None, None] * shading + dark).astype("f4"), photometric="minisblack"
    )
    files = {f"{kind}_file": str(tmp_path / f"{kind}.tif") for kind in ("dark", "blank")}
    setup = SETUP.with_frames(exposures_ms=exposures.tolist(), **files)
    result = reconstruct(stack_of((clean.frames - 100.0) * shading + dark, setup), calibrate=False)
    assert psnr(result, clean.truth)[0] > 33


def test_depths_make_a_z_stack_that_is_sharpest_in_focus():
    simulation = cells(SETUP.with_microscope(defocus_um=30))
    result = reconstruct(stack_of(simulation.frames), defocus_um=[-30, 0, 30, 60], **QUICK)
    assert result.intensity.shape == (4, *simulation.truth.shape)
    assert np.argmin([plane.residual.overall for plane in result.record.planes]) == 2


def test_a_left_out_frame_is_ignored_and_still_predicted():
    frames = cells().frames.copy()
    frames[17] = frames[3]
    stack = stack_of(frames, SETUP.with_frames(exclude=[17]))
    result = reconstruct(stack, calibrate=False, threads=1)
    assert result.residual.by_frame[17] is None
    predicted = predict_frame(result, stack, 17).predicted
    assert np.abs(predicted / cells().frames[17] - 1)[4:-4, 4:-4].mean() < 0.03


def slits(shape, pixel_um, rng):
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1)) - 0.5
    return ((abs(y) < 0.1) & (abs(x) < 0.125) & (x * shape[1] * pixel_um % 6 < 3)).astype(np.complex64)


def test_clear_slits_on_black_are_calibrated_though_every_frame_looks_half_bright():
    setup = SETUP.with_illumination(rows=5, columns=5, height_mm=45)
    found = calibrate(stack_of(simulate(setup, slits, (48, 48), seed=1).frames, setup), threads=1)
    assert found.checked
    assert np.abs(np.abs(illumination_na(found.setup)) - np.abs(illumination_na(setup))).max() < 0.01

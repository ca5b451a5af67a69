"""Phase as it stands can be measured with: glass is at zero, and the sign is right."""

from dataclasses import replace

import numpy as np
import pytest
from fpm_helpers import SETUP, cells, on_glass, phase_error, result_of, stack_of, stained
from scipy import ndimage

from napari_fpm import calibrate, open_result, pipeline, reconstruct
from napari_fpm.job import Job
from napari_fpm.model.calibration import UNSETTLED_TURN
from napari_fpm.model.coverage import coverage
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import LedTable
from napari_fpm.networks.slots import sparse_rings
from napari_fpm.physics.glass import block_sums, find_glass
from napari_fpm.quality.caveats import warnings_by_plane
from napari_fpm.quality.prediction import predict_frame
from napari_fpm.runs.signs import TURNED as TURNED_AT_LAST
from napari_fpm.runs.signs import with_signs
from napari_fpm.simulation.camera import simulate
from napari_fpm.simulation.specimens import texture

# Plane waves, which say nothing of the sign.
FAR_BOARD = SETUP.replace(illumination=LedTable(angles_na=illumination_na(SETUP).tolist()))
CROWDED = {"cover": 1.1}


def in_picture(*picture):
    return find_glass(block_sums(*picture))


def test_glass_is_at_zero_and_one_in_a_crowded_field_and_its_mask_is_saved(tmp_path):
    simulation = on_glass(shape=(96, 96), **CROWDED)
    true_phase = np.angle(simulation.whole)
    assert np.median(true_phase) > 0.1
    reconstruct(stack_of(simulation.frames), output=tmp_path / "cells.ome.tif")
    result, glass = open_result(tmp_path / "cells.ome.tif"), true_phase == 0
    phase, intensity = np.asarray(result.phase), np.asarray(result.intensity)
    assert abs(phase[glass].mean()) < 0.02
    assert intensity[glass].mean() == pytest.approx(1, abs=0.02)
    assert phase.sum() == pytest.approx(true_phase.sum(), rel=0.07)
    record = result.record.planes[0].glass
    taken = ndimage.map_coordinates(true_phase, (np.argwhere(record.mask).T + 0.5) * record.block_px, order=0)
    assert np.quantile(taken, 0.9) < 0.1


def test_without_flat_glass_the_zero_is_the_median():
    result = reconstruct(stack_of(on_glass(**CROWDED).frames), calibrate=False, flat_glass=False)
    assert result.record.planes[0].glass is None
    assert abs(np.median(result.phase)) < 0.02


def test_a_large_cell_keeps_its_height():
    simulation = on_glass(shape=(96, 96), height_rad=2.5, radius_um=30)
    assert phase_error(reconstruct(stack_of(simulation.frames), calibrate=False), simulation.truth) < 0.08


def test_bent_glass_is_followed_and_a_plateau_is_not():
    rng, (y, x) = np.random.default_rng(0), np.indices((360, 360)) / 180 - 1
    inside = ndimage.gaussian_filter(1.0 * (np.hypot(x, y) < 0.5), 2)
    bend, tissue = 0.8 * x + 1.5 * (x**2 + y**2), inside * (0.6 + 0.1 * texture(x.shape, 2, rng))
    glass = in_picture(1 - 0.3 * tissue, bend + tissue + rng.normal(0, 0.005, x.shape), 6)
    assert np.abs(glass.phase - bend[3::6, 3::6]).max() < 0.05


def test_a_field_without_glass_is_left_alone():
    rng = np.random.default_rng(0)
    intensity, phase = (texture((360, 360), 3, rng) + 2 * texture((360, 360), 20, rng) for _ in range(2))
    assert in_picture(np.exp(0.15 * intensity), 0.2 * phase, 6) is None


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation_deg", [0, 90, 180, 270])
def test_every_description_of_the_board_gives_the_same_phase(rotation_deg, mirrored):
    simulation = on_glass(SETUP.with_microscope(defocus_um=25))
    stated = SETUP.with_illumination(rotation_deg=rotation_deg, mirrored=mirrored)
    assert phase_error(reconstruct(stack_of(simulation.frames, stated), threads=1), simulation.truth) < 0.05


@pytest.mark.filterwarnings("error::UserWarning")
def test_where_the_wave_is_silent_bubbles_are_put_above_the_glass_unless_the_sign_is_known():
    bubbles = on_glass(FAR_BOARD, height_rad=-1)
    guessed = reconstruct(stack_of(bubbles.frames, FAR_BOARD))
    assert phase_error(guessed, bubbles.truth.conj()) < 0.05
    assert any("taken to be positive" in line for line in guessed.calibration.summary)

    flipped = reconstruct(stack_of(bubbles.frames, FAR_BOARD), calibration=guessed.calibration.flipped())
    for result in (
        flipped,
        reconstruct(stack_of(bubbles.frames, flipped.setup)),
        reconstruct(stack_of(bubbles.frames, FAR_BOARD), calibrate=False),
    ):
        assert phase_error(result, bubbles.truth) < 0.05


FAINT = {"height_rad": 0.02, "radius_um": 3}
TURNED = FAR_BOARD.with_illumination(rotation_deg=180)


def series_of(setup, *specimens):
    stacks = [stack_of(on_glass(FAR_BOARD, **specimen).frames, setup) for specimen in specimens]
    return [replace(stack, time_index=n) for n, stack in enumerate(stacks)]


def open_signs(result):
    return [UNSETTLED_TURN in lines for lines in warnings_by_plane(result.record).values()]


def test_a_sign_that_nothing_shows_is_a_warning():
    with pytest.warns(UserWarning, match="sign of the phase"):
        result = reconstruct(series_of(FAR_BOARD, FAINT), iterations=2)
    assert "180°" in result.calibration.summary[-1]


@pytest.mark.parametrize(("odds", "negated", "settled"), [(-0.5, False, True), (-1.2, True, False), (-3, True, True)])
def test_the_whole_picture_overrules_the_sign_of_its_patch(odds, negated, settled):
    entry = result_of(np.ones((8, 8)), np.zeros((8, 8))).record.planes[0]
    entry = entry.replace(calibration=entry.calibration.replace(wave_odds=0, turn_settled=True))

    def outcome(odds, flip=False, has_depths=False):
        (after,), planes = with_signs([entry], {entry.plane: odds}, flip, has_depths)
        return bool(planes), after.calibration.turn_settled

    assert outcome(odds) == (negated, settled)
    assert outcome(-odds, flip=True) == (negated, True)  # so a flipped run always ends opposite to a plain one
    assert outcome(odds, has_depths=True) == (False, not negated)


def test_calibrating_first_gives_the_sign_of_a_run_alone():
    stacks = series_of(FAR_BOARD, {"height_rad": -0.15}, {"height_rad": 1.0})
    result = reconstruct(stacks, calibration=calibrate(stacks[0], threads=1), threads=1)
    assert result.phase[1].max() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("flip", [False, True])
def test_the_clearest_time_point_settles_the_sign_for_earlier_ones_too(flip):
    # Alone, the bubbles would be turned into cells. The stained tissue after them is clearer.
    bubbles, tissue = on_glass(FAR_BOARD, height_rad=-0.5), cells(FAR_BOARD, (64, 64))
    stacks = [replace(stack_of(one.frames, FAR_BOARD), time_index=n) for n, one in enumerate((bubbles, tissue))]
    *_, result = pipeline.run(Job(tuple(stacks), flip=flip, threads=1))
    assert open_signs(result) == [False, False]
    assert TURNED_AT_LAST in result.calibration.corrections
    for phase, one in zip(result.phase, (bubbles, tissue), strict=True):
        slope = np.polyfit(np.angle(one.truth).ravel(), phase.ravel(), 1)[0]
        assert slope == pytest.approx(-1 if flip else 1, abs=0.15)
    pair = predict_frame(result, stacks[1], 25, plane=1)
    assert np.corrcoef(pair.measured.ravel(), pair.predicted.ravel())[0, 1] > 0.9


@pytest.mark.filterwarnings("ignore:No empty glass")
@pytest.mark.parametrize("stated", [FAR_BOARD, TURNED], ids=["as it is", "turned"])
def test_what_absorbs_is_taken_to_delay(stated):
    simulation = simulate(FAR_BOARD, stained, (48, 48), seed=1)
    result = reconstruct(stack_of(simulation.frames, stated), threads=1)
    assert result.calibration.turn_settled
    assert np.corrcoef(result.phase.ravel(), np.angle(simulation.truth).ravel())[0, 1] > 0.8


@pytest.mark.parametrize("rotation_deg", [0, 180])
def test_sparse_frames_give_the_same_sign_however_the_board_is_described(rotation_deg):
    setup = SETUP.replace(illumination=LedTable(angles_na=(0.1 * sparse_rings()[:19] + (0.07, 0)).tolist()))
    assert coverage(setup).sparse
    simulation = on_glass(setup, (48, 48), radius_um=4, cover=0.1)
    stated = setup.with_illumination(rotation_deg=rotation_deg)
    result = reconstruct(stack_of(simulation.frames, stated), "gradient", threads=1)
    assert phase_error(result, simulation.truth) < 0.1
    assert open_signs(result) == [False]

"""Four half discs from a microscope that is not quite as described."""

from dataclasses import replace

import numpy as np
import pytest
from fpm_helpers import MICROSCOPE, SETUP, cells, on_glass, phase_error, stack_of

from napari_fpm import calibrate, reconstruct
from napari_fpm.model.setup import HalfBoard
from napari_fpm.physics.unwrap import unwrapped_phase

HALVES = SETUP.replace(illumination=HalfBoard(outer_na=0.1, pitch_mm=2, height_mm=66))
DEPTH_UM = MICROSCOPE.depth_of_field_um
OFF_AXIS = HALVES.with_illumination(offset_mm=(0.8, -0.6))


def dimmed(frames):
    return (frames - 100.0) * np.reshape([1, 1, 0.25, 0.25], (4, 1, 1)) + 100


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("true", "change"),
    [
        (OFF_AXIS, np.asarray),
        (HALVES.focused(DEPTH_UM / 2), np.asarray),
        (HALVES, lambda frames: frames[[1, 2, 0, 3]]),
        (HALVES, dimmed),
    ],
    ids=["off the axis", "out of focus", "round the clock", "a dim pair"],
)
def test_the_cells_keep_their_mass(true, change):
    simulation = on_glass(true, (96, 96))
    result = reconstruct(stack_of(change(simulation.frames), HALVES), threads=1)
    assert phase_error(result, simulation.truth) < 0.1
    inside = np.angle(simulation.whole) > 0
    assert result.phase[inside].sum() == pytest.approx(np.angle(simulation.truth)[inside].sum(), rel=0.05)


def test_a_drifting_focus_does_not_change_the_mass():
    stacks = [stack_of(on_glass(HALVES.focused(z * DEPTH_UM), (96, 96)).frames, HALVES) for z in (0, 0.3, 0.6)]
    result = reconstruct([replace(stack, time_index=n) for n, stack in enumerate(stacks)], threads=1)
    focus_um = [plane.calibration.setup.microscope.defocus_um for plane in result.record.planes]
    assert focus_um == pytest.approx(np.array([0, 0.3, 0.6]) * DEPTH_UM, abs=0.12 * DEPTH_UM)
    masses = result.phase.sum((1, 2))
    assert np.ptp(masses) < 0.05 * masses.mean()


def test_a_dense_stack_of_the_same_board_gives_them_their_instrument():
    board = SETUP.with_illumination(pitch_mm=2, height_mm=66, rows=9, columns=9)
    dense = stack_of(cells(board.with_illumination(offset_mm=(0.8, -0.6))).frames, board)
    simulation = on_glass(OFF_AXIS)
    result = reconstruct(stack_of(simulation.frames, HALVES), calibration=calibrate(dense, threads=1), threads=1)
    assert result.setup.illumination.offset_mm == pytest.approx((0.8, -0.6), abs=0.1)
    assert phase_error(result, simulation.truth) < 0.08


def test_tall_cells_keep_their_mass():
    simulation = on_glass(HALVES, (96, 96), height_rad=6, radius_um=18, cover=0.15)
    result, true = reconstruct(stack_of(simulation.frames, HALVES), threads=1), unwrapped_phase(simulation.whole)
    true -= np.median(true)
    assert result.phase[true > 0.01].sum() == pytest.approx(true.sum(), rel=0.06)

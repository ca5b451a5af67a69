"""Differential phase contrast, coded frames, and what a few single LEDs can and cannot show."""

import numpy as np
import pytest
from fpm_helpers import MICROSCOPE, SETUP, cells, on_glass, phase_error, psnr, stack_of

from napari_fpm import FpmError, calibrate, load_setup, reconstruct, save_setup, thinned
from napari_fpm.io.led_table import read_led_table
from napari_fpm.io.setup_file import parse_setup
from napari_fpm.model.coverage import coverage
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import HalfBoard, LedTable
from napari_fpm.simulation.planning import advice, save_best_leds
from napari_fpm.simulation.presets import preset_setup

DPC = SETUP.replace(illumination=HalfBoard(outer_na=0.1, pitch_mm=2, height_mm=66))
RING = SETUP.replace(illumination=HalfBoard(outer_na=0.098, inner_na=0.08))
DARK = [[(x, y), (-y, x), (-x, -y), (y, -x)] for x, y in ((5, 0), (4, 4), (7, 2), (7, -2))]
CODED = DPC.with_illumination(dark_frames=DARK)


def test_each_half_lies_on_its_side_and_is_saved_in_a_few_keys(tmp_path):
    setup = DPC.with_illumination(sides="Top, right")
    means = [illumination_na(setup)[setup.frame_of_led == frame].mean(0) for frame in range(setup.frame_count)]
    assert np.sign(np.round(means, 3)).tolist() == [[0, 1], [-1, 0]]  # light from the top travels towards +y
    assert illumination_na(RING.replace(illumination=RING.illumination.as_table())) == pytest.approx(
        illumination_na(RING)
    )
    save_setup(CODED, tmp_path / "fpm.toml")
    assert load_setup(tmp_path / "fpm.toml") == CODED


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"sides": "north south"}, "left, right"),
        ({"inner_na": 0.2}, "larger than outer_na"),
        ({"pitch_mm": 4}, "needs height_mm"),
        ({"pitch_mm": 40, "height_mm": 50}, "no LED lies"),
    ],
)
def test_impossible_halves_are_refused(keys, cause):
    with pytest.raises(FpmError, match=cause):
        parse_setup(
            {"microscope": MICROSCOPE.model_dump(), "illumination": {"layout": "halves", "outer_na": 0.1, **keys}}
        )


@pytest.mark.parametrize("setup", [DPC, RING, CODED], ids=["disc", "ring", "coded"])
def test_a_few_frames_give_the_height_of_cells(setup):
    simulation = on_glass(setup)
    result = reconstruct(stack_of(simulation.frames, setup), threads=1)
    assert phase_error(result, simulation.truth) < 0.08
    assert np.median(result.intensity) == pytest.approx(1, abs=0.03)
    assert not result.record.warnings


def test_one_bright_frame_warns_of_smooth_cells_and_gets_advice():
    setup = preset_setup("cdip-lo")
    frames = on_glass(setup, (64, 64), height_rad=0.5, radius_um=20.0).frames
    with pytest.warns(UserWarning, match="no bright-field LED is oblique"):
        reconstruct(stack_of(frames, setup), "epie", threads=1)
    assert "3.9 mm from the axis" in advice(setup)
    assert not advice(SETUP)


def test_the_best_leds_of_a_board_show_slow_phase(tmp_path):
    board = SETUP.with_illumination(rows=13, columns=13)
    assert save_best_leds(board, 25, tmp_path / "leds.csv") == 25
    assert coverage(board.replace(illumination=LedTable(**read_led_table(tmp_path / "leds.csv")))).oblique
    with pytest.raises(FpmError, match="exists"):
        save_best_leds(board, 9, tmp_path / "leds.csv")
    assert save_best_leds(board, 9, tmp_path / "leds.csv", overwrite=True) == 9
    for name, content in ("stack.tif", "II*"), ("board.csv", "x_mm,y_mm,z_mm"):
        (tmp_path / name).write_text(content)
        with pytest.raises(FpmError, match="will not be overwritten"):
            save_best_leds(board, 9, tmp_path / name, overwrite=True)


def test_a_dense_stacks_calibration_serves_a_few_of_its_leds():
    true = SETUP.with_illumination(rotation_deg=4, offset_mm=(0.7, 0))
    simulation = cells(true, (64, 64))
    dense = stack_of(simulation.frames)
    few = thinned(dense, 13)
    result = reconstruct(few, "epie", calibration=calibrate(dense, threads=1), threads=1)
    wanted = illumination_na(thinned(stack_of(simulation.frames, true), 49).setup)
    assert np.linalg.norm(illumination_na(result.setup)[:, None] - wanted, axis=2).min(1).max() < 0.003
    assert psnr(result, simulation.truth)[0] > 20

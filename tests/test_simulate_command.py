import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile
import typer
from typer.testing import CliRunner

from napari_fpm import cli, open_stack, save_setup
from napari_fpm.cli.console import tidy_errors
from napari_fpm.cli.simulate import simulate
from napari_fpm.simulation.experiment import Conditions, Experiment
from napari_fpm.simulation.presets import preset_setup

SETUP = preset_setup("bench").with_illumination(rows=5, columns=5)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_setup(SETUP, "small.toml")
    app = typer.Typer()
    app.command()(tidy_errors(simulate))
    return lambda line: CliRunner().invoke(app, [*line.split(), "--threads=1"], catch_exceptions=False)


def test_without_a_folder_it_only_gives_the_figures(run, tmp_path):
    assert "37 frames" in run("--preset cdip-lo").output
    assert [path.name for path in tmp_path.iterdir()] == ["small.toml"]


def test_pictures_become_the_truth_and_the_setup_stays_the_stated_one(run):
    imageio.imwrite("left.png", np.repeat([[0, 255]], 30, 1).repeat(48, 0).astype(np.uint8))
    imageio.imwrite("ramp.png", np.linspace(0, 255, 96)[:, None, None].repeat(120, 1).repeat(3, 2).astype(np.uint8))
    line = "--setup small.toml -o out --size 40x32 --intensity left.png --phase ramp.png --phase-range 8 --turn 3"
    assert run(f"{line} --darkest 0.25").exit_code == 0
    stack = open_stack("out/stack.tif")
    assert (stack.frames.shape, stack.setup) == ((25, 32, 40), SETUP)
    intensity, phase = tifffile.imread("out/truth.tif")
    (rows, columns), middle = phase.shape, intensity[len(phase) // 2]
    assert (middle[columns // 4], middle[3 * columns // 4]) == pytest.approx((0.25, 1), abs=0.05)
    assert phase[7 * rows // 8, -20] - phase[rows // 8, -20] == pytest.approx(6, abs=0.2)


def test_nothing_is_overwritten_unasked_and_no_input_ever(run, tmp_path):
    line = "--setup small.toml -o out --size 16"
    run(line)
    first = (tmp_path / "out/stack.tif").read_bytes()
    assert "exists already" in run(f"{line} --seed 1").output
    assert "is an input" in run("--setup out/fpm.toml -o out --size 16 --seed 1 --overwrite").output
    assert (tmp_path / "out/stack.tif").read_bytes() == first
    run(f"{line} --seed 1 --overwrite")
    assert (tmp_path / "out/stack.tif").read_bytes() != first


def test_a_real_acquisition_is_never_replaced_by_a_simulation(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/stack.tif").write_bytes(b"real")
    assert "not part of a simulation" in run("--setup small.toml -o out --size 16 --overwrite").output
    assert (tmp_path / "out/stack.tif").read_bytes() == b"real"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--size 4000", "limit is 1.0 GB"),
        ("--size 1500", "limit is 25 million"),
        ("--size big", "Cannot read the size"),
        ("--photons -1", "photons = -1"),
        ("--target moon", "no target 'moon'"),
        ("--preset moon", "no preset 'moon'"),
        ("--preset bench --setup small.toml", "not both"),
        ("--phase none.png", "Cannot read none.png"),
        ("--phase small.toml", "Cannot read small.toml"),
    ],
)
def test_bad_input_gets_one_message_and_no_files(run, tmp_path, flags, message):
    outcome = run(f"-o out {flags}")
    assert outcome.exit_code == 1
    assert message in outcome.output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("error", "stated"),
    [
        ({"focus_error_um": 30}, SETUP.with_microscope(defocus_um=30)),
        ({"board_turn_deg": 4}, SETUP.with_illumination(rotation_deg=4)),
        ({"board_shift_mm": (1, -0.5)}, SETUP.with_illumination(offset_mm=(1, -0.5))),
    ],
)
def test_an_error_gives_the_frames_of_a_microscope_that_states_it(error, stated):
    small = Conditions(width_px=16, height_px=16, photons=0)
    plain, erring, honest = (
        Experiment(*case).run(1).stack.frames.compute()
        for case in [(SETUP, small), (SETUP, small.replace(**error)), (stated, small)]
    )
    assert np.array_equal(erring, honest)
    assert not np.allclose(erring, plain, atol=0.01)


def test_figures_print_in_a_locale_without_the_micro_sign():
    outcome = CliRunner(charset="ascii").invoke(cli.app, ["simulate"])
    assert outcome.exit_code == 0 and "121 frames" in outcome.output

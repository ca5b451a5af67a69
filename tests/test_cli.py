"""The command line, and the one clear message that bad input gets."""

import numpy as np
import pytest
import tifffile
from fpm_helpers import SETUP, cells, write_stack
from typer.testing import CliRunner

from napari_fpm import load_setup, open_result, pipeline
from napari_fpm.cli import app

QUICK = "--method", "epie", "--iterations", "2", "--no-calibrate", "--threads", "1"


def run(*arguments):
    outcome = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    return outcome.exit_code, outcome.output


@pytest.fixture
def stack(tmp_path):
    return write_stack(tmp_path / "in [red]", cells().frames)


def test_reconstruct_writes_intensity_and_phase_with_their_record(stack, tmp_path):
    code, text = run(
        "reconstruct", stack, "-o", tmp_path / "out.ome.tif", *QUICK, "--option", "step=0.5", "--exclude", "0,6"
    )
    assert code == 0
    assert "Expect 144 × 144 pixels" in text
    assert tifffile.imread(tmp_path / "out.ome.tif").shape == (2, 144, 144)
    record = open_result(tmp_path / "out.ome.tif").record
    assert (record.options["step"], record.calibrations[0].stated.frames.exclude) == (0.5, (0, 6))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


FAULTS = {
    "counts": (lambda s: edit(s.with_name("fpm.toml"), "rows = 7", "rows = 8"), ["49 frames", "56 LEDs"]),
    "no setup": (lambda s: s.with_name("fpm.toml").unlink(), ["fpm.toml"]),
    "misspelt": (lambda s: edit(s.with_name("fpm.toml"), "pitch_mm", "pich_mm"), ["pich_mm", "pitch_mm"]),
    "nm": (lambda s: edit(s.with_name("fpm.toml"), "0.525", "525"), ["nm", "0.525"]),
    "µm": (lambda s: edit(s.with_name("fpm.toml"), "68.0", "68000"), ["µm", "as 68"]),
    "truncated": (lambda s: s.write_bytes(s.read_bytes()[:100_000]), ["stack.tif"]),
    "empty": (lambda s: tifffile.imwrite(s, np.zeros((49, 32, 32), "u2")), ["empty"]),
    "nan": (lambda s: tifffile.imwrite(s, np.full((49, 32, 32), np.nan, "f4")), ["NaN"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_input_gets_one_message_and_no_file(fault, stack, tmp_path):
    spoil, words = FAULTS[fault]
    spoil(stack)
    code, text = run("reconstruct", stack, "-o", tmp_path / "out.ome.tif")
    assert (code, text.count("Error:")) == (1, 1)
    assert all(word in text for word in words)
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize(
    "arguments",
    [
        ("--region", "1:2"),
        ("--region", "0:40,30:90"),
        ("--defocus", "3:1:1"),
        ("--defocus", "nan"),
        ("--exclude", "49"),
        ("--option", "step"),
        ("--iterations", "0"),
        ("--device", "tpu"),
        ("--method", "dmftn", "--weights", "none.safetensors"),
        ("-o", "out.png"),
    ],
)
def test_bad_arguments_get_one_message(arguments, stack, tmp_path):
    code, text = run("reconstruct", stack, "-o", tmp_path / "out.ome.tif", *arguments)
    assert (code, text.count("Error:")) == (1, 1)


@pytest.mark.parametrize("when_decoded", [False, True])
def test_a_batch_outlives_a_bad_input(when_decoded, tmp_path):
    inputs = [write_stack(tmp_path / name, cells(seed=seed).frames) for name, seed in (("a", 3), ("b", 3), ("c", 4))]
    tifffile.imwrite(inputs[1], cells().frames, compression="zlib", photometric="minisblack")
    whole = inputs[1].read_bytes()
    inputs[1].write_bytes(whole[:1000] + bytes(500) + whole[1500:] if when_decoded else b"not a picture")
    code, text = run("reconstruct", *inputs, "-o", tmp_path / "out", *QUICK)
    assert code == 1
    assert str(inputs[1]) in text.split("Error:")[1]
    assert "Unexpected" not in text
    assert len([open_result(path) for path in (tmp_path / "out").iterdir()]) == 2


def test_a_stopped_batch_continues_and_other_results_stay(tmp_path, monkeypatch):
    inputs = [write_stack(tmp_path / name, cells(seed=seed).frames) for name, seed in (("a", 3), ("b", 4))]
    command, assemble = ("reconstruct", *inputs, "-o", tmp_path / "out", *QUICK), pipeline.assemble

    def until_the_second(*arguments):
        if list(tmp_path.glob("out/*.tif")):
            raise KeyboardInterrupt
        return assemble(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "assemble", until_the_second)
        assert run(*command)[0] == 130
    code, text = run(*command)
    assert (code, "finished already" in text, "Continuing" in text) == (0, True, True)
    code, text = run(*command, "--flip")
    assert (code, text.count("exists already")) == (1, 2)


@pytest.mark.parametrize("folder", ["out", "run.1/"])
def test_a_batch_may_have_one_input(folder, stack, tmp_path):
    assert run("reconstruct", stack, "-o", f"{tmp_path}/{folder}", *QUICK)[0] == 0
    assert open_result(tmp_path / folder / "stack.ome.tif").phase.shape == (144, 144)


def test_calibrate_saves_a_setup_for_the_next_acquisition(tmp_path):
    stack = write_stack(tmp_path, cells(SETUP.with_microscope(defocus_um=70)).frames)
    tifffile.imwrite(stack, tifffile.imread(stack), imagej=True, resolution=(0.5, 0.5), metadata={"unit": "um"})
    assert run("calibrate", stack, "-o", tmp_path / "fpm.toml")[0] == 1
    code, text = run("calibrate", stack, "-o", tmp_path / "found.toml")
    assert code == 0
    assert "The defocus is" in text and "the file records 2 µm" in text
    assert load_setup(tmp_path / "found.toml").microscope.defocus_um == pytest.approx(70, abs=3)


def test_the_demo_writes_a_file_that_matches_the_samples_truth(tmp_path):
    from napari_fpm.samples import load_sample

    assert run("demo", "-o", tmp_path / "demo.ome.tif")[0] == 0
    errors = (tifffile.imread(tmp_path / "demo.ome.tif") - load_sample("tissue").truth).std((1, 2))
    assert (errors < (0.025, 0.1)).all()

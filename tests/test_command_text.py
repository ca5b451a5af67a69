import sys
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from shell_words import words_of
from typer.testing import CliRunner

from napari_fpm import FpmError, open_stack, save_setup, stack_from_array
from napari_fpm.cli import app, reconstruct
from napari_fpm.core.region import Region
from napari_fpm.job import Job, without_frames
from napari_fpm.methods import make_options
from napari_fpm.simulation.presets import preset_setup
from napari_fpm.widgets.reconstruct.state.command import SetupNotSaved, command_for
from napari_fpm.widgets.reconstruct.state.shell import command_line

SETUP = preset_setup("bench").with_illumination(rows=5, columns=5)
FRAMES = np.ones((25, 32, 40), np.uint16)


@pytest.fixture
def stack(tmp_path):
    path = tmp_path / "-it's $(a) `b`; c.tif"
    tifffile.imwrite(path, FRAMES, photometric="minisblack")
    save_setup(SETUP, tmp_path / "fpm.toml")
    return open_stack(path)


@pytest.fixture
def job_of(monkeypatch):
    """The job that the real command line makes of a command."""

    def parse(command):
        jobs = []

        def catch(job):
            jobs.append(job)
            raise FpmError("Caught.")

        monkeypatch.setattr(reconstruct, "run_and_report", catch)
        outcome = CliRunner().invoke(app, words_of(command)[1:])
        assert jobs, outcome.output
        return jobs[0]

    return parse


def test_the_command_line_reads_back_the_same_job(stack, job_of, tmp_path):
    job = Job(
        (without_frames(stack, [3, 7]),),
        "epie",
        {"iterations": 4, "step": 0.5, "robust": False},
        Region(2, 4, 20, 30),
        tmp_path / "a b.ome.zarr",
        calibrate=False,
        flip=True,
        defocus_um=(-20.0, -7.5, 5.0),
        threads=1,
        device="cpu",
    )
    again = job_of(command_for(job))
    assert (again.stacks[0].path, again.stacks[0].setup) == (stack.path, job.stacks[0].setup)
    assert make_options("epie", again.options) == make_options("epie", job.options)
    assert vars(replace(again, stacks=(), options={})) == vars(replace(job, stacks=(), options={}))


def test_an_edited_setup_must_be_in_a_file(stack, job_of, tmp_path):
    edited = SETUP.with_microscope(objective_na=0.11)
    job = Job((replace(stack, setup=edited),))
    with pytest.raises(SetupNotSaved):
        command_for(job)
    save_setup(edited, tmp_path / "edited.toml")
    assert job_of(command_for(job, tmp_path / "edited.toml")).stacks[0].setup == edited


def test_frames_that_no_file_holds_are_refused(stack):
    with pytest.raises(FpmError, match="only in memory"):
        command_for(Job((stack_from_array(FRAMES, SETUP),)))
    with pytest.raises(FpmError, match="does not hold the frames"):
        command_for(Job((replace(stack, frames=stack.frames[:, :20]),)))


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\data\cells.tif", r"C:\data\cells.tif"),
        (r"--output=C:\my data\it's.ome.tif", '"--output=C:\\my data\\it\'s.ome.tif"'),
        ("a&b^(c)|d", '"a&b^(c)|d"'),
        (r"C:\%PATH%\50%%", r'"C:\\"^%"PATH"^%"\50"^%^%'),
        ('a\\" & b', r'"a\\"" & b"'),
        ("", '""'),
    ],
)
def test_words_are_quoted_for_cmd_on_windows(monkeypatch, word, quoted):
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(["napari-fpm", word]) == f"napari-fpm {quoted}"


def test_the_command_uses_the_quotes_of_cmd_on_windows(stack, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_for(Job((stack,))).startswith(f'napari-fpm reconstruct "{stack.path}" ')
    with pytest.raises(FpmError, match="line break"):
        command_line(["a\nb"])

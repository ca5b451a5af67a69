"""Which result belongs to which stack is told by the frames, and never by a name."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from widget_helpers import SETUP

from napari_fpm import open_result, open_stack, reconstruct, save_result, save_setup
from napari_fpm.io.stacks import as_colours
from napari_fpm.widgets.layers.roles import role_of

QUICK = {"iterations": 1, "calibrate": False, "threads": 1}


@pytest.fixture(scope="module")
def slides(tmp_path_factory, frames):
    """Two folders, each with a stack.tif of its own and its result."""
    folders = [tmp_path_factory.mktemp(name) for name in ("one", "two")]
    for shift, folder in enumerate(folders):
        tifffile.imwrite(folder / "stack.tif", np.roll(frames, 9 * shift, 2), photometric="minisblack")
        save_setup(SETUP, folder / "fpm.toml")
        save_result(reconstruct(open_stack(folder / "stack.tif"), "epie", **QUICK), folder / "result.ome.tif")
    return folders


def opened_result(ui, path):
    ui.open(path)
    ui.wait(lambda: ui.reconstruction.shown.result and ui.reconstruction.shown.result.path == path.resolve())
    return ui.reconstruction.shown.opened


def test_a_stack_of_the_same_name_gets_neither_the_result_nor_its_calibration(ui, slides):
    one, two = slides
    opened, shown = opened_result(ui, one / "result.ome.tif"), ui.reconstruction.shown
    ui.open(two / "stack.tif")
    assert (opened.acquisition, shown.result, shown.calibration) == (None, None, None)
    assert not ui.reconstruction.job().calibrations

    other = opened_result(ui, two / "result.ome.tif")
    ui.open(one / "stack.tif")
    assert shown.opened is opened and ui.reconstruction.job().calibrations
    assert [result.acquisition.stacks[0].path.parent for result in (opened, other)] == slides


def test_a_renamed_stack_is_still_the_results_own(ui, slides, tmp_path):
    shutil.copy(slides[0] / "stack.tif", tmp_path / "renamed.tif")
    ui.open(tmp_path / "renamed.tif")
    opened = opened_result(ui, slides[0] / "result.ome.tif")
    ui.wait(lambda: opened.acquisition)
    assert opened.acquisition is ui.session.acquisition


def test_a_result_is_compared_with_its_own_stack_alone(ui, slides):
    opened = opened_result(ui, slides[0] / "result.ome.tif")
    ui.open(slides[1] / "stack.tif")
    comparing = ui.dock("Compare").comparing
    comparing.methods, comparing.results = set(), [opened]
    _, work = comparing.plan()
    lineup = work()
    assert [(entry.result, entry.stack) for entry in lineup.entries] == [(opened.result, None)]


def test_only_the_user_can_join_a_result_that_does_not_know_its_frames(ui, slides, tmp_path):
    result = open_result(slides[0] / "result.ome.tif")
    save_result(replace(result, record=result.record.replace(frames_digest=""), raw_files=()), tmp_path / "old.ome.tif")
    opened = opened_result(ui, tmp_path / "old.ome.tif")
    assert ui.widget.offer.isHidden()
    ui.open(slides[0] / "stack.tif")
    assert opened.acquisition is None and not ui.reconstruction.job().calibrations
    assert not ui.widget.offer.isHidden()
    ui.widget.offer.click()
    assert opened.acquisition is ui.session.acquisition and ui.reconstruction.job().calibrations


def test_a_result_offers_its_raw_frames_while_they_are_found(ui, slides, tmp_path):
    moved = shutil.copytree(slides[0], tmp_path / "moved")
    opened = opened_result(ui, moved / "result.ome.tif")
    assert ui.widget.offer.text() == "Open its raw frames" and not ui.widget.offer.isHidden()
    ui.widget.offer.click()
    ui.wait(lambda: opened.acquisition)
    assert opened.acquisition.stacks[0].path.samefile(moved / "stack.tif") and ui.widget.offer.isHidden()
    assert [role_of(layer).kind for layer in ui.viewer.layers][:3] == ["frames", "phase", "intensity"]

    shutil.copy(slides[1] / "result.ome.tif", tmp_path)
    opened_result(ui, tmp_path / "result.ome.tif")
    assert ui.widget.offer.isHidden()


def test_a_colour_result_opens_its_three_files_as_one_acquisition(ui, frames, tmp_path):
    stacks = []
    for shift, wavelength_um in enumerate((0.47, 0.63, 0.525)):
        tifffile.imwrite(path := tmp_path / f"{shift}.tif", np.roll(frames, shift, 2), photometric="minisblack")
        stacks.append(open_stack(path, SETUP.with_microscope(wavelength_um=wavelength_um)))
    save_result(reconstruct(as_colours(stacks), "epie", **QUICK), tmp_path / "colour.ome.tif")
    opened = opened_result(ui, tmp_path / "colour.ome.tif")
    ui.widget.offer.click()
    ui.wait(lambda: not ui.opener.task.busy)
    assert opened.acquisition is ui.session.acquisition is not None
    found = [(stack.path.name, stack.setup.microscope.wavelength_um) for stack in ui.session.stacks()]
    assert found == [("1.tif", 0.63), ("2.tif", 0.525), ("0.tif", 0.47)]


def test_layers_keep_their_roles_under_any_name_and_carry_no_metadata(ui):
    phase, intensity, frames = ui.viewer.open_sample("napari-fpm", "bars")
    phase.name, intensity.name, frames.name = "a", "phase", "intensity"
    ui.wait(lambda: ui.session.acquisition)
    assert ui.session.layers("true phase") == [phase] and ui.session.layers("frames") == [frames]
    assert [layer.metadata for layer in ui.viewer.layers] == [{}] * 3

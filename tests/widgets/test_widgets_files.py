"""Setups of several colours, and frames without a header."""

import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QApplication, QDialog, QDialogButtonBox
from shell_words import words_of
from widget_helpers import SETUP

from napari_fpm import load_setup, save_setup
from napari_fpm.io.stacks import open_stack
from napari_fpm.widgets.views import dialogs

WAVELENGTHS_UM = {"red": 0.63, "green": 0.525, "blue": 0.47}


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Where every file dialog saves to."""
    monkeypatch.setattr(dialogs, "confirm", lambda *_: True)
    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: tmp_path / "saved.toml")
    return tmp_path / "saved.toml"


def open_colours(ui, folder, frames, names):
    for name, wavelength_um in zip(names, WAVELENGTHS_UM.values(), strict=True):
        (folder / name).mkdir()
        tifffile.imwrite(folder / name / f"{name}.tif", frames, photometric="minisblack")
        save_setup(SETUP.with_microscope(wavelength_um=wavelength_um), folder / name / "fpm.toml")
        ui.open(folder / name / f"{name}.tif")
    ui.opener.combine_colours()
    ui.widget.source.colours.activated.emit(1)
    ui.fill(defocus_um="7")


def copied_command(ui):
    button = ui.widget.method.command
    QApplication.clipboard().clear()
    button.click()
    ui.wait(lambda: not button.task.busy)
    return words_of(QApplication.clipboard().text())


def test_every_way_of_saving_a_colour_setup_writes_all_colours(ui, tmp_path, frames, saved):
    def take_saved():
        setups = [load_setup(saved, colour) for colour in WAVELENGTHS_UM]
        saved.unlink()
        return setups

    open_colours(ui, tmp_path, frames, WAVELENGTHS_UM)
    in_form = [stack.setup for stack in ui.session.stacks()]
    ui.widget.setup.save.click()
    assert open_stack(tmp_path / "green" / "green.tif", saved).setup.microscope.defocus_um == 7
    assert take_saved() == in_form
    save_setup(SETUP, tmp_path / "red" / "fpm.toml", overwrite=True)  # two of the files now state one wavelength
    assert {f"--setup={saved}", "--colour"} <= set(copied_command(ui)), ui.refusals
    assert take_saved() == in_form
    ui.make_quick()
    result = ui.run()
    ui.widget.calibration.save.click()
    assert take_saved() == [found.setup for found in result.record.calibrations]


def test_a_mask_belongs_to_one_colour(ui, tmp_path, frames):
    open_colours(ui, tmp_path, frames, WAVELENGTHS_UM)
    ui.fill(mask_file=str(tmp_path / "mask.tif"))
    assert [stack.setup.frames.mask_file for stack in ui.session.stacks()] == [None, str(tmp_path / "mask.tif"), None]


def test_no_command_is_copied_for_colours_that_it_could_not_tell_apart(ui, tmp_path, frames, saved):
    open_colours(ui, tmp_path, frames, ["one", "two", "three"])
    assert copied_command(ui) == []
    assert "Put red, green and blue into the names" in ui.refusals[0]
    assert not saved.exists()


@pytest.mark.parametrize(("columns", "offered"), [(32, ["32", "32", "uint16"]), (40, ["", "", "uint16"])])
def test_headerless_frames_are_a_question(ui, tmp_path, frames, saved, monkeypatch, columns, offered):
    folder, frames, seen = tmp_path / "raw", frames[..., :columns].astype("<u2"), []
    folder.mkdir()
    for number, frame in enumerate(frames):
        frame.tofile(folder / f"{number}.raw")

    def answer(dialog):
        fields, button = dialog.form.entries, dialog.buttons.button(QDialogButtonBox.StandardButton.Open)
        seen.extend(entry.widget.value for entry in fields.values())
        for height in "33", "32":
            fields["height_px"].widget.value, fields["width_px"].widget.value = height, str(columns)
            seen.append(button.isEnabled())
        return 1

    monkeypatch.setattr(QDialog, "exec", answer)
    save_setup(SETUP, tmp_path / "board.toml")
    ui.session.draft.load(tmp_path / "board.toml")  # ahead of the stack
    ui.open(folder)
    assert seen == [*offered, False, True]
    assert np.array_equal(ui.viewer.layers[0].data.compute(), frames)
    assert ui.widget.run_bar.run.isEnabled()
    ui.session.draft.load(tmp_path / "board.toml")  # must not forget how the frames are read
    assert f"--setup={saved}" in copied_command(ui), ui.refusals
    assert np.array_equal(open_stack(folder, saved).frames.compute(), frames)

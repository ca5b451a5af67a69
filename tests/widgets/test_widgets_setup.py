import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from widget_helpers import PIXEL_UM, SETUP

from napari_fpm import load_setup, save_setup
from napari_fpm.methods import METHODS
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.model_form import ModelForm

OPTICS = {"wavelength_um": "0,525", "objective_na": "0.1", "magnification": "4", "camera_pixel_um": "6.5"}
BOARD = {"rows": "5", "columns": "5", "pitch_mm": "4", "height_mm": "65"}


def test_the_dock_leaves_a_laptop_its_canvas_and_explains_every_field(ui, stack_file):
    ui.open(stack_file)
    ui.qtbot.wait(100)
    window = ui.widget.window()
    assert ui.widget.width() < 0.3 * window.width()
    assert window.minimumSizeHint().height() <= 720
    assert ui.field("method").choices == tuple(METHODS)
    for form in ui.widget.findChildren(ModelForm):
        for key, entry in form.entries.items():
            assert entry.widget.tooltip not in ("", form.labels[key].text()), key
    assert ui.form_with("pitch_mm").labels["pitch_mm"].text() == "Pitch (mm)"


def test_only_what_the_files_lack_is_asked_for(ui, stack_file):
    stack_file.with_name("fpm.toml").write_text("[microscope]\nwavelength_um = 0.525\nobjective_na = 0.1\n")
    ui.open(stack_file)
    assert ui.marked() == {"magnification", "camera_pixel_um", "layout"}
    assert (ui.field("wavelength_um").value, ui.field("magnification").value) == ("0.525", "")
    assert not ui.widget.run_bar.run.isEnabled()
    ui.fill(**OPTICS, layout="grid")
    assert ui.marked() == set(BOARD)
    ui.fill(**BOARD)
    assert ui.reconstruction.job().stacks[0].setup == SETUP
    assert "25 LEDs, 9 bright" in ui.widget.setup.fourier.figures.text()
    layer = ui.viewer.layers[0]
    ui.wait(lambda: layer.units[-1] == "micrometer")
    assert np.allclose(layer.scale, (1, PIXEL_UM, PIXEL_UM))


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("wavelength_um", "525", "looks like nm"),
        ("pitch_mm", "four", "Pitch (mm) is 'four'"),
        (
            "rows",
            "6",
            "25 frames, but its setup has 30 LEDs. If no frame is missing or extra, check the board on the Setup",
        ),
        ("objective_na", "1.2", "Objective NA = 1.2 needs a Medium index above it"),
    ],
)
def test_a_wrong_value_is_explained_and_can_be_put_right(ui, stack_file, key, text, message):
    ui.open(stack_file)
    right = ui.field(key).value
    ui.fill(**{key: text})
    assert message in ui.expectation
    assert not ui.widget.run_bar.run.isEnabled()
    ui.fill(**{key: right})
    assert ui.widget.run_bar.run.isEnabled()


def test_loading_editing_and_saving_keeps_what_the_form_does_not_show(ui, tmp_path, monkeypatch):
    detailed = SETUP.with_illumination(corrections_na=[(0.001, -0.002)] * 25, rotation_deg=1.23456789012)
    detailed = detailed.with_microscope(sign_known=True, stop_offset_na=(0.0123456789, -0.02))
    detailed = detailed.with_frames(values="srgb", mask_file=str(tmp_path / "mask.tif"))
    save_setup(detailed, tmp_path / "in.toml")
    monkeypatch.setattr(dialogs, "file_to_open", lambda *_: tmp_path / "in.toml")
    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: tmp_path / "out.toml")
    ui.widget.setup.load.click()
    ui.field("objective_na").native.clear()
    ui.qtbot.keyClicks(ui.field("objective_na").native, "0.105")
    ui.widget.setup.save.click()
    assert load_setup(tmp_path / "out.toml") == detailed.with_microscope(objective_na=0.105)
    assert [ui.field(key).value for key in ("sign_known", "values")] == [True, "srgb"]
    assert ui.field("mask_file").value == tmp_path / "mask.tif"  # a path, so the field has a file dialog


def test_every_method_offers_flat_glass(ui, stack_file):
    ui.open(stack_file)
    for name, form in ui.widget.method.options.items():
        ui.fill(method=name)
        assert (form.labels["flat_glass"].text(), form.entries["flat_glass"].value) == ("Flat glass", True), name
    ui.fill(flat_glass=False)
    assert ui.reconstruction.job().options == {"flat_glass": False}


def test_a_table_replaces_the_grid_until_the_user_switches_back(ui, stack_file, tmp_path, monkeypatch):
    rows = "".join(f"{x},{y}\n" for x, y, _ in SETUP.illumination.unposed_mm())
    (tmp_path / "leds.csv").write_text(f"x_mm,y_mm\n{rows}")
    monkeypatch.setattr(dialogs, "file_to_open", lambda *_: tmp_path / "leds.csv")
    ui.open(stack_file)
    ui.fill(layout="table")
    assert not ui.widget.run_bar.run.isEnabled()
    ui.widget.setup.table.click()
    assert np.array_equal(ui.session.draft.shown.illumination.positions_mm, SETUP.illumination.unposed_mm())
    ui.fill(layout="grid")
    assert ui.marked() == {"height_mm"}


def test_the_plot_and_the_slider_follow_each_other(ui, stack_file):
    ui.open(stack_file)
    fourier = ui.widget.setup.fourier
    ui.viewer.dims.set_point(0, 14)  # the LED at x = 8 mm
    centre = fourier.marked.path().boundingRect().center()
    assert (centre.x(), centre.y()) == pytest.approx((-8 / np.hypot(8, 65), 0), abs=1e-6)
    fourier.plot.clicked.emit(0.0, 0.12)
    assert ui.viewer.dims.point[0] == 2


def test_each_stack_keeps_its_own_form(ui, stack_file, frames):
    ui.open(stack_file)
    ui.fill(height_mm="66")
    ui.viewer.add_image(frames, name="<b>mine</b>", units=("pixel", "µm", "µm"))
    ui.widget.source.picker.activated.emit(1)
    ui.wait(lambda: ui.session.acquisition.name == "<b>mine</b>")
    assert "wavelength_um" in ui.marked()
    ui.fill(**OPTICS, layout="grid")
    ui.fill(**BOARD | {"rows": "4"})
    assert "<b>mine</b> has 25 frames" in ui.expectation
    assert ui.widget.run_bar.expectation.label.textFormat() == Qt.TextFormat.PlainText
    ui.widget.source.picker.activated.emit(0)
    assert ui.field("height_mm").value == "66"


def test_a_tiff_opened_by_napari_itself_still_brings_its_setup(ui, stack_file):
    (layer,) = ui.viewer.open(stack_file, plugin="napari")
    ui.widget.source.picker.activated.emit(0)
    ui.wait(lambda: ui.session.acquisition)
    assert ui.session.draft.shown == SETUP
    assert layer.scale[-1] == PIXEL_UM


def test_an_unknown_frame_axis_is_a_question(ui, tmp_path, frames, monkeypatch):
    np.save(tmp_path / "cube.npy", np.moveaxis(frames, 0, 2))
    asked = []
    monkeypatch.setattr(dialogs, "frame_axis", lambda parent, shape, choices: asked.append(shape) or 2)
    ui.open(tmp_path / "cube.npy")
    assert asked == [(32, 40, 25)]
    assert np.array_equal(ui.viewer.layers[0].data.compute(), frames)


def test_notes_are_shown_and_a_damaged_file_is_refused(ui, tmp_path, frames):
    for number in 1, 2, 3, 5:
        tifffile.imwrite(tmp_path / f"image{number}.tif", frames[number])
    ui.open(tmp_path)
    assert "gap between image3.tif and image5.tif" in ui.widget.source.notes.label.text()
    (tmp_path / "bad.mat").write_bytes(b"nonsense")
    ui.open(tmp_path / "bad.mat")
    assert "bad.mat" in ui.refusals[0]
    assert len(ui.viewer.layers) == 1

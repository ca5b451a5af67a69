import threading
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from widget_helpers import PIXEL_UM, SETUP, Driver

from napari_fpm import load_setup, open_result, save_setup, stack_from_array
from napari_fpm.core.region import Region
from napari_fpm.model.events import Planned, TilePreview
from napari_fpm.model.result import Plane
from napari_fpm.progress import Progress
from napari_fpm.runs import forecast
from napari_fpm.widgets.layers.stacks import acquisition_of, stack_layers
from napari_fpm.widgets.reconstruct.state import reconstruction
from napari_fpm.widgets.views import dialogs


def value_at(layer, viewer, y_um, x_um):
    return layer.get_value((*viewer.dims.point[:-2], y_um, x_um), world=True)


def test_a_run_gives_layers_plots_and_the_ordinary_view(ready, frames):
    ui = ready
    assert "pixels of" in ui.expectation
    result = ui.run()
    assert ui.names == ["cells", "cells phase (epie)", "cells intensity (epie)"]
    assert np.array_equal(ui.viewer.layers[1].data, result.phase)
    assert np.array_equal(ui.viewer.layers[2].data, result.intensity)
    assert ui.viewer.layers.extent.units is not None
    assert len(ui.widget.method.progress.curve.getData()[1]) == 6
    assert ui.widget.method.progress.phase.image.image is not None

    ui.widget.views.buttons["phase"].click()
    assert [layer.visible for layer in ui.viewer.layers] == [True, True, False]
    ui.widget.views.buttons["bright field"].click()
    ui.wait(lambda: "cells bright field" in ui.names)
    assert np.array_equal(ui.viewer.layers[-1].data, frames.reshape(5, 5, 32, 40)[1:4, 1:4].sum((0, 1)))


def test_a_drawn_region_lies_exactly_over_a_layer_however_that_is_placed(ui, frames):
    raw = ui.viewer.add_image(frames, scale=(2, 3, 3), translate=(0, 50, -20), rotate=30)
    ui.opener.pick(raw)
    ui.wait(lambda: ui.session.acquisition)
    ui.fill(wavelength_um="0.525", objective_na="0.1", magnification="4", camera_pixel_um="6.5", layout="grid")
    ui.fill(rows="5", columns="5", pitch_mm="4", height_mm="65", region="rectangle")
    ui.make_quick()
    assert "Draw a rectangle" in ui.expectation
    ui.viewer.layers[-1].add_rectangles([np.array([[3.6, 10.2], [27.4, 99]])])
    layout = ui.run().layout
    assert layout.region == Region(4, 11, 24, 29)
    for row, column in (0, 0), (10, 3):
        world = ui.viewer.layers[-1].data_to_world((row * layout.upsampling, column * layout.upsampling))
        assert np.allclose(world, raw.data_to_world((0, 4 + row, 11 + column))[1:])


def test_a_thick_result_is_shown_in_slices_as_a_volume_and_by_depth(ready, monkeypatch):
    ui, dims = ready, ready.viewer.dims
    monkeypatch.setattr("napari_fpm.quality.doubts.about_heights", lambda *_: ["Its heights may be off."])
    ui.reconstruction.settings.use("multislice", {"first_um": -90, "last_um": -10, "slice_count": 3, "iterations": 1})
    result, bar, frame = ui.run(), ui.widget.depths, ui.session.frame
    bar.tint.click()
    assert np.array_equal(
        np.asarray(ui.viewer.layers["cells depth in µm (multislice)"].data).squeeze(), result.depth_um
    )
    outcome = ui.outcome
    bar.volume.click()
    assert "Its heights may be off." in outcome and ui.outcome.splitlines()[:-1] == outcome.splitlines()[:-1]
    assert [dims.axis_labels[axis] for axis in dims.displayed] == ["defocus", "y", "x"]
    bar.volume.click()
    assert (dims.ndisplay, ui.session.frame) == (2, frame)
    slices = ui.viewer.layers["cells intensity slices (multislice)"]
    assert slices.visible and value_at(slices, ui.viewer, 0, 0) == result.slices.intensity[1, 0, 0]
    bar.slices.click()
    assert ui.reconstruction.shown.result is result and ui.reconstruction.shown.view == "intensity"


def test_time_depth_and_leds_have_a_slider_each(ui, frames):
    stacks = [replace(stack_from_array(np.roll(frames, 9 * n, 2), SETUP), time_index=n) for n in range(2)]
    (raw,) = ui.session.add(stack_layers(acquisition_of(stacks)))
    ui.wait(lambda: ui.session.acquisition)
    ui.make_quick()
    ui.fill(focus_um="-20", last_focus_um="20")
    assert "a step" in ui.expectation
    ui.fill(focus_step_um="20")
    result, dims = ui.run(), ui.viewer.dims
    assert dict(zip(dims.axis_labels[:3], dims.nsteps[:3], strict=True)) == {"time": 2, "defocus": 3, "LED": 25}
    assert ui.viewer.layers.extent.units is not None
    fine, (picture,) = result.layout.upsampling, ui.session.layers("intensity")
    for time, depth, led in (1, 2, 24), (0, 0, 3):
        dims.set_current_step(range(3), (time, depth, led))
        point = 5 * PIXEL_UM, 7 * PIXEL_UM
        assert value_at(picture, ui.viewer, *point) == result.intensity[time, depth, 5 * fine, 7 * fine]
        assert value_at(raw, ui.viewer, *point) == stacks[time].frames[led, 5, 7].compute()
        assert result.record.planes[ui.reconstruction.shown.plane].plane == (time, 0, depth)


def test_three_stacks_become_one_rgb_layer_and_three_phases(ui, tmp_path, frames):
    for name, wavelength_um in ("b", 0.47), ("r", 0.63), ("g", 0.525):
        (tmp_path / name).mkdir()
        tifffile.imwrite(tmp_path / name / "stack.tif", frames, photometric="minisblack")
        save_setup(SETUP.with_microscope(wavelength_um=wavelength_um), tmp_path / name / "fpm.toml")
        ui.open(tmp_path / name)
    ui.opener.combine_colours()
    assert {str(layer.units[-1]) for layer in ui.viewer.layers} == {"micrometer"}
    ui.widget.source.colours.activated.emit(2)
    ui.fill(wavelength_um="0.46", height_mm="64")
    setups = [stack.setup for stack in ui.reconstruction.job().stacks]
    assert [setup.microscope.wavelength_um for setup in setups] == [0.63, 0.525, 0.46]
    assert {setup.illumination.height_mm for setup in setups} == {64}
    ui.make_quick()
    result = ui.run()
    *phases, picture = ui.session.layers("phase", "intensity")
    assert picture.rgb
    assert np.array_equal(picture.data, np.moveaxis(result.intensity, 0, 2))
    assert np.array_equal([layer.data for layer in phases], result.phase)


def test_calibration_is_shown_saved_reused_and_flipped(ready, tmp_path, monkeypatch):
    ui, panel = ready, ready.widget.calibration
    ui.fill(calibrate=True)
    ui.press(panel.calibrate)
    found = ui.reconstruction.shown.calibration
    assert all(line in panel.summary.text() for line in found.summary)
    assert len(panel.found.data) == len(panel.stated.data) == 25
    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: tmp_path / "found.toml")
    panel.save.click()
    assert load_setup(tmp_path / "found.toml") == found.setup

    monkeypatch.setattr("napari_fpm.runs.calibrations.calibrate", None)  # calibrating again would fail
    assert ui.press(panel.flip).calibration == found.flipped()
    assert ui.run().calibration == found.flipped()
    ui.fill(height_mm="66")
    assert not ui.reconstruction.job().calibrations


def test_a_frame_is_compared_with_its_prediction_and_left_out(ready, frames):
    ui, panel = ready, ready.widget.fit
    residual = ui.run().residual
    ui.widget.tabs.setCurrentIndex(3)
    assert len(panel.bright.data) == 9
    panel.plot.clicked.emit(7.0, residual.by_frame[7])
    ui.wait(lambda: "Frame 7" in panel.measured.caption.text())
    assert np.array_equal(panel.measured.image.image, frames[7])
    assert np.corrcoef(panel.predicted.image.image.ravel(), frames[7].ravel())[0, 1] > 0.8
    panel.leave_out.click()
    assert ui.field("exclude").value == "7"
    assert ui.run().residual.by_frame[7] is None


def test_a_large_result_asks_for_a_file_and_never_overwrites_unasked(ready, tmp_path, monkeypatch):
    ui, path = ready, tmp_path / "big.ome.zarr"
    monkeypatch.setattr(forecast, "LARGEST_IN_MEMORY", 1000)
    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: path)
    assert ui.run().path == path
    ui.fill(iterations="7")
    for answer, iterations in (False, 6), (True, 7):
        monkeypatch.setattr(dialogs, "confirm", lambda *_, answer=answer: answer)
        ui.run()
        assert open_result(path).record.options["iterations"] == iterations
        assert len(ui.viewer.layers) == 3


def test_a_saved_result_sets_up_the_same_run_again(ready, stack_file, tmp_path, monkeypatch):
    ui, path = ready, tmp_path / "saved" / "cells.ome.tif"
    ui.fill(height_mm="64", step="0.5", focus_um="5", region="rectangle")
    ui.viewer.layers[-1].add_rectangles([np.array([[2, 3], [25, 30]])])
    first = ui.run()
    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: path)
    ui.widget.run_bar.save.click()
    ui.wait(lambda: not ui.widget.run_bar.save.task.busy)
    ui.viewer.window.remove_dock_widget("all")
    ui.viewer.layers.clear()

    ui = Driver(ui.viewer, ui.qtbot)
    ui.session.draft.borrow(None)  # so that the setup can only come from the result
    ui.open(path)
    ui.wait(lambda: ui.reconstruction.settings.method == "epie")
    assert "Open the stack cells" in ui.outcome
    assert (ui.field("height_mm").value, ui.field("step").value) == ("64", "0.5")
    stack_file.with_name("fpm.toml").unlink()
    ui.open(stack_file)
    again = ui.run()
    assert np.allclose(ui.viewer.layers[0].scale, ui.viewer.layers[-1].scale)
    assert again.layout == first.layout
    assert np.allclose(again.phase, first.phase, atol=1e-3)


@pytest.fixture
def stalled(ready, monkeypatch):
    """A run that has shown one tile of a mosaic, and is now stuck where nothing can interrupt it."""
    ui, release, closed = ready, threading.Event(), threading.Event()

    def events(job, calibrate_only):
        try:
            yield Planned(forecast.forecast(job, upsampling=32).layout, "epie", 9)
            yield TilePreview(Plane(), Region(0, 0, 64, 64), np.full((2, 64, 64), 0.5), np.ones((4, 4)))
            yield Progress("Solving tiles", 1, 9, 240)
            release.wait()
            while True:
                yield Progress("Too late")
        finally:
            closed.set()

    with monkeypatch.context() as patch:
        patch.setattr(reconstruction, "pipeline_events", events)
        ui.widget.run_bar.run.click()
    ui.wait(lambda: ui.widget.run_bar.stage.text() == "Solving tiles, 1 of 9, 4 min left")
    yield ui, release, closed
    release.set()


def test_cancel_does_not_wait_for_the_work_and_the_next_run_is_whole(stalled):
    ui, release, closed = stalled
    preview = ui.viewer.layers["cells intensity (preview)"]
    assert preview.multiscale
    ui.widget.window().setUpdatesEnabled(True)
    ui.viewer.scene.camera.zoom /= 4  # to the coarsest level, which napari keeps
    ui.wait(lambda: preview.get_value((10, 10)) == (1, 0.5))
    ui.widget.run_bar.cancel.click()
    assert (ui.names, ui.outcome, closed.is_set()) == (["cells"], "Cancelled.", False)
    release.set()
    ui.run()
    assert closed.is_set()


@pytest.mark.parametrize("leave", [lambda viewer: viewer.layers.clear(), lambda v: v.window.remove_dock_widget("all")])
def test_losing_the_layers_or_the_dock_ends_the_run(stalled, leave):
    ui, release, closed = stalled
    leave(ui.viewer)
    release.set()
    ui.wait(closed.is_set)
    assert not [name for name in ui.names if "preview" in name]


def test_a_failure_is_shown_and_leaves_nothing_stuck(ready, monkeypatch):
    def out_of_memory(*_):
        raise RuntimeError("out of memory")

    with monkeypatch.context() as patch:
        patch.setattr("napari_fpm.pipeline.assemble", out_of_memory)
        assert ready.press(ready.widget.run_bar.run) is None
    assert "out of memory" in ready.outcome
    assert ready.names == ["cells"]
    monkeypatch.setattr("napari_fpm.pipeline.warnings_about", lambda *_: ("Distrust this.",))
    ready.run()
    assert ready.outcome.startswith("Distrust this.")

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from fpm_helpers import result_of
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QAbstractButton, QComboBox
from widget_helpers import PATIENCE_MS, SETUP, SHAPE

from napari_fpm import reconstruct
from napari_fpm.comparison.pictures import Patch
from napari_fpm.core.region import Region
from napari_fpm.io.stacks import stack_from_array
from napari_fpm.simulation import specimens
from napari_fpm.simulation.camera import simulate
from napari_fpm.widgets.compare.state import scenes
from napari_fpm.widgets.compare.state.pyramid import layer_data, with_marks
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.results import result_layers
from napari_fpm.widgets.layers.truth import simulated_layers
from napari_fpm.widgets.views import dialogs


@pytest.fixture(scope="module")
def simulated():
    simulation = simulate(SETUP, specimens.tissue, SHAPE, seed=2)
    truth = np.stack([abs(simulation.truth) ** 2, np.angle(simulation.truth)])
    return SimpleNamespace(stack=replace(stack_from_array(simulation.frames, name="cells"), setup=SETUP), truth=truth)


@pytest.fixture
def widget(window):
    _, widget = window.window.add_plugin_dock_widget("napari-fpm", "Compare")
    widget.window().setUpdatesEnabled(False)  # drawing in software would take most of the time
    yield widget
    window.window.remove_dock_widget("all")
    window.layers.clear()


def compare(widget, qtbot):
    widget.run_bar.run.click()
    qtbot.waitUntil(lambda: not widget.comparing.task.busy, timeout=PATIENCE_MS)
    assert widget.comparing.lineup, widget.run_bar.outcome.label.text()
    return widget.comparing.display


def in_sight(viewer):
    return [layer.name for layer in viewer.layers if layer.visible]


def state(viewer):
    camera, grid, bar = viewer.scene.camera, viewer.canvas.grid, viewer.canvas.overlays.scale_bar
    pose = np.round([*camera.center, camera.zoom], 6).tolist()
    return in_sight(viewer), set(viewer.layers.selection), pose, camera.mouse_pan, grid.model_dump(), bar.visible


def drag(viewer, start, end):
    event = SimpleNamespace(type="mouse_press", position=start)
    steps = viewer.mouse_drag_callbacks[-1](viewer, event)
    next(steps)
    for event.type, event.position in ("mouse_move", end), ("mouse_release", end):
        next(steps, None)


def test_from_a_simulation_to_a_comparison_and_back(window, widget, simulated, qtbot, tmp_path, monkeypatch):
    widget.session.add(simulated_layers(simulated))
    qtbot.waitUntil(lambda: widget.session.acquisition is not None)
    assert widget.comparing.chosen_methods == ["epie", "cdip-lo", "dmftn"]
    for box in widget.choose.methods["cdip-lo"], widget.choose.methods["dmftn"], widget.choose.calibrate:
        box.click()
    before = state(window)
    display = compare(widget, qtbot)
    assert in_sight(window) == ["bright field", "epie", "truth"] and window.canvas.grid.enabled
    assert widget.comparing.table.rows[0]["intensity_psnr"] > 27
    assert widget.minimumSizeHint().height() < 600 and widget.minimumSizeHint().width() < 400
    controls = [*widget.findChildren(QComboBox), *widget.look.findChildren(QAbstractButton)]
    assert all(control.toolTip() for control in [*controls, *widget.choose.methods.values()])

    bright, epie, truth = display.stage.images
    widget.look.quantities["phase"].click()
    kept, truth.contrast_limits = list(bright.contrast_limits), (-0.25, 0.5)
    assert list(epie.contrast_limits) == [-0.25, 0.5] and list(bright.contrast_limits) == kept
    np.testing.assert_allclose(truth.data, simulated.truth[1] - np.median(simulated.truth[1]), atol=1e-5)

    widget.look.tools["line"].click()
    drag(window, (10, 10), (10, 40))
    assert [curve.getData()[0][-1] for curve in widget.look.plot.listDataItems()] == pytest.approx([30, 30])
    assert len(window.layers) == 6  # the stack's three and the pictures, each with the line painted into it
    on_line = tuple(round(um / epie.scale[-1]) for um in (10, 25))
    assert all(np.isnan(image.data[on_line]) for image in display.stage.images)
    widget.look.tools["background"].click()
    drag(window, (0, 0), (3.25, 6.5))
    assert display.look.background == Region(0, 0, 3, 5)

    left, right = epie.data.copy(), truth.data.copy()
    display.set_view(scenes.SWIPE)
    np.testing.assert_array_equal(bright.data[:, :20], left[:, :20])
    np.testing.assert_array_equal(bright.data[:, -20:], right[:, -20:])
    display.set_view(scenes.FLICKER)
    qtbot.waitUntil(lambda: bright.name == "truth", timeout=PATIENCE_MS)
    display.set_view(scenes.SPECTRUM)
    assert in_sight(window) == ["epie", "truth"]

    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: tmp_path / "table.csv")
    widget.run_bar.table.click()
    assert "Against truth" in (tmp_path / "table.csv").read_text("utf-8-sig")
    widget.run_bar.leave.click()
    assert state(window) == before
    assert [layer.name for layer in window.layers][3:] == ["cells phase (epie)", "cells intensity (epie)"]


def test_results_alone_are_compared_and_closing_the_dock_restores_the_viewer(window, widget, simulated, qtbot):
    result = reconstruct(simulated.stack, "epie", calibrate=False, threads=1, iterations=2)
    widget.session.add(result_layers(OpenResult(result)))[-1].name = "<b>first"
    before = state(window)
    compare(widget, qtbot)
    assert in_sight(window) == ["<b>first "]
    assert "<b>first: FRC needs the stack cells." in widget.figures.notes.text()
    window.window.remove_dock_widget("all")
    assert state(window) == before and len(window.layers) == 2


def test_ticked_results_are_compared_until_another_stack_is_opened(window, widget, simulated, qtbot):
    result = reconstruct(simulated.stack, "epie", calibrate=False, threads=1, iterations=2)
    widget.session.add(result_layers(OpenResult(result)))
    (box,) = widget.choose.results.boxes.values()
    box.click()
    assert not widget.run_bar.run.isEnabled()
    box.click()
    compare(widget, qtbot)
    window.open_sample("napari-fpm", "bars")
    qtbot.waitUntil(lambda: widget.comparing.lineup is None)
    assert in_sight(window)[-1] == "bars" and not window.canvas.grid.enabled


def test_the_viewer_draws_as_before_after_leaving(window, widget, simulated, qtbot):
    result = reconstruct(simulated.stack, "epie", calibrate=False, threads=1, iterations=2)
    widget.session.add(result_layers(OpenResult(result)))
    widget.window().setUpdatesEnabled(True)
    qtbot.wait(50)
    before, canvas, contexts = window.screenshot(flash=False), QOpenGLContext.currentContext(), []
    compare(widget, qtbot)
    widget.window().repaint()  # which leaves the window's own context current

    def note_context():
        contexts.append(QOpenGLContext.currentContext())

    window.layers.events.removed.connect(note_context)
    widget.run_bar.leave.click()
    window.layers.events.removed.disconnect(note_context)
    assert contexts == [canvas]  # buffers deleted in any other would crash a later drawing
    np.testing.assert_array_equal(window.screenshot(flash=False), before)


def test_a_large_picture_is_painted_only_where_it_is_read():
    painted = []

    def paint(patch):
        painted.append(patch.shape)
        return patch.rows + 0 * patch.columns

    levels = layer_data(paint, Patch.over(Region(10, 0, 4096, 2048), 4))
    np.testing.assert_array_equal(levels[0][400:404:2, 7:8], [[110], [110.5]])
    assert painted == [(1024, 512), (3, 1)]
    marked = with_marks(levels, Patch.over(Region(10, 0, 4096, 2048), 4), [((110, 0), (110, 50))])
    np.testing.assert_array_equal(marked[0][400:441:40, 7], [np.nan, 120])


def test_six_results_are_all_in_sight_under_names_that_differ_and_go_with_their_layers(window, widget, qtbot):
    pictures = [result_layers(OpenResult(result_of(1, np.eye(64))))[-1] for _ in range(6)]
    with window.layers.batched_update():
        for number, layer in enumerate(widget.session.add(pictures)):
            layer.name = f"a long name for slide {number}"
    compare(widget, qtbot)
    grid = widget.figures.grid
    assert (grid.columnCount(), grid.item(0, 0).text(), grid.item(grid.rowCount() // 2, 2).text()) == (3, "0", "5")
    window.layers.pop()
    qtbot.waitUntil(lambda: widget.comparing.lineup is None)

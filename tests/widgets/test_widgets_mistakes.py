"""Slips of the hand, and changes of mind, must not alter results or settings."""

import threading

import numpy as np
import pytest
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QComboBox, QSlider, QSpinBox, QTabBar
from widget_helpers import PIXEL_UM, SETUP

from napari_fpm import reconstruct
from napari_fpm.io.results import save_result
from napari_fpm.widgets.layers.roles import role_of
from napari_fpm.widgets.state.memory import recall
from napari_fpm.widgets.state.session import TYPING_PAUSE_MS

WIDGETS = "Reconstruct", "Compare", "Simulate", "Train"


def magnify(ui, magnification):
    ui.fill(magnification=str(magnification))
    ui.session.apply_pixel_size()
    assert ui.session.layers("frames")[0].scale[-1] == pytest.approx(6.5 / magnification)


def assert_own_scales(ui, count):
    layers = [layer for layer in ui.viewer.layers if role_of(layer).kind in ("intensity", "phase")]
    assert len(layers) == 2 * count
    for layer in layers:
        layout = role_of(layer).result.layout
        assert np.allclose(layer.scale, layout.pixel_um)
        assert np.allclose(layer.data_to_world((0, 0)), layout.origin_um)


def test_each_run_keeps_its_own_scale(ready):
    ui = ready
    ui.fill(region="rectangle")
    ui.viewer.layers[-1].add_rectangles([np.array([[2, 3], [27, 30]])])
    first = ui.run()
    magnify(ui, 10)
    assert_own_scales(ui, 1)
    ui.widget.run_bar.run.click()
    magnify(ui, 5)  # while it runs
    ui.wait(lambda: not ui.reconstruction.task.busy)
    assert ui.reconstruction.shown.result.pixel_um != first.pixel_um
    assert_own_scales(ui, 2)


def test_a_reopened_result_keeps_its_own_scale(ready, tmp_path):
    ui = ready
    save_result(ui.run(), tmp_path / "saved.ome.tif")
    del ui.viewer.layers[1:]
    magnify(ui, 10)
    ui.open(tmp_path / "saved.ome.tif")
    ui.wait(lambda: ui.session.layers("intensity"))
    magnify(ui, 5)
    assert_own_scales(ui, 1)


def test_compared_results_keep_their_own_scale(ready):
    ui, comparing = ready, ready.dock("Compare").comparing
    comparing.methods, comparing.calibrate = {"epie"}, False
    comparing.start()
    magnify(ui, 10)  # while it runs
    ui.wait(lambda: comparing.lineup and not comparing.task.busy)
    assert comparing.display.active.scale[-1] == pytest.approx(PIXEL_UM / comparing.lineup.upsampling)
    comparing.leave()
    magnify(ui, 5)
    assert_own_scales(ui, 1)


def test_the_fit_tab_drops_the_pictures_of_a_deleted_result(ready):
    ui, panel = ready, ready.widget.fit
    first = ui.run()
    ui.run()
    ui.widget.tabs.setCurrentIndex(3)
    ui.wait(lambda: panel.predicted.image.image is not None)
    del ui.viewer.layers[-2:]
    ui.viewer.layers.selection.active = ui.viewer.layers[-1]
    assert ui.reconstruction.shown.result is first
    assert panel.predicted.image.image is None
    ui.wait(lambda: panel.predicted.image.image is not None)


def test_neither_a_thinned_stack_nor_its_result_becomes_the_last_setup(ready, tmp_path):
    ui = ready
    ui.fill(keep="9")
    ui.widget.method.thin.click()
    ui.qtbot.wait(2 * TYPING_PAUSE_MS)
    assert recall() == SETUP
    (thinned,) = ui.session.stacks()
    save_result(reconstruct(thinned, "epie", iterations=1, calibrate=False, threads=1), tmp_path / "thin.ome.tif")
    ui.viewer.layers.clear()
    ui.open(tmp_path / "thin.ome.tif")
    ui.wait(lambda: ui.session.draft.shown == thinned.setup)
    ui.qtbot.wait(2 * TYPING_PAUSE_MS)
    assert recall() == SETUP


def turn_wheel(widget, notches):
    at = QPointF(widget.rect().center())
    rest = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(widget, QWheelEvent(at, widget.mapToGlobal(at), QPoint(), QPoint(0, 120 * notches), *rest))


@pytest.mark.parametrize("name", WIDGETS)
def test_the_wheel_changes_no_field(ready, name):
    widget, late = ready.dock(name), QSpinBox()
    widget.layout().addWidget(late)
    ready.wait(late.isVisible)
    for kind in QComboBox, QTabBar, QSlider, QSpinBox:
        for field in widget.findChildren(kind):
            value = getattr(field, "currentIndex", None) or field.value
            before = value()
            for notches in -1, 1:
                turn_wheel(field, notches)
                assert value() == before, field.toolTip()


def test_the_wheel_over_a_field_scrolls_its_panel(ready):
    bar = ready.widget.tabs.widget(0).verticalScrollBar()
    ready.wait(bar.maximum)
    turn_wheel(ready.field("order").native, -1)
    assert bar.value() > 0


@pytest.mark.parametrize("name", WIDGETS)
def test_a_double_click_starts_the_work_and_does_not_cancel_it(ready, name):
    widget, release = ready.dock(name), threading.Event()
    bar = widget.run_bar
    bar.run._action = lambda: bar.task.call(release.wait)
    ready.qtbot.wait(100)  # a dock cannot be raised until its tab has been laid out
    widget.parentWidget().raise_()
    ready.qtbot.wait(100)
    bar.run.setEnabled(True)
    window = widget.window()
    at = bar.run.mapTo(window, bar.run.rect().center())
    try:
        for _ in range(2):
            QTest.mouseClick(window.windowHandle(), Qt.MouseButton.LeftButton, pos=at)
            ready.qtbot.wait(50)
            assert bar.task.busy
        at = bar.cancel.mapTo(window, bar.cancel.rect().center())
        QTest.mouseDClick(window.windowHandle(), Qt.MouseButton.LeftButton, pos=at)
        assert not bar.task.busy
    finally:
        release.set()

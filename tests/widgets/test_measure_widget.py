"""From a result in the viewer to a table of cells that is filtered, corrected and kept, and to pictures."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from fpm_helpers import discs, on_known_glass, result_of
from PIL import Image
from qtpy.QtCore import QPointF, Qt
from qtpy.QtTest import QTest

from napari_fpm import open_result, save_result
from napari_fpm.io.results import save_analysis
from napari_fpm.measuring.cells import analyse
from napari_fpm.model.measurement import MeasureSettings, RowFilter
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.outlines import label_levels
from napari_fpm.widgets.layers.results import result_layers
from napari_fpm.widgets.layers.veil import LEFT_OUT, RING, Veil
from napari_fpm.widgets.views import dialogs

LABELS = discs((80, 120), (20, 30), (50, 85))
SIZES = LABELS + 3 * discs((80, 120), (60, 25), radius=15)  # 76, 76 and 174 µm²
PHASE = np.pi * (LABELS == 1) + np.pi / 2 * (LABELS == 2)  # 250 and 125 nm


@pytest.fixture
def saving_to(tmp_path, monkeypatch):
    """Every file dialog takes the suggested name, in this folder."""
    monkeypatch.setattr(dialogs, "file_to_save", lambda parent, title, suggestion, _: tmp_path / suggestion.name)
    return tmp_path


def measuring(ui, result):
    """With the threshold finder, whose outlines can be foreseen."""
    ui.session.add(result_layers(opened := OpenResult(result)))
    widget = ui.dock("Measure")
    ui.wait(lambda: widget.measuring.shown.opened is opened)
    ui.fill(widget, by="opd", threshold="60")
    return widget


def press(ui, widget, button=None):
    bar = widget.run_bar
    (button or bar.run).click()
    ui.wait(lambda: not (bar.task.busy or bar.save.task.busy))
    assert widget.measuring.cells, [bar.outcome.label.text(), bar.expectation.label.text(), *ui.refusals]
    return widget.measuring.cells


def click(viewer, position):
    event = SimpleNamespace(type="mouse_release", position=position, pos=np.zeros(2))
    list(viewer.mouse_drag_callbacks[-1](viewer, event))


def drag(histogram, start, end):
    ends = [histogram.mapFromScene(histogram.getViewBox().mapViewToScene(QPointF(x, 0.5))) for x in (start, end)]
    QTest.mousePress(histogram.viewport(), Qt.MouseButton.LeftButton, pos=ends[0])
    QTest.mouseRelease(histogram.viewport(), Qt.MouseButton.LeftButton, pos=ends[1])


def veil_of(ui, widget):
    ui.qtbot.wait(20)
    return widget.link.veil.layer.data


def test_cells_are_found_over_time_linked_to_their_rows_and_saved(ui, saving_to):
    widget = measuring(ui, result_of(1, np.reshape([1, 2], (2, 1, 1, 1)) * LABELS, times=2))
    cells, layer, table = press(ui, widget), ui.viewer.layers["smear outlines"], widget.cells.table
    assert cells["time"].tolist() == [0, 0, 1, 1] and widget.measuring.shown.view == "phase"
    table.sortByColumn(table.rows.names.index("dry_mass_pg"), Qt.SortOrder.DescendingOrder)
    ui.viewer.scene.camera.zoom = 1
    table.selectRow(0)
    assert ui.viewer.dims.point[0] == 1 and ui.viewer.scene.camera.center[-2:] == pytest.approx((25, 42.5))
    assert layer.get_value((1, 0, 0, 25, 42.5), world=True) == layer.selected_label == 4
    ring = np.argwhere(veil_of(ui, widget) == RING)
    assert ring.mean(0) == pytest.approx((50, 85)) and ui.viewer.layers.selection.active is layer
    assert layer.features.set_index("index").dry_mass_pg[4] == cells["dry_mass_pg"].max()
    click(ui.viewer, (1, 0, 0, 10, 15))
    assert table.currentIndex().siblingAtColumn(0).data() == "3"
    ui.viewer.dims.set_point(0, 0)
    assert not veil_of(ui, widget).any()

    widget.run_bar.save_table.click()
    assert len((saving_to / "smear-cells.csv").read_text("utf-8-sig").splitlines()) == 5
    widget.run_bar.export.export("phase")
    ui.wait(lambda: (saving_to / "smear-phase.ome.tif").exists())
    for picture in ui.viewer.layers[:2]:
        ui.viewer.layers.remove(picture)
    assert table.rows.rowCount() == 0
    ui.wait(lambda: ui.names == ["smear outlines"])


def test_a_changed_setting_finds_anew_but_asks_before_it_sets_corrections_aside(ui, monkeypatch):
    widget, answers = measuring(ui, result_of(1, PHASE)), [False, True]
    monkeypatch.setattr(dialogs, "confirm", lambda *_: answers.pop(0))
    assert len(press(ui, widget)["label"]) == 2
    widget.measuring.choose_rows(RowFilter(without=["clump"]))
    ui.wait(lambda: widget.link.veil)
    ui.fill(widget, threshold="180")
    assert "The settings have changed" in widget.run_bar.expectation.label.text()
    assert len(press(ui, widget)["label"]) == 1 and widget.measuring.keep
    ui.wait(lambda: ui.names[2:] == ["smear outlines", "chosen cells"])

    layer = widget.measuring.outlines.layer
    layer.paint((70, 10), 9)
    assert "corrected" in widget.run_bar.expectation.label.text() and not widget.run_bar.save_table.isEnabled()
    ui.fill(widget, increment_um3_per_pg="0.2")  # which the outlines do not depend on
    assert press(ui, widget)["label"].tolist() == [1, 9] and len(answers) == 2
    ui.fill(widget, threshold="60")
    assert press(ui, widget)["label"].tolist() == [1, 9] and ui.field("threshold", widget).value == "180"
    ui.fill(widget, threshold="60")
    assert press(ui, widget)["label"].tolist() == [1, 2] and not answers
    assert layer in ui.viewer.layers and not layer.visible and layer.data[70, 10] == 9


@pytest.mark.parametrize("times", [1, 2])
def test_a_painted_cell_and_the_halves_of_a_cut_one_get_rows_of_their_own(ui, times):
    widget = measuring(ui, result_of(1, PHASE, times=times))
    areas, layer = press(ui, widget)["area_um2"], widget.measuring.outlines.layer
    last = tuple(size - 1 for size in layer.data.shape[:-2])
    layer.brush_size = 14
    layer.paint((*last, 65, 15), layer.data[*last, 20, 30])
    painted = np.count_nonzero(layer.data[*last, 50:, :30])
    layer.brush_size = 1
    layer.paint((*last, 5, 110), layer.data[*last, 20, 30])  # a crumb
    for row in range(38, 63):
        layer.paint((*last, row, 84), 0)
    left, right = (np.count_nonzero(half) for half in np.split(layer.data[*last, 38:63, 70:], [14], axis=1))
    cells = press(ui, widget)
    assert cells["label"].tolist() == list(range(1, 2 * times + 3))
    assert cells["area_um2"][-4:].tolist() == [areas[-2] + 0.25, right / 4, *sorted([painted / 4, left / 4])[::-1]]
    assert "cells of their own: 2" in widget.run_bar.notes.label.text()
    assert not widget.run_bar.expectation.label.text()


def test_a_warning_outlasts_a_cancelled_or_failed_measurement(ui):
    widget = measuring(ui, result_of(1, PHASE))
    press(ui, widget)
    bar = widget.run_bar
    bar.run.click()
    bar.cancel.click()
    assert bar.outcome.label.text() == "Cancelled." and "No empty glass" in bar.warnings.label.text()
    ui.fill(widget, diameter_um="0.01")
    press(ui, widget)
    assert "diameter" in bar.outcome.label.text() and "No empty glass" in bar.warnings.label.text()
    ui.fill(widget, diameter_um="", by="auto")
    assert not bar.outcome.label.text() and not bar.run.isEnabled() and "Find them by" in bar.expectation.label.text()


def test_nothing_is_left_of_outlines_or_a_dock_that_go_while_measuring(ui):
    widget = measuring(ui, result_of(1, PHASE))
    press(ui, widget)
    widget.run_bar.run.click()
    ui.viewer.layers.remove(widget.measuring.outlines.layer)
    ui.wait(lambda: not widget.run_bar.task.busy)
    assert widget.measuring.analysis is None

    press(ui, widget)
    widget.measuring.choose_rows(RowFilter(without=["clump"]))
    ui.wait(lambda: widget.link.veil)
    callbacks = len(ui.viewer.mouse_drag_callbacks)
    widget.measuring.outlines.layer.paint((70, 10), 9)
    widget.run_bar.run.click()
    ui.viewer.window.remove_dock_widget(widget)
    ui.qtbot.wait(50)
    assert "chosen cells" not in ui.names and len(ui.viewer.mouse_drag_callbacks) == callbacks - 1


def test_saved_results_of_one_stack_name_go_by_their_files(ui, saving_to):
    widget = ui.dock("Measure")
    for name in "a/r.fpm.ome.tif", "b/r.fpm.ome.tif", "b/treated.ome.tif":
        (path := saving_to / name).parent.mkdir(exist_ok=True)
        save_result(result_of(1, PHASE), path)
        widget.source.opener.open(path)
        ui.wait(lambda path=path: widget.measuring.shown.result and widget.measuring.shown.result.path == path)
    titles = [widget.source.results.itemText(number) for number in range(3)]
    assert titles == ["a/r.fpm.ome.tif", "b/r.fpm.ome.tif", "treated.ome.tif"]
    ui.fill(widget, by="opd", threshold="60")
    press(ui, widget)
    widget.run_bar.save_table.click()
    assert "treated-cells.csv" in widget.run_bar.notes.label.text()
    widget.source.results.activated.emit(0)
    assert not widget.run_bar.notes.label.text()


def test_saving_says_when_it_drops_the_table_and_asks_before_it_drops_the_cells(ui, tmp_path, monkeypatch):
    save_result(result_of(1, PHASE), path := tmp_path / "r.ome.tif")
    widget, questions = measuring(ui, open_result(path)), []
    monkeypatch.setattr(dialogs, "confirm", lambda _, text: questions.append(text) or len(questions) == 1)
    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: None)
    press(ui, widget)
    widget.measuring.outlines.layer.paint((70, 10), 9)
    press(ui, widget, widget.run_bar.save)
    assert "outlines but no table" in widget.run_bar.notes.label.text()
    ui.viewer.layers.remove(widget.measuring.outlines.layer)
    widget.run_bar.save.click()
    assert ["deletes any cells" in text for text in questions] == [False, True] and open_result(path).analysis


def test_undoing_a_stroke_outdates_the_table_too(ui):
    widget = measuring(ui, result_of(1, PHASE))
    press(ui, widget)
    widget.measuring.outlines.layer.paint((70, 10), 9)
    press(ui, widget)
    widget.measuring.outlines.layer.undo()
    ui.wait(lambda: not widget.run_bar.save_table.isEnabled())
    assert press(ui, widget)["label"].tolist() == [1, 2]


def test_rows_are_chosen_by_a_drag_and_by_marks_and_the_choice_is_seen_and_exported(ui, saving_to):
    labels = SIZES + 4 * discs((80, 120), (2, 100))
    widget = measuring(ui, on_known_glass(result_of(1, labels > 0)))
    ui.viewer.add_labels(labels, scale=(0.5, 0.5), units=("µm", "µm"))
    press(ui, widget)
    widget.parentWidget().raise_()
    ui.qtbot.wait(100)
    panel, rows = widget.cells.filter, widget.cells.table.rows
    drag(panel.histogram, 60, 120)
    assert widget.measuring.keep.ranges["area_um2"] == pytest.approx((60, 120), abs=2)
    assert [rows.index(row, 0).data() for row in range(rows.rowCount())] == ["1", "2"]
    assert np.array_equal(veil_of(ui, widget) == LEFT_OUT, labels > 2)
    assert "Out of 4, you keep 2 cells" in widget.cells.summary.label.text()
    assert sum(panel.histogram.kept.opts["height"]) == 2 and sum(panel.histogram.all.opts["height"]) == 4

    widget.run_bar.save_table.click()
    assert len((saving_to / "smear-cells.csv").read_text("utf-8-sig").splitlines()) == 3
    for export in widget.run_bar.export.export_outlines, widget.run_bar.export.export_labels:
        export()
        ui.wait(lambda: not widget.run_bar.export.task.busy)
    assert len(json.loads((saving_to / "smear-outlines.geojson").read_text())["features"]) == 2
    assert np.array_equal(tifffile.imread(saving_to / "smear-labels.tif"), LABELS)

    drag(panel.histogram, 100, 100)
    panel.marks["touches_edge"].click()
    assert widget.measuring.keep == RowFilter(without=["touches_edge"]) and rows.rowCount() == 3
    for typed, ranges in ("many", {}), ("100", {"area_um2": (100, None)}):
        panel.limits[0].widget.value = typed
        panel.limits[0].widget.native.editingFinished.emit()
        assert widget.measuring.keep.ranges == ranges
    panel.clear.click()
    assert rows.rowCount() == 4 and not veil_of(ui, widget).any()


@pytest.fixture
def small_mosaics(monkeypatch):
    monkeypatch.setattr("napari_fpm.widgets.layers.outlines.MOST_PAINTABLE_PX", 0)


def test_the_outlines_of_a_result_with_a_pyramid_can_be_painted(ui):
    widget = measuring(ui, result_of(1, np.pad(PHASE, [(0, 0), (0, 980)])))
    before = press(ui, widget)["area_um2"].tolist()
    widget.measuring.choose_rows(RowFilter(ranges={"mean_opd_nm": (200, None)}))
    layer = widget.measuring.outlines.layer
    layer.brush_size = 20
    layer.paint((40, 1050), 3)
    *after, painted = press(ui, widget)["area_um2"].tolist()
    assert after == before and painted == pytest.approx(np.pi * 5**2, rel=0.15)


def test_on_a_pyramid_a_new_choice_reads_no_labels_again(ui, small_mosaics):
    labels, reads = np.kron(np.arange(1, 20_001).reshape(100, 200), np.pad(np.ones((4, 4), int), 1)), []

    class Counted:
        shape, dtype = labels.shape, labels.dtype

        def __getitem__(self, key):
            reads.append(key)
            return labels[key]

    result = result_of(1, labels / 20_000)
    widget = measuring(ui, replace(result, analysis=replace(analyse(result, labels), labels=Counted())))
    ui.wait(lambda: widget.measuring.outlines.layer is not None)
    for most, kept in (41, 10_304), (20, 5_026):
        before = len(reads)
        widget.measuring.choose_rows(RowFilter(ranges={"mean_opd_nm": (None, most)}))
        finest, coarsest = veil_of(ui, widget)
        assert widget.cells.table.rows.rowCount() == kept
        assert np.array_equal(coarsest == LEFT_OUT, labels[::2, ::2] > kept)
    assert len(reads) == before
    assert np.array_equal(finest[100:200, 900:1100] == LEFT_OUT, labels[100:200, 900:1100] > kept)


@pytest.mark.parametrize(("ending", "shape"), [(".fpm.ome.tif", (80, 120)), (".fpm.ome.zarr", (80, 1100))])
def test_an_analysis_is_saved_into_its_result_and_opens_with_it(
    ui, tmp_path, monkeypatch, small_mosaics, ending, shape
):
    phase, path = np.pad(PHASE, [(0, 0), (0, shape[1] - 120)]), tmp_path / f"r{ending}"
    save_result(result_of(1, phase), path)
    widget = measuring(ui, open_result(path))
    monkeypatch.setattr(dialogs, "confirm", lambda *_: True)
    for keep in RowFilter(without=["clump"]), RowFilter(ranges={"mean_opd_nm": (200, None)}):
        masses = press(ui, widget)["dry_mass_pg"]
        widget.measuring.choose_rows(keep)
        press(ui, widget, widget.run_bar.save)
        assert "with its cells" in widget.run_bar.notes.label.text()
        ui.viewer.layers.clear()
        ui.fill(widget, threshold="")
        widget.source.opener.open(path)
        ui.wait(lambda: widget.measuring.cells and widget.measuring.outlines.layer is not None)
        assert (widget.measuring.keep, ui.field("threshold", widget).value) == (keep, "60")
        assert np.array_equal(widget.measuring.cells["dry_mass_pg"], masses)
        assert not widget.run_bar.expectation.label.text()
    widget.measuring.choose_rows(RowFilter())
    press(ui, widget, widget.run_bar.save)  # over the file that its layers read from
    layer = widget.measuring.outlines.layer
    assert np.asarray(layer.data[0] if layer.multiscale else layer.data)[20, 30] == 1
    assert len(press(ui, widget)["label"]) == 2 and ui.names[2:3] == ["smear outlines"]


def test_the_veil_can_be_drawn_in_the_moment_when_its_file_is_replaced(ui, tmp_path, small_mosaics):
    result, path = on_known_glass(result_of(1, np.pad(PHASE, [(0, 0), (0, 980)]))), tmp_path / "r.ome.zarr"
    analysis = analyse(result, settings=MeasureSettings(by="opd", threshold=60))
    save_result(replace(result, analysis=analysis), path)
    (picture,) = ui.session.add(result_layers(OpenResult(result))[-1:])
    levels = label_levels(open_result(path))
    veil = Veil(picture, [level.shape for level in levels])
    veil.cover(levels)
    save_analysis(open_result(path), analysis, overwrite=True)
    veil.paint(np.array([1]))
    assert not np.asarray(veil.layer.data[0]).any()
    veil.cover(label_levels(open_result(path)))
    assert np.asarray(veil.layer.data[0])[20, 30] == LEFT_OUT


def test_a_dropped_file_brings_its_cells_and_strokes_made_before_the_widget_opens_count(ui, tmp_path):
    result, path = result_of(1, PHASE), tmp_path / "r.fpm.ome.tif"
    save_result(replace(result, analysis=analyse(result, settings=MeasureSettings(by="opd", threshold=60))), path)
    *pictures, layer = ui.viewer.open(path, plugin="napari-fpm")
    assert layer.contour == 1 and np.array_equal(layer.data > 0, LABELS > 0)
    layer.paint((70, 10), 9)
    ui.viewer.layers.selection.active = pictures[-1]
    ui.viewer.layers.save(str(tmp_path / "painted.fpm.ome.tif"), selected=True)
    saved = open_result(tmp_path / "painted.fpm.ome.tif").analysis
    assert (saved.cells, saved.edited, int(saved.labels[70, 10])) == (None, True, 9)
    widget = ui.dock("Measure")
    assert widget.cells.table.rows.rowCount() == 2 and "corrected" in widget.run_bar.expectation.label.text()
    assert press(ui, widget)["label"].tolist() == [1, 2, 9] and widget.measuring.outlines.layer is layer


def test_reopened_labels_from_elsewhere_are_measured_again_and_not_found_anew(ui, tmp_path):
    result = result_of(1, PHASE)
    save_result(replace(result, analysis=analyse(result, SIZES)), tmp_path / "r.ome.tif")
    widget = ui.dock("Measure")
    widget.source.opener.open(tmp_path / "r.ome.tif")
    ui.wait(lambda: widget.measuring.source is not None)
    assert not widget.run_bar.expectation.label.text()
    assert press(ui, widget)["label"].tolist() == [1, 2, 3]


def test_two_results_of_one_name_each_keep_their_own_cells(ui):
    widget = measuring(ui, result_of(1, PHASE))
    first, theirs = press(ui, widget), widget.measuring.outlines.layer
    ui.session.add(result_layers(other := OpenResult(result_of(1, SIZES > 2))))
    ui.wait(lambda: widget.measuring.shown.opened is other)
    assert (widget.measuring.cells, widget.measuring.source, widget.measuring.candidates) == (None, None, [])
    assert press(ui, widget)["area_um2"] == pytest.approx([174], abs=1)
    widget.source.results.activated.emit(0)
    assert widget.measuring.cells is first and theirs.visible and not other.outlines.visible


def test_other_plugins_labels_are_measured_where_they_lie_and_keep_their_features(ui):
    widget = measuring(ui, result_of(1, np.pi * (LABELS > 0)))
    coarse = np.zeros((10, 10), np.uint8)
    coarse[2:5, 3:5] = 2
    place = {"scale": (2, 2), "translate": (4.25, 8.25), "units": ("µm", "µm")}
    layer = ui.viewer.add_labels(coarse, features={"kind": ["glass", "none", "mine"]}, **place)
    cells = press(ui, widget)
    assert [cells[key][0] for key in ("label", "area_um2", "y_um", "x_um")] == [2, 24, 10.25, 15.25]
    ui.wait(lambda: "mean_opd_nm" in layer.features)
    assert layer.features.loc[2, ["kind", "mean_opd_nm"]].tolist() == ["mine", pytest.approx(250)]
    assert not widget.settings.finder.isEnabled()
    widget.measuring.choose(ui.viewer.add_labels(coarse, units=("µm", "µm")))
    assert "The labels are 10 × 10" in widget.run_bar.expectation.label.text()

    widget.measuring.choose(mask := ui.viewer.add_labels(np.uint8(LABELS > 0), units=("µm", "µm")))
    assert len(press(ui, widget)["label"]) == 2 and mask.data.max() == 1 and not mask.visible
    assert "The labels are a mask" in widget.run_bar.notes.label.text()


def test_the_glass_and_the_scale_are_corrected_and_saved_over_their_own_file(ui, tmp_path, monkeypatch):
    save_result(result_of(1, np.pi * (LABELS > 0) - 1), path := tmp_path / "r.ome.tif")
    np.save(tmp_path / "labels.npy", LABELS)
    widget = measuring(ui, open_result(path))
    monkeypatch.setattr(dialogs, "file_to_open", lambda *_: tmp_path / "labels.npy")
    area, panel = press(ui, widget, widget.source.load)["area_um2"][0], widget.correcting
    panel.level.click()
    assert "paint over the empty glass" in ui.refusals.pop()
    panel.draw_glass.click()
    widget.corrections.glass.data[-1, :2] = 1
    assert press(ui, widget, panel.level)["mean_opd_nm"] == pytest.approx([250, 250], abs=1)
    assert "Saved as" not in ui.outcome

    panel.draw_line.click()
    widget.corrections.ruler.add_lines([np.array([[0, 0], [30, 40]])])
    ui.fill(widget, length_um="50")
    assert press(ui, widget, panel.set_scale)["area_um2"][0] == pytest.approx(4 * area)
    assert [layer.scale[-1] for layer in ui.viewer.layers] == [1, 1, 1]

    monkeypatch.setattr(dialogs, "confirm", lambda *_: True)
    assert press(ui, widget, widget.run_bar.save) and "Saved as r.ome.tif" in ui.outcome
    assert open_result(path).pixel_um == 1 and open_result(path).analysis.cells["area_um2"][0] == 4 * area
    for phase in open_result(path).phase, ui.viewer.layers[0].data:
        np.testing.assert_allclose(phase, np.pi * (LABELS > 0), atol=0.01)


def test_a_colour_result_is_shown_as_it_is_exported(ui, tmp_path, monkeypatch):
    passed = np.reshape([0.3, 0.05, 0.5], (3, 1, 1))
    measuring(ui, result_of(passed, LABELS, wavelengths_um=(0.63, 0.53, 0.47)))
    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: tmp_path / "slide.png")
    ui.widget.run_bar.export.export("intensity")
    ui.wait(lambda: "Wrote slide.png" in ui.widget.run_bar.notes.label.text())
    layer = ui.viewer.layers[-1]
    assert layer.name.startswith("smear intensity")
    on_screen = 255 * (layer.data[0, 0] / layer.contrast_limits[1]) ** layer.gamma
    np.testing.assert_allclose(np.asarray(Image.open(tmp_path / "slide.png"))[0, 0], on_screen, atol=0.51)

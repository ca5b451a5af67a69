"""From a result in the viewer to a table of cells, and to pictures."""

from types import SimpleNamespace

import numpy as np
import pytest
from fpm_helpers import discs, result_of
from PIL import Image
from qtpy.QtCore import Qt

from napari_fpm import open_result, save_result
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.results import result_layers
from napari_fpm.widgets.views import dialogs

LABELS = discs((80, 120), (20, 30), (50, 85))


def measuring(ui, result):
    ui.session.add(result_layers(OpenResult(result)))
    widget = ui.dock("Measure")
    ui.wait(lambda: widget.measuring.shown.result is result)
    return widget


def press(ui, widget, button):
    button.click()
    ui.wait(lambda: not widget.measuring.task.busy and not widget.save.task.busy)
    assert widget.measuring.cells, widget.run_bar.outcome.label.text()
    return widget.measuring.cells


def click(viewer, position):
    event = SimpleNamespace(type="mouse_release", position=position, pos=np.zeros(2))
    list(viewer.mouse_drag_callbacks[-1](viewer, event))


def test_cells_are_found_over_time_linked_to_their_rows_and_saved(ui, tmp_path, monkeypatch):
    widget = measuring(ui, result_of(1, np.reshape([1, 2], (2, 1, 1, 1)) * LABELS, times=2))
    cells, layer = press(ui, widget, widget.run_bar.run), ui.viewer.layers["cells"]
    assert cells["time"].tolist() == [0, 0, 1, 1]
    widget.table.sortByColumn(widget.table.rows.names.index("dry_mass_pg"), Qt.SortOrder.DescendingOrder)
    widget.table.selectRow(0)
    assert ui.viewer.dims.point[0] == 1 and ui.viewer.scene.camera.center[-2:] == pytest.approx((25, 42.5))
    assert layer.get_value((1, 0, 0, 25, 42.5), world=True) == layer.selected_label == 4
    assert layer.features.set_index("index").dry_mass_pg[4] == cells["dry_mass_pg"].max()
    click(ui.viewer, (1, 0, 0, 10, 15))
    assert widget.table.currentIndex().siblingAtColumn(0).data() == "3"

    monkeypatch.setattr(dialogs, "file_to_save", lambda parent, title, suggestion, _: tmp_path / suggestion.name)
    widget.run_bar.save.click()
    assert len((tmp_path / "smear-cells.csv").read_text("utf-8-sig").splitlines()) == 5
    widget.export.export("phase")
    ui.wait(lambda: (tmp_path / "smear-phase.ome.tif").exists())
    layer.paint((1, 0, 0, 70, 10), 9)
    assert "Measure again" in widget.run_bar.expectation.label.text() and not widget.run_bar.save.isEnabled()
    for picture in ui.viewer.layers[:2]:
        ui.viewer.layers.remove(picture)
    assert widget.table.rows.rowCount() == 0


def test_other_plugins_labels_are_measured_where_they_lie_and_keep_their_features(ui):
    widget = measuring(ui, result_of(1, np.pi * (LABELS > 0)))
    coarse = np.zeros((10, 10), np.uint8)
    coarse[2:5, 3:5] = 2
    place = {"scale": (2, 2), "translate": (4.25, 8.25), "units": ("µm", "µm")}
    layer = ui.viewer.add_labels(coarse, features={"kind": ["glass", "none", "mine"]}, **place)
    cells = press(ui, widget, widget.run_bar.run)
    assert [cells[key][0] for key in ("label", "area_um2", "y_um", "x_um")] == [2, 24, 10.25, 15.25]
    assert layer.features.loc[2, ["kind", "mean_opd_nm"]].tolist() == ["mine", pytest.approx(250)]
    widget.measuring.choose(ui.viewer.add_labels(coarse, units=("µm", "µm")))
    assert "The labels are 10 × 10" in widget.run_bar.expectation.label.text()


def test_the_glass_and_the_scale_are_corrected_and_saved_over_their_own_file(ui, tmp_path, monkeypatch):
    save_result(result_of(1, np.pi * (LABELS > 0) - 1), path := tmp_path / "r.ome.tif")
    np.save(tmp_path / "labels.npy", LABELS)
    widget = measuring(ui, open_result(path))
    monkeypatch.setattr(dialogs, "file_to_open", lambda *_: tmp_path / "labels.npy")
    area = press(ui, widget, widget.choose.load)["area_um2"][0]
    widget.choose.level.click()
    assert "paint over the empty glass" in ui.refusals.pop()
    widget.choose.draw_glass.click()
    widget.corrections.glass.data[-1, :2] = 1
    assert press(ui, widget, widget.choose.level)["mean_opd_nm"] == pytest.approx([250, 250], abs=1)
    assert "Saved as" not in ui.outcome

    widget.choose.draw_line.click()
    widget.corrections.ruler.add_lines([np.array([[0, 0], [30, 40]])])
    ui.fill(widget, length_um="50")
    assert press(ui, widget, widget.choose.set_scale)["area_um2"][0] == pytest.approx(4 * area)
    assert [layer.scale[-1] for layer in ui.viewer.layers] == [1, 1, 1]

    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: path)
    assert press(ui, widget, widget.save) and "Saved as r.ome.tif" in ui.outcome
    assert open_result(path).pixel_um == 1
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

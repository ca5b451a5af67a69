"""Simulate and Train, and what joins them to Reconstruct. In one file, since they share a window."""

import gc
import re
import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest
from napari.components import ViewerModel
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QAbstractButton, QApplication, QComboBox, QLineEdit
from safetensors.numpy import save_file
from widget_helpers import SETUP

from napari_fpm import load_setup, stack_from_array
from napari_fpm.core.remedies import Message, SetOption
from napari_fpm.networks.weight_files import CARD_KEY, SIZES, Card, read_card
from napari_fpm.progress import Note, Progress
from napari_fpm.samples import load_sample
from napari_fpm.simulation.presets import PRESETS, preset_setup
from napari_fpm.training.job import Trained
from napari_fpm.widgets import contributions
from napari_fpm.widgets.layers.stacks import acquisition_of, stack_layers
from napari_fpm.widgets.reconstruct import ReconstructWidget
from napari_fpm.widgets.reconstruct.state import reconstruction
from napari_fpm.widgets.state.memory import memory_file, recall, remember
from napari_fpm.widgets.state.session import Session
from napari_fpm.widgets.train.state import training
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.views.model_form import ModelForm

WITHOUT_UNIT = {
    "objective_na",
    "pupil_edge_na",
    "stop_offset_na",
    "stop_radius_na",
    "stop_edge_na",
    "outer_na",
    "inner_na",
    "slide_index",
    "medium_index",
}
WITHOUT_UNIT |= {"counts", "exclude", "threads", "seed", "steps", "slice_count", "threshold"}


def press(ui, widget):
    assert widget.run_bar.run.isEnabled(), widget.run_bar.expectation.label.text()
    widget.run_bar.run.click()
    ui.wait(lambda: not widget.run_bar.task.busy)


def test_the_widgets_share_a_place_and_every_field_has_a_unit_and_a_tooltip(ui):
    widgets = [ui.widget, ui.dock("Simulate"), ui.dock("Train"), ui.dock("Measure")]
    window = ui.widget.window()
    ui.wait(lambda: len(window.tabifiedDockWidgets(ui.widget.parent())) == 3)
    assert window.minimumSizeHint().height() <= 720
    for widget in widgets:
        for form in widget.findChildren(ModelForm):
            for key, entry in form.entries.items():
                label = form.labels[key].text()
                assert entry.widget.tooltip not in ("", label), key
                assert not entry.is_numeric or key in WITHOUT_UNIT or re.search(r"\(.+\)$", label), key
        for control in widget.findChildren((QComboBox, QLineEdit, QAbstractButton)):
            explained = control.toolTip() or control.parent().toolTip()
            assert explained or control.inherits("QToolButton") or control.text()[0] in "▸▾", control


def test_the_widget_that_the_plugins_menu_opens_is_the_one_brought_up(ui):
    window = ui.viewer.window
    window.remove_dock_widget("all")
    widget = ReconstructWidget.bring_up(ui.viewer)
    assert ReconstructWidget.bring_up(ui.viewer) is widget
    ui.wait(lambda: widget.parent().windowTitle() == "Reconstruct")
    assert dict(window.dock_widgets) == {"Reconstruct (Fourier ptychography)": widget}  # the menu's name for it


def test_the_window_lives_while_a_sample_is_simulated(ui, monkeypatch):
    shown = threading.Event()
    monkeypatch.setattr(contributions, "load_sample", lambda _: shown.wait(60) and load_sample("bars"))
    QTimer.singleShot(0, shown.set)
    assert ui.viewer.open_sample("napari-fpm", "sparse")[-1].name == "bars"


def test_the_chosen_stack_is_the_one_in_sight(ready):
    ui, camera = ready, ready.viewer.scene.camera
    cells, center = ui.viewer.layers[0], camera.center
    bars = ui.viewer.open_sample("napari-fpm", "bars")[-1]
    ui.wait(lambda: ui.session.acquisition.name == "bars")
    assert [layer for layer in ui.viewer.layers if layer.visible] == [bars]
    assert ui.session.look_at == pytest.approx((31.5, 31.5))
    ui.opener.pick(cells)
    assert [layer for layer in ui.viewer.layers if layer.visible] == [cells]
    assert camera.center == pytest.approx(center)


def test_planning_leaves_an_open_stack_its_setup_and_simulates_from_a_layer(ready):
    ui, cells = ready, ready.session.acquisition
    simulate = ui.dock("Simulate")
    ui.fill(simulate, rows="3")
    assert "15 frames" in simulate.microscope.setup.fourier.figures.text()
    assert ui.field("rows").value == "3"
    assert ui.session.stacks(cells)[0].setup == SETUP

    ui.viewer.add_image(np.tile(np.arange(20.0), (20, 1)), name="ramp")
    ui.fill(simulate, sample="image layers", width_px="20", height_px="16", board_turn_deg="2")
    assert not simulate.run_bar.run.isEnabled()
    simulate.sample.phase.activated.emit(simulate.sample.phase.findText("ramp"))
    press(ui, simulate)
    assert ui.names[2:] == ["simulated true phase", "simulated true intensity", "simulated"]
    assert [layer.name for layer in ui.viewer.layers if layer.visible] == ["simulated"]
    phase, _ = ui.session.layers("true phase", "true intensity")
    assert np.ptp(phase.data) == pytest.approx(1, abs=0.1)
    assert ui.reconstruction.job().stacks[0].setup == SETUP.with_illumination(rows=3)
    assert ui.run().phase.shape == phase.data.shape


def test_a_preset_is_remembered_for_the_next_start(ui):
    simulate = ui.dock("Simulate")
    assert not simulate.run_bar.run.isEnabled()
    simulate.microscope.presets.activated.emit(list(PRESETS).index("cdip-lo"))
    assert "37 frames" in simulate.microscope.setup.fourier.figures.text()
    ui.wait(recall)
    assert Session(ViewerModel()).draft.shown == preset_setup("cdip-lo")
    ui.viewer.open_sample("napari-fpm", "bars")
    ui.wait(lambda: ui.session.acquisition)
    ui.session.remember_setup()
    assert recall() == preset_setup("cdip-lo")
    memory_file().write_text("not = a setup")
    assert Session(ViewerModel()).draft.values == {}


@pytest.mark.parametrize("stated", ["", "[microscope]\nwavelength_um = 0.63\n"])
def test_a_remembered_setup_is_offered_and_never_slipped_in(ui, stack_file, stated):
    remember(SETUP.with_frames(exclude=[2]).with_microscope(defocus_um=9))
    ui.session.choose(None)
    assert ui.field("rows").value == "5"
    stack_file.with_name("fpm.toml").write_text(stated)
    ui.open(stack_file)
    assert "magnification" in ui.marked()
    assert "Last setup: 25 LEDs" in ui.widget.setup.origin.text()
    ui.widget.setup.offer.click()
    assert ui.session.draft.shown == SETUP.with_microscope(wavelength_um=0.63 if stated else 0.525)
    assert ui.widget.setup.offer.isHidden()


@pytest.mark.parametrize(("stated", "sign_known"), [("", True), ("[illumination]\nrotation_deg = 180\n", False)])
def test_the_last_setup_brings_the_bench_but_nothing_of_its_acquisition(ui, stack_file, stated, sign_known):
    last = SETUP.with_microscope(sign_known=True, stop_offset_na=(0.02, -0.01))
    remember(last.with_frames(values="srgb", mask_file=str(stack_file)))
    stack_file.with_name("fpm.toml").write_text(stated)
    ui.open(stack_file)
    ui.widget.setup.offer.click()
    assert ui.session.draft.shown.frames == SETUP.frames
    assert ui.session.draft.shown.microscope == last.microscope.replace(sign_known=sign_known)


def test_a_hot_pixel_does_not_dim_a_dark_field_frame(ui, frames):
    frames = np.tile(frames, (1, 2, 2))
    brightest, frames[0, 5, 5] = frames[0].max(), 60_000
    (layer,) = ui.session.add(stack_layers(acquisition_of([stack_from_array(frames, SETUP)])))
    ui.wait(lambda: ui.session.acquisition)
    assert layer.contrast_limits[1] > 10_000
    ui.session.show_frame(0)
    assert np.median(frames[0]) < layer.contrast_limits[1] <= brightest


def test_a_thinned_stack_is_a_new_layer_and_a_flag_of_the_command(ready, monkeypatch, tmp_path):
    ui, command = ready, ready.widget.method.command

    def copied():
        QApplication.clipboard().clear()
        command.click()
        ui.wait(lambda: not command.task.busy)
        return QApplication.clipboard().text()

    assert "--method=epie --iterations=6" in copied()
    ui.widget.method.thin.click()
    assert "only 25 frames" in ui.refusals.pop()
    ui.fill(objective_na="0.11", keep="9")
    ui.widget.method.thin.click()
    assert ui.names == ["cells", "cells (9 frames)"]
    assert ui.reconstruction.job().stacks[0].frames.shape == (9, 32, 40)
    monkeypatch.setattr(dialogs, "confirm", lambda *_: True)
    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: tmp_path / "run.toml")
    assert re.search("--setup=.*run.toml.* --thin=9", copied())
    assert load_setup(tmp_path / "run.toml") == SETUP.with_microscope(objective_na=0.11)


def test_one_click_continues_a_learned_result_and_notes_stay_in_sight(ready, monkeypatch, tmp_path):
    ui, jobs = ready, []
    plain = ui.run()
    assert ui.widget.run_bar.further.isHidden()

    def pretend(job, calibrate_only):
        jobs.append(job)
        yield Note(Message("Chose dmftn.", SetOption("To be quicker", "method", "epie")))
        yield replace(plain, record=plain.record.replace(method=job.method, options=job.options))

    monkeypatch.setattr(reconstruction, "pipeline_events", pretend)
    weights = tmp_path / "mine.safetensors"
    card = Card(family="dmftn", size=SIZES["dmftn"], reach=(0, 9), overlap=(0, 1), steps=1, minutes=1, pictures=0)
    save_file({}, weights, {CARD_KEY: card.model_dump_json()})
    ui.widget.use_weights("dmftn", weights)
    ui.run()
    assert ui.widget.run_bar.notes.label.text() == "Chose dmftn. To be quicker, set Method to epie on the Method tab."
    assert "with dmftn" in ui.outcome
    assert not ui.widget.run_bar.further.isHidden()
    ui.press(ui.widget.run_bar.further)
    assert (jobs[-1].method, jobs[-1].threads) == ("gradient", 1)
    assert jobs[-1].options == {"start": "dmftn", "weights": str(weights)}
    assert jobs[-1].calibrations == plain.record.calibrations


def test_ten_runs_leak_neither_results_nor_threads(ready):
    ui, results, threads = ready, [], []
    for _ in range(10):
        result = ui.run()
        results += [weakref.ref(result), weakref.ref(result.levels[0])]
        del result, ui.viewer.layers[1:]
        ui.wait(lambda: not [one for one in threading.enumerate() if "napari-fpm" in one.name])
        threads.append(threading.active_count())
    ui.qtbot.wait(50)  # Qt deletes the layers' controls later
    gc.collect()
    assert [alive() is not None for alive in results[:-2]] == [False] * 18
    assert threads[-1] <= threads[0]


def test_training_is_cancelled_resumed_and_asks_before_replacing(ready, tmp_path, monkeypatch):
    ui, widget, jobs, questions = ready, ready.dock("Train"), [], []

    def endless(job):
        jobs.append(job)
        job.checkpoint.touch()
        yield Trained(len(jobs), 0.9, 0.8)
        while True:
            yield Progress("Training")

    monkeypatch.setattr(training, "training_events", endless)
    monkeypatch.setattr(dialogs, "confirm", lambda _, text: questions.append(text) or "unfinished" in text)
    monkeypatch.setattr(dialogs, "file_to_save", lambda *_: tmp_path / "mine")
    ui.fill(widget, network="dmftn", begin_with="scratch", minutes="3", pictures=str(tmp_path))
    widget.panel.real.boxes[ui.session.acquisition].click()
    for count in 1, 2:
        widget.run_bar.run.click()
        ui.wait(lambda count=count: len(widget.training.steps) == count)
        widget.run_bar.cancel.click()
        assert widget.run_bar.run.text() == "Resume"
    job = jobs[0]
    assert (job.output.name, job.setup, job.minutes, job.pictures) == ("mine.safetensors", SETUP, 3, tmp_path)
    assert ([stack.name for stack in job.real_stacks], job.overwrite) == (["cells"], False)
    job.output.touch()
    widget.run_bar.run.click()
    assert "Replace it?" in questions[-1]
    assert not widget.run_bar.task.busy


def test_trained_weights_reach_reconstruct_in_one_click(ui, tmp_path):
    widget, path = ui.dock("Train"), tmp_path / "mine.safetensors"
    assert "no complete setup" in widget.run_bar.expectation.label.text()
    ui.fill(widget, train_for="any board", begin_with="scratch", steps="2", threads="1", output=str(path))
    press(ui, widget)
    assert read_card(path, "cdip").steps == 2
    ui.wait(lambda: not widget.losses.isHidden() and len(widget.losses.training.getData()[0]) == 2)
    widget.run_bar.use.click()
    assert list(ui.viewer.window.dock_widgets.values()) == [ui.widget, widget]
    assert (ui.field("method").value, ui.field("weights").value) == ("cdip-lo", path)

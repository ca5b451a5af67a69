"""What saves a user typing: suggestions, corrections, bars and the queue."""

import shutil
import threading

import numpy as np
import pytest
from fpm_helpers import result_of
from widget_helpers import SETUP

from napari_fpm import open_result, pipeline
from napari_fpm.core.errors import OVERWRITE
from napari_fpm.core.remedies import EditSetup, Key, Message, SetKeys, SetOption
from napari_fpm.model.events import Planned
from napari_fpm.progress import Progress
from napari_fpm.widgets.state.boards import suggested_grid
from napari_fpm.widgets.views import dialogs
from napari_fpm.widgets.wording import for_the_window


@pytest.mark.parametrize(
    ("frames", "typed", "board"),
    [
        (225, {}, (15, 15, None)),
        (293, {}, (19, 19, 19)),
        (63, {}, (7, 9, None)),
        (144, {"rows": 9}, (9, 16, None)),
        (225, {"rows": 11, "columns": 11}, (15, 15, None)),
        (225, {"rows": 9, "columns": 25}, None),
        (225, {"layout": "rings"}, None),
        (101, {"rows": "many"}, None),
    ],
)
def test_the_number_of_frames_suggests_a_grid(frames, typed, board):
    found = suggested_grid(frames, typed)
    assert (found and (found["rows"], found["columns"], found["disc_diameter_leds"])) == board


@pytest.mark.parametrize(
    ("remedy", "words"),
    [
        (SetOption("To go on", "calibrate", False), " To go on, untick Calibrate on the Method tab."),
        (SetKeys("If so", {"illumination.rotation_deg": 180}), " If so, set Rotation (°) to 180 on the Setup tab."),
        (EditSetup("Check the board", "illumination"), " Check the board on the Setup tab."),
        (OVERWRITE, ""),
    ],
)
def test_the_window_words_remedies_for_itself_and_leaves_names_alone(remedy, words):
    name = "my height_mm (--old).tif"
    assert for_the_window(Message(name, " lacks ", Key("pitch_mm"), ".", remedy)) == f"{name} lacks Pitch (mm).{words}"


def test_the_form_takes_a_suggested_grid_and_what_calibration_found(ready):
    ui, panel = ready, ready.widget.calibration
    ui.fill(rows="")
    assert "still lacks Rows (LEDs)" in ui.expectation
    ui.widget.setup.suggestion.click()
    assert ui.session.draft.shown == SETUP and ui.widget.setup.suggestion.isHidden()

    found = ui.run().calibration
    setup = found.setup.with_illumination(rotation_deg=3).with_microscope(defocus_um=7, objective_na=0.125)
    response = found.response.replace(gains=[1] * 24 + [0])
    ui.reconstruction.shown.add_calibration(0, found.replace(setup=setup, response=response))
    panel.magnify.click()
    assert ui.field("magnification").value == "3.2"
    panel.apply.click()
    assert ui.session.draft.shown == setup.with_frames(exclude=[24]) and not panel.apply.isEnabled()


def test_the_phase_and_its_bar_follow_from_the_preview_to_the_result(ready, monkeypatch):
    ui, result, finish = ready, result_of(1, np.eye(64, 80)), threading.Event()

    def run(job):
        yield from [Planned(result.layout, "epie", 1)] * 2
        while not finish.wait(0.02):
            yield Progress("Solving")
        yield result

    monkeypatch.setattr(pipeline, "run", run)
    ui.viewer.canvas.overlays.scale_bar.visible = False
    ui.widget.run_bar.run.click()
    ui.wait(ui.widget.views.buttons["phase"].isEnabled)
    ui.widget.views.buttons["phase"].click()
    assert [layer.name for layer in ui.viewer.layers if layer.visible] == ["cells", "cells phase (preview)"]
    finish.set()
    ui.wait(lambda: ui.reconstruction.shown.result)
    _, phase, _ = ui.viewer.layers
    assert ui.reconstruction.shown.view == "phase"
    assert phase.colorbar.visible and ui.viewer.canvas.overlays.scale_bar.visible
    ui.widget.views.buttons["intensity"].click()
    assert not phase.colorbar.visible


def test_the_plots_of_a_run_go_with_its_result(ready):
    ready.run()
    assert not ready.widget.method.progress.isHidden()
    for layer in ready.viewer.layers[1:]:
        ready.viewer.layers.remove(layer)
    assert ready.widget.method.progress.isHidden()


def test_a_queue_gives_each_acquisition_a_verdict_and_keeps_what_is_finished(ready, stack_file, monkeypatch):
    ui, folder, panel = ready, stack_file.parent, ready.widget.queue_panel
    (folder / "broken.mat").write_bytes(b"nonsense")
    (folder / "day 2").mkdir()
    shutil.copy(stack_file, folder / "day 2")
    monkeypatch.setattr(dialogs, "folder_to_open", lambda *_: folder)

    def verdicts():
        panel.folder.click()
        ui.widget.queue_bar.run.click()
        ui.wait(lambda: not ui.widget.queue.task.busy)
        items = map(panel.list.topLevelItem, range(panel.list.topLevelItemCount()))
        return {item.text(0): item.text(1) for item in items}

    first, saved = verdicts(), folder / "fpm-results" / "day 2.fpm.ome.tif"
    word = "distrusted" if open_result(saved).record.warnings else "trusted"
    assert first == {"broken.mat": "failed", "cells.tif": word, "day 2": word}
    panel.list.setCurrentItem(panel.list.topLevelItem(0))
    assert "broken.mat" in panel.reasons.label.text()
    written = saved.stat().st_mtime_ns
    assert verdicts() == first
    ui.fill(iterations="3")
    assert set(verdicts().values()) == {"failed"} and saved.stat().st_mtime_ns == written

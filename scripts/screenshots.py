"""Write the pictures in docs/images/, or the named ones.

xvfb-run -a -s "-screen 0 1440x900x24" python scripts/screenshots.py [NAME ...]
"""

import os
import sys
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

from napari_fpm import stack_from_array
from napari_fpm.model.measurement import RowFilter
from napari_fpm.model.setup import GridBoard, Microscope, Setup
from napari_fpm.simulation import camera, specimens
from napari_fpm.widgets.layers.stacks import acquisition_of, stack_layers
from napari_fpm.widgets.state.memory import FOLDER_VARIABLE
from napari_fpm.widgets.state.task import Task

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "images"
WINDOW_PX = 1280, 720
LARGEST_BYTES = 300_000
DARK_FIELD_FRAME = 62
COMPARED = "epie", "cdip-lo", "dmftn"


def settle(widget: Any) -> None:
    """Until its work is done and drawn."""
    while True:
        was_busy, loop = any(task.busy for task in widget.findChildren(Task)), QEventLoop()
        QTimer.singleShot(700, loop.quit)
        loop.exec()
        if not was_busy and not any(task.busy for task in widget.findChildren(Task)):
            return


def press_run(widget: Any, bar: Any) -> None:
    if not bar.run.isEnabled():
        sys.exit(bar.expectation.label.text())
    bar.task.failed.connect(lambda error: print(error, file=sys.stderr))
    bar.run.click()
    settle(widget)


def dock(viewer: napari.Viewer, name: str, sample: str | None = None) -> Any:
    if sample:
        viewer.open_sample("napari-fpm", sample)
    _, widget = viewer.window.add_plugin_dock_widget("napari-fpm", name)
    settle(widget)
    return widget


def sample(viewer: napari.Viewer) -> Any:
    return dock(viewer, "Reconstruct", "tissue")


def reconstruct(viewer: napari.Viewer) -> Any:
    widget = sample(viewer)
    press_run(widget, widget.run_bar)
    shown = widget.reconstruction.shown
    shown.reveal("bright field")
    settle(widget)
    for layer in widget.session.layers("true phase", "true intensity"):
        viewer.layers.remove(layer)
    for view in "phase", "intensity", "bright field", "frames":
        (layer,) = shown.layers(view)
        viewer.layers.move(viewer.layers.index(layer), 0)
        layer.visible = layer.name_overlay.visible = True
    viewer.layers.selection.clear()
    shown.reveal("phase")
    viewer.canvas.grid.enabled, viewer.canvas.grid.spacing = True, 6
    widget.session.show_frame(DARK_FIELD_FRAME)
    widget.tabs.setCurrentIndex(0)
    settle(widget)
    viewer.reset_view(margin=0.01)
    return widget


def verdict(viewer: napari.Viewer) -> Any:
    setup = Setup(
        microscope=Microscope(wavelength_um=0.525, objective_na=0.1, magnification=4, camera_pixel_um=6.5),
        illumination=GridBoard(rows=5, columns=5, pitch_mm=4, height_mm=65),
    )
    frames = np.array(camera.simulate(setup, specimens.tissue, (240, 400), seed=2).frames)
    full = frames.max()
    frames = np.minimum(frames * np.interp(np.arange(400), (60, 220), (2, 1)), full).astype(frames.dtype)
    widget = dock(viewer, "Reconstruct")
    widget.session.add(stack_layers(acquisition_of([stack_from_array(frames, setup, name="overexposed")])))
    settle(widget)
    widget.reconstruction.settings.set("calibrate", False)
    press_run(widget, widget.run_bar)
    if not widget.reconstruction.shown.layers("verdict"):
        sys.exit("No tile was doubted.")
    widget.tabs.setCurrentIndex(3)
    widget.fit.overlays["glass"].click()
    viewer.reset_view()
    return widget


def thick(viewer: napari.Viewer) -> Any:
    widget = dock(viewer, "Reconstruct", "thick")
    press_run(widget, widget.run_bar)
    if not widget.depths.isVisible():
        sys.exit("The specimen was taken as thin.")
    widget.depths.tint.click()
    return widget


def measure(viewer: napari.Viewer) -> Any:
    first = dock(viewer, "Reconstruct", "cells")
    press_run(first, first.run_bar)
    widget = dock(viewer, "Measure")
    press_run(widget, widget.run_bar)
    if not widget.measuring.cells:
        sys.exit(widget.run_bar.outcome.label.text())
    for layer in widget.session.layers("true phase", "true intensity"):
        viewer.layers.remove(layer)
    widget.measuring.choose_rows(RowFilter(ranges={"area_um2": (None, 280)}, without=["touches_edge"]))
    widget.session.layers("frames")[0].visible = False
    viewer.reset_view(margin=0.01)
    widget.cells.table.selectRow(5)
    return widget


def compare(viewer: napari.Viewer) -> Any:
    widget = dock(viewer, "Compare", "tissue")
    for name, box in widget.choose.methods.items():
        if box.isChecked() != (name in COMPARED):
            box.click()
    press_run(widget, widget.run_bar)
    if not widget.comparing.lineup or widget.comparing.lineup.failures:
        sys.exit(widget.run_bar.outcome.label.text() or "The comparison failed.")
    return widget


def simulate(viewer: napari.Viewer) -> Any:
    widget = dock(viewer, "Simulate")
    widget.microscope.presets.activated.emit(widget.microscope.presets.findText("cDIP-LO paper, 37 LEDs on rings"))
    press_run(widget, widget.run_bar)
    return widget


def train(viewer: napari.Viewer) -> Any:
    widget = dock(viewer, "Train", "sparse")
    widget.training.choices.set("minutes", 1)
    widget.training.choices.set("output", "my-cdip.safetensors")
    press_run(widget, widget.run_bar)
    if not widget.run_bar.use.isEnabled():
        sys.exit("Training failed.")
    return widget


def save(viewer: napari.Viewer, path: Path) -> None:
    viewer.status = viewer.help = ""
    picture = Image.fromarray(viewer.window.screenshot(flash=False)).convert("RGB")
    for colours in 256, 128, 64:
        picture.quantize(colours, Image.Quantize.MAXCOVERAGE, kmeans=20).save(path, optimize=True)
        if path.stat().st_size < LARGEST_BYTES:
            return
    sys.exit(f"{path.name} is over {LARGEST_BYTES} bytes.")


def take(scene: Callable[[napari.Viewer], Any]) -> None:
    # Neither reads nor changes the user's remembered setup.
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ[FOLDER_VARIABLE] = scratch
        viewer = napari.Viewer()
        viewer.window.resize(*WINDOW_PX)
        viewer.canvas.overlays.scale_bar.visible = True
        settle(scene(viewer))
        save(viewer, FOLDER / f"{scene.__name__}.png")
        viewer.close()


SCENES = {scene.__name__: scene for scene in (sample, reconstruct, verdict, thick, measure, compare, simulate, train)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SCENES):
        sys.exit(f"There is no picture {min(unknown)}. Choose from {', '.join(SCENES)}.")
    for name in sys.argv[1:] or SCENES:
        take(SCENES[name])

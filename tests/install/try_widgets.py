"""Use the installed plugin as a first-time user would. Run in the environment that newest.py makes."""

import os
import pkgutil
import subprocess
import sys
import time
from importlib.util import find_spec
from tempfile import TemporaryDirectory

import napari
from qtpy.QtWidgets import QApplication

import napari_fpm

assert napari_fpm.__file__.startswith(sys.prefix), "This is the checkout, and not the wheel."
assert not find_spec("ruff"), "The development tools are in reach, so a missing requirement could be too."

# Some are only imported on a click. In a process of its own, since torch must not be loaded ahead of the viewer.
modules = [one.name for one in pkgutil.walk_packages(napari_fpm.__path__, "napari_fpm.") if "__main__" not in one.name]
subprocess.run([sys.executable, "-I", "-c", f"import {', '.join(modules)}"], check=True)

with TemporaryDirectory() as config:
    os.environ["NAPARI_FPM_CONFIG"] = config
    viewer = napari.Viewer(show=False)
    viewer.open_sample("napari-fpm", "bars")
    for name in "Measure", "Compare", "Simulate", "Train", "Reconstruct":
        _, widget = viewer.window.add_plugin_dock_widget("napari-fpm", name)
    widget.reconstruction.settings.use("epie", {"iterations": 1})
    widget.reconstruction.settings.set("calibrate", False)
    widget.run_bar.run.click()
    deadline = time.monotonic() + 300
    while widget.reconstruction.task.busy and time.monotonic() < deadline:
        QApplication.processEvents()
        time.sleep(0.02)
    assert widget.reconstruction.shown.result, widget.run_bar.outcome.label.text() or "The run did not end."
    viewer.close()
print("A plain install gives five working widgets.")

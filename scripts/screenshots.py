"""Write the pictures in docs/images/: xvfb-run -a -s "-screen 0 1440x900x24" python scripts/screenshots.py"""

from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

from napari_fpm.widgets.demo import start_demo

FOLDER = Path(__file__).parents[1] / "docs" / "images"
DARK_FIELD_FRAME = 62


def wait_while(busy: Callable[[], bool] = lambda: False) -> None:
    while True:
        loop = QEventLoop()
        QTimer.singleShot(700, loop.quit)
        loop.exec()
        if not busy():
            return


def save(pixels: np.ndarray, name: str) -> None:
    FOLDER.mkdir(exist_ok=True)
    picture = Image.fromarray(pixels).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=20).save(FOLDER / name, optimize=True)


viewer = napari.Viewer()
viewer.window.resize(1440, 900)
widget = start_demo(viewer)
shown = widget.reconstruction.shown
wait_while(lambda: widget.reconstruction.task.busy)
shown.reveal("bright field")
wait_while(lambda: shown.summing.busy)

for layer in widget.session.layers("truth"):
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
wait_while()
viewer.reset_view(margin=0.01)
wait_while()
viewer.status = viewer.help = ""
save(viewer.window.screenshot(flash=False), "reconstruct.png")
viewer.close()

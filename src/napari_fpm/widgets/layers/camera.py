"""Pointing the camera."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer


def zoom_to(viewer: ViewerModel, layer: Layer) -> None:
    """Make it fill the canvas, or a cell of the grid. napari's own reset would take in hidden layers too."""
    low, high = layer.extent.world[:, -2:]
    viewer.scene.camera.center = tuple((low + high) / 2)
    viewer.scene.camera.zoom = float(np.min(viewer.canvas.viewbox_size(viewer.layers) / (high - low)))

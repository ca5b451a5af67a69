"""`napari-fpm demo`: the tissue sample, reconstructed in a window."""

import napari
from qtpy.QtWidgets import QApplication

from napari_fpm.widgets.reconstruct import ReconstructWidget


def start_demo(viewer: napari.Viewer) -> ReconstructWidget:
    widget = ReconstructWidget.bring_up(viewer)
    QApplication.processEvents()  # so that the sample is fitted to the canvas that the dock leaves
    viewer.open_sample("napari-fpm", "tissue")
    widget.source.opener.pick_newest()
    widget.reconstruction.run()
    return widget


def show_demo() -> None:
    viewer = napari.Viewer(title="napari-fpm")
    start_demo(viewer)
    napari.run()

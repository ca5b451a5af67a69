"""`napari-fpm demo`: the tissue sample, reconstructed in a window."""

import napari

from napari_fpm.widgets.reconstruct import ReconstructWidget


def start_demo(viewer: napari.Viewer) -> ReconstructWidget:
    viewer.open_sample("napari-fpm", "tissue")
    viewer.canvas.overlays.scale_bar.visible = True
    widget = ReconstructWidget.bring_up(viewer)
    widget.reconstruction.run()
    return widget


def show_demo() -> None:
    viewer = napari.Viewer(title="napari-fpm")
    start_demo(viewer)
    napari.run()

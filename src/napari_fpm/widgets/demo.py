"""`napari-fpm demo`: the tissue sample, reconstructed in a window."""

import napari

from napari_fpm.widgets.reconstruct import ReconstructWidget


def start_demo(viewer: napari.Viewer) -> ReconstructWidget:
    viewer.open_sample("napari-fpm", "tissue")
    viewer.canvas.overlays.scale_bar.visible = True
    _, widget = viewer.window.add_plugin_dock_widget("napari-fpm", "Reconstruct")
    assert isinstance(widget, ReconstructWidget)
    widget.reconstruction.run()
    return widget


def show_demo() -> None:
    viewer = napari.Viewer(title="napari-fpm")
    start_demo(viewer)
    napari.run()

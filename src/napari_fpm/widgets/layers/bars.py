"""The colour bar of whichever phase or depth map is in sight."""

from napari.components import ViewerModel
from napari.layers import Image

from napari_fpm.widgets.layers.acquisition import KIND, PREVIEW_OF
from napari_fpm.widgets.layers.overlays import DEPTH_MAP

IN_SIGHT = "fpm_in_sight"


def view_of(layer: Image) -> str | None:
    return layer.metadata.get(PREVIEW_OF, layer.metadata.get(KIND))


def follow_phase(viewer: ViewerModel) -> None:
    """napari would show the bar of a covered layer too. The user's own choice lasts until the view changes."""
    visible = [layer for layer in viewer.layers if isinstance(layer, Image) and layer.visible]
    in_sight = visible if viewer.canvas.grid.enabled else visible[-1:]
    for layer in visible:
        if view_of(layer) in ("phase", DEPTH_MAP) and layer.metadata.get(IN_SIGHT, False) != (layer in in_sight):
            layer.colorbar.size, layer.colorbar.font_size = (12, 110), 9
            layer.metadata[IN_SIGHT] = layer.colorbar.visible = layer in in_sight

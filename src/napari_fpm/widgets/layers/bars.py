"""The colour bar of whichever map of phase, depth or uncertainty is in sight."""

from weakref import WeakSet

from napari.components import ViewerModel
from napari.layers import Image

from napari_fpm.widgets.layers.roles import role_of

WITH_BAR = "phase", "depth", "uncertainty"


class ColourBars:
    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._in_sight: WeakSet[Image] = WeakSet()

    def follow(self) -> None:
        """napari would show the bar of a covered layer too. The user's own choice lasts until the view changes."""
        visible = [layer for layer in self._viewer.layers if isinstance(layer, Image) and layer.visible]
        in_sight = visible if self._viewer.canvas.grid.enabled else visible[-1:]
        for layer in visible:
            if role_of(layer).view in WITH_BAR and (layer in self._in_sight) != (layer in in_sight):
                self._in_sight ^= {layer}
                layer.colorbar.size, layer.colorbar.font_size = (12, 110), 9
                layer.colorbar.visible = layer in in_sight

"""The region to reconstruct, as a rectangle drawn in the viewer."""

import numpy as np
from napari.layers import Shapes

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.placement import Placement
from napari_fpm.widgets.layers.roles import Role


def rectangle_layer(acquisition: Acquisition, placement: Placement, region: Region | None = None) -> Shapes:
    """In camera pixels, and with the frames' units: one layer without them would turn units off for all."""
    layer = Shapes(
        ndim=2,
        name=f"{acquisition.name} region",
        face_color="transparent",
        edge_color="gold",
        edge_width=max(acquisition.frame_shape) / 250,
        **Role("region", acquisition).keywords(),
        **placement.keywords(),
    )
    if region:
        corner = np.array(region[:2]) - 0.5
        layer.add_rectangles([np.array([corner, corner + region.shape])])
    return layer


def drawn_region(layer: Shapes | None, placement: Placement, frame_shape: tuple[int, int]) -> Region:
    """The camera pixels whose centres lie within the bounds of the shape drawn last."""
    if layer is None or not layer.data:
        raise FpmError("Draw a rectangle over the frames, or choose the whole field.")
    corners = np.array([placement.camera_pixel(layer.data_to_world(corner)) for corner in layer.data[-1]])
    first, last = np.ceil(corners.min(0)).astype(int), np.floor(corners.max(0)).astype(int)
    region = Region(*first.tolist(), *(last - first + 1).tolist()).intersection(Region(0, 0, *frame_shape))
    if region is None:
        raise FpmError("The rectangle lies outside the frames. Draw it over them.")
    return region

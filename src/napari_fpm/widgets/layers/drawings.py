"""Layers on which the user corrects a result: its glass, and a line of known length."""

import numpy as np
from napari.layers import Image, Labels, Shapes

from napari_fpm.widgets.layers.placement import over, placing_of
from napari_fpm.widgets.layers.roles import Role, role_of

GLASS_COLOUR = "#ff30c0"  # unlike any of the phase's
BRUSH_SHARE = 1 / 25  # of the field


def glass_layer(mask: np.ndarray, block_px: float, picture: Image) -> Labels:
    look = {"colormap": {None: "transparent", 1: GLASS_COLOUR}, "opacity": 0.4}
    look |= Role("drawn glass", role_of(picture).owner).keywords()
    layer = Labels(mask.astype(np.uint8), name="drawn glass", **look, **over(placing_of(picture), 2, block_px))
    layer.brush_size = max(1, round(BRUSH_SHARE * max(mask.shape)))
    return layer


def ruler_layer(picture: Image) -> Shapes:
    look = {"edge_color": "gold", "edge_width": max(picture.level_shapes[0][-2:]) / 400}
    look |= Role("ruler", role_of(picture).owner).keywords()
    return Shapes(ndim=2, name="known length", **look, **over(placing_of(picture), 2))

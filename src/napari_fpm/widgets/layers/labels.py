"""Labels and lines over a result's picture, and any Labels layer as seen from the result's pixels."""

from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from napari.layers import Image, Labels, Layer, Shapes
from napari.utils.colormaps import CyclicLabelColormap
from scipy import ndimage

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.pyramids import CHUNK
from napari_fpm.measuring.labels import LabelReader, label_reader
from napari_fpm.model.result import Layout, Plane, Result
from napari_fpm.widgets.layers.placement import padded
from napari_fpm.widgets.layers.results import sliders_of
from napari_fpm.widgets.layers.roles import Role, role_of

GLASS_COLOUR = "#ff30c0"  # unlike any of the phase's
OUTLINES = "#ff3030", "#ff8c00", "#ff30c0", "#00b4ff", "#00d050"  # some of napari's own vanish on glass or on phase
BRUSH_SHARE = 1 / 25  # of the field


def could_be_cells(layer: Layer) -> bool:
    return isinstance(layer, Labels) and role_of(layer).kind is None


def result_in(picture: Image) -> Result:
    result = role_of(picture).result
    assert result
    return result


def cells_layer(labels: Any, picture: Image, name: str) -> Labels:
    """`labels` are (y, x), or have the result's time and depth too. A mosaic's are shown as a pyramid."""
    result = result_in(picture)
    is_mosaic, sliders = len(result.levels) > 1, sliders_of(result.layout)
    labels = _lazy(labels) if is_mosaic else np.array(labels)
    labels = labels.squeeze().astype(labels.dtype.newbyteorder("=") if labels.dtype.kind in "iu" else np.int32)
    labels = padded(labels, sliders) if labels.ndim > 2 else labels
    levels = [labels[..., :: 2**number, :: 2**number] for number in range(len(result.levels))]
    outlines = CyclicLabelColormap(colors=["transparent", *OUTLINES])
    layer = Labels(
        levels if is_mosaic else labels, name=name, opacity=1, colormap=outlines, **_over(picture, labels.ndim)
    )
    layer.contour = 1
    return layer


def _lazy(array: Any) -> da.Array:
    """dask's own `from_array` would copy a mapped file into memory."""

    def read(block_info: Any = None) -> np.ndarray:
        return np.asarray(array[tuple(slice(*span) for span in block_info[None]["array-location"])])

    chunks, meta = normalize_chunks(CHUNK, array.shape), np.empty((0,) * array.ndim, array.dtype)
    chunks = *((1,) * size for size in array.shape[:-2]), *chunks[-2:]
    return da.map_blocks(read, chunks=chunks, meta=meta, name=f"labels-{uuid4().hex}")


def glass_layer(mask: np.ndarray, block_px: float, picture: Image) -> Labels:
    look = {"colormap": {None: "transparent", 1: GLASS_COLOUR}, "opacity": 0.4}
    look |= Role("drawn glass", role_of(picture).owner).keywords()
    layer = Labels(mask.astype(np.uint8), name="drawn glass", **look, **_over(picture, 2, block_px))
    layer.brush_size = max(1, round(BRUSH_SHARE * max(mask.shape)))
    return layer


def ruler_layer(picture: Image) -> Shapes:
    width = max(result_in(picture).levels[0].shape[-2:]) / 400
    look = {"edge_color": "gold", "edge_width": width} | Role("ruler", role_of(picture).owner).keywords()
    return Shapes(ndim=2, name="known length", **look, **_over(picture, 2))


def _over(picture: Image, ndim: int, block_px: float = 1) -> dict[str, Any]:
    """The picture's place along its last axes, for pixels that each cover `block_px` of its own."""
    scale, stretch = picture.scale[-ndim:], np.r_[np.ones(ndim - 2), block_px, block_px]
    return {
        "scale": scale * stretch,
        "translate": picture.translate[-ndim:] + scale * (stretch - 1) / 2,
        "affine": picture.affine.affine_matrix[-ndim - 1 :, -ndim - 1 :],
        "units": picture.units[-ndim:],
        "axis_labels": picture.axis_labels[-ndim:],
    }


def reader_of(layer: Labels, picture: Image, point: tuple[float, ...]) -> LabelReader:
    """Pixel for pixel if the shapes agree, since many plugins drop the scale. Otherwise as it lies in the viewer."""
    layout, data = result_in(picture).layout, layer.data[0] if layer.multiscale else layer.data
    try:
        return label_reader(data, layout)
    except FpmError:
        if np.all(layer.scale[-2:] == 1) and not np.all(picture.scale[-2:] == 1):  # it was never placed
            raise
    ends = [picture.data_to_world((0,) * (picture.ndim - 2) + corner)[-2:] for corner in ((0, 0), (1, 0), (0, 1))]
    origin, *steps = (np.array(layer.world_to_data((0,) * (layer.ndim - 2) + tuple(end))[-2:]) for end in ends)
    matrix = np.transpose(steps - origin)
    leading = {plane: _steps_at(layer, data.shape, layout, plane, point) for plane in layout.planes}

    def read(plane: Plane, block: Region) -> np.ndarray:
        corners = (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * block.shape + block[:2]) @ matrix.T + origin
        low = np.clip(corners.min(0).astype(int) - 1, 0, np.array(data.shape[-2:]) - 1)
        high = np.maximum(corners.max(0).astype(int) + 2, low + 1)
        part = np.asarray(data[*leading[plane], low[0] : high[0], low[1] : high[1]])
        return ndimage.affine_transform(part, matrix, corners[0] - low, block.shape, order=0, mode="grid-constant")

    return read


def _steps_at(
    layer: Labels, shape: tuple[int, ...], layout: Layout, plane: Plane, point: tuple[float, ...]
) -> list[int]:
    """Along the layer's leading axes: at the plane's time and depth, and at the LED on show."""
    depth_um = layout.defocus_um[plane.depth] if layout.defocus_um[1:] else 0
    world = (*[0] * layer.ndim, plane.time, depth_um, *(0, *point)[-3:])[-layer.ndim :]
    place = zip(layer.world_to_data(world)[:-2], shape, strict=False)
    return [int(np.clip(round(at), 0, size - 1)) for at, size in place]

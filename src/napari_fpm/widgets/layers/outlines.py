"""A result's cells as a layer of outlines, and any Labels layer as seen from the result's pixels."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import prod
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap
from scipy import ndimage

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.pyramids import CHUNK
from napari_fpm.measuring.labels import label_axes, leading_axes
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.result import Layout, Plane, Result
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.placement import LayerData, over, padded
from napari_fpm.widgets.layers.results import sliders_of
from napari_fpm.widgets.layers.roles import Role, role_of

OUTLINES = "#ff8c00", "#00b4ff", "#00d050", "#ff5050", "#c080ff"  # some of napari's own vanish on glass or on phase
MOST_PAINTABLE_PX = 2**23  # napari cannot paint on a pyramid, and without one it traces all outlines at each stroke


def could_be_cells(layer: Layer) -> bool:
    return isinstance(layer, Labels) and role_of(layer).kind in (None, "cells")


def _is_mosaic(result: Result) -> bool:
    return len(result.levels) > 1 and prod(result.levels[0].shape) // len(result.layout.channels) > MOST_PAINTABLE_PX


def paintable(analysis: Analysis, result: Result) -> Analysis:
    """With labels of its own in memory, which a layer can share. A mosaic's stay as they are."""
    if _is_mosaic(result):
        return analysis
    labels = np.array(analysis.labels[(slice(None),) * len(analysis.labels.shape)])
    return replace(analysis, labels=labels.astype(_label_type(labels.dtype), copy=False))


def outline_layer(opened: OpenResult, placing: Mapping[str, Any], name: str = "") -> LayerData:
    """Of the result's analysis. `placing` is that of one of its pictures."""
    levels = label_levels(opened.result)
    keywords = {
        "name": name or f"{opened.name} outlines",
        "multiscale": len(levels) > 1,
        "colormap": CyclicLabelColormap(colors=["transparent", *OUTLINES]),
        "opacity": 1,
        "contour": 1,
    }
    keywords |= Role("cells", opened).keywords() | over(placing, levels[0].ndim)
    return levels if len(levels) > 1 else levels[0], keywords, "labels"


def label_levels(result: Result) -> list[Any]:
    """Its analysis's labels, with an axis for each slider that they answer to. A mosaic's are a lazy pyramid."""
    assert result.analysis
    labels = result.analysis.labels
    if _is_mosaic(result) or not isinstance(labels, np.ndarray):
        labels = _lazily(labels.shape, labels.dtype, labels.__getitem__).astype(_label_type(labels.dtype))
    sliders = dict(list(sliders_of(result.layout).items())[: len(label_axes(labels, result.layout))])
    labels = padded(labels.squeeze(), sliders)
    if not _is_mosaic(result):
        return [labels]
    return [labels[..., :: 2**number, :: 2**number] for number in range(len(result.levels))]


def _label_type(dtype: Any) -> np.dtype:
    """napari takes only native integers. The brush needs room for more labels than a byte has."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu" and dtype.itemsize >= 4:
        return dtype.newbyteorder("=")
    return np.dtype(np.uint64 if dtype.itemsize > 4 else np.uint32)


def _lazily(shape: tuple[int, ...], dtype: Any, read: Callable[[tuple[slice, ...]], Any]) -> da.Array:
    """A plane's chunk at a time. dask's own `from_array` would copy a mapped file into memory."""

    def chunk(block_info: Any = None) -> np.ndarray:
        return np.asarray(read(tuple(slice(*span) for span in block_info[None]["array-location"])))

    chunks = *((1,) * size for size in shape[:-2]), *normalize_chunks(CHUNK, shape[-2:])
    return da.map_blocks(chunk, chunks=chunks, meta=np.empty((0,) * len(shape), dtype), name=f"labels-{uuid4().hex}")


def on_result_pixels(layer: Labels, picture: Image, layout: Layout, point: tuple[float, ...]) -> Any:
    """Its own data if the shapes agree, since many plugins drop the scale. Otherwise as it lies in the viewer."""
    data = layer.data[0] if layer.multiscale else layer.data
    try:
        label_axes(data, layout)
        return data
    except FpmError:
        if np.all(layer.scale[-2:] == 1) and not np.all(picture.scale[-2:] == 1):  # it was never placed
            raise
    ends = [picture.data_to_world((0,) * (picture.ndim - 2) + corner)[-2:] for corner in ((0, 0), (1, 0), (0, 1))]
    origin, *steps = (np.array(layer.world_to_data((0,) * (layer.ndim - 2) + tuple(end))[-2:]) for end in ends)
    matrix, axes = np.transpose(steps - origin), leading_axes(layout) if layer.ndim > 2 else {}
    leading = {plane: _steps_at(layer, data.shape, layout, plane, point) for plane in layout.planes}

    def read(key: tuple[slice, ...]) -> np.ndarray:
        *outer, rows, columns = key
        at = {axis: part.start for axis, part in zip(axes, outer, strict=True)}
        block = Region(rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start)
        corners = (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * block.shape + block[:2]) @ matrix.T + origin
        low = np.clip(corners.min(0).astype(int) - 1, 0, np.array(data.shape[-2:]) - 1)
        high = np.maximum(corners.max(0).astype(int) + 2, low + 1)
        part = np.asarray(data[*leading[Plane(at.get("t", 0), 0, at.get("z", 0))], low[0] : high[0], low[1] : high[1]])
        seen = ndimage.affine_transform(part, matrix, corners[0] - low, block.shape, order=0, mode="grid-constant")
        return seen[(None,) * len(outer)]

    return _lazily((*axes.values(), *layout.region.scaled(layout.upsampling).shape), data.dtype, read)


def _steps_at(
    layer: Labels, shape: tuple[int, ...], layout: Layout, plane: Plane, point: tuple[float, ...]
) -> list[int]:
    """Along the layer's leading axes: at the plane's time and depth, and at the LED on show."""
    depth_um = layout.defocus_um[plane.depth] if layout.defocus_um[1:] else 0
    world = (*[0] * layer.ndim, plane.time, depth_um, *(0, *point)[-3:])[-layer.ndim :]
    place = zip(layer.world_to_data(world)[:-2], shape, strict=False)
    return [int(np.clip(round(at), 0, size - 1)) for at, size in place]

"""What a result's record says about places in it, as layers over its pictures: verdict, glass, depth, uncertainty."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from textwrap import fill
from typing import Any

import dask.array as da
import numpy as np

from napari_fpm.core.region import Region
from napari_fpm.model.result import Layout, Plane, Record, Result
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.placement import PLACING, LayerData, over
from napari_fpm.widgets.layers.roles import Overlay, Role

OVERLAYS: tuple[Overlay, ...] = "verdict", "glass", "depth", "uncertainty"
VERDICT, GLASS, DEPTH_MAP, UNCERTAINTY = OVERLAYS
TRUSTED, DOUBTED = "#30c060", ("#b00000", "#a05000", "#900090", "#1030b0")  # the latter by reason
UNJUDGED = "#a0a0a0"
GLASS_COLOUR = "#00c8ff"
DEPTH_TINTS = {"name": "depth", "colors": ["#78b4ff", "#9ceb9c", "#ff9680"]}  # light, so that the picture shows through
LABEL_CHARACTERS = 26


def has_overlay(record: Record, kind: Overlay) -> bool:
    return record.format_version > 1 if kind == VERDICT else any(getattr(entry, kind) for entry in record.planes)


def is_doubted(record: Record) -> bool:
    return any(tile.doubt for entry in record.planes for tile in entry.residual.by_tile)


def overlay_layers(kind: Overlay, opened: OpenResult, picture: Mapping[str, Any]) -> list[LayerData]:
    """`picture` holds the keywords of one of the result's layers, whose place and sliders these take."""
    record = opened.result.record
    layout, sliders = record.layout, len(picture["scale"]) - 2

    def keywords(label: str, colour: int = 0) -> dict[str, Any]:
        name = f"{opened.name} {label.strip()} ({record.method})"
        return {key: picture[key] for key in PLACING} | {"name": name} | Role(kind, opened, colour).keywords()

    if kind == VERDICT:
        return [_verdict(record, sliders, keywords(kind))]
    if kind == DEPTH_MAP:
        return [_depth(opened.result, sliders, keywords("depth in µm"))]
    layer, label = (_glass, kind) if kind == GLASS else (_uncertainty, "phase uncertainty in rad")
    return [
        layer(record, number, sliders, keywords(f"{label} {colour}", number))
        for number, colour in enumerate(layout.colours or [""])
    ]


def _depth(result: Result, sliders: int, keywords: dict[str, Any]) -> LayerData:
    """Of the first colour. It tints the intensity under it, in every slice."""
    layout, depth_um = result.layout, result.depth_um
    depth_um = depth_um[..., 0, :, :] if layout.colours else depth_um
    steps = (layout.times, len(layout.defocus_um) or 1, 1)[3 - sliders :]
    depth_um = da.asarray(depth_um[:, None, None] if layout.times > 1 else depth_um)
    low, high = next(entry.depth.range_um for entry in result.record.planes if entry.depth)
    look = {"colormap": DEPTH_TINTS, "blending": "multiplicative", "contrast_limits": (low, high + 1e-3), "rgb": False}
    look["interpolation2d"] = "linear"
    return da.broadcast_to(depth_um, (*steps, *depth_um.shape[-2:])), keywords | look, "image"


def _steps(plane: Plane, sliders: int) -> tuple[int, ...]:
    """Along the last of time, depth and LED."""
    return (plane.time, plane.depth, 0)[3 - sliders :]


def _verdict(record: Record, sliders: int, keywords: dict[str, Any]) -> LayerData:
    """A rectangle for each tile. Colours share it, as they share the intensity's layer."""
    layout = record.layout
    doubts: dict[tuple[int, ...], dict[Region, dict[str, list[str]]]] = defaultdict(dict)
    unjudged = set()
    for entry in record.planes:
        for tile in entry.residual.by_tile:
            if tile.unexplained == (None, None):
                unjudged.add((_steps(entry.plane, sliders), tile.region))
            found = doubts[_steps(entry.plane, sliders)].setdefault(tile.region, defaultdict(list))
            if tile.doubt:
                found[tile.doubt] += layout.colours[entry.plane.colour :][:1]
    rectangles, reasons, labels, outlines = [], [], [], []
    for steps, by_tile in doubts.items():
        cores, texts = _cores(by_tile, layout), [_reason(found) for found in by_tile.values()]
        rectangles += [np.c_[np.tile(steps, (4, 1)), corners] for corners in cores]
        reasons += texts
        outlines += [UNJUDGED if (steps, region) in unjudged else TRUSTED for region in by_tile]
        labels += _labels(texts, cores.mean(1))
    colours = {reason: DOUBTED[n % len(DOUBTED)] for n, reason in enumerate(dict.fromkeys(filter(None, reasons)))}
    look = {
        "shape_type": "rectangle",
        "features": {"doubt": reasons, "label": labels},
        "text": {"string": "{label}", "color": "white", "size": 10},
        "face_color": [f"{colours[reason]}90" if reason else "#00000000" for reason in reasons],
        "edge_color": [colours.get(reason, outline) for reason, outline in zip(reasons, outlines, strict=True)],
        "edge_width": max(layout.region.shape) * layout.upsampling / 300,
        "opacity": 1,
    }
    return rectangles, keywords | look, "shapes"


def _reason(found: Mapping[str, list[str]]) -> str:
    return "; ".join(f"in {' and '.join(colours)}, " * bool(colours) + doubt for doubt, colours in found.items())


def _cores(tiles: Iterable[Region], layout: Layout) -> np.ndarray:
    """(tile, corner, yx) in the result's pixels. Tiles meet in the middle of their overlap, where they are blended."""
    placed = [tile.within(layout.region).scaled(layout.upsampling) for tile in tiles]
    sides = []
    for axis in 0, 1:
        spans = sorted({(tile[axis], tile[axis] + tile.shape[axis]) for tile in placed})
        cuts = [spans[0][0], *((end + start) / 2 for (_, end), (start, _) in pairwise(spans)), spans[-1][1]]
        edges = {start: pair for (start, _), pair in zip(spans, pairwise(cuts), strict=True)}
        sides.append(np.array([edges[tile[axis]] for tile in placed]))
    return np.stack([sides[0][:, [0, 0, 1, 1]], sides[1][:, [0, 1, 1, 0]]], -1) - 0.5


def _labels(reasons: list[str], centres: np.ndarray) -> list[str]:
    """Each reason once, amid its tiles: text keeps its size on the screen, and would bury a mosaic."""
    labels = [""] * len(reasons)
    for reason in filter(None, set(reasons)):
        tiles = np.flatnonzero(np.array(reasons) == reason)
        middle = tiles[np.linalg.norm(centres[tiles] - centres[tiles].mean(0), axis=1).argmin()]
        labels[middle] = fill(f"Distrust: {reason}", LABEL_CHARACTERS)
    return labels


def _glass(record: Record, colour: int, sliders: int, keywords: dict[str, Any]) -> LayerData:
    found = {entry.plane: entry.glass for entry in record.planes if entry.glass and entry.plane.colour == colour}
    masks, block_px = _by_blocks(record, found, lambda glass: glass.mask, np.uint8, sliders)
    look = {"colormap": {None: "transparent", 1: GLASS_COLOUR}, "opacity": 0.4} | over(keywords, sliders + 2, block_px)
    return masks, keywords | look, "labels"


def _uncertainty(record: Record, colour: int, sliders: int, keywords: dict[str, Any]) -> LayerData:
    """Slices show that of their sum, which the first one holds."""
    known = {one.plane: one.uncertainty for one in record.planes if one.uncertainty and one.plane.colour == colour}
    if record.holds_slices:
        known = {plane: known[first] for plane in record.layout.planes if (first := plane._replace(depth=0)) in known}
    maps, block_px = _by_blocks(record, known, lambda errors: errors.sd_rad, np.float32, sliders)
    highest = max((2 * errors.typical_rad for errors in known.values()), default=0)
    look = {"colormap": "magma", "contrast_limits": (0, max(highest, 0.1)), "interpolation2d": "linear", "rgb": False}
    return maps, keywords | look | {"opacity": 0.8} | over(keywords, sliders + 2, block_px), "image"


def _by_blocks(
    record: Record, by_plane: Mapping[Plane, Any], unpack: Callable, dtype: type, sliders: int
) -> tuple[da.Array, float]:
    """Each plane's map, unpacked when it is looked at, on the blocks of the first; and their side."""
    layout, found = record.layout, {_steps(plane, sliders): packed for plane, packed in by_plane.items()}
    size = layout.region.scaled(layout.upsampling).shape
    block_px, shape = next(((packed.block_px, packed.shape) for packed in found.values()), (max(size), (1, 1)))

    def plane(block_id: tuple[int, ...] = ()) -> np.ndarray:
        seen: np.ndarray = np.zeros(shape, dtype)
        if packed := found.get(block_id[:-2]):
            centres = ((np.arange(side) + 0.5) * block_px / packed.block_px for side in shape)
            rows, columns = (at.astype(int).clip(0, side - 1) for at, side in zip(centres, packed.shape, strict=True))
            seen[:] = unpack(packed)[rows][:, columns]
        return seen[(None,) * sliders]

    counts = (layout.times, len(layout.defocus_um) or 1, 1)[3 - sliders :]
    chunks = *((1,) * count for count in counts), *((side,) for side in shape)
    return da.map_blocks(plane, chunks=chunks, meta=np.empty((0,) * len(chunks), dtype)), block_px

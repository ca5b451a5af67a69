"""Each tile's phase is free by an offset, and nearly free by a tilt. Solve them all together over the overlaps."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.engine import Engine
from napari_fpm.mosaic.plan import TilePlan
from napari_fpm.region import Region
from napari_fpm.tune import P

# How far a tile's own tilt is believed, against an overlap. Without it, small errors add up into a warped field.
TILT_TRUST = 0.02


def phase_planes(plan: TilePlan, checkpoints: Checkpoints, engine: Engine) -> dict[Region, np.ndarray]:
    """For each tile, the offset, y tilt and x tilt to add; see `plane_terms`."""
    tiles, pairs = plan.tiles, plan.neighbours()
    if not pairs:
        return {tiles[0]: np.zeros(3)}
    first_unknown = {tile: 3 * n for n, tile in enumerate(tiles)}
    places = np.array([[first_unknown[tile] + k for tile in pair for k in range(3)] for pair in pairs])
    normals, targets = map(np.array, zip(*engine.map(partial(_overlap, plan, checkpoints), pairs), strict=True))
    rows, columns = np.broadcast_arrays(places[:, :, None], places[:, None, :])
    typical = max(float(normals[:, 0, 0].mean()), 1e-12)
    trust = P('tt',TILT_TRUST)
    normal = sparse.coo_array((normals.ravel(), (rows.ravel(), columns.ravel())))
    normal = normal + sparse.diags_array(typical * np.tile([1e-7, trust, trust], len(tiles)))
    planes = spsolve(normal.tocsc(), np.bincount(places.ravel(), targets.ravel())).reshape(-1, 3)
    planes[:, 0] -= np.median(planes[:, 0])
    return dict(zip(tiles, planes, strict=True))


def plane_terms(placed: Region, part: Region) -> tuple[float, np.ndarray, np.ndarray]:
    """1, y and x over a part of a placed tile, running from -1 to 1 across the tile."""
    rows, columns = np.ogrid[part.slices]
    return 1.0, (rows - placed.center[0]) * (2 / placed.height), (columns - placed.center[1]) * (2 / placed.width)


def _overlap(plan: TilePlan, checkpoints: Checkpoints, pair: tuple[Region, Region]) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations that make two tiles' phases agree."""
    placed = [plan.in_result(tile) for tile in pair]
    shared = placed[0].intersection(placed[1])
    assert shared
    weight, phases, terms = np.ones(shared.shape), [], []
    for tile, place, sign in zip(pair, placed, (1, -1), strict=True):
        part = shared.within(place).slices
        intensity, phase = checkpoints.image(tile)[:, *part]
        weight = weight * np.sqrt(intensity) * plan.blending_weights(tile)[part]
        phases.append(phase)
        terms += [np.broadcast_to(sign * term, shared.shape).ravel() for term in plane_terms(place, shared)]
    design, weight, gap = np.array(terms), weight.ravel(), (phases[1] - phases[0]).ravel()
    # A speck that the two unwrapped differently must not pull on the plane.
    usual = np.median(gap[weight >= weight.mean()])
    gap = usual + (gap - usual + np.pi) % (2 * np.pi) - np.pi
    return (design * weight) @ design.T, (design * weight) @ gap

"""A tile's phase is free by an offset, and unsure of its tilt and slowest bends. Solve those for all tiles together."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import sparse
from scipy.sparse.linalg import spsolve

from napari_fpm.core.engine import Engine
from napari_fpm.core.region import Region
from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.plan import TilePlan

DEGREE = 4  # of a tile's correction, along each axis
TERMS = (DEGREE + 1) ** 2
# How far a tile's own slow phase is believed, against an overlap. Without it, small errors add up to a warped field.
TRUST = 0.3


def phase_corrections(
    plan: TilePlan, checkpoints: Checkpoints, engine: Engine, on_done: Callable | None = None
) -> dict[Region, np.ndarray]:
    """For each tile, the coefficients that `correction_over` turns into a phase to add."""
    tiles, pairs = plan.tiles, plan.neighbours()
    if not pairs:
        return dict.fromkeys(tiles, np.zeros(TERMS))
    first_unknown = {tile: TERMS * n for n, tile in enumerate(tiles)}
    places = np.array([[first_unknown[tile] + term for tile in pair for term in range(TERMS)] for pair in pairs])
    normals, targets = map(
        np.array, zip(*engine.map(partial(_overlap, plan, checkpoints), pairs, on_done), strict=True)
    )
    rows, columns = np.broadcast_arrays(places[:, :, None], places[:, None, :])
    prior = max(float(normals[:, 0, 0].mean()), 1e-12) * np.where(np.arange(TERMS), TRUST, 1e-7)
    unknowns = TERMS * len(tiles)  # holes may leave a tile without a neighbour
    normal = sparse.coo_array((normals.ravel(), (rows.ravel(), columns.ravel())), (unknowns, unknowns))
    normal = (normal + sparse.diags_array(np.tile(prior, len(tiles)))).tocsc()
    found = spsolve(normal, np.bincount(places.ravel(), targets.ravel(), unknowns)).reshape(-1, TERMS)
    found[:, 0] -= np.median(found[:, 0])
    return dict(zip(tiles, found, strict=True))


def correction_over(coefficients: np.ndarray, placed: Region, part: Region) -> np.ndarray:
    rows, columns = _polynomials(placed, part)
    return rows @ coefficients.reshape(DEGREE + 1, -1) @ columns.T


def _polynomials(placed: Region, part: Region) -> list[np.ndarray]:
    """(pixel, degree) along y and along x of a part of a placed tile; each has an RMS of 1 over the whole tile."""
    return [
        legvander((np.arange(span.start, span.stop) - center) * 2 / side, DEGREE)
        * np.sqrt(2 * np.arange(DEGREE + 1) + 1)
        for span, center, side in zip(part.slices, placed.center, placed.shape, strict=True)
    ]


def _overlap(plan: TilePlan, checkpoints: Checkpoints, pair: tuple[Region, Region]) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations that make two tiles' phases agree, weighted by amplitude."""
    placed, step = [plan.in_result(tile) for tile in pair], plan.upsampling
    shared = placed[0].intersection(placed[1])
    assert shared
    weights, phases, terms = [], [], []
    for tile, place, sign in zip(pair, placed, (1, -1), strict=True):
        part = shared.within(place).slices
        intensity, phase = checkpoints.image(tile)[:, *part][:, ::step, ::step]
        weights.append(np.sqrt(intensity) * plan.blending_weights(tile)[part][::step, ::step])
        phases.append(phase)
        terms.append(sign * np.kron(*(axis[::step] for axis in _polynomials(place, shared))))
    design, weight, gap = np.hstack(terms).T, (weights[0] * weights[1]).ravel(), (phases[1] - phases[0]).ravel()
    # A speck that the two unwrapped differently must not pull on the fit.
    usual = np.median(gap[weight >= np.median(weight)])
    gap = usual + (gap - usual + np.pi) % (2 * np.pi) - np.pi
    return (design * weight) @ design.T, (design * weight) @ gap

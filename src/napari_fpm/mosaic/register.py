"""Lateral colour: the shift and change of scale between two colours' reconstructions."""

from functools import partial

import numpy as np
from scipy import ndimage
from skimage.registration import phase_cross_correlation

from napari_fpm.core.engine import Engine
from napari_fpm.core.region import Region
from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.plan import TilePlan

MOST_TILES = 64
LARGEST_SHIFT_PX = 8  # camera pixels; a larger one is a false match


def colour_shifts(
    plan: TilePlan, reference: Checkpoints, moving: Checkpoints, engine: Engine
) -> dict[Region, np.ndarray]:
    """Each tile's shift, from one shift and one scale fitted over the field so that neighbours agree."""
    tiles = plan.tiles
    shared = [tile for tile in tiles if reference.has(tile)]
    if not shared:
        return {}
    chosen = [shared[n] for n in np.unique(np.linspace(0, len(shared) - 1, MOST_TILES).astype(int))]
    shifts, detail = map(np.array, zip(*engine.map(partial(_shift, reference, moving), chosen), strict=True))
    weight = detail * (np.abs(shifts).max(1) <= LARGEST_SHIFT_PX * plan.upsampling)

    def design(some: list[Region]) -> np.ndarray:
        centers = (np.array([tile.center for tile in some]) - plan.region.center) / max(plan.region.shape)
        return np.concatenate([np.broadcast_to(np.eye(2), (len(some), 2, 2)), centers[..., None]], 2)

    terms, robust = design(chosen), weight
    for _ in range(5):
        fitted = np.linalg.lstsq((terms * robust[:, None, None]).reshape(-1, 3), (shifts * robust[:, None]).ravel())[0]
        robust = weight / np.maximum(np.linalg.norm(terms @ fitted - shifts, axis=1), 1)
    return dict(zip(tiles, design(tiles) @ fitted, strict=True))


def _shift(reference: Checkpoints, moving: Checkpoints, tile: Region) -> tuple[np.ndarray, float]:
    """From edges, which colours share even where a stain or a phase has the opposite contrast."""
    edges = []
    for checkpoints in reference, moving:
        intensity, phase = checkpoints.image(tile)
        field = np.sqrt(intensity) * np.exp(1j * phase)
        edge = np.hypot(*(ndimage.gaussian_gradient_magnitude(part, 1.5) for part in (field.real, field.imag)))
        edges.append((edge - edge.mean()) * np.outer(*map(np.hanning, edge.shape)))
    detail = min(float(edge.std()) for edge in edges)
    if detail == 0:
        return np.zeros(2), 0.0
    return phase_cross_correlation(*edges, upsample_factor=20, normalization=None)[0], detail

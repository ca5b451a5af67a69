"""Where the phase's zero lies under a specimen, and how surely: the posterior of a thin plate through the glass.

Frames hold low-frequency phase only weakly, so a reconstruction stands on a smooth, unknown surface. The glass lies on
it. Far from glass the specimen itself tells a little, since on the whole it is as high in one place as in another.
Wahba, Spline Models for Observational Data (1990), reads a thin plate as such a prior. Pictures are by block.
"""

import math

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

SPACING, MOST_NODES = 4, 80  # blocks between the plate's nodes, unless a side would need more
BEND_RAD = 0.021  # from block to block, of the surfaces under well-fitted frames. Rougher glass raises it
GLASS_BENDS = 4.0  # the scatter of a block of glass, in those: neighbours err alike
BOWL_RAD = 1.0  # at the field's edge, from an error of the wave's curvature
TILT_RAD = 1.0  # there too, from an error of the board's offset
AVERAGED = 3.0  # blocks, as a Gaussian's width, over which single cells even out
DRAWS = 32  # from the posterior, for its deviation


def zero_surface(
    glass: np.ndarray, weight: np.ndarray, specimen: np.ndarray, covered: np.ndarray, roughness_rad: float
) -> tuple[np.ndarray, np.ndarray]:
    """The surface and its standard deviation, from the phases of the glass and of the specimen, and their weights."""
    rows, columns = (_taps(side, max(SPACING, max(glass.shape) / MOST_NODES)) for side in glass.shape)
    y, x = np.meshgrid(*((np.arange(n) - (n - 1) / 2) * 2 / max(glass.shape) for n in glass.shape), indexing="ij")
    # The unknowns are the nodes, a bowl, and the specimen's usual height.
    bowl = (x * x + y * y).reshape(-1, 1)
    on_glass, on_specimen = (sparse.hstack([sparse.kron(rows, columns), bowl, 0 * bowl + n], "csr") for n in (0, 1))
    bend = max(BEND_RAD, roughness_rad / 2)
    prior = _prior(rows.shape[1], columns.shape[1], (glass.shape[0] - 1) / (rows.shape[1] - 1) or SPACING, bend)
    values = np.r_[glass.ravel(), specimen.ravel(), np.zeros(prior.shape[0])]
    design, relief = (
        sparse.vstack([on_glass, on_specimen, prior], "csr"),
        specimen - np.average(glass, weights=weight + 1e-12),
    )
    for _ in range(2):  # the specimen's own scatter shows only over a surface
        trust = weight**0.5 / (GLASS_BENDS * bend), covered**0.5 / _scatter(relief, covered), np.ones(prior.shape[0])
        root = sparse.diags_array(np.concatenate(trust, None))
        weighted = root @ design
        solve = splu((weighted.T @ weighted).tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve
        surface = (on_glass @ solve(weighted.T @ (root @ values))).reshape(glass.shape)
        relief = specimen - surface
    rng = np.random.default_rng(0)
    draws = (on_glass @ solve(weighted.T @ rng.standard_normal(len(values))) for _ in range(DRAWS))
    return surface, np.sqrt(sum(one**2 for one in draws) / DRAWS).reshape(glass.shape)


def _scatter(relief: np.ndarray, covered: np.ndarray) -> float:
    """Of one block about the usual height, as if blocks were independent."""
    usual = np.average(relief, weights=covered + 1e-12)
    near, off = (
        ndimage.gaussian_filter(part, AVERAGED, mode="constant") for part in (covered, covered * (relief - usual))
    )
    return float(np.sqrt(4 * np.pi * AVERAGED**2 * (off**2).sum() / (near**2 + 1e-12).sum() + 0.1 * usual**2 + 1e-4))


def _taps(blocks: int, spacing: float) -> sparse.csr_array:
    """(block, node) of linear interpolation."""
    nodes = max(math.ceil((blocks - 1) / spacing) + 1, 3)
    return sparse.csr_array(np.maximum(1 - np.abs(np.linspace(0, nodes - 1, blocks)[:, None] - np.arange(nodes)), 0))


def _prior(rows: int, columns: int, spacing: float, bend: float) -> sparse.csr_array:
    """Each row is a sum of unknowns that is about 1 in size: the plate's bends and slopes, the bowl and the height."""

    def steps(down: int, right: int) -> sparse.csr_array:
        return sparse.kron(*(sparse.csr_array(np.diff(np.eye(n), k, 0)) for n, k in ((rows, down), (columns, right))))

    bends = sparse.vstack([steps(2, 0), 2**0.5 * steps(1, 1), steps(0, 2)]) / (spacing * bend)
    slopes = sparse.vstack([steps(1, 0), steps(0, 1)]) / (2 * TILT_RAD)
    return sparse.block_diag([sparse.vstack([bends, slopes]), np.diag([1 / BOWL_RAD, 0.01])], "csr")

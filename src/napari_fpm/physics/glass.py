"""Finding the empty glass in a reconstruction: what is bright, featureless, and on one smooth surface of phase.

A picture is first summed into blocks, so that tiles can contribute on their own and the rest is cheap.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

# Lengths are in λ / NA, which is also a block's side.
TERMS = 7
SAMPLES = 6  # to each, on which glass is told from specimen
DETAIL = 0.3  # glass changes little over this; the gaps between red cells are hardly wider
QUIET = 0.06  # change of the field per λ / NA that halves a pixel's claim, unless all pixels are rougher
BRIGHTER = 10  # power of the intensity in a pixel's claim: 7% darker counts half
SCALES = 24, 12, 6, 3  # of the surface's bends, from stiff to supple; finer ones would eat into cells
DIMMEST = 0.1  # glass is at most this much darker than the glass around it
LOW, LEAST_CUT_RAD = 0.5, 0.05  # and lies within this share of the specimen's height, or within the noise
# The less there is of it, the more evenly bright it must be, and the more of what is bright and featureless must lie on
# its surface: (share of the field, unevenness, agreement). A photograph's flat spots pass none of these.
LEAST_SHARE = 0.02
ACCEPTED = (0.35, 0.06, 0.0), (0.2, 0.06, 0.9), (0.2, 0.02, 0.5), (LEAST_SHARE, 0.028, 0.9), (LEAST_SHARE, 0.015, 0.75)
EVERYWHERE, FEW_SPOTS = 0.8, 0.08  # of the field that has glass nearby, and that is glass
# A specimen without phase typically takes this much of the amplitude, and has at most this much relief for that.
# The first rules out shading, and the second a speck of dust among faint cells.
OPAQUE, NO_RELIEF = 0.4, 0.25


@dataclass(frozen=True)
class Glass:
    """Pictures are by block."""

    weight: np.ndarray  # 0 to 1: how surely a block shows glass
    phase: np.ndarray  # of the surface through the glass
    intensity: np.ndarray
    relief: np.ndarray  # mean phase over that surface, times the amplitude: opaque parts have none
    height_rad: float  # the specimen's typical relief, with its sign
    roughness_rad: float  # of the glass around the surface, before its finer bends
    far_share: float  # of the field, with no glass nearby
    only_absorbs: bool  # as a metal target does, whose phase has no sign to get wrong


def block_sums(intensity: np.ndarray, phase: np.ndarray, resolution_px: float) -> np.ndarray:
    """(term, y, x) of a whole picture."""
    rows, columns = (np.arange(0, side, resolution_px).astype(int) for side in phase.shape)
    return np.add.reduceat(np.add.reduceat(pixel_terms(intensity, phase, resolution_px), rows, 1), columns, 2)


def pixel_terms(intensity: np.ndarray, phase: np.ndarray, resolution_px: float) -> np.ndarray:
    """(term, y, x), whose sums over blocks `find_glass` takes."""
    detail = DETAIL * resolution_px
    amplitude, phase = (ndimage.gaussian_filter(part, detail / 3) for part in (np.sqrt(intensity), phase))
    seen = amplitude[::3, ::3][intensity[::3, ::3] > 0]  # a masked area has no intensity
    clear = max(float(np.quantile(seen, 0.9)), 1e-6) if seen.size else 1.0
    slopes = np.array(np.gradient(phase))
    change = ((slopes - _trend(slopes)) ** 2).sum(0) + (np.array(np.gradient(amplitude / clear)) ** 2).sum(0)
    change = ndimage.gaussian_filter(change, detail / 2) * resolution_px**2
    bright = np.minimum(amplitude / clear, 1.2) ** (2 * BRIGHTER) + 1e-20
    usual = np.quantile(change[bright >= 0.3 * min(bright.max(), 1)], 0.05)
    claim = bright / (1 + (change / (QUIET**2 + 2 * usual)) ** 2)
    return np.array(
        [
            np.ones_like(claim),
            amplitude / clear,
            amplitude / clear * phase,
            bright,
            claim,
            claim * phase,
            claim * 2 * np.log(amplitude + 1e-6),
        ]
    )


def _trend(slopes: np.ndarray) -> np.ndarray:
    """The slope that most pixels nearby share, as in a bowl."""
    step = max(1, min(slopes.shape[1:]) // 32)
    coarse = ndimage.median_filter(slopes[:, ::step, ::step], (1, 13, 13), mode="nearest")
    coarse = ndimage.gaussian_filter(coarse, (0, 3, 3), mode="nearest")
    return coarse.repeat(step, 1).repeat(step, 2)[:, : slopes.shape[1], : slopes.shape[2]]


def find_glass(sums: np.ndarray) -> Glass | None:
    """Fits the surface and chooses the glass in turns, letting the surface bend ever more."""
    pixels, light, phases = np.maximum(sums[0], 1e-9), sums[1], sums[2]
    bright, claim = np.maximum(sums[3:5], 1e-30)
    known = sums[0] > 0  # masked areas and tiles that could not be solved leave holes
    values, quiet = sums[5:] / claim, np.where(known, np.minimum(2 * claim / bright, 1), 0)
    weight = quiet * np.exp(BRIGHTER * np.minimum(values[1] - _quantile(values[1], quiet, 0.8), 0))
    design, surface, spreads = _bowl_terms(weight.shape), np.zeros_like(values), {}
    for scale in (0,) * 6 + tuple(np.repeat(SCALES, 3)):
        if scale:
            near = partial(ndimage.gaussian_filter, sigma=scale, mode="constant", axes=(-2, -1))
            surface += near(weight * (values - surface)) / (near(weight) + 0.01)
        else:
            surface = np.array([_fitted(design, part, weight) for part in values])
        off, relief = values - surface, (phases - light * surface[0]) / pixels
        spreads[scale] = [1.5 * _quantile(np.abs(part), weight, 0.5) for part in off]
        candidate = quiet * _tukey(np.minimum(off[1], 0) / max(DIMMEST, 3.5 * spreads[scale][1]))
        height = float((relief * np.abs(relief)).sum() / (np.abs(relief).sum() + 1e-12))
        cut = np.where(off[0] * height > 0, LOW, 1) * abs(height)  # on the far side there is no specimen to mistake
        weight = candidate * _tukey(off[0] / np.maximum(cut, max(3.5 * spreads[scale][0], LEAST_CUT_RAD)))
    share, agreeing = weight[known].mean(), weight.sum() / (candidate.sum() + 1e-12)
    far_share = float((ndimage.gaussian_filter(weight, SCALES[-1]) < LEAST_SHARE)[known].mean())
    everywhere = far_share < 1 - EVERYWHERE
    for channel in (
        () if everywhere else (1,) if share > FEW_SPOTS else (0, 1)
    ):  # from there, it would be extrapolated wildly
        surface[channel] = _quantile(values[channel], weight, 0.5)
    unevenness = spreads[SCALES[0]][1] if everywhere else 1.5 * _quantile(np.abs(values[1] - surface[1]), weight, 0.5)
    if not any(share > least and unevenness < most and agreeing > agree for least, most, agree in ACCEPTED):
        return None
    lost = (1 - light / pixels)[known].clip(0)
    only_absorbs = (lost**2).sum() > OPAQUE * lost.sum() and np.abs(relief[known]).sum() < NO_RELIEF * lost.sum()
    return Glass(
        weight, surface[0], np.exp(surface[1]), relief, height, spreads[SCALES[1]][0], far_share, bool(only_absorbs)
    )


def _tukey(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance**2, 0) ** 2


def _bowl_terms(shape: tuple[int, ...]) -> np.ndarray:
    """(y, x, term): 1, x, y and x² + y², with the longer side from −1 to 1."""
    y, x = np.meshgrid(*((np.arange(n) - (n - 1) / 2) * 2 / max(shape) for n in shape), indexing="ij")
    return np.stack([np.ones_like(x), x, y, x * x + y * y], -1)


def _fitted(design: np.ndarray, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    rows = design.reshape(-1, design.shape[-1])
    weighted = rows.T * (weight.ravel() / (weight.sum() + 1e-12))
    return design @ np.linalg.solve(weighted @ rows + np.diag([1e-12, 2e-3, 2e-3, 2e-3]), weighted @ values.ravel())


def _quantile(values: np.ndarray, weight: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share, weights=weight + 1e-12, method="inverted_cdf"))

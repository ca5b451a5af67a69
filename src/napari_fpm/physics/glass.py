"""Finding the empty glass in a reconstruction: what is bright, featureless, and on one smooth surface of phase.

A picture is first summed into blocks, so that tiles can contribute on their own and the rest is cheap.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from napari_fpm.physics.zero import zero_surface

# Lengths are in λ / NA, which is also a block's side.
TERMS = 7
SAMPLES = 6  # to each, on which glass is told from specimen
DETAIL = 0.3  # glass changes little over this; the gaps between red cells are hardly wider
QUIET = 0.06  # change of the field per λ / NA that halves a pixel's claim, unless all pixels are rougher
BRIGHTER = 10  # power of the intensity in a pixel's claim: 7% darker counts half
SCALES = 24, 12, 6, 3  # of the surface's bends, from stiff to supple
# The supplest then creeps on, over humps and dips of the glass up to this height. Higher ones may be smooth cells.
HUMP_RAD, CREEPING = 0.5, 6
FINEST = 1.5  # only once the glass is chosen, or the surface would creep into cells too
FOLLOWED = 0.3  # share of the surface's error that this takes away near the glass
DIMMEST = 0.1  # glass is at most this much darker than the glass around it
LOW, LEAST_CUT_RAD = 0.5, 0.05  # and lies within this share of the specimen's height, or within the noise
FLAT = 0.6, 0.85  # of the pixels of a few blocks together, from which on they may be glass, and surely are
# The less there is of it, the more evenly bright it must be, the more of what is bright and featureless must lie on its
# surface, and the darker the rest must be: (share of the field, unevenness, agreement, darkness). A photograph's flat
# spots pass none of these.
PLENTY, FEWEST = 0.35, 0.005
ACCEPTED = (
    *((PLENTY, 0.06, 0.0, -1), (0.2, 0.06, 0.9, -1), (0.2, 0.02, 0.5, -1), (0.15, 0.035, 0.75, 0.25)),
    *((0.02, 0.028, 0.9, -1), (0.02, 0.015, 0.75, -1), (FEWEST, 0.015, 0.75, 0.3)),
)
RIM = 0.1  # the weight of a block at the edge of wide glass
NEARBY, EVERYWHERE = 0.02, 0.8  # the share of glass around a block that has some nearby; and the share of such blocks
# A specimen without phase typically takes this much of the amplitude, and has at most this much relief for that
# where it does. The first rules out shading, and the second a speck of dust among faint cells.
OPAQUE, NO_RELIEF = 0.4, 0.3
OPAQUE_CUT_RAD = 0.3  # beside an opaque specimen, whatever is bright is glass, though it be wavy


@dataclass(frozen=True)
class Glass:
    """Pictures are by block."""

    weight: np.ndarray  # 0 to 1: how surely a block shows glass
    phase: np.ndarray  # of the surface through the glass
    intensity: np.ndarray
    relief: np.ndarray  # mean phase over that surface, times the amplitude: opaque parts have none
    height_rad: float  # the specimen's typical relief, with its sign
    roughness_rad: float  # of the glass around the surface, before its finer bends
    sd_rad: np.ndarray  # of that surface, beyond what it has on the glass itself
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


class _Blocks(NamedTuple):
    known: np.ndarray  # masked areas and tiles that could not be solved leave holes
    amplitude: np.ndarray
    phase: np.ndarray  # the mean, by amplitude
    clearest: np.ndarray  # (2, y, x) the phase and the intensity's logarithm where a block looks most like glass
    quiet: np.ndarray  # 0 to 1: how featureless it is there
    plain: np.ndarray  # the same, of those that are also wide, or brighter than what is around them

    @classmethod
    def of(cls, sums: np.ndarray) -> Self:
        (bright, claim), known = np.maximum(sums[3:5], 1e-30), sums[0] > 0
        phase, amplitude = mean_phase(sums)
        # A narrow gap must be brighter than what is around it, since the top of any clear cell is flat too.
        brightest, flat = (bright / sums[0].clip(1e-9)) ** (0.5 / BRIGHTER), known * claim / bright
        gap = ((brightest / ndimage.gaussian_filter(amplitude, 1.5).clip(1e-9) - 1) / (DIMMEST / 2)).clip(0, 1) ** 2
        quiet, wide = np.minimum(2 * flat, 1), np.interp(ndimage.grey_opening(flat, 2), FLAT, (0, 1))
        return cls(known, amplitude, phase, sums[5:] / claim, quiet, np.maximum(wide, gap * quiet))

    @property
    def lost(self) -> np.ndarray:
        return self.known * (1 - self.amplitude).clip(0)

    @property
    def is_opaque(self) -> bool:
        return bool((self.lost**2).sum() > OPAQUE * self.lost.sum())


class _Choice(NamedTuple):
    weight: np.ndarray
    surfaces: np.ndarray  # as `_Blocks.clearest`
    roughness_rad: float
    is_glass: bool
    is_one_sided: bool  # the specimen stands on one side of it


def find_glass(sums: np.ndarray) -> Glass | None:
    """Where there is little, only the plainest counts. A few holes that are clearly brighter overrule the rest."""
    blocks = _Blocks.of(sums)
    brightness = blocks.clearest[1]

    def among(quiet: np.ndarray) -> _Choice:
        dimmer = np.minimum(brightness - _quantile(brightness, quiet, 0.8), 0)
        return _chosen(blocks, quiet, quiet * np.exp(BRIGHTER * dimmer) + 1e-9)

    best = among(blocks.quiet)
    is_plenty = best.is_glass and best.weight[blocks.known].mean() > PLENTY
    if not (is_plenty and best.is_one_sided) and ((other := among(blocks.plain)).is_glass or not is_plenty):
        best = other
    holes = blocks.plain * (brightness - best.surfaces[1] > 2 * DIMMEST)
    if holes.sum() > FEWEST * blocks.known.sum() and (other := _chosen(blocks, blocks.plain, holes)).is_glass:
        best = other
    if not best.is_glass:
        return None
    covered = blocks.known * blocks.amplitude.clip(0, 1) ** 2 * (ndimage.gaussian_filter(best.weight, 1) < 0.1)
    return _glass_under(blocks, best.weight, covered, best.surfaces[1], best.roughness_rad)


def _chosen(blocks: _Blocks, quiet: np.ndarray, weight: np.ndarray) -> _Choice:
    """Fits the surfaces and chooses the glass in turns, letting them bend ever more."""
    values, known, least_cut = blocks.clearest, blocks.known, OPAQUE_CUT_RAD if blocks.is_opaque else LEAST_CUT_RAD
    design, surface, spreads = _bowl_terms(weight.shape), np.zeros_like(values), {}
    scales, before_creeping = (0,) * 6 + tuple(np.repeat(SCALES, 3)), None
    for turn, scale in enumerate(scales + SCALES[-1:] * CREEPING, 1):
        if scale:
            surface = _bent(surface, values, weight, scale)
        else:
            surface = np.array([_fitted(design, part, weight) for part in values])
        off, relief = values - surface, blocks.amplitude * (blocks.phase - surface[0])
        spreads[scale] = [1.5 * _quantile(np.abs(part), weight, 0.5) for part in off]
        candidate = quiet * _tukey(np.minimum(off[1], 0) / max(DIMMEST, 3.5 * spreads[scale][1]))
        height = _height(relief)
        # On the far side there is no specimen to mistake.
        cut = np.where(off[0] * height > 0, LOW * abs(height), np.clip(HUMP_RAD, abs(height), 3 * abs(height)))
        weight = candidate * _tukey(off[0] / np.maximum(cut, max(3.5 * spreads[scale][0], least_cut)))
        if before_creeping is not None:
            weight *= np.abs(values[0] - before_creeping) < HUMP_RAD
        elif turn == len(scales):
            before_creeping = surface[0]
    unevenness, agreeing = spreads[SCALES[0]][1], weight.sum() / (candidate.sum() + 1e-12)
    if (ndimage.gaussian_filter(weight, SCALES[-1]) < NEARBY)[known].mean() > 1 - EVERYWHERE:
        surface[1] = _quantile(values[1], weight, 0.5)  # from there, it would be extrapolated wildly
        unevenness = 1.5 * _quantile(np.abs(values[1] - surface[1]), weight, 0.5)
    share, darkness = weight[known].mean(), -np.average(off[1], weights=known * (1 - weight) + 1e-12)
    is_glass = (np.array([share, -unevenness, agreeing, darkness]) > np.multiply(ACCEPTED, [1, -1, 1, 1])).all(1).any()
    is_one_sided = ((relief * height).clip(max=0) ** 2).sum() < 0.05 * ((relief * height) ** 2).sum()
    return _Choice(weight, surface, spreads[SCALES[1]][0], bool(is_glass), is_one_sided)


def drawn_glass(sums: np.ndarray, mask: np.ndarray, roughness_rad: float) -> Glass | None:
    """Of the blocks that a user marked; the others may be glass too, so they tell nothing. None if all are unknown."""
    blocks = _Blocks.of(sums)
    if not (weight := mask * blocks.known * blocks.quiet.clip(min=0.01)).any():
        return None
    weight, brightness = weight / weight.max(), blocks.clearest[1]
    surface = zero_surface(brightness, weight, brightness, 0 * weight, 0)[0]
    return _glass_under(blocks, weight, 0 * weight, _bent(surface, brightness, weight, SCALES[-1]), roughness_rad)


def _glass_under(
    blocks: _Blocks, weight: np.ndarray, covered: np.ndarray, brightness: np.ndarray, roughness_rad: float
) -> Glass:
    # The rim of the glass may be a cell's thin margin, so it counts only where there is no better glass nearby.
    inner = ndimage.grey_erosion(weight, 3) + RIM
    trusted = weight * inner / ndimage.maximum_filter(inner, 7)
    surface, sd_rad = zero_surface(blocks.clearest[0], trusted, blocks.phase, covered, roughness_rad)
    for _ in range(3):  # right beside it, the glass is followed more closely
        surface = _bent(surface, blocks.clearest[0], weight**2, FINEST, 0.05)
    sd_rad = np.sqrt((sd_rad**2 - np.average(sd_rad, weights=weight) ** 2).clip(0))
    sd_rad *= 1 - FOLLOWED * _bent(0 * weight, np.ones_like(weight), weight**2, SCALES[-1], 0.05)
    relief, lost = blocks.amplitude * (blocks.phase - surface), blocks.lost
    only_absorbs = blocks.is_opaque and bool((np.abs(relief) * lost).sum() < NO_RELIEF * (lost**2).sum())
    return Glass(weight, surface, np.exp(brightness), relief, _height(relief), roughness_rad, sd_rad, only_absorbs)


def _bent(surface: np.ndarray, values: np.ndarray, weight: np.ndarray, scale: float, least: float = 0.01) -> np.ndarray:
    near = partial(ndimage.gaussian_filter, sigma=scale, mode="constant", axes=(-2, -1))
    return surface + near(weight * (values - surface)) / (near(weight) + least)


def _height(relief: np.ndarray) -> float:
    return float((relief * np.abs(relief)).sum() / (np.abs(relief).sum() + 1e-12))


def mean_phase(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's, and its amplitude."""
    return sums[2] / sums[1].clip(1e-9), sums[1] / sums[0].clip(1e-9)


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

"""The board's orientation, the focus and the low aberrations, from the bright frames alone and in closed form.

For a weak sample, the spectrum of the frame lit from k is linear in the sample's:

    I_k(q) = conj P(k) · P(k + q) · S(q)  +  P(k) · conj P(k − q) · conj S(−q)

At each q the frames must therefore lie in a plane, whatever the sample, and what lies outside it measures a wrong
geometry. Tian and Waller, Opt. Express 23, 11394 (2015), give the transfer function.
"""

import math
from itertools import product

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor

from napari_fpm.calibration.pose import Move, aimed, moved, sines, tangents
from napari_fpm.inverse import lbfgs
from napari_fpm.model.geometry import illumination_na, rotated
from napari_fpm.model.setup import Setup
from napari_fpm.physics.fourier import phasor
from napari_fpm.progress import check_cancelled

FEWEST_FRAMES, MOST_FRAMES = 4, 13  # two are spent on the sample
FREQUENCIES, SCANNED_FREQUENCIES = 800, 300
DEPTHS = np.linspace(-6, 6, 37)  # around the stated focus, in λ / NA²
ROTATIONS_DEG = np.arange(-45, 135, 15)  # the other half turn looks the same
SIZES = 0.7, 0.83, 1.2, 1.4  # of the pupil and the angles together, as a wrong magnification or NA changes them
EDGE = 0.08  # of the pupil, in its radii: soft enough to give gradients
# Each unknown's usual error: shift x and y in pupil radii, rotation, log scale of the angles, log size, defocus in
# λ / NA², and Noll's terms 5 to 8 and 11 in radians.
USUAL = torch.tensor([0.1, 0.1, 0.1, 0.05, 0.05, 0.3, 0.3, 0.3, 0.15, 0.15, 0.15])
RESTRAINT = torch.tensor([1, 1, 0.1, 1, 0.2, 0, 0.1, 0.1, 0.5, 0.5, 0.5]) * 2e-3  # so that only evidence moves them


class WeakObject:
    def __init__(self, intensities: np.ndarray, frames: np.ndarray, setup: Setup, point_um: np.ndarray) -> None:
        """From (frame, y, x) intensities of these bright `frames`."""
        self._frames, self._point_um, microscope = frames, point_um, setup.microscope
        height, width = intensities.shape[1:]
        window = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1]) ** 0.5
        contrast = intensities / ndimage.uniform_filter(intensities, (1, height // 3, width // 3)).clip(1e-20) - 1
        spectra = fft.rfft2(contrast * window)
        y, x = np.meshgrid(fft.fftfreq(height), fft.rfftfreq(width), indexing="ij")
        cycles, per_cycle = np.hypot(x, y), microscope.resolution_px
        power = (np.abs(spectra) ** 2).mean(0)
        smooth = ndimage.uniform_filter(power, 5, mode="nearest")
        clear = 1 / (1 + (4 * np.quantile(smooth, 0.03) / (smooth + 1e-30)) ** 2)  # of the noise
        # The lowest frequencies are shading, and the highest aliased. Low ones count more: they forgive a rough start.
        chance = clear**2 / (cycles * per_cycle + 0.2) * (cycles * min(height, width) > 3) * (cycles * per_cycle < 1.5)
        picks = np.random.default_rng(0).choice(chance.size, FREQUENCIES, p=(chance / chance.sum()).ravel())
        self._q = torch.tensor(np.c_[x.ravel(), y.ravel()][picks] * per_cycle, dtype=torch.float32)
        scaled = spectra / np.sqrt(len(spectra) * (power + smooth) / 2 + 1e-30)
        self._spectra = torch.tensor(scaled.reshape(len(spectra), -1)[:, picks], dtype=torch.complex64)

    def fit(self, setup: Setup, board: bool = True) -> list[tuple[float, Setup]]:
        """For each way round that the board may lie, the misfit and the best setup. Without `board`, only the focus."""
        microscope = setup.microscope
        slopes = tangents(illumination_na(setup, self._point_um))[self._frames] / microscope.objective_na
        depth_um = microscope.depth_of_field_um
        known = np.pad(microscope.aberrations_rad, (0, 7))
        origin = torch.tensor([0, 0, 0, 0, 0, microscope.defocus_um / depth_um, *known[[0, 1, 2, 3, 6]]]).float()

        def best_of(mirrored: bool, trials: list[Tensor]) -> Tensor:
            check_cancelled()
            lights = torch.tensor(rotated(slopes, mirrored, 0)).float()
            misfit = self._misfit(setup, lights, torch.stack(trials), SCANNED_FREQUENCIES)
            return trials[int((misfit + 1e-3 * (torch.stack(trials) - origin)[:, [2, 4, 5]].abs().sum(1)).argmin())]

        def changed(start: Tensor, angle: float, size: float, depth: float) -> Tensor:
            return start + torch.tensor([0, 0, angle, 0, size, depth, 0, 0, 0, 0, 0]).float()

        ways = (
            list(product((False, True), np.deg2rad(ROTATIONS_DEG).reshape(2, -1))) if board else [(False, np.zeros(1))]
        )
        starts = [
            (side, best_of(side, [changed(origin, a, 0, d) for a in angles for d in DEPTHS])) for side, angles in ways
        ]
        # A strong sample can feign another size, so that is a rival of its own.
        for side, start in starts * board:
            sized = best_of(
                side, [start, *(changed(start, 0, math.log(size), d) for size in SIZES for d in (-0.3, 0, 0.3))]
            )
            starts += [(side, sized)] if sized[4] else []
        lights = torch.tensor(np.array([rotated(slopes, side, 0) for side, _ in starts])).float()
        start = torch.stack([values for _, values in starts]).float()
        free = (USUAL * (board | (torch.arange(len(USUAL)) == 5))).repeat(len(start), 1)
        free[:, 4] *= start[:, 4] != 0

        @torch.enable_grad()
        def function(x: Tensor) -> tuple[Tensor, Tensor]:
            x = x.detach().requires_grad_()
            value = self._misfit(setup, lights, start + x * free, FREQUENCIES).log() + (RESTRAINT * x**2).sum(1)
            return value.detach(), torch.autograd.grad(value.sum(), x)[0]

        *_, x = lbfgs.minimize(function, torch.zeros_like(start), 20)
        found = zip(function(x)[0].exp().tolist(), starts, (start + x * free).tolist(), strict=True)
        return [(misfit, self._setup(setup, mirrored, values, board)) for misfit, (mirrored, _), values in found]

    def _setup(self, setup: Setup, mirrored: bool, values: list[float], board: bool) -> Setup:
        microscope, (x, y, angle, scale, size, depth, *terms) = setup.microscope, values
        radius = microscope.objective_na * math.exp(size)
        setup = setup.with_microscope(
            defocus_um=float(np.clip(depth * microscope.depth_of_field_um / math.exp(2 * size), -5e3, 5e3))
        )
        if not board:
            return setup
        aberrations = np.pad(microscope.aberrations_rad, (0, max(7 - len(microscope.aberrations_rad), 0)))
        aberrations[[0, 1, 2, 3, 6]] = terms
        move = Move(mirrored, math.degrees(angle), math.exp(scale + size))
        slopes = move.scale * rotated(tangents(illumination_na(setup, self._point_um)), mirrored, move.rotation_deg)
        setup = aimed(moved(setup, move), sines(slopes + np.array([x, y]) * radius), self._point_um)
        return setup.with_microscope(
            objective_na=min(radius, microscope.largest_na), aberrations_rad=aberrations.tolist()
        )

    def _misfit(self, setup: Setup, slopes: Tensor, values: Tensor, count: int) -> Tensor:
        """(trial,) share of the frames' power outside the plane, for (trial, unknown) values."""
        x, y, angle, scale, size, depth, *terms = values.T[..., None, None]
        k = torch.view_as_complex(slopes.contiguous())[..., None] * phasor(angle) * scale.exp() + torch.complex(x, y)
        radius = setup.microscope.objective_na * size.exp()
        k = k / (1 + (radius * k.abs()) ** 2).sqrt()
        q, spectra = torch.view_as_complex(self._q[:count]) / size.exp(), self._spectra[:, :count]

        def wavefront(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            r2 = x * x + y * y
            radians = -np.pi * depth * r2 * (1 + (radius / setup.microscope.medium_index) ** 2 / 4 * r2)
            if any(term.any() or term.requires_grad for term in terms):
                radians = radians + 6**0.5 * (terms[0] * 2 * x * y + terms[1] * (x * x - y * y))
                radians = (
                    radians
                    + 8**0.5 * (3 * r2 - 2) * (terms[2] * y + terms[3] * x)
                    + 180**0.5 * terms[4] * r2 * (r2 - 1)
                )
            return radians, ((1 - r2) / EDGE * 2).sigmoid()

        direct = wavefront(k.real, k.imag)[0]
        (ahead, passed_ahead), (behind, passed_behind) = (wavefront(at.real, at.imag) for at in (k + q, k - q))
        a, b = passed_ahead * phasor(ahead - direct), passed_behind * phasor(direct - behind)
        aa, bb, ab = passed_ahead.square().sum(1) + 0.01, passed_behind.square().sum(1) + 0.01, (a.conj() * b).sum(1)
        ay, by = (a.conj() * spectra).sum(1), (b.conj() * spectra).sum(1)
        inside = bb * _power(ay) + aa * _power(by) - 2 * (ay.conj() * ab * by).real
        return 1 - (inside / (aa * bb - _power(ab))).sum(1) / _power(spectra).sum()


def _power(values: Tensor) -> Tensor:
    return values.real**2 + values.imag**2

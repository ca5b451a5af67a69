"""The board's orientation and pose, the focus and the low aberrations, from the bright frames alone and in closed form.

For a weak sample, the spectrum of the frame lit from k is linear in the sample's:

    I_k(q) = conj P(k) · P(k + q) · S(q)  +  P(k) · conj P(k − q) · conj S(−q)

At each q the frames must therefore lie in a plane, whatever the sample. If it is of one material, whose absorbance
follows its phase, they lie on a line. What lies outside these measures a wrong geometry: many frames tell by the plane,
and four half discs by the line. Tian and Waller, Opt. Express 23, 11394 (2015), give the transfer function.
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

FEWEST_FRAMES, MOST_FRAMES, MOST_LEDS = 4, 13, 160  # two frames are spent on the sample
FREQUENCIES, SCANNED = 800, 2500  # that are fitted; and times LEDs, that are scanned
DEPTHS = np.linspace(-6, 6, 37)  # around the stated focus, in λ / NA²
ROTATIONS = np.deg2rad(np.arange(-45, 135, 15)).reshape(2, -1)  # the other half turn looks the same
SIZES = 0.7, 0.83, 1.2, 1.4  # of the pupil and the angles together, as a wrong magnification or NA changes them
MATERIALS = phasor(torch.linspace(-np.pi, np.pi, 33)[1:, None, None])  # from pure phase to pure absorbance and back
RIDGE = 2e-3  # of a frame's transfer, squared: weaker contrast is taken as noise
HOPELESS = 1.6  # times the scan's least misfit
EDGE = 0.08  # of the pupil, in its radii: soft enough to give gradients
# Each unknown's usual error: shift x and y in pupil radii, rotation, log scale of the angles, log size, defocus in
# λ / NA², and Noll's terms 5 to 8 and 11 in radians.
USUAL = torch.tensor([0.1, 0.1, 0.1, 0.05, 0.05, 0.3, 0.3, 0.3, 0.15, 0.15, 0.15])
RESTRAINT = torch.tensor([1, 1, 0.1, 1, 0.2, 0, 0.1, 0.1, 0.5, 0.5, 0.5]) * 2e-3  # so that only evidence moves them
ANGLE, SCALE, SIZE, DEPTH, TERMS = 2, 3, 4, 5, [0, 1, 2, 3, 6]


class WeakObject:
    def __init__(self, intensities: np.ndarray, frames: np.ndarray, setup: Setup, point_um: np.ndarray) -> None:
        """From (frame, y, x) intensities of these bright `frames`."""
        self._frames, self._point_um, (height, width) = frames, point_um, intensities.shape[1:]
        window = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1]) ** 0.5
        contrast = intensities / ndimage.uniform_filter(intensities, (1, height // 3, width // 3)).clip(1e-20) - 1
        spectra = fft.rfft2(contrast * window)
        y, x = np.meshgrid(fft.fftfreq(height), fft.rfftfreq(width), indexing="ij")
        cycles, per_cycle = np.hypot(x, y), setup.microscope.resolution_px
        power = (np.abs(spectra) ** 2).mean(0)
        smooth = ndimage.uniform_filter(power, 5, mode="nearest")
        clear = 1 / (1 + (4 * np.quantile(smooth, 0.03) / (smooth + 1e-30)) ** 2)  # of the noise
        # Low frequencies forgive a rough start, and strong ones outshine a JPEG's blocks.
        chance = clear**2 * smooth**0.4 / (cycles * per_cycle + 0.2)
        chance[(cycles * min(height, width) <= 3) | (cycles * per_cycle >= 1.5)] = 0  # shading, and aliases
        picks = np.random.default_rng(0).choice(chance.size, FREQUENCIES, p=(chance / chance.sum()).ravel())
        self._q = torch.tensor((x + 1j * y).ravel()[picks] * per_cycle, dtype=torch.complex64)
        scaled = spectra / np.sqrt(len(spectra) * (power + smooth) / 2 + 1e-30)
        self._spectra = torch.tensor(scaled.reshape(len(spectra), -1)[:, picks], dtype=torch.complex64)

    def fit(self, setup: Setup, board: bool = True) -> list[tuple[float, Setup]]:
        """For each way round that the board may lie, the misfit and the best setup. Without `board`, only the focus."""
        optics = setup.microscope
        known = np.pad(optics.aberrations_rad, (0, 7))[TERMS]
        origin = torch.tensor([0, 0, 0, 0, 0, optics.defocus_um / optics.depth_of_field_um, *known]).float()
        depths = DEPTHS / 3 if setup.multiplexed else DEPTHS  # a wide source washes the detail out further away

        def scanned(mirrored: bool, start: Tensor, *changes: np.ndarray | list) -> tuple[float, bool, Tensor]:
            check_cancelled()
            trials = start.repeat(math.prod(map(np.size, changes)), 1)
            trials[:, [ANGLE, SIZE, DEPTH]] += torch.tensor(list(product(*changes))).float()
            misfit = self._misfit(setup, [mirrored], trials, SCANNED)
            return float(misfit.min()), mirrored, trials[(misfit + 1e-3 * (trials - origin).abs().sum(1)).argmin()]

        ways = product((False, True), ROTATIONS) if board else [(False, np.zeros(1))]
        starts = [scanned(mirrored, origin, angles, [0], depths) for mirrored, angles in ways]
        starts = [one for one in starts if one[0] < HOPELESS * min(misfit for misfit, *_ in starts)]
        if board and not setup.multiplexed:  # a strong sample can feign another size, so that is a rival of its own
            sized = [scanned(side, at, [0], np.log([1, *SIZES]), [-0.3, 0, 0.3]) for _, side, at in starts]
            starts += [one for one in sized if one[2][SIZE]]
        sides, start = [side for _, side, _ in starts], torch.stack([values for *_, values in starts])
        free = (USUAL * (board | (torch.arange(len(USUAL)) == DEPTH))).repeat(len(start), 1)
        free[:, SIZE] *= start[:, SIZE] != 0
        if setup.multiplexed:  # a few frames would only trade these against the focus and the sample's height
            free[:, DEPTH + 1 :] = free[:, SCALE] = 0

        @torch.enable_grad()
        def function(x: Tensor) -> tuple[Tensor, Tensor]:
            x = x.detach().requires_grad_()
            value = self._misfit(setup, sides, start + x * free, 10 * SCANNED).log() + (RESTRAINT * x**2).sum(1)
            return value.detach(), torch.autograd.grad(value.sum(), x)[0]

        *_, x = lbfgs.minimize(function, torch.zeros_like(start), 20)
        found = zip(function(x)[0].exp().tolist(), sides, (start + x * free).tolist(), strict=True)
        return [(misfit, self._setup(setup, mirrored, values, board)) for misfit, mirrored, values in found]

    def _setup(self, setup: Setup, mirrored: bool, values: list[float], board: bool) -> Setup:
        optics, (x, y, angle, scale, size, depth, *terms) = setup.microscope, values
        setup = setup.focused(depth * optics.depth_of_field_um / math.exp(2 * size))
        if not board:
            return setup
        aberrations = np.pad(optics.aberrations_rad, (0, max(7 - len(optics.aberrations_rad), 0)))
        aberrations[TERMS], radius = terms, optics.objective_na * math.exp(size)
        move = Move(mirrored, math.degrees(angle), math.exp(scale + size))
        slopes = move.scale * rotated(tangents(illumination_na(setup, self._point_um)), mirrored, move.rotation_deg)
        setup = aimed(moved(setup, move), sines(slopes + np.array([x, y]) * radius), self._point_um)
        return setup.with_microscope(objective_na=min(radius, optics.largest_na), aberrations_rad=aberrations.tolist())

    def _misfit(self, setup: Setup, mirrored: list[bool], values: Tensor, effort: int) -> Tensor:
        """(trial,) share of the frames' power outside the plane and the line, for (trial, unknown) values."""
        optics, leds = setup.microscope, np.flatnonzero(np.isin(setup.frame_of_led, self._frames))
        leds = leds[:: math.ceil(len(leds) / MOST_LEDS)]
        lit = torch.tensor(setup.frame_of_led[leds] == self._frames[:, None], dtype=torch.complex64)  # (frame, LED)
        slopes = tangents(illumination_na(setup, self._point_um))[leds] @ [1, 1j] / optics.objective_na
        slopes = torch.tensor(np.array([-slopes.conj() if side else slopes for side in mirrored]), dtype=lit.dtype)
        x, y, angle, scale, size, depth, *terms = values.T[..., None, None]
        k, radius = (
            slopes[..., None] * phasor(angle) * scale.exp() + torch.complex(x, y),
            optics.objective_na * size.exp(),
        )
        k = k / (1 + radius**2 * _power(k)).sqrt()
        q, spectra = self._q[: effort // len(leds)] / size.exp(), self._spectra[:, : effort // len(leds)]

        def pupil(at: Tensor) -> tuple[Tensor, Tensor]:
            x, y, r2 = at.real, at.imag, _power(at)
            radians = -np.pi * depth * r2 * (1 + (radius / optics.medium_index) ** 2 / 4 * r2)
            if values.requires_grad or values[:, DEPTH + 1 :].any():
                radians = radians + 6**0.5 * (terms[0] * 2 * x * y + terms[1] * (x * x - y * y))
                radians = radians + 8**0.5 * (3 * r2 - 2) * (terms[2] * y + terms[3] * x)
                radians = radians + 180**0.5 * terms[4] * r2 * (r2 - 1)
            return radians, ((1 - r2) / EDGE * 2).sigmoid()

        (direct, passed), (ahead, passed_ahead), (behind, passed_behind) = pupil(k), pupil(k + q), pupil(k - q)
        shares = lit * (passed + 1e-6).mT
        shares = shares / shares.sum(2, keepdim=True)
        a, b = shares @ (passed_ahead * phasor(ahead - direct)), shares @ (passed_behind * phasor(direct - behind))
        aa, bb, ab = _power(a).sum(1) + RIDGE, _power(b).sum(1) + RIDGE, (a.conj() * b).sum(1)
        ay, by = (a.conj() * spectra).sum(1), (b.conj() * spectra).sum(1)
        plane = (bb * _power(ay) + aa * _power(by) - 2 * (ay.conj() * ab * by).real) / (aa * bb - _power(ab))
        line = _power(ay + MATERIALS.conj() * by) / (aa + bb + 2 * (MATERIALS * ab).real)
        off_plane, off_line = (1 - inside / _power(spectra).sum() for inside in (plane.sum(1), line.sum(2).amax(0)))
        # Each of the frames but one is a dimension: the plane's last holds the second material, and the rest noise.
        return off_plane * (off_line / off_plane) ** (1 / (len(spectra) - 1))


def _power(values: Tensor) -> Tensor:
    return values.real**2 + values.imag**2

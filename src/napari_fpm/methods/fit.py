"""Fit the object, and any of the microscope's parameters, to all frames at once.

Every unknown is a change from the starting estimate, scaled by a guess at its curvature, so that L-BFGS meets a
nearly round bowl.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from napari_fpm.methods import lbfgs
from napari_fpm.methods.base import Estimate, Estimates, Tiles
from napari_fpm.methods.variation import total_variation
from napari_fpm.methods.weights import mean_squared_error
from napari_fpm.optics import forward
from napari_fpm.tune import P

SLOW_CYCLES = 10  # per cell: phase up to this frequency gets unknowns of its own


@dataclass(frozen=True)
class Unknowns:
    """What is fitted beside the object."""

    smoothing: float = 1.0
    aberrations: slice | None = None  # which terms of Optics.aberrations
    expected_gains: Tensor | None = None  # (tile, frame): fit the gains, holding weak frames near these
    radius: bool = False
    motions: Tensor | None = None  # (tile, motion, LED, xy): ways in which the LEDs may move together
    leds: Tensor | None = None  # (tile, LED): which may move alone


def fit(tiles: Tiles, start: Estimate, unknowns: Unknowns, steps: int, tolerance: float = 0.0) -> Estimates:
    problem = _Problem(tiles, start, unknowns)
    for _ in lbfgs.minimize(problem, problem.origin(), steps, tolerance):
        yield problem.best


class _Problem:
    def __init__(self, tiles: Tiles, start: Estimate, unknowns: Unknowns) -> None:
        self.tiles, self.start, self.unknowns, self.best = tiles, start, unknowns, start
        optics, levels, grid = start.optics, start.levels, start.optics.grid
        self.slopes = optics.slopes()
        self.lowest = torch.full_like(optics.radius_na, torch.inf)

        # Alternating signs stand in for fftshift, since the spectrum's sides are even.
        y, x = (1.0 - 2 * (torch.arange(n, device=optics.na.device) % 2) for n in grid.spectrum)
        self.flatten = optics.carrier(grid.spectrum).conj() * (y[:, None] * x)
        self.waves = [_slow_waves(n, optics.na.device) for n in grid.spectrum]

        # The prior's weight follows the noise, as in a maximum a posteriori estimate.
        noise = (levels.weight * mean_squared_error(tiles, start)).sum(1) / levels.weight.sum(1).clamp(min=1e-9)
        self.noise = noise
        pixel = grid.wavelength_um / (grid.step_na[0] * grid.spectrum[0])  # of the object, in µm
        per_resolution = grid.wavelength_um / optics.objective_na / pixel
        self.variation = unknowns.smoothing * P('tv',3.0) * noise**P('tvp',1.0) * (1e-5)**(1-P('tvp',1.0)) * per_resolution * 10
        self.knee = P('knee',0.1) / per_resolution
        self.restraints: dict[str, Tensor] = {}  # curvature of a Gaussian prior on a change
        self.scales = self._scales()

    def _scales(self) -> dict[str, Tensor]:
        """1 / sqrt(curvature) along every unknown."""
        optics, levels, grid = self.start.optics, self.start.levels, self.start.optics.grid
        statistics, unknowns, frame = self.tiles.statistics, self.unknowns, optics.frame_of_led
        device = optics.na.device
        signal = (statistics.power - levels.floor).clamp(min=0)
        # A frame under its noise floor constrains the field only weakly.
        stiffness = levels.weight * levels.gain * (signal / statistics.power.clamp(min=1e-20)).clamp(min=P('stiff',0.3))
        coverage = forward.coverage(optics, stiffness[:, frame])
        y, x = (torch.sin(np.pi * (torch.arange(n, device=device) / n - 0.5)) ** 2 for n in grid.spectrum)
        coverage += (P('tvc',2) * self.variation / self.knee)[:, None, None] * (y[:, None] + x) + P('c0',0.05)
        scales = {"spectrum": coverage.rsqrt()[..., None].expand(-1, -1, -1, 2).contiguous()}

        # Light that the sample scatters is all that tells of the pupil and of the LEDs' positions.
        scattered = levels.weight * torch.minimum(3 * statistics.variance, signal) + 1e-12
        energy, radius_px = scattered.sum(1), optics.objective_na / grid.step_na[0]
        cycles = torch.arange(1, 2 * SLOW_CYCLES + 2, device=device) // 2
        cycles = torch.hypot(cycles[:, None].float(), cycles.float())
        slow = (P('sk',3.0) * (energy / radius_px)[:, None, None] * cycles.clamp(min=1) ** P('sp',1.5)).rsqrt()
        scales["slow_phase"] = slow * (cycles > 0) * (1 - cycles / (SLOW_CYCLES + 1)).clamp(min=0) ** P('st',0.5)

        if unknowns.aberrations:
            aperture = optics.aperture()[:1, 0]
            mean = (optics.basis * aperture).sum((1, 2), keepdim=True) / aperture.sum()
            spread = ((optics.basis - mean) ** 2 * aperture).sum((1, 2)) / aperture.sum()
            free = torch.zeros_like(spread)
            free[unknowns.aberrations] = 1
            self.restraints["aberrations"] = P('ar',1.0) * (self.noise * levels.weight.sum(1))[:, None] * spread
            scales["aberrations"] = free * (P('ak',0.5) * energy[:, None] * spread + self.restraints["aberrations"]).rsqrt()
        used = levels.weight > 0
        if unknowns.expected_gains is not None:
            crossed = torch.zeros_like(signal).index_add(1, torch.as_tensor(frame, device=device), optics.on_edge().float())
            self.restraints["gain"] = self.noise[:, None] + P('gr',0.2) * levels.floor + P('ge',0.01) * crossed * signal
            scales["gain"] = used * (0.5 * levels.weight * signal + self.restraints["gain"]).rsqrt()
        blur = (self.slopes**2 * optics.aperture()).sum((1, 2, 3)) / optics.aperture().sum((1, 2, 3))
        per_led = P('lk',1.0) * scattered[:, frame] * (2 / radius_px + blur[:, None] / 2) / grid.step_na[0] ** 2
        # On the pupil's edge, the unscattered light itself swings with the LED's position.
        edge = optics.on_edge()
        swing = P('ek',0.3) * edge * (levels.weight * levels.gain)[:, frame] * self.tiles.signal.amax(1, keepdim=True)
        per_led = per_led + swing / grid.step_na[0] ** 2
        if unknowns.radius:
            scales["radius"] = (P('rk',.15) * (per_led * ~edge).sum(1, keepdim=True) + 1e-20).rsqrt()
        if unknowns.motions is not None:
            scales["motions"] = (P('mk',.03) * torch.einsum("tmlk,tl->tm", unknowns.motions**2, per_led * ~edge) + 1e-20).rsqrt()
        if unknowns.leds is not None:
            self.restraints["leds"] = P('lr',0.02) * self.noise[:, None, None] / grid.step_na[0] ** 2
            scales["leds"] = unknowns.leds[..., None] * (per_led[..., None] + self.restraints["leds"]).rsqrt().expand(-1, -1, 2)
        return scales

    def origin(self) -> Tensor:
        return torch.cat([torch.zeros_like(scale).flatten(1) for scale in self.scales.values()], 1)

    def _microscope(self, change: dict[str, Tensor]) -> Estimate:
        """The start with the microscope's parameters changed, differentiably."""
        start = self.start
        optics, levels, pupil = start.optics, start.levels, start.pupil
        if "aberrations" in change:
            optics = replace(optics, aberrations=optics.aberrations + change["aberrations"])
            pupil = pupil * forward.phasor(torch.tensordot(change["aberrations"], optics.basis, 1))
        if "gain" in change:
            levels = replace(levels, gain=levels.gain * change["gain"].clamp(-3, 3).exp())
        if "radius" in change:
            optics = replace(optics, radius_na=optics.radius_na + change["radius"][:, 0])
            # LEDs on the edge ride with it, which keeps their steep dependence on it out of the way.
            riding = start.optics.on_edge() * change["radius"] / start.optics.radius_na[:, None]
            optics = replace(optics, na=optics.na * (1 + riding[..., None]))
        if self.unknowns.motions is not None:
            optics = replace(optics, na=optics.na + torch.einsum("tm,tmlk->tlk", change["motions"], self.unknowns.motions) * ~start.optics.on_edge()[..., None])
        if "leds" in change:
            optics = replace(optics, na=optics.na + change["leds"])
        if optics.na is not start.optics.na:
            reach = optics.na.new_tensor(optics.grid.reach_na)
            optics = replace(optics, na=optics.na.clamp(-reach, reach))
        return replace(start, optics=optics, levels=levels, pupil=pupil)

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        pieces = x.split([scale[0].numel() for scale in self.scales.values()], 1)
        change = {name: piece.view(scale.shape) * scale for (name, scale), piece in zip(self.scales.items(), pieces, strict=True)}
        direct, slow_phase = torch.view_as_complex(change.pop("spectrum")), change.pop("slow_phase")
        with torch.enable_grad():
            traced = self._microscope({name: value.requires_grad_() for name, value in change.items()})
        estimate = _detached(traced)

        # Slowly varying phase multiplies the field, which no scaling of single Fourier pixels can imitate.
        turn = forward.phasor(self.waves[0] @ slow_phase @ self.waves[1].T)
        field = torch.fft.ifft2(direct.add_(self.start.spectrum), norm="forward").mul_(turn)
        spectrum = torch.fft.fft2(field, norm="forward")
        found = self.tiles.kernel.differentiate(estimate.optics, estimate.levels, spectrum, estimate.pupil, self.slopes)
        value, by_field = found.misfit, torch.fft.ifft2(found.spectrum)
        if self.unknowns.smoothing:
            variation, by_flat = total_variation(field * self.flatten, self.knee)
            value = value + self.variation * variation
            by_field.addcmul_(by_flat.mul_(self.variation[:, None, None]), self.flatten.conj())

        gradients = {
            "slow_phase": self.waves[0].T @ (by_field * field.conj()).imag @ self.waves[1],
            "spectrum": torch.view_as_real(torch.fft.fft2(by_field.mul_(turn.conj()))),
        }
        if change:
            outputs = traced.pupil, traced.levels.gain, traced.optics.na, traced.optics.radius_na
            seeds = found.pupil, found.gain, found.na, found.radius_na
            live = [pair for pair in zip(outputs, seeds, strict=True) if pair[0].requires_grad]
            by_change = torch.autograd.grad([out for out, _ in live], list(change.values()), [seed for _, seed in live])
            gradients |= zip(change, by_change, strict=True)
        for name, restraint in self.restraints.items():
            moved = change[name].detach()
            if name == "gain":
                moved = moved + (self.start.levels.gain / self.unknowns.expected_gains).log()
            value = value + (0.5 * restraint * moved**2).flatten(1).sum(1)
            gradients[name] = gradients[name] + restraint * moved

        self._remember(replace(estimate, spectrum=spectrum, squared_error=found.squared_error), value)
        return value, torch.cat([(gradients[name] * scale).flatten(1) for name, scale in self.scales.items()], 1)

    def _remember(self, estimate: Estimate, value: Tensor) -> None:
        """Keep each tile's best estimate so far, which is where L-BFGS stands."""
        better = value < self.lowest
        self.lowest = torch.where(better, value, self.lowest)
        self.best = estimate if better.all() else estimate.where(better, self.best)


def _detached(estimate: Estimate) -> Estimate:
    return estimate.combined(estimate, lambda tensor, _: tensor.detach())


def _slow_waves(size: int, device: torch.device) -> Tensor:
    """(size, wave): a constant, then a cosine and a sine of each slow frequency, all with an RMS of 1."""
    number = torch.arange(1, 2 * SLOW_CYCLES + 2, device=device)
    angle = 2 * np.pi * torch.arange(size, device=device)[:, None] / size * (number // 2)
    return torch.where(number == 1, 1, 2**0.5 * torch.where(number % 2 == 0, angle.cos(), angle.sin()))

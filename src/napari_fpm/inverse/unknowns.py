"""What a fit may change beside the sample: the pupil, the frames' gains, and the LEDs' positions (LED correction).

LEDs move by the misfit's gradient through the forward model, together as a board and each on its own, in place of
the annealing of Sun and others, Biomed. Opt. Express 7, 1336 (2016).

Each unknown has a stiffness, a rough guess at the misfit's curvature. Its factor only sets the speed of convergence.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.objective import Objective
from napari_fpm.physics.fourier import per_layer

FEWEST_CYCLES, WIDEST_PUPIL_PX = 10, 107  # of slow phase per cell; and the radius beyond which they stop growing
SHADING = 4.0  # restraint on slow phase, per misfit of the bright frames


@dataclass(frozen=True)
class Unknowns:
    slow_phase: float | None = 0.3  # phase up to this frequency, in NA / λ, gets unknowns of its own
    aberrations: int = 0  # how many terms, from the defocus on
    haze: bool = False
    gains: bool = False
    shifts: bool = False  # of the sample in each frame, sideways and in focus
    stop: bool = False  # the place, size and edge of the pupil's second stop
    pose: int = 0  # how many of the board's `Illumination.motions`
    radius: bool = False  # of the pupil
    spacing: bool = False  # of a thick sample's slices
    leds: Literal["none", "edge", "all"] = "edge"  # which move alone. The edge is too delicate to know in advance


@dataclass(frozen=True)
class Block:
    """One kind of unknown, as a change from the start."""

    scale: Tensor  # of the unknowns' shape: 1 / sqrt(curvature), and 0 for those held still
    restraint: Tensor | float = 0.0  # curvature of a Gaussian prior on the change


def _block(stiffness: Tensor, restraint: Tensor | float = 0.0, free: Tensor | float = 1.0) -> Block:
    return Block(free * (stiffness + restraint + 1e-20).rsqrt(), restraint)


def noise_variance(objective: Objective, estimate: Estimate) -> Tensor:
    """(tile,) of an amplitude, as the remaining error shows it."""
    return (estimate.weight * objective.mean_squared_error(estimate)).sum(1) / estimate.weight.sum(1).clamp(min=1e-9)


class Parameters:
    """The unknowns of one fit: their blocks, and how a change of them gives a new microscope."""

    def __init__(self, objective: Objective, start: Estimate, unknowns: Unknowns) -> None:
        self.objective, self.start, self.unknowns, self.physics = objective, start, unknowns, start.physics
        self.measured, self.noise = objective.measurements, noise_variance(objective, start)
        self.signal, lights = self.measured.signal * self.measured.gain, start.physics.illumination
        self.shares = self.noise.new_tensor(1 / lights.counts[lights.frame_of_led])  # each LED's, of its frame's light
        # Light that the sample scatters is all that tells of the pupil and of the LEDs' positions.
        self.scattered = start.weight * torch.minimum(3 * self.measured.variance, self.signal)
        self.radius_px = start.physics.pupil.objective_na / start.physics.grid.step_na[0]
        self.slow_cycles = max(int((unknowns.slow_phase or 0) * min(self.radius_px, WIDEST_PUPIL_PX)), FEWEST_CYCLES)
        wanted = {
            "spectrum": (True, self._spectrum),
            "slow_phase": (unknowns.slow_phase is not None, self._slow_phase),
            "aberrations": (unknowns.aberrations, self._aberrations),
            "gains": (unknowns.gains, self._gains),
            "haze": (unknowns.haze, self._haze),
            "shifts": (unknowns.shifts, self._shifts),
            "stop": (unknowns.stop and start.physics.pupil.stop_na is not None, self._stop),
            "radius": (unknowns.radius, self._radius),
            "spacing": (unknowns.spacing and start.physics.layers > 1, self._spacing),
            "pose": (unknowns.pose, self._pose),
            "leds": (unknowns.leds == "all" or (unknowns.leds == "edge" and self._alone_on_edge.any()), self._leds),
        }
        self.blocks = {name: block() for name, (free, block) in wanted.items() if free}

    def microscope(self, change: dict[str, Tensor]) -> Estimate:
        """The start with the microscope's parameters changed, differentiably."""
        physics, gain = self.physics, self.start.gain
        pupil, na, on_edge = physics.pupil, physics.illumination.na, physics.on_edge[..., None]
        if "aberrations" in change:
            physics = physics.with_pupil(aberrations=pupil.aberrations + change["aberrations"])
        if "stop" in change and pupil.stop_na is not None:
            place, edge = pupil.stop_na[:, :3] + change["stop"][:, :3], pupil.stop_na[:, 3:]
            edge = (edge * (change["stop"][:, 3:] / edge).clamp(-2, 2).exp()).clamp(min=physics.grid.edge_na)
            physics = physics.with_pupil(stop_na=torch.cat([place, edge], 1))
        if "gains" in change:
            gain = gain * change["gains"].clamp(-3, 3).exp()
        haze = torch.maximum(self.start.haze + change.get("haze", 0), -0.9 * self.measured.floor)
        if "shifts" in change:
            physics = physics.with_illumination(shifts=physics.illumination.shifts + self._paths @ change["shifts"])
        if "spacing" in change:
            physics = replace(physics, spacing_um=physics.spacing_um + change["spacing"][:, 0])  # type: ignore[operator]
        # LEDs on the edge ride with it and sit out joint moves: their steep response would block both.
        if "radius" in change:
            na = na * (1 + on_edge * (change["radius"] / pupil.radius_na[:, None])[..., None])
            physics = physics.with_pupil(radius_na=pupil.radius_na + change["radius"][:, 0])
        if "pose" in change:
            na = na + ~on_edge * torch.einsum("tm,tmlk->tlk", change["pose"], self._motions)
        if "leds" in change:
            na = na + change["leds"]
        if na.requires_grad:
            reach = na.new_tensor(physics.grid.reach_na)
            physics = physics.with_illumination(na=na.nan_to_num().clamp(-reach, reach))
        return replace(self.start, physics=physics, gain=gain, haze=haze)

    def _spectrum(self) -> Block:
        start = self.start
        # A frame under its noise floor constrains the field only weakly.
        above_floor = (self.signal / self.measured.power.clamp(min=1e-20)).clamp(min=0.3)
        stiffness = self.physics.redundancy(start.weight * start.gain * above_floor) * self.physics.layers**0.5 + 0.05
        stiffness = stiffness if self.objective.damping is None else stiffness + 2 * self.objective.damping
        stiffness = stiffness + self._of_priors(*(torch.arange(n) - n // 2 for n in self.physics.grid.spectrum))
        return Block(torch.stack([per_layer(stiffness.rsqrt(), start.spectrum).expand_as(start.spectrum)] * 2, -1))

    def _slow_phase(self) -> Block:
        cycles = torch.arange(1, 2 * self.slow_cycles + 2, device=self.noise.device) // 2
        stiffness = 2 * self._of_priors(cycles, cycles) + self._phase_contrast(cycles)
        cycles = torch.hypot(cycles[:, None].float(), cycles.float())
        stiffness = stiffness + 3 * (self.scattered.sum(1) / self.radius_px)[:, None, None] * cycles**1.5
        # Real bright frames misfit by smooth shading, which slow phase would gladly soak up.
        lit = self.measured.signal >= 0.25 * self.measured.signal.amax(1, keepdim=True)
        errors = torch.where(lit, self.objective.mean_squared_error(self.start), torch.inf)
        shading = errors.sort(1).values.gather(1, (lit.sum(1, keepdim=True) - 1) // 2)
        taper = (cycles > 0) * (1 - cycles / (self.slow_cycles + 1)).clamp(min=0).sqrt()
        layers = self.start.spectrum.shape[:-2]
        stiffness = per_layer(stiffness * self.physics.layers**0.5, self.start.spectrum).expand(*layers, -1, -1)
        return _block(stiffness, per_layer(SHADING * shading[..., None], stiffness), taper)

    def _phase_contrast(self, cycles: Tensor) -> Tensor:
        """The bright frames' stiffness: from defocus, and where only one of a wave's two orders passes the pupil."""
        physics, grid, lights = self.physics, self.physics.grid, self.physics.illumination
        leds = physics.bright.any(0)
        light = (self.start.weight * self.signal)[:, lights.frame_of_led] * self.shares * physics.bright
        na, radius = lights.na[:, leds, :, None, None].abs(), physics.pupil.objective_na
        y, x = cycles[:, None] * grid.step_na[0], cycles * grid.step_na[1]
        blur = (
            np.pi / grid.wavelength_um / grid.index * physics.pupil.aberrations[:, :1, None, None] * (x**2 + y**2)
        ).sin() ** 2
        one_order = torch.hypot(na[:, :, 0] + x, na[:, :, 1] + y) > radius
        return (light[:, leds, None, None] * torch.where(one_order, 0.25, blur)).sum(1)

    def _of_priors(self, *cycles: Tensor) -> Tensor | float:
        """Their stiffness along waves of these cycles per cell, in y and in x."""
        y, x = (2 * np.pi * n.to(self.noise) / side for n, side in zip(cycles, self.physics.grid.spectrum, strict=True))
        return sum(prior.stiffness(y[:, None], x) for prior in self.objective.priors)

    def _aberrations(self) -> Block:
        pupil = self.physics.pupil
        basis, aperture = pupil.basis, pupil.aperture()[:1, 0]
        mean = (basis * aperture).sum((1, 2), keepdim=True) / aperture.sum()
        spread = ((basis - mean) ** 2 * aperture).sum((1, 2)) / aperture.sum()
        # On an empty tile the restraint wins, and the pupil stays as its neighbours have it.
        restraint = (self.noise * self.start.weight.sum(1))[:, None] * spread
        term = torch.arange(len(spread), device=spread.device)
        free = (term >= int(pupil.focus_known)) & (term < self.unknowns.aberrations)
        share = 0.04 if self.physics.illumination.multiplexed else 0.5  # under few frames, the sample gives way
        return _block(share * self.scattered.sum(1, keepdim=True) * spread, restraint, free)

    def _gains(self) -> Block:
        """In logarithms. A frame on the pupil's edge owes its brightness to the edge, which varies over the field."""
        start = self.start
        crossed = self.physics.illumination.by_frame(self.physics.on_edge)
        restraint = self.noise[:, None] + 0.2 * self.measured.floor + 0.01 * crossed * self.signal
        return _block(0.5 * start.weight * self.signal, restraint, start.weight > 0)

    def _haze(self) -> Block:
        """In bright frames it would only trade against the gain."""
        floor, power = self.measured.floor, self.measured.power
        restraint = self.noise[:, None] / floor**2 / 1e3
        return _block(
            0.2 * self.start.weight / (power.maximum(floor) * floor).sqrt(), restraint, self.measured.signal < 0.05
        )

    def _shifts(self) -> Block:
        """A steady and a bent path, which faint frames follow, and each frame's own way off them."""
        lights, na = self.physics.illumination, self.physics.pupil.objective_na
        radians = self.noise.new_tensor(self.physics.grid.radians_per_shift) * self.noise.new_tensor([na, na, na**2])
        leverage = (self.scattered[:, lights.frame_of_led] * self.shares) @ self._paths**2
        leverage[:, :2] *= 0.15  # the sample gives way to a smooth path
        restraint = (
            self.noise[:, None, None]
            * radians**2
            * self.noise.new_tensor([0.02, 0.02, 0.02]).repeat(len(self._paths.T), 1)
        )
        restraint[:, 2:, 2] *= 30  # a focus seldom jumps
        return _block(0.2 * leverage[..., None] * radians**2, restraint)

    # The sample gives way to the LEDs' joint moves, which makes those far softer than the sum over the LEDs.
    def _radius(self) -> Block:
        inside = self._per_led * ~self.physics.on_edge
        return _block(0.15 * inside.sum(1, keepdim=True), free=inside.any(1, keepdim=True))

    def _spacing(self) -> Block:
        physics, lights = self.physics, self.physics.illumination
        shifts = (
            np.pi / physics.grid.wavelength_um * physics.pupil.objective_na * self.noise.new_tensor(lights.obliquity)
        )
        return _block(0.012 * physics.layers**2 * (self.scattered * shifts**2).sum(1, keepdim=True))

    def _stop(self) -> Block:
        na = self.physics.pupil.objective_na
        stiffness = self.scattered.sum(1, keepdim=True) * self.noise.new_tensor([1.5, 1.5, 3, 0.4]) / na**2
        return _block(stiffness, self.noise[:, None] / na**2)

    def _pose(self) -> Block:
        stiffness = 0.03 * torch.einsum("tmlk,tl->tm", self._motions**2, self._per_led * ~self.physics.on_edge)
        return _block(stiffness, free=stiffness > 0)

    def _leds(self) -> Block:
        restraint = 0.02 * self.noise[:, None, None] / self.physics.grid.step_na[0] ** 2
        free = self._alone_on_edge | (self.unknowns.leds == "all")
        return _block(self._per_led[..., None].expand(-1, -1, 2), restraint, free[..., None])

    @cached_property
    def _alone_on_edge(self) -> Tensor:
        lights = self.physics.illumination
        return self.physics.on_edge & torch.as_tensor(
            lights.counts[lights.frame_of_led] == 1, device=self.physics.device
        )

    @cached_property
    def _paths(self) -> Tensor:
        """(LED, path): the time, its square, and then each frame alone."""
        lights = self.physics.illumination
        alone = np.eye(lights.frame_count)[lights.frame_of_led]
        return self.noise.new_tensor(np.c_[lights.moments, 4 * lights.moments**2 - 1 / 3, alone])

    @cached_property
    def _motions(self) -> Tensor:
        return self.physics.illumination.motions()[:, : self.unknowns.pose]

    @cached_property
    def _per_led(self) -> Tensor:
        """(tile, LED) stiffness along an LED's angle."""
        physics, aperture, frames = self.physics, self.physics.pupil.aperture(), self.physics.illumination.frame_of_led
        blur = (physics.pupil.slopes**2 * aperture).sum((1, 2, 3)) / aperture.sum((1, 2, 3))
        scattering = self.scattered[:, frames] * self.shares * (2 / self.radius_px + blur[:, None] / 2)
        # On the pupil's edge, the unscattered light itself swings with the LED's position.
        direct = self.start.weight * self.start.gain * self.measured.signal.amax(1, keepdim=True)
        return (scattering + 0.3 * physics.on_edge * direct[:, frames] * self.shares**2) / physics.grid.step_na[0] ** 2


def slow_waves(size: int, cycles: int, device: torch.device) -> Tensor:
    """(size, wave): a constant, then a cosine and a sine of each slow frequency, all with an RMS of 1."""
    number = torch.arange(1, 2 * cycles + 2, device=device)
    angle = 2 * np.pi * torch.arange(size, device=device)[:, None] / size * (number // 2)
    return torch.where(number == 1, 1, 2**0.5 * torch.where(number % 2 == 0, angle.cos(), angle.sin()))

"""What every solver minimises, for each tile of a batch on its own:

    Σ_frames weight · loss(predicted, measured) / pixels in the cell  +  Σ priors(sample)  +  Σ damping · |spectrum|²

With that scale, the curvature along any pixel of the spectrum is about the weighted number of frames that see it.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from napari_fpm.inverse.estimate import Derivatives, Estimate, Wanted
from napari_fpm.inverse.fused import driver
from napari_fpm.inverse.losses import Loss, amplitude_error, amplitude_loss
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.inverse.priors import Prior
from napari_fpm.physics.imaging import Physics
from napari_fpm.physics.thin import ThinSample

MANY_LEDS = 4  # bright ones in a frame, whose errors at the pupil's edge then even out


@dataclass(frozen=True)
class Objective:
    physics: Physics  # as known before solving
    measurements: Measurements
    loss: Loss = amplitude_loss
    priors: tuple[Prior, ...] = ()
    damping: Tensor | None = None  # (tile, y, x)

    @property
    def fused(self) -> bool:
        """Whether the fused kernel serves. Autograd serves any physics, loss and device."""
        return (
            type(self.physics) is ThinSample
            and self.loss is amplitude_loss
            and self.physics.device.type == "cpu"
            and self.physics.grid.window[1] >= 16
        )

    @cached_property
    def doubted(self) -> Tensor:
        """(tile, frame) on the pupil's edge, half bright, or dark where the geometry says bright, or the reverse."""
        physics, signal = self.physics, self.measurements.signal * self.measurements.used
        lit, edge = map(physics.illumination.by_frame, (physics.bright, physics.on_edge | physics.vignetted))
        relative = signal / lit.clamp(min=1)
        relative = relative / relative.amax(1, keepdim=True).clamp(min=1e-20)
        crossed = (edge > 0) | self.measurements.half_bright(lit > 0)
        return (crossed & (lit < MANY_LEDS)) | torch.where(lit > 0, relative < 0.3, relative > 0.6)

    def select(self, frames: np.ndarray) -> Self:
        return replace(self, physics=self.physics.select(frames), measurements=self.measurements.select(frames))

    def differentiate(self, estimate: Estimate, wanted: Wanted = Wanted(), steps: Tensor | None = None) -> Derivatives:  # noqa: B008
        """The misfit of all frames, without the priors.

        (tile, frame) `steps` scale each frame's part of the spectrum's gradient, and not of the pupil's.
        """
        if self.fused:
            gradient = torch.zeros_like(estimate.spectrum) if wanted.spectrum else None
            return driver.visit(self.measurements, estimate, wanted, gradient, steps=steps)
        return self._by_autograd(estimate.detached(), wanted, steps)

    def predict(self, estimate: Estimate) -> Tensor:
        """(tile, frame, y, x) amplitudes, as the measurements hold them."""
        if self.fused:
            return driver.predict(self.measurements, estimate)
        predicted = torch.empty_like(self.measurements.signed)
        for chunk in self.physics.chunks():
            predicted[:, chunk] = _amplitudes(estimate.select(chunk), self.measurements.select(chunk))
        return predicted

    def checked(self, estimate: Estimate) -> Estimate:
        """The estimate with its errors measured afresh."""
        return replace(estimate, squared_error=self.differentiate(estimate, Wanted(spectrum=False)).squared_error)

    def mean_squared_error(self, estimate: Estimate) -> Tensor:
        """(tile, frame), never zero."""
        return estimate.squared_error / self.measurements.pixels + 1e-12

    def residual(self, estimate: Estimate) -> Tensor:
        """(tile,) RMS amplitude misfit over RMS amplitude, weighted as the estimate weights its frames."""
        power = (estimate.weight * self.measurements.power * self.measurements.pixels).sum(1)
        return ((estimate.weight * estimate.squared_error).sum(1) / power.clamp(min=1e-30)).sqrt()

    def _by_autograd(self, estimate: Estimate, wanted: Wanted, steps: Tensor | None) -> Derivatives:
        physics, chunks = estimate.physics, self.physics.chunks()
        pupil, lights, lighting = physics.pupil, physics.illumination, torch.zeros_like(physics.pupil.correction.real)
        misfit, squares = torch.zeros_like(pupil.radius_na), torch.zeros_like(estimate.gain)
        spacing_um = torch.zeros_like(misfit) if physics.spacing_um is None else physics.spacing_um
        inputs = estimate.spectrum, pupil.correction, estimate.gain, estimate.haze
        geometry = lights.na, lights.shifts, pupil.radius_na, spacing_um
        needed = wanted.spectrum, wanted.pupil, *[wanted.spectrum] * 2, *[wanted.geometry] * 4
        leaves = [
            one.detach().requires_grad_(bool(need)) for one, need in zip((*inputs, *geometry), needed, strict=True)
        ]
        spectrum, correction, gain, haze, na, shifts, radius_na, spacing_um = leaves
        for chunk in chunks:
            with torch.enable_grad():
                traced = replace(physics.with_illumination(na=na, shifts=shifts), spacing_um=spacing_um)
                traced = traced.with_pupil(correction=correction, radius_na=radius_na)
                some, measured = (
                    replace(estimate, physics=traced, spectrum=spectrum, gain=gain, haze=haze),
                    self.measurements,
                )
                some, measured = (some.select(chunk), measured.select(chunk)) if chunks[1:] else (some, measured)
                exit_waves = some.physics.exit_waves(spectrum)
                if steps is not None:
                    by_led = steps[:, chunk[some.physics.illumination.frame_of_led], None, None]
                    exit_waves.register_hook(by_led.mul)
                waves = some.physics.led_pupils() * exit_waves
                predicted = _amplitudes(some, measured, waves)
                part = (some.weight * self.loss(predicted, measured, some.limit)).sum(1) / math.prod(physics.grid.cell)
                if wanted.spectrum:
                    part.sum().backward()
            misfit += part.detach()
            squares[:, chunk] = amplitude_error(predicted.detach(), measured).square().sum((2, 3))
            if wanted.pupil:
                weights = (some.weight * some.gain.detach())[:, some.physics.illumination.frame_of_led, None, None]
                lighting += (2 * weights * torch.view_as_real(waves.detach()).square().sum(-1)).sum(1)
        by_spectrum, by_correction, *others = (
            torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves
        )
        found = [misfit, squares, by_spectrum, by_correction / pupil.known.conj(), *others]
        return Derivatives(*found, lighting / (pupil.transfer.abs().square() + 1e-20))  # type: ignore[call-arg]


def _amplitudes(estimate: Estimate, measured: Measurements, waves: Tensor | None = None) -> Tensor:
    physics = estimate.physics
    light = physics.predict(estimate.spectrum) if waves is None else physics.frames_from(waves)
    return torch.addcmul(
        (measured.floor + estimate.haze)[..., None, None], estimate.gain[..., None, None], light
    ).sqrt()

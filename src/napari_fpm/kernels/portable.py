"""The kernel for any torch device, written with the forward model's own pieces."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from napari_fpm.kernels.base import Derivatives, Levels, Swept
from napari_fpm.optics import forward
from napari_fpm.optics.forward import Optics

FRAMES_AT_ONCE = 16  # bounds the memory that autograd holds


class TorchKernel:
    def __init__(self, measured: Tensor) -> None:
        self._measured = measured

    def differentiate(
        self, optics: Optics, levels: Levels, spectrum: Tensor, pupil: Tensor, slopes: Tensor
    ) -> Derivatives:
        inputs = spectrum, pupil, levels.gain, optics.na, optics.radius_na
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        spectrum, pupil, gain, na, radius_na = leaves
        optics, levels = replace(optics, na=na, radius_na=radius_na), replace(levels, gain=gain)
        misfits, squares, gradients = [], [], [torch.zeros_like(leaf) for leaf in leaves]
        for frames in np.array_split(np.arange(optics.frame_count), -(-optics.frame_count // FRAMES_AT_ONCE)):
            with torch.enable_grad():
                some = optics.select(frames)
                corners, fractions = some.placement()
                seen = some.lenses(fractions, slopes) * pupil[:, None]
                fields = forward.propagate(optics.grid, seen * forward.crop_boxes(optics.grid, spectrum, corners))
                misfit, squared, _ = self._compare(some, levels.select(frames), frames, fields)
                for total, part in zip(gradients, torch.autograd.grad(misfit.sum(), leaves), strict=True):
                    total += part
            misfits.append(misfit.detach())
            squares.append(squared.detach())
        return Derivatives(torch.stack(misfits).sum(0), torch.cat(squares, 1), *gradients)

    def sweep(
        self, optics: Optics, levels: Levels, spectrum: Tensor, pupil: Tensor, order: np.ndarray, steps: Tensor
    ) -> Swept:
        grid, slopes, n = optics.grid, optics.slopes(), optics.grid.binning
        misfit, squares = torch.zeros_like(optics.radius_na), torch.zeros_like(levels.gain)
        by_pupil, lighting = torch.zeros_like(pupil), torch.zeros_like(pupil.real)
        for frame in order[:, None]:
            one, level = optics.select(frame), levels.select(frame)
            corners, fractions = one.placement()
            lenses = one.lenses(fractions, slopes)
            seen = lenses * forward.crop_boxes(grid, spectrum, corners)
            fields = forward.propagate(grid, seen * pupil[:, None])
            frame_misfit, squares[:, frame], factor = self._compare(one, level, frame, fields)
            if n > 1:
                factor = factor.repeat_interleave(n, -2).repeat_interleave(n, -1)
            weight, gain, step = (value[..., None, None] for value in (level.weight, level.gain, steps[:, frame]))
            error = forward.back_propagate(grid, factor * fields) * (weight / math.prod(grid.samples))
            forward.add_boxes(grid, spectrum, corners, -step * error * (lenses * pupil[:, None]).conj())
            misfit += frame_misfit
            by_pupil += (gain * error * seen.conj()).sum(1)
            lighting += (weight * gain * (seen.real**2 + seen.imag**2)).sum(1)
        return Swept(misfit, squares, by_pupil, lighting)

    def _compare(
        self, optics: Optics, levels: Levels, frames: np.ndarray, fields: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each tile's misfit, each frame's squared error, and each pixel's error relative to its amplitude."""
        weight, gain, floor, limit = levels.stacked()[..., None, None].unbind(2)
        measured = self._measured[:, frames]
        amplitude = (gain * forward.detect(optics, fields) + floor).sqrt()
        error = amplitude - measured.abs()
        error = torch.where(measured > 0, error, error.clamp(max=0))
        clipped = error.clamp(-limit, limit)
        misfit = (weight * clipped * (2 * error - clipped)).sum((1, 2, 3)) / math.prod(optics.grid.cell)
        return misfit, (error**2).sum((2, 3)), clipped / amplitude

"""Lays a batch's tensors out for the fused kernel, and calls it tile by tile."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from napari_fpm.inverse.estimate import Derivatives, Estimate, Wanted
from napari_fpm.inverse.fused import kernel
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.physics.grid import Grid
from napari_fpm.physics.lanes import fft
from napari_fpm.physics.lanes.simd import LANES, ROW


def visit(
    measurements: Measurements,
    estimate: Estimate,
    wanted: Wanted,
    target: Tensor | None = None,
    frames: np.ndarray | None = None,
    steps: Tensor | None = None,
    predicted: Tensor | None = None,
) -> Derivatives:
    """For each of `frames` in turn, add its (tile, frame) step times its gradient to `target`, if there is one.

    Gives the sums over those frames. Small arrays are handled in numpy, whose calls cost a third of torch's.
    """
    physics, grid, spectrum = estimate.physics, estimate.physics.grid, estimate.spectrum
    lights, sizes, (corners, fractions) = physics.illumination, _sizes(grid), map(_array, physics.placement)
    # The kernel checks no bounds. Its strips run up to a row past the box.
    fits = (corners >= 0).all() and (corners < np.subtract(grid.spectrum, grid.box)).all()
    if not (fits and spectrum.shape[1:] == grid.spectrum and spectrum.is_contiguous()):
        raise ValueError("an LED's pupil lies outside the spectrum")
    if measurements.signed.shape[1:] != (lights.frame_count, *grid.window) or grid.window[1] < LANES:
        raise ValueError("the frames do not fit the window")
    count, transfer, (height, width) = len(spectrum), _array(physics.pupil.transfer), grid.box
    pupil: np.ndarray = np.zeros((count, 4, height, sizes.box_strips * LANES), np.float32)
    pupil[..., :width] = np.stack([transfer.real, transfer.imag, *physics.pupil.slopes.numpy().swapaxes(0, 1)], 1)
    pupil = np.ascontiguousarray(pupil.reshape(count, 4, -1, LANES).swapaxes(1, 2)).reshape(count, -1)
    ramp_y, ramp_x = np.zeros((2, count, 0, 0), np.complex64)
    if lights.differ:
        ramp_y, ramp_x = (_array(pad(ramp, (0, -width % LANES))) for ramp in physics.ramps())
    by_pupil = np.zeros((count, height * sizes.box_strips * wanted.pupil, 3, LANES), np.float32)
    led_sums, frame_sums = np.zeros((count, corners.shape[1], 6)), np.zeros((*estimate.gain.shape, 4))
    counts = lights.counts
    leds, first_led = np.argsort(lights.frame_of_led, kind="stable"), np.cumsum([0, *counts.tolist()])
    parts = estimate.weight, estimate.gain, measurements.floor + estimate.haze, estimate.limit
    by_frame, measured = np.stack([_array(part) for part in parts], -1), _array(measurements.signed.flatten(2))
    order = np.arange(len(counts)) if frames is None else np.ascontiguousarray(frames)
    factors = np.full(estimate.gain.shape, 2, np.float32) if steps is None else _array(2 * steps)
    scratch, nothing = _scratch(sizes, int(counts.max())), measured[0, 0, :0]
    for n, radius in enumerate(physics.pupil.radius_na.tolist()):
        place = corners[n], fractions[n], ramp_y[n], _floats(ramp_x[n]), leds, first_led
        tile = kernel.Tile(_floats(_array(spectrum)[n]), pupil[n], radius, *place, measured[n], by_frame[n])
        sums = kernel.Sums(
            nothing if target is None else _floats(target.numpy()[n]),
            *(by_pupil[n].ravel(), led_sums[n, : len(leds) * wanted.geometry], frame_sums[n]),
            nothing if predicted is None else predicted[n].numpy(),
        )
        kernel.visit_frames(sizes, scratch, tile, sums, order, factors[n])
    by_transfer = lighting = np.zeros(0, np.float32)
    if wanted.pupil:
        real, imaginary, light = 2 * np.moveaxis(by_pupil, 2, 0).reshape(3, count, height, -1)[..., :width]
        passed = transfer.real**2 + transfer.imag**2 + 1e-20
        by_transfer, lighting = (real + 1j * imaginary) * transfer / passed, light / passed
    weighted = frame_sums * by_frame[..., :1] / math.prod(grid.cell)
    return Derivatives(
        misfit=torch.from_numpy(weighted[..., 0].sum(1)),
        squared_error=_tensor(frame_sums[..., 1]),
        spectrum=torch.zeros(0) if target is None else target,
        transfer=torch.from_numpy(by_transfer),
        gain=_tensor(weighted[..., 2]),
        haze=_tensor(weighted[..., 3]),
        na=_tensor(led_sums[..., 1::-1] / grid.step_na[::-1]),
        shifts=_tensor(led_sums[..., 3:] * grid.radians_per_shift),
        radius_na=_tensor(led_sums[..., 2].sum(1)),
        spacing_um=torch.zeros(0),
        lighting=torch.from_numpy(lighting),
    )


def predict(measurements: Measurements, estimate: Estimate) -> Tensor:
    """(tile, frame, y, x) amplitudes."""
    count, frames, height, width = measurements.signed.shape
    strips = torch.empty(count, frames * (height + -height % LANES) * width)
    visit(measurements, estimate, Wanted(False, False, False), predicted=strips)
    return strips.view(count, frames, -1, width, LANES).transpose(-1, -2).flatten(2, 3)[:, :, :height]


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.detach().numpy())


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.astype(np.float32))


def _floats(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.float32)


@lru_cache(maxsize=32)
def _sizes(grid: Grid) -> kernel.Sizes:
    n, axes = grid.binning, []
    for axis, na in enumerate(part.numpy().ravel() for part in grid.box_na(torch.device("cpu"))):
        size, side = grid.samples[axis], grid.window[axis]
        rows = fft.output_order(size) * ROW
        seen = rows[(grid.border[axis] + np.arange(side)) * n + np.arange(n)[:, None]]
        if axis:
            na = np.pad(na, (0, -len(na) % LANES), constant_values=10)
        padded = np.pad(seen, ((0, 0), (0, 0 if axis else -side % LANES)), constant_values=size * ROW)
        axes.append(kernel.Axis(fft.plan(size), grid.step_na[axis], na, padded.ravel(), np.setdiff1d(rows, seen)))
    strips, pitch = (-(-side // LANES) for side in (grid.box[1], grid.window[0])), (max(grid.samples) + LANES) | 1
    (height, width), rows = grid.window, np.arange(grid.window[0] + -grid.window[0] % LANES)
    camera = width, rows.clip(0, height - 1) * width, (rows < height).astype(np.float32)
    return kernel.Sizes(*axes, *strips, *camera, n, grid.spectrum[1], pitch * ROW, 1 / grid.edge_na)  # type: ignore[call-arg, arg-type]


def _scratch(sizes: kernel.Sizes, leds: int) -> kernel.Scratch:
    rows = (
        sizes.box_strips * len(sizes.y.na) * ROW,
        sizes.box_strips * sizes.pitch,
        sizes.binning * sizes.pitch,
        sizes.width * LANES,
    )
    # torch aligns to 64 bytes, so that no vector straddles two cache lines.
    return kernel.Scratch(*(torch.empty(leds * count).numpy() for count in rows))

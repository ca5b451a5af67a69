"""The fast path of `multislice.through_slices` on a CPU, to which the tests hold it.

A picture is held in strips of columns. Each strip is transformed along y and back, and each band of rows along x and
back, without leaving the cache. Real space stays in digit-reversed order, which a product does not mind.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_fpm.physics.fourier import phasor
from napari_fpm.physics.lanes import fft
from napari_fpm.physics.lanes.fft import gather, scatter
from napari_fpm.physics.lanes.simd import (
    LANES,
    ROW,
    compiled,
    conj,
    imaginary,
    load,
    load_complex,
    load_interleaved,
    store,
    store_interleaved,
    transpose_back,
    transpose_complex,
)


class Work(NamedTuple):
    y: fft.Plan
    x: fft.Plan
    pitch: int  # floats between strips
    rows: np.ndarray  # offsets within a strip
    columns: np.ndarray  # by (strip, y)
    band: np.ndarray  # by x


@compiled
def _along_y(work: Work, back: bool) -> None:
    for strip in range(work.x.size // LANES):
        if back:
            gather(work.columns, strip * work.pitch, work.y)
        else:
            scatter(work.columns, strip * work.pitch, work.y)


@compiled
def _band_out(work: Work, first: int) -> None:
    for strip in range(work.x.size // LANES):
        transpose_complex(work.band, strip * LANES * ROW, work.columns, strip * work.pitch, work.rows, first)
    scatter(work.band, 0, work.x)


@compiled
def _band_back(work: Work, first: int) -> None:
    gather(work.band, 0, work.x)
    for strip in range(work.x.size // LANES):
        transpose_back(work.band, strip * LANES * ROW, work.columns, strip * work.pitch, work.rows, first)


@compiled
def _copy(work: Work, spectrum: np.ndarray, out: bool) -> None:
    """The strips hold a spectrum's conjugate on their way out, as they do after every e^{+i} transform back."""
    for y in range(work.y.size):
        for strip in range(work.x.size // LANES):
            here, there = strip * work.pitch + y * ROW, 2 * y * work.x.size + strip * ROW
            if out:
                store_interleaved(spectrum, there, conj(load_complex(work.columns, here)))
            else:
                store(work.columns, here, conj(load_interleaved(spectrum, there)))


@compiled
def _hop(work: Work, hop: np.ndarray, sign: float, arrived: np.ndarray, by_angle: np.ndarray) -> None:
    """Forwards (+1) it notes what `arrived`, if that is not empty, and backwards (−1) it adds to `by_angle`."""
    for y in range(work.y.size):
        for strip in range(work.x.size // LANES):
            here, there = strip * work.pitch + y * ROW, 2 * y * work.x.size + strip * ROW
            wave, factor = conj(load_complex(work.columns, here)), load_interleaved(hop, there)
            moved = wave * (factor if sign > 0 else conj(factor))
            store(work.columns, here, moved if sign > 0 else conj(moved))
            if len(arrived) and sign > 0:
                store(arrived, there, moved)
            elif len(arrived):
                turn = imaginary(wave * conj(load_complex(arrived, there)))
                store(by_angle, there // 2, load(by_angle, there // 2) + turn)


@compiled
def _conjugate(work: Work) -> None:
    for at in range(0, len(work.columns), ROW):
        store(work.columns, at, conj(load_complex(work.columns, at)))


@partial(compiled, from_python=True)
def _forward(
    work: Work,
    spectra: np.ndarray,
    hops: np.ndarray,
    slices: np.ndarray,
    met: np.ndarray,
    arrived: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fills the rest. `met` and `arrived` are the (LED, slice) waves in real space and as spectra."""
    scale, width = 1 / (work.y.size * work.x.size), work.x.size
    for layer in range(len(slices)):
        _copy(work, spectra[layer], False)
        _conjugate(work)
        _along_y(work, False)
        for first in range(0, work.y.size, LANES):
            _band_out(work, first)
            for x in range(width):
                store(slices[layer], 2 * first * width + x * ROW, load_complex(work.band, x * ROW) * scale)
    for led in range(len(hops)):
        _copy(work, spectra[-1], False)
        for layer in range(len(slices) - 1, -1, -1):
            _hop(work, hops[led], 1.0, arrived[led, layer], out[led])
            _along_y(work, False)
            here, through = met[led, layer], slices[layer]
            for first in range(0, work.y.size, LANES):
                _band_out(work, first)
                for x in range(width):
                    wave, at = load_complex(work.band, x * ROW), 2 * first * width + x * ROW
                    store(here, at, wave)
                    store(work.band, x * ROW, conj(wave * load_complex(through, at)))
                _band_back(work, first)
            _along_y(work, True)
        _copy(work, out[led], True)


@partial(compiled, from_python=True)
def _backward(
    work: Work,
    by_out: np.ndarray,
    hops: np.ndarray,
    slices: np.ndarray,
    met: np.ndarray,
    arrived: np.ndarray,
    by_spectra: np.ndarray,
    by_angles: np.ndarray,
) -> None:
    """Adds to the last two, which start as zeros. `by_out` is left with each LED's share of the first slice's."""
    scale, width = 1 / (work.y.size * work.x.size), work.x.size
    for led in range(len(hops)):
        _copy(work, by_out[led], False)
        for layer in range(len(slices)):
            _conjugate(work)
            _along_y(work, False)
            here, through, sums = met[led, layer], slices[layer], by_spectra[layer]
            for first in range(0, work.y.size, LANES):
                _band_out(work, first)
                for x in range(width):
                    error, at = conj(load_complex(work.band, x * ROW)), 2 * first * width + x * ROW
                    store(sums, at, load_complex(sums, at) + error * load_complex(here, at))
                    store(work.band, x * ROW, error * load_complex(through, at))
                _band_back(work, first)
            _along_y(work, True)
            _hop(work, hops[led], -1.0, arrived[led, layer], by_angles[led])
        _copy(work, by_out[led], True)
    for layer in range(len(slices)):
        for first in range(0, work.y.size, LANES):
            for x in range(width):
                store(work.band, x * ROW, load_complex(by_spectra[layer], 2 * first * width + x * ROW) * scale)
            _band_back(work, first)
        _along_y(work, True)
        _copy(work, by_spectra[layer], True)


class ThroughSlices(torch.autograd.Function):
    """From one tile's (slice, y, x) spectra and (LED, y, x) radians of a hop. The sides are multiples of 16."""

    @staticmethod
    def forward(ctx: Any, spectra: Tensor, radians: Tensor) -> Tensor:
        (leds, height, width), hops, layers = radians.shape, phasor(radians), len(spectra) - 1
        pitch, size = (height + 1) * ROW, 2 * height * width
        buffers = torch.zeros(width // LANES * pitch).numpy(), torch.empty(width * ROW).numpy()
        work, out = (
            Work(fft.plan(height), fft.plan(width), pitch, np.arange(height) * ROW, *buffers),
            torch.empty_like(hops),
        )
        shapes = (layers, size), (leds, layers, size), (leds, layers, size * ctx.needs_input_grad[1])
        ctx.work, ctx.kept = work, (_floats(hops), *(np.empty(shape, np.float32) for shape in shapes))
        _forward(work, _floats(spectra.contiguous()), *ctx.kept, _floats(out))
        return out

    @staticmethod
    def backward(ctx: Any, by_out: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        by_out = by_out.resolve_conj().clone(memory_format=torch.contiguous_format)
        by_spectra, by_radians = by_out.new_zeros(len(ctx.kept[1]) + 1, *by_out.shape[1:]), torch.zeros(by_out.shape)
        _backward(ctx.work, _floats(by_out), *ctx.kept, _floats(by_spectra), _floats(by_radians))
        by_spectra[-1] = by_out.sum(0)
        return by_spectra, by_radians


def _floats(pictures: Tensor) -> np.ndarray:
    return pictures.detach().numpy().view(np.float32).reshape(len(pictures), -1)

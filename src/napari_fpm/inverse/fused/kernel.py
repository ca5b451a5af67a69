"""One pass over a tile's frames on the CPU: forward model, misfit and adjoint, without leaving the cache.

Images are handled in strips one vector wide. Along y only the pupil's columns are transformed, and along x only the
camera's rows. `physics.thin` and `inverse.losses` define what is computed; the tests hold this file to them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from napari_fpm.physics.lanes.fft import Plan, clear, gather, scatter
from napari_fpm.physics.lanes.simd import (
    LANES,
    ROW,
    absolute,
    clamp,
    compiled,
    conj,
    dot,
    if_less,
    imaginary,
    load,
    load_complex,
    load_interleaved,
    pair,
    prefetch,
    real,
    repeat,
    sqrt,
    store,
    store_interleaved,
    total,
    transpose,
    transpose_back,
    transpose_complex,
)


class Axis(NamedTuple):
    """Rows are given as offsets within a transformed strip."""

    plan: Plan
    step: float  # a Fourier pixel, in NA
    na: np.ndarray  # of the box's pixels; along x, far outside the pupil where they only pad a strip
    seen: np.ndarray  # rows by (sample within a pixel, camera pixel); along y, a spare row pads the last strip
    unseen: np.ndarray  # the rows of the border


class Sizes(NamedTuple):
    y: Axis
    x: Axis
    box_strips: int
    window_strips: int
    width: int
    camera_rows: np.ndarray  # offsets in a frame; the last row pads the last strip
    present: np.ndarray  # 1 for each of those, and 0 for the padding
    binning: int
    spectrum_width: int
    pitch: int  # floats between strips in the scratch buffers
    sharpness: float  # 1 / width of the aperture's edge


class Scratch(NamedTuple):
    lenses: np.ndarray  # by (LED of the frame, row, box strip)
    columns: np.ndarray  # by (LED of the frame, box strip, y)
    rows: np.ndarray  # by (LED of the frame, sample within a pixel along y, x)
    measured: np.ndarray  # by x


class Tile(NamedTuple):
    """One tile's inputs. Complex arrays are flat and interleaved; boxes are padded to whole strips."""

    spectrum: np.ndarray
    pupil: np.ndarray  # by (row, box strip): vectors of the real and imaginary parts, and of the slopes in y and x
    radius: float
    corners: np.ndarray  # (LED, yx)
    fractions: np.ndarray  # (LED, yx)
    ramp_y: np.ndarray  # (LED, row) factors that dim, shift and defocus the wave; empty if all are 1
    ramp_x: np.ndarray  # the same by (LED, column), flat and interleaved
    leds: np.ndarray  # sorted by frame
    first_led: np.ndarray  # (frame + 1,) into `leds`
    measured: np.ndarray  # (frame, pixel) signed amplitudes
    by_frame: np.ndarray  # (frame, [weight, gain, floor, limit])


class Sums(NamedTuple):
    """Outputs, added to, and empty where not wanted. Derivatives by complex numbers are by their conjugates."""

    spectrum: np.ndarray  # may be the tile's own spectrum, which makes the pass sequential
    pupil: np.ndarray  # by (row, box strip): vectors of the derivative by its logarithm, and of Σ weight |wave|²
    leds: np.ndarray  # (LED, by [fraction y, fraction x, radius, ramp along x, ramp along y, bowl])
    frames: np.ndarray  # (frame, [misfit, squared error, by gain, by floor]), not weighted
    predicted: np.ndarray  # amplitudes by (frame, window strip, x, lane), overwritten


@compiled
def _lit_strips(sizes: Sizes, tile: Tile, y: float) -> tuple[int, int]:
    """The first and the stop of the strips that the aperture reaches in a row."""
    half = np.sqrt(max((tile.radius + 0.5 / sizes.sharpness) ** 2 - y * y, 0.0)) / sizes.x.step + 0.5
    middle = 0.5 - sizes.x.na[0] / sizes.x.step
    return max(int(middle - half), 0) // LANES, min(int(middle + half) // LANES + 1, sizes.box_strips)


@compiled
def _image(sizes: Sizes, scratch: Scratch, tile: Tile, led: int, slot: int) -> None:
    """Crop, apply the pupil, and transform along y."""
    fraction_y, fraction_x = tile.fractions[led, 0], tile.fractions[led, 1]
    corner, height = tile.corners[led, 0] * sizes.spectrum_width + tile.corners[led, 1], len(sizes.y.na)
    fractions, origin = pair(fraction_y, fraction_x), slot * sizes.box_strips * sizes.pitch
    for row in range(height):
        y = sizes.y.na[row] + fraction_y * sizes.y.step
        first, stop = _lit_strips(sizes, tile, y)
        for strip in range(sizes.box_strips):
            wave, in_box = pair(0.0, 0.0), (row * sizes.box_strips + strip) * ROW
            if first <= strip < stop:
                x = load(sizes.x.na, strip * LANES) + fraction_x * sizes.x.step
                aperture = clamp((tile.radius - sqrt(x * x + y * y)) * sizes.sharpness + 0.5, 0.0, 1.0)
                angle = dot(load_complex(tile.pupil, 2 * in_box + ROW), fractions)
                square = angle * angle  # the border keeps this angle under a radian or so
                cosine = 1.0 + square * (square * (1 / 24 - square * (1 / 720)) - 0.5)
                lens = pair(cosine, angle + angle * square * (square * (1 / 120) - 1 / 6)) * aperture
                lens = lens * load_complex(tile.pupil, 2 * in_box)
                if len(tile.ramp_y):
                    lens = lens * load_interleaved(tile.ramp_x, (led * sizes.box_strips + strip) * ROW)
                    lens = lens * pair(tile.ramp_y[led, row].real, tile.ramp_y[led, row].imag)
                store(scratch.lenses, slot * height * sizes.box_strips * ROW + in_box, lens)
                wave = lens * load_interleaved(tile.spectrum, 2 * (corner + row * sizes.spectrum_width) + strip * ROW)
            store(scratch.columns, origin + strip * sizes.pitch + row * ROW, wave)
    for strip in range(sizes.box_strips):
        clear(scratch.columns, origin + strip * sizes.pitch, height, sizes.y.plan.size + 1)
        scatter(scratch.columns, origin + strip * sizes.pitch, sizes.y.plan)


@compiled
def _compare(sizes: Sizes, scratch: Scratch, tile: Tile, sums: Sums, frame: int, strip: int, modes: int) -> None:
    """Finish one strip of a frame, compare it with the camera's, and send the error back along x."""
    n, rows, pitch, seen, width = sizes.binning, scratch.rows, sizes.pitch, sizes.x.seen, sizes.width
    for mode in range(modes):
        origin, first = mode // n * sizes.box_strips * pitch, (mode % n * sizes.window_strips + strip) * LANES
        for part in range(sizes.box_strips):
            start = mode * pitch + part * LANES * ROW
            transpose_complex(rows, start, scratch.columns, origin + part * pitch, sizes.y.seen, first)
        clear(rows, mode * pitch, sizes.box_strips * LANES, sizes.x.plan.size)
        scatter(rows, mode * pitch, sizes.x.plan)

    gain, floor, limit = tile.by_frame[frame, 1] / n**2, tile.by_frame[frame, 2], tile.by_frame[frame, 3]
    camera, present = tile.measured[frame], load(sizes.present, strip * LANES)
    for x in range(0, width, LANES):
        left = min(x, width - LANES)
        transpose(scratch.measured, left * LANES, camera, left, sizes.camera_rows, strip * LANES)
    misfit = squares = by_gain = by_floor = repeat(0.0)
    for x in range(width):
        prefetch(camera, ((strip + 1) * width + x) * LANES)
        field = load_complex(rows, seen[x])
        intensity, measured = dot(field, field), load(scratch.measured, x * LANES) * present
        for other in range(1, modes * n):
            more = load_complex(rows, other // n * pitch + seen[other % n * width + x])
            intensity = intensity + dot(more, more)
        amplitude = sqrt(intensity * gain + floor)
        error = amplitude - absolute(measured)
        error = if_less(0.0, measured, error, if_less(error, 0.0, error, 0.0))
        clipped = clamp(error, -limit, limit)
        factor = clipped / amplitude
        misfit = misfit + clipped * (error + error - clipped)
        squares, by_gain, by_floor = squares + error * error, by_gain + factor * intensity, by_floor + factor
        if len(sums.predicted):
            store(sums.predicted, ((frame * sizes.window_strips + strip) * width + x) * LANES, amplitude)
        store(rows, seen[x], conj(field) * factor)
        for other in range(1, modes * n):
            at = other // n * pitch + seen[other % n * width + x]
            store(rows, at, conj(load_complex(rows, at)) * factor)
    sums.frames[frame, 0] += total(misfit)
    sums.frames[frame, 1] += total(squares)
    sums.frames[frame, 2] += total(by_gain) / n**2
    sums.frames[frame, 3] += total(by_floor)

    for mode in range(modes if len(sums.spectrum) else 0):
        for row in sizes.x.unseen:
            store(rows, mode * pitch + row, pair(0.0, 0.0))
        gather(rows, mode * pitch, sizes.x.plan)
        origin, first = mode // n * sizes.box_strips * pitch, (mode % n * sizes.window_strips + strip) * LANES
        for part in range(sizes.box_strips):
            start = mode * pitch + part * LANES * ROW
            transpose_back(rows, start, scratch.columns, origin + part * pitch, sizes.y.seen, first)


@compiled
def _return(
    sizes: Sizes, scratch: Scratch, tile: Tile, sums: Sums, led: int, slot: int, weight: float, step: float
) -> None:
    """Send the error back along y, and hand it to the spectrum, the pupil and the LED's position."""
    corner, height = tile.corners[led, 0] * sizes.spectrum_width + tile.corners[led, 1], len(sizes.y.na)
    origin, scale = slot * sizes.box_strips * sizes.pitch, weight / (sizes.y.plan.size * sizes.x.plan.size)
    for strip in range(sizes.box_strips):
        for row in sizes.y.unseen:
            store(scratch.columns, origin + strip * sizes.pitch + row, pair(0.0, 0.0))
        gather(scratch.columns, origin + strip * sizes.pitch, sizes.y.plan)
    by_fractions = by_ramps = outwards = pair(0.0, 0.0)
    by_radius = by_bowl = repeat(0.0)
    for row in range(height):
        y = sizes.y.na[row] + tile.fractions[led, 0] * sizes.y.step
        first, stop = _lit_strips(sizes, tile, y)
        for strip in range(first, stop):
            in_box, in_spectrum = (
                row * sizes.box_strips + strip,
                2 * (corner + row * sizes.spectrum_width) + strip * ROW,
            )
            lens = load_complex(scratch.lenses, (slot * height * sizes.box_strips + in_box) * ROW)
            error = conj(load_complex(scratch.columns, origin + strip * sizes.pitch + row * ROW) * lens) * scale
            seen = load_interleaved(tile.spectrum, in_spectrum)
            by_logarithm = error * conj(seen)
            if len(sums.pupil):
                at = 3 * LANES * in_box
                store(sums.pupil, at, load_complex(sums.pupil, at) + by_logarithm)
                store(sums.pupil, at + ROW, load(sums.pupil, at + ROW) + dot(lens, lens) * dot(seen, seen) * weight)
            if len(sums.leds):
                x = load(sizes.x.na, strip * LANES) + tile.fractions[led, 1] * sizes.x.step
                radius, by_phase = sqrt(x * x + y * y), imaginary(by_logarithm)
                aperture = (tile.radius - radius) * sizes.sharpness + 0.5
                # Only the soft edge feels the aperture move.
                on_edge = if_less(absolute(aperture - 0.5), 0.4999999, real(by_logarithm) / (aperture * radius), 0.0)
                by_fractions = by_fractions + load_complex(tile.pupil, (2 * in_box + 1) * ROW) * by_phase
                by_ramps, outwards = by_ramps + pair(y, x) * by_phase, outwards + pair(y, x) * on_edge
                by_radius, by_bowl = by_radius + radius * on_edge, by_bowl + radius * radius * by_phase
            store_interleaved(sums.spectrum, in_spectrum, load_interleaved(sums.spectrum, in_spectrum) + error * step)
    if len(sums.leds):
        sums.leds[led, 0] += 2 * total(real(by_fractions) - real(outwards) * (sizes.y.step * sizes.sharpness))
        sums.leds[led, 1] += 2 * total(imaginary(by_fractions) - imaginary(outwards) * (sizes.x.step * sizes.sharpness))
        sums.leds[led, 2] += 2 * total(by_radius) * sizes.sharpness
        sums.leds[led, 3] += 2 * total(imaginary(by_ramps))
        sums.leds[led, 4] += 2 * total(real(by_ramps))
        sums.leds[led, 5] += 2 * total(by_bowl)


@partial(compiled, from_python=True)
def visit_frames(sizes: Sizes, scratch: Scratch, tile: Tile, sums: Sums, frames: np.ndarray, steps: np.ndarray) -> None:
    """For each of `frames` in turn, add `steps[frame]` times the derivative of its misfit to `sums.spectrum`."""
    for frame in frames:
        leds = tile.leds[tile.first_led[frame] : tile.first_led[frame + 1]]
        for slot in range(len(leds)):
            _image(sizes, scratch, tile, leds[slot], slot)
        for strip in range(sizes.window_strips):
            _compare(sizes, scratch, tile, sums, frame, strip, len(leds) * sizes.binning)
        weight = tile.by_frame[frame, 0] * tile.by_frame[frame, 1]
        for slot in range(len(leds) if len(sums.spectrum) else 0):
            _return(sizes, scratch, tile, sums, leds[slot], slot, weight, steps[frame])

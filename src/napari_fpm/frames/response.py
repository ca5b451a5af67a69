"""The levels that hold over the whole field, and how they turn a window of frames into a solver's input."""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.frames import noise
from napari_fpm.frames.coarsening import coarsened
from napari_fpm.frames.decoded import DecodedStack, filled
from napari_fpm.frames.survey import Survey, darkest_level, exposures
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.model.calibration import Response
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import Setup

DARK_FIELD = 0.25  # of a bright frame's intensity
CLEAR_SAMPLE_PX = 1024  # the clear level is read from a window at most this wide


def measure_response(
    decoded: DecodedStack, setup: Setup, survey: Survey, window: Region, local: bool = False
) -> Response:
    """From the survey and one informative window, where a `local` one reads the clear level too.

    Gains start as the exposures.
    """
    frames = np.flatnonzero(survey.usable)
    values = decoded.intensities(setup, window, decoded.store.read(window, frames), frames)
    darkest = noise.darkest_quarter(survey.brightness[frames] * exposures(setup)[frames])
    read_noise = noise.read_noise(filled(values[darkest]))
    dark = ((survey.brightness < DARK_FIELD) & ~survey.half_discs)[frames]
    offset = float(np.median(noise.backgrounds(values, read_noise + 1e-30, dark)))

    middle = window if local else survey.area.around(survey.area.center, (CLEAR_SAMPLE_PX,) * 2)
    bright = survey.bright[:25]
    image = np.zeros(middle.shape, np.float32)
    leds = bright_leds(setup)
    blank_levels = np.zeros(len(survey.usable))
    for frame in bright[:, None]:
        lit = filled(decoded.intensities(setup, middle, decoded.store.read(middle, frame), frame))[0] - offset
        image += lit / np.float32(exposures(setup)[frame[0]] * leds[frame[0]] * len(bright))
    clear = clear_level(image)
    if not clear > 0:
        raise FpmError("No frame is brighter than the camera's offset. Check that the LEDs were lit.")
    if decoded.blank:
        blank_levels[frames] = np.median(decoded.blank_intensities(setup, window, frames), (1, 2)) - offset
        # An empty slide shows the clear level even where the sample has no clear spot.
        clear = float(np.median((blank_levels / exposures(setup) / leds)[bright]))
    return Response(
        clear=clear,
        noise=max(read_noise / clear, 1e-7),
        saturation=survey.saturation if np.isfinite(survey.saturation) else None,
        gains=tuple(exposures(setup) * survey.usable),
        stretches=() if decoded.stretches is None else decoded.stretches.tolist(),
        flat_fielded=tuple(np.flatnonzero(blank_levels / exposures(setup) > 0.6 * clear).tolist()),
    )


def bright_leds(setup: Setup) -> np.ndarray:
    """(frame,) how many bright-field LEDs a bright frame holds."""
    return np.maximum(np.bincount(setup.frame_of_led, coverage(setup).bright), 1)


def clear_level(image: np.ndarray) -> float:
    """The brightest level that a good part of the image shares."""
    values = ndimage.uniform_filter(image, 3).ravel()
    top = float(np.quantile(values, 0.995))
    if not top > 0:
        return top
    counts, edges = np.histogram(values / top, 140, (0.4, 1.1))
    density = ndimage.gaussian_filter1d(counts.astype(float), 3)
    peaks = np.flatnonzero((density == ndimage.maximum_filter1d(density, 9)) & (density >= 0.25 * density.max()))
    near = values[np.abs(values / top - edges[peaks[-1]]) < 0.03]
    return float(np.median(near)) if near.size else top


def measure(decoded: DecodedStack, setup: Setup, response: Response, window: Region, coarsening: float) -> Measurements:
    """Of one tile."""
    raw = decoded.store.read(window)
    values = decoded.intensities(setup, window, raw)
    values *= np.float32(1 / response.clear)
    gains = np.array(response.gains, np.float32)
    if decoded.blank:
        _apply_blank(values, decoded.blank_intensities(setup, window) / np.float32(response.clear), response)

    sparse = noise.some_pixels(values)
    means = np.nansum(sparse, 1) / np.maximum(np.isfinite(sparse).sum(1), 1)
    usable = gains > 0
    brightness = (means - darkest_level(setup, means[usable])) / np.where(usable, gains, 1)
    dark = usable & (bright_leds(setup) < 2) & (brightness < DARK_FIELD * max(brightness[usable].max(), 0.2))
    background = noise.backgrounds(values, response.noise, dark)
    values -= background[:, None, None]

    saturated = raw >= response.saturation if response.saturation is not None else None
    if coarsening > 1:
        values, saturated = coarsened(values, saturated, coarsening)
    measured = Measurements.of(torch.from_numpy(values)[None], response.noise / coarsening, torch.from_numpy(gains))
    if saturated is not None:
        measured.signed.numpy()[0][saturated] *= -1
    black = (sparse == np.fmin.reduce(sparse, 1, keepdims=True)).mean(1, dtype=np.float32)
    return replace(measured, background=torch.from_numpy(background)[None], black=torch.from_numpy(black)[None])


def _apply_blank(values: np.ndarray, blank: np.ndarray, response: Response) -> None:
    """Divide bright frames by an empty slide's shading, and take its stray light off the dark ones."""
    for frame, gain in enumerate(response.gains):
        if frame in response.flat_fielded:
            values[frame] *= gain / np.maximum(blank[frame], 0.2 * gain)
        elif np.median(blank[frame]) < 0.1 * gain:
            values[frame] -= blank[frame] - np.median(blank[frame])

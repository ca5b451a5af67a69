"""Which LED lit which frame? Under the right order, the bright frames' LEDs fill a disc: the pupil."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_fpm.calibration.pose import Move, moved, sines, tangents
from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import SetOption
from napari_fpm.frames.survey import Survey
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import GridBoard, Setup

EDGE = 0.04  # of the pupil's radius, over which a frame turns from bright to dark
SCALES = np.geomspace(0.6, 1.6, 29)  # of the angles over the pupil's radius
SHIFTS = np.linspace(-0.3, 0.3, 13)  # in pupil radii, around the middle of the bright LEDs
AS_GOOD = 0.7  # misplaced frames more than under the best order: under one whole frame
FEWEST_FRAMES = 12  # with fewer, the pattern of brightness proves nothing


class Order(NamedTuple):
    setup: Setup  # with its board shifted and scaled so that the bright LEDs lie within the pupil
    correction: str  # in words; empty for the stated order
    misplaced: float  # frames that are still bright outside the pupil, or dark inside it
    listed: Setup  # as stated, but for the order


def plausible_orders(survey: Survey, stated: Setup, point_um: np.ndarray) -> list[Order]:
    """The stated order first, if it is among them."""
    fitted = [_centred(survey, setup, words, point_um) for setup, words in _orders(stated)]
    best = min(order.misplaced for order in fitted)
    if stated.frame_count >= FEWEST_FRAMES and best > 1 + 0.45 * survey.lit.sum():
        raise FpmError(
            "The brightest frames do not come from neighbouring LEDs, in any usual order of the board. They are "
            "probably shuffled: check the file names and the LED table.",
            SetOption("To reconstruct with the setup as it stands", "calibrate", False),
        )
    plausible = [order for order in fitted if order.misplaced <= best + AS_GOOD]
    return plausible if survey.lit.sum() > 3 else plausible[:1]  # any order can centre one or two bright frames


def _orders(stated: Setup) -> Iterator[tuple[Setup, str]]:
    lights, boards = stated.illumination, [(stated, "")]
    if isinstance(lights, GridBoard) and not lights.corrections_na:
        for order in sorted({"raster", "snake", "spiral"} - {lights.order}):
            boards.append((stated.with_illumination(order=order), f'The LEDs were lit in the order "{order}".'))
        if lights.rows != lights.columns:
            swapped = stated.with_illumination(rows=lights.columns, columns=lights.rows)
            boards.append((swapped, f"The board has {lights.columns} rows of {lights.rows} LEDs."))
    yield from boards
    leds = np.arange(lights.led_count)
    for setup, words in boards:
        yield (
            setup.replace(illumination=setup.illumination.subset(np.roll(leds, 1))),
            f"{words} Every frame was taken under the LED before its own.",
        )
        yield (
            setup.replace(illumination=setup.illumination.subset(np.roll(leds, -1))),
            f"{words} Every frame was taken under the LED after its own.",
        )
    yield stated.replace(illumination=stated.illumination.subset(leds[::-1])), "The LEDs were lit in reverse."


def _centred(survey: Survey, setup: Setup, words: str, point_um: np.ndarray) -> Order:
    radius, lit = setup.microscope.objective_na, survey.lit[survey.usable]
    slopes = tangents(illumination_na(setup, point_um))[survey.usable]
    middle = np.average(slopes, 0, lit + 1e-9) if lit.min() < 0.5 else np.zeros(2)
    centres = np.r_[[[0, 0]], middle + radius * np.stack(np.meshgrid(SHIFTS, SHIFTS), -1).reshape(-1, 2)]
    scales = np.r_[1, SCALES][:, None]
    distance = np.linalg.norm(slopes - centres[:, None], axis=-1).astype(np.float32) * scales[..., None]
    misplaced = ((brightness_at(sines(distance[..., None])[..., 0] / radius) - lit) ** 2).sum(-1)
    # Of the many discs that hold the same LEDs, the one nearest to what was stated.
    doubt = 2 * np.log(scales) ** 2 + 0.1 * np.log1p((centres**2).sum(1) / (0.2 * radius) ** 2)
    scale, centre = np.unravel_index((misplaced + doubt).argmin(), misplaced.shape)
    x, y = -scales[scale, 0] * centres[centre]
    found = moved(setup, Move(scale=float(scales[scale, 0]), shift=(x, y))) if scale or centre else setup
    return Order(found, words.strip(), float(misplaced[scale, centre]), setup)


def brightness_at(radii: np.ndarray) -> np.ndarray:
    """Of a frame whose LED lies this many pupil radii from the axis."""
    return 0.5 + 0.5 * np.tanh((1 - radii) / (2 * EDGE))

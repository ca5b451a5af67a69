"""Which LED lit which frame? Under the right order, neighbours' frames look alike, whatever the board's pose."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch.nn import functional

from napari_fpm.calibration.patch import Patch
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import GridBoard, HalfBoard, Setup

MOST_FRAMES = 300  # the brightest, that are compared
# Scores are in pitches between alike frames. By chance, a slip gains about this much, and uneven light costs this much.
BY_CHANCE, EVEN_LIGHT = 1.5, 8.0


class Order(NamedTuple):
    listed: Setup  # as stated, but for the order
    words: str = ""  # empty for the stated order
    slip: int = 0  # the frame at which the LEDs slipped, if that is not the first
    steady: Setup | None = None  # the order without that slip, which belongs to this acquisition alone


def likely_orders(patch: Patch, stated: Setup, any_order: bool) -> list[Order]:
    """The stated one, and any that seem likelier. Without `any_order`, only slips are looked for."""
    usable = np.flatnonzero(patch.survey.usable)
    frames = np.sort(usable[np.argsort(-patch.survey.brightness[usable])[:MOST_FRAMES]])
    if len(frames) < 4:
        return [Order(stated)]
    pictures = patch.measured.amplitude[0, frames] * patch.measured.valid[0, frames].all(0)
    pictures, smooth = functional.avg_pool2d(pictures, 2), functional.adaptive_avg_pool2d(pictures, 8)[None]
    detail = pictures - functional.interpolate(smooth, pictures.shape[1:], mode="bilinear")[0]
    alike = torch.corrcoef(detail.flatten(1)).nan_to_num().numpy()
    orders = [Order(stated), *(_other_orders(stated) if any_order else ())]
    if stated.multiplexed:
        scored = [(_pairing_score(order.listed, frames, alike), order) for order in orders]
    else:
        scored = [entry for order in orders for entry in _slips(order, frames, partial(_score, patch, frames, alike))]
    scored.sort(key=lambda entry: BY_CHANCE * (bool(entry[1].words) + 1.5 * bool(entry[1].slip)) - entry[0])
    best, steady = scored[0][1], next(order for _, order in scored if not order.slip)
    return list(dict.fromkeys([orders[0], steady, best]))


def _other_orders(stated: Setup) -> Iterator[Order]:
    """The table of what owners get wrong. Each stands for all eight orientations of its board."""
    lights = stated.illumination
    if stated.multiplexed:
        table = lights.as_table() if isinstance(lights, HalfBoard) else lights
        for other in (2, 3) if stated.frame_count >= 4 else ():
            frames = np.arange(stated.frame_count)
            frames[[1, other]] = other, 1
            listed = stated.replace(illumination=table.replace(frame_of_led=frames[stated.frame_of_led].tolist()))
            yield Order(listed, f"Frame 0 was lit from the side opposite to frame {other}, not frame 1.")
        return
    if isinstance(lights, GridBoard) and not lights.corrections_na:
        for order in sorted({"raster", "snake", "spiral"} - {lights.order}):
            yield Order(stated.with_illumination(order=order), f'The LEDs were lit in the order "{order}".')
        if lights.rows != lights.columns:
            swapped = stated.with_illumination(rows=lights.columns, columns=lights.rows)
            yield Order(swapped, f"The board has {lights.columns} rows of {lights.rows} LEDs.")
    backwards = lights.subset(np.arange(lights.led_count)[::-1])
    yield Order(stated.replace(illumination=backwards), "The LEDs were lit in reverse.")


def _pairing_score(setup: Setup, frames: np.ndarray, alike: np.ndarray) -> float:
    """Light from opposite sides gives opposite contrast."""
    sides = np.array([illumination_na(setup)[setup.frame_of_led == frame].mean(0) for frame in frames[:4]])
    sides /= np.linalg.norm(sides, axis=1, keepdims=True) + 1e-9
    return 4 * float((alike[:4, :4] * (sides @ sides.T)).sum())


def _score(patch: Patch, frames: np.ndarray, alike: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(order,) from the (order, frame) places of the LEDs, as x + iy in pitches.

    The frames that look most like a frame should be its neighbours, and the light should fall evenly from one centre.
    """
    alike = (alike - 2 * np.eye(len(frames))) * np.outer(patch.detailed[frames], patch.detailed[frames])
    twins = np.argsort(-alike, 1)[:, :4]
    apart = np.abs(places[:, twins] - places[..., None]).clip(max=2) * np.take_along_axis(alike, twins, 1).clip(0)
    light = patch.survey.brightness[frames].clip(1e-4, 1) ** 0.25
    centres = places @ light**3 / (light**3).sum()
    radii = np.abs(places - centres[:, None])
    rings = np.maximum(1 - np.abs(radii[..., None] - np.arange(0, radii.max() + 1, 0.7)) / 0.7, 0)
    normal = rings.mT @ rings + 1e-3 * np.eye(rings.shape[2])
    off = light - (rings @ np.linalg.solve(normal, rings.mT @ light[:, None]))[..., 0]
    return -apart.sum((1, 2)) - EVEN_LIGHT * np.log(off.var(1))


def _slips(order: Order, frames: np.ndarray, score: Callable) -> Iterator[tuple[float, Order]]:
    """The order as it is, and with its likeliest slip either way."""
    setup, na = order.listed, illumination_na(order.listed)
    places = na @ [1, 1j] / (np.median(KDTree(na).query(na, 2)[0][:, 1]) + 1e-9)
    yield score(places[frames][None])[0], order
    for lag, side in (-1, "before"), (1, "after"):
        leds = np.arange(len(na)) + lag * (np.arange(len(na)) >= np.r_[0, frames[1:]][:, None])
        scores = score(places[leds[:, frames].clip(0, len(na) - 1)])
        best = scores.argmax() if scores.max() > scores[0] + BY_CHANCE else 0
        first, leds = int(frames[best]) if best else 0, leds[best]
        listed = setup.replace(illumination=setup.illumination.subset(leds.clip(0, len(na) - 1)))
        unlit = [*setup.frames.exclude, *np.flatnonzero((leds < 0) | (leds >= len(na))).tolist()]
        which = f"From frame {first} on, each" if first else "Every frame"
        words = f"{order.words} {which} was taken under the LED {side} its own.".strip()
        yield scores[best], Order(listed.with_frames(exclude=unlit), words, first, setup if first else None)

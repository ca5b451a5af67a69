#!/usr/bin/env python3
"""A check for real stacks, which have no truth: same_answer.py STACK [STACK ...], each with its fpm.toml.

What should not matter is changed, and the stack is reconstructed again at default settings. Each figure is the RMS change
of the phase, then of the amplitude, over that picture's own RMS; both are seen at the objective's resolution. A negated
picture gives 2, and a stack holds if none is over 0.3. The phase is left out where the specimen is opaque, and
means little for a metal target. A wrong picture can hold too, so look at it.

turned    the board is described turned by 180°
mirrored  the board is described mirrored and turned by 90°
cropped   an eighth of the rows and of the columns is cut off
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.registration import phase_cross_correlation

import napari_fpm

MOST_CHANGE = 0.3


def seen(frames: np.ndarray, setup: dict, cut: int = 0) -> tuple[np.ndarray, bool]:
    """Amplitude and phase on the camera's pixels, less the `cut`; and whether the run warned."""
    stack = napari_fpm.stack_from_array(frames, napari_fpm.Setup(**setup))
    with warnings.catch_warnings(action="ignore"):
        result = napari_fpm.reconstruct(stack, threads=1)
    optics = stack.setup.microscope
    step, blur = optics.pixel_um / result.pixel_um, 0.3 * optics.wavelength_um / optics.objective_na / result.pixel_um
    shape = tuple(np.subtract(frames.shape[1:], cut))
    pair = np.sqrt(np.asarray(result.intensity).clip(0)), np.asarray(result.phase)
    pictures = [
        ndimage.affine_transform(
            ndimage.gaussian_filter(one, blur), [step] * 2, cut * step, shape, order=1, mode="nearest"
        )
        for one in pair
    ]
    return np.array(pictures), bool(result.record.warnings)


def change(first: np.ndarray, other: np.ndarray) -> list[float]:
    def edges(pair: np.ndarray) -> np.ndarray:
        return np.sqrt(sum(g**2 for one in pair for g in np.gradient(one * (pair[0] > 0.3)))) * np.outer(
            *map(np.hanning, pair.shape[1:])
        )

    shift = phase_cross_correlation(edges(first), edges(other), upsample_factor=10, normalization=None)[0]
    first, other = (
        one[:, 8:-8, 8:-8] for one in (first, ndimage.shift(other, (0, *shift.clip(-8, 8)), order=1, mode="nearest"))
    )
    lit, least = first[0] > 0.3 * np.quantile(first[0], 0.95), 0.1  # a flat picture is not held to its own noise
    return [
        round(float(np.std((a - b)[where]) / max(np.std(a[where]), least)), 2)
        for a, b, where in ((first[1], other[1], lit), (first[0], other[0], ...))
    ]


def trial(frames: np.ndarray, setup: napari_fpm.Setup) -> dict:
    stated, cut = setup.model_dump(exclude_unset=True), min(frames.shape[1:]) // 16 * 2
    lights, centre = setup.illumination, np.add(setup.frames.center_offset_px, cut / 2).tolist()
    variants = {
        "turned": (
            frames,
            stated | {"illumination": stated["illumination"] | {"rotation_deg": lights.rotation_deg + 180}},
            cut,
        ),
        "mirrored": (
            frames,
            stated
            | {
                "illumination": stated["illumination"]
                | {"rotation_deg": lights.rotation_deg + 90, "mirrored": not lights.mirrored}
            },
            cut,
        ),
        "cropped": (
            frames[:, cut:, cut:],
            stated | {"frames": stated.get("frames", {}) | {"center_offset_px": centre}},
            0,
        ),
    }
    (first, warned), row = seen(frames, stated, cut), {}
    for name, variant in variants.items():
        try:
            other, also_warned = seen(*variant)
            row[name], warned = change(first, other), warned or also_warned
        except napari_fpm.FpmError:
            row[name], warned = [9, 9], True
    return {"holds": max(map(max, row.values())) <= MOST_CHANGE, **row, "warned": warned}


if __name__ == "__main__":
    for path in sys.argv[1:] or sys.exit(__doc__):
        stack = napari_fpm.open_stack(Path(path))
        print(path, json.dumps(trial(np.asarray(stack.frames), stack.setup)), flush=True)

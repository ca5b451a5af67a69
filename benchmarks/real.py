"""Figures of real stacks at default settings: python benchmarks/real.py [NAME ...] [--save FOLDER]

They have no truth, so each figure rests on what is known of the specimen. What counts as glass comes from the raw
frames, never from the result. RMS is about zero, not the mean. gate_figures.py says what each figure is.
"""

import argparse
import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import real_stacks
from scipy import ndimage

from napari_fpm import FpmError, reconstruct, save_result
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import GridBoard
from napari_fpm.quality.prediction import predict_frame

# Of phase-rings, in camera pixels. The bar target and a Siemens star are all that it holds besides dust.
TARGETS = np.s_[260:660, 295:700], np.s_[930:, 270:730]
CORNER_PX = 128
DUST_CONTRAST, DUST_REACH_PX = 0.15, 12  # in the on-axis frame, whose clean glass varies by a few percent
# Squares as (top, left, side): the inside of the large one, and each set of three bars.
SQUARE = 369, 513, 46
BARS = {
    6: [(576, 503, 61), (576, 588, 61), (364, 358, 54), (364, 433, 54), (434, 357, 48), (434, 425, 48),
        (497, 357, 43), (497, 417, 43), (552, 357, 38), (553, 410, 38), (602, 357, 34), (602, 405, 34)],
    7: [(364, 576, 30), (364, 619, 30), (404, 584, 27), (404, 622, 27), (440, 591, 24), (439, 625, 24),
        (471, 598, 21), (470, 627, 21), (499, 603, 19), (498, 629, 19), (524, 608, 17), (523, 632, 17)],
}  # fmt: skip
MIDDLE_OF_BARS, MIDDLE_OF_GAPS = 0.7, 0.2  # the quantiles that are their medians, since bars cover 60% of a square
# Lines per mm, bars in a set, and the centres (y, x) in camera pixels of the upright set and of the level one.
USAF_SETS = {"8-6": (456, 3, (75.5, 58.5), (75.5, 53.8)), "9-1": (512, 3, (49.8, 75.3), (49.8, 79.5)),
             "9-3": (645, 3, (57.3, 76.3), (57.3, 80))}  # fmt: skip
VIDEO_SETS = {"190": (190, 5, (170, 46), (176.5, 73)), "240": (240, 5, (94, 44), (99, 65)),
              "270": (270, 5, (61, 43), (66, 62))}  # fmt: skip
STAR_CENTRE, STAR_RADII = (130, 128), (70, 120)  # of star-dpc, in camera pixels


def rms(values):
    return np.sqrt(np.mean(values**2))


def enlarged(picture, shape):
    """A camera's picture on a result's grid. Their first pixels share a centre."""
    return ndimage.affine_transform(picture, np.divide(picture.shape, shape), 0, shape, order=1, mode="nearest")


def on_glass(result, glass):
    return {"glass_rms_rad": rms(result.phase[glass]), "level_error": abs(np.median(result.intensity[glass]) - 1)}


def bright_field(stack, shape):
    inner = np.hypot(*coverage(stack.setup).na.T) < 0.7 * stack.setup.microscope.objective_na
    return enlarged(np.asarray(stack.frames[np.flatnonzero(inner)], float).mean(0), shape)


def smear(stack, result):
    """Glass is the brightest 15% and cells are the darkest 40%."""
    light = bright_field(stack, result.phase.shape)
    glass, cells = light > np.quantile(light, 0.85), light < np.quantile(light, 0.4)
    return on_glass(result, glass) | {"height_rad": np.median(result.phase[cells])}


def unstained(stack, result):
    """Glass is the quarter of the field where the bright frames show least detail, and cells the tenth with most."""
    optics, frames = stack.setup.microscope, np.asarray(stack.frames, np.float32)
    blur_px, light = optics.wavelength_um / optics.objective_na / optics.pixel_um, frames.mean((1, 2))
    sharp, smooth = (
        ndimage.gaussian_filter(frames[light > 0.5 * light.max()], share * blur_px, axes=(1, 2)) for share in (0.25, 4)
    )
    detail = enlarged(ndimage.gaussian_filter(((sharp / smooth - 1) ** 2).mean(0), 2 * blur_px), result.phase.shape)
    glass, cells = detail < np.quantile(detail, 0.25), detail > np.quantile(detail, 0.9)
    return on_glass(result, glass) | {"height_rad": np.mean(result.phase[cells])}


def star(stack, result):
    """Spokes and gaps are equally wide, so the step between them is twice the phase's deviation, whatever its sign."""
    y, x = np.indices(result.phase.shape) / result.layout.upsampling
    radius = np.hypot(y - STAR_CENTRE[0], x - STAR_CENTRE[1])
    return {"height_rad": 2 * result.phase[(radius > STAR_RADII[0]) & (radius < STAR_RADII[1])].std()}


def without_glass(stack, result):
    steps = np.concatenate([np.diff(result.phase, axis=axis).ravel() for axis in (0, 1)])
    return {"tears_percent": 100 * np.mean(np.abs(steps) > np.pi / 2)}


def bar_contrast(result, lines_per_mm, bars, *centres):
    """The intensity's modulation at the bars' own period, as the mean of both directions."""
    period_px, contrasts = 1e3 / lines_per_mm / result.pixel_um, []
    for across, centre in zip((1, 0), centres, strict=True):
        offsets = [
            axis - at * result.layout.upsampling
            for axis, at in zip(np.indices(result.phase.shape), centre, strict=True)
        ]
        # A smooth window, so that a shift by part of a pixel hardly matters.
        window = np.prod([np.cos(np.pi * (axis / (bars * period_px)).clip(-0.5, 0.5)) for axis in offsets], 0)
        mean = np.average(result.intensity, weights=window)
        wave = (result.intensity - mean) * np.exp(2j * np.pi * offsets[across] / period_px)
        contrasts.append(2 * abs(np.average(wave, weights=window)) / mean)
    return np.mean(contrasts)


def dark_bars(stack, result):
    light = bright_field(stack, result.phase.shape)
    glass = ndimage.minimum_filter(light, 5 * result.layout.upsampling) > 0.8 * np.quantile(light, 0.7)
    return on_glass(result, glass) | {f"contrast {name}": bar_contrast(result, *one) for name, one in USAF_SETS.items()}


def clear_bars(stack, result):
    return {f"contrast {name}": bar_contrast(result, *one) for name, one in VIDEO_SETS.items()}


def phase_target(stack, result):
    frame, phase = ndimage.gaussian_filter(np.asarray(stack.frames[0], float), 1), result.phase
    dust = np.abs(frame / ndimage.gaussian_filter(frame, 30) - 1) > DUST_CONTRAST
    empty = ndimage.distance_transform_edt(~dust) > DUST_REACH_PX
    for box in TARGETS:
        empty[box] = False
    near_y, near_x = (np.minimum(np.arange(n), np.arange(n)[::-1]) < CORNER_PX for n in frame.shape)
    glass, corners = (enlarged(1.0 * mask, phase.shape) > 0.5 for mask in (empty, empty & near_y[:, None] & near_x))

    def height(box, quantile):
        top, left, side = (result.layout.upsampling * n for n in box)
        return np.quantile(phase[top : top + side, left : left + side], quantile)

    square = height(SQUARE, 0.5)
    figures = on_glass(result, glass) | {"glass_rms_rad corners": rms(phase[corners]), "height_rad": square}
    for group, boxes in BARS.items():
        heights, gaps = (np.array([height(box, at) for box in boxes]) for at in (MIDDLE_OF_BARS, MIDDLE_OF_GAPS))
        figures[f"height_error group {group}"] = abs(heights.mean() / square - 1)
        figures[f"glass_rms_rad group {group}"] = rms(gaps)
    return figures


SPECIMENS = {
    "algae": unstained,
    "bars-video": clear_bars,
    "blood-blue": smear,
    "blood-green": smear,
    "blood-red": smear,
    "dome-insect": without_glass,
    "dpc-cells": unstained,
    "phase-rings": phase_target,
    "phone-cells": unstained,
    "smear-spiral": smear,
    "star-dpc": star,
    "usaf-grid": dark_bars,
}


def figures(name, stack, result):
    """Of a result in memory."""
    found = SPECIMENS[name](stack, result) | {"residual": result.residual.overall}
    for kind, shares in zip(
        ("bright", "dark"), zip(*(tile.unexplained for tile in result.residual.by_tile), strict=True), strict=True
    ):
        if judged := [share for share in shares if share is not None]:
            found[f"held_out {kind}"] = np.mean(judged)
    return {key: round(float(value), 3) for key, value in found.items()}


def as_plain_grid(stack):
    """A blood smear as its board was built, with no correction for the slide, no offset and no defocus."""
    board = GridBoard(rows=15, columns=15, pitch_mm=4, height_mm=90.88, order="spiral")
    return replace(stack, setup=stack.setup.replace(illumination=board).with_microscope(defocus_um=0))


def plain_residual(result, stack):
    """Over every pixel of every frame, as stored, from the saved picture: no weights and no noise floor."""
    pairs = [predict_frame(result, stack, frame) for frame in range(len(stack.frames))]
    measured = np.array([pair.measured for pair in pairs], float)
    return rms(measured - [pair.predicted for pair in pairs]) / rms(measured)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(SPECIMENS), help=", ".join(SPECIMENS))
    parser.add_argument("--save", type=Path, help="a folder for the results, to look at")
    parser.add_argument("--plain-grid", action="store_true", help="describe the blood smears' board as a plain grid")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, stack in real_stacks(*arguments.names):
        plain = arguments.plain_grid and name.startswith("blood")
        stack = as_plain_grid(stack) if plain else stack
        try:
            result = reconstruct(stack, threads=arguments.threads)
        except FpmError as error:
            print(f"{name}: refused. {error}", flush=True)
            continue
        lines = [json.dumps(figures(name, stack, result))]
        lines += [f"residual over all pixels as stored {plain_residual(result, stack):.3f}"] if plain else []
        lines += [f"warning: {warning}" for warning in result.record.warnings] or ["no warning"]
        print(f"{name}: {result.record.seconds:.0f} s, residual {result.residual}", *lines, sep="\n  ", flush=True)
        if arguments.save:
            save_result(result, arguments.save / f"{name}.ome.tif", overwrite=True)

#!/usr/bin/env python3
"""A slide scanned at several stage positions: make_slide.py SEED FOLDER, then make_slide.py --score FOLDER RESULT.ome.tif.

FOLDER/slide.ome.tif holds one image for each position, with the stage's reading in its OME planes. Neighbours overlap by
a fifth. The stage errs by up to 3 pixels, lies up to 1° askew, and either axis may run against the camera's. Each
position has its own focus and light level. The score is score_lab.py's, over the part that all rows and columns cover.
"""

import argparse
import json
import shutil
from dataclasses import replace
from pathlib import Path

import make_lab
import make_zoo
import numpy as np
import score_lab
import tifffile
from scipy import ndimage
from skimage.registration import phase_cross_correlation

import napari_fpm

KEPT = "intensity", "phase", "labels", "clear", "uncut_intensity", "uncut_phase"


def write(seed: int, folder: Path, specimen: str = "tissue", rows: int = 2, columns: int = 3, side: int = 128) -> dict:
    rng, world, stacks, truths = np.random.default_rng([seed, 2]), [], [], []
    planned = (
        0.8
        * side
        * np.array([(c if r % 2 == 0 else columns - 1 - c) + 1j * r for r in range(rows) for c in range(columns)])
    )
    true = planned * np.exp(1j * np.deg2rad(rng.uniform(-1, 1))) + rng.uniform(-3, 3, (len(planned), 2)) @ [1, 1j]
    true, (x_sign, y_sign) = true - complex(true.real.min(), true.imag.min()), rng.choice([-1, 1], 2)
    small = make_lab.fft.next_fast_len(side + 2 * make_lab.MARGIN)

    def draw(at: complex, size: int, blur: float) -> list[np.ndarray]:
        if not world:
            extent = size + int(max(true.real.max(), true.imag.max()) + 2) * (size // small)
            zoo = make_zoo.SPECIMENS.get(specimen)
            world.extend(zoo(rng, extent, blur) if zoo else make_lab.draw_specimen(rng, specimen, extent, blur))
        top, left = (round(x * size / small) for x in (at.imag, at.real))
        return [image[top : top + size, left : left + size] for image in world]

    for n, (at, focus, lamp) in enumerate(
        zip(true, rng.normal(0, 0.3, len(true)), rng.uniform(0.9, 1.1, len(true)), strict=True)
    ):
        about = make_lab.write(
            seed, folder / "one", set(), specimen, side, "grid", lambda _, __, size, blur, at=at: draw(at, size, blur),
            lambda b, focus=focus, lamp=lamp: replace(b, defocus_um=b.defocus_um + focus * b.depth_of_field_um, photons=b.photons * lamp), n + 1,
        )  # fmt: skip
        stacks.append(tifffile.imread(folder / "one/stack.tif"))
        truths.append(dict(np.load(folder / "one/truth.npz")))
    shutil.move(folder / "one/fpm.toml", folder / "fpm.toml")
    shutil.rmtree(folder / "one")

    pixel_um, fine = about["camera_pixel_um"] / about["magnification"], len(truths[0]["phase"])
    with tifffile.TiffWriter(folder / "slide.ome.tif") as file:
        for n, (stack, at) in enumerate(zip(stacks, planned * pixel_um, strict=True)):
            reading = {
                "PositionX": 12_000 + x_sign * at.real,
                "PositionXUnit": "µm",
                "PositionY": -7_000 + y_sign * at.imag,
                "PositionYUnit": "µm",
            }
            file.write(
                stack,
                photometric="minisblack",
                metadata={"axes": "ZYX", "Name": f"Pos{n}", "Plane": [reading] * len(stack)},
            )
    corners = np.rint(np.c_[true.imag, true.real] * fine / side).astype(int)
    whole = {key: np.zeros(corners.max(0) + fine, truths[0][key].dtype) for key in KEPT}
    for (top, left), truth in zip(corners, truths, strict=True):
        for key in KEPT:
            whole[key][top : top + fine, left : left + fine] = truth[key]
    rim = round((6 + 0.02 * 0.8 * side * max(rows, columns)) * fine / side)  # the ragged edge
    about |= {
        "truth_pixel_um": pixel_um * side / fine,
        "stage_signs": [int(x_sign), int(y_sign)],
        "corners": corners.tolist(),
    }
    np.savez_compressed(
        folder / "truth.npz",
        about=json.dumps(about),
        **{key: image[rim:-rim, rim:-rim] for key, image in whole.items()},
    )
    return about


def score(folder: Path, intensity: np.ndarray, phase: np.ndarray, pixel_um: float) -> dict:
    """The result may be larger than the truth, and is NaN or 0 where no position covers it."""
    truth = np.load(folder / "truth.npz")
    scale, want = json.loads(str(truth["about"]))["truth_pixel_um"] / pixel_um, truth["phase"]
    intensity, phase = np.nan_to_num(intensity, nan=1), np.nan_to_num(phase)
    size = np.maximum(np.rint(np.divide(phase.shape, scale)).astype(int), want.shape)
    pair = (
        ndimage.affine_transform(phase, [scale] * 2, 0, tuple(size), order=1),
        np.pad(want, [(0, n) for n in size - want.shape], "edge"),
    )
    corner = phase_cross_correlation(*(ndimage.gaussian_laplace(image, 3) for image in pair), normalization=None)[0]
    shape = np.rint(np.multiply(want.shape, scale)).astype(int)
    cut = (
        ndimage.affine_transform(
            image, shape**-1.0 * want.shape * scale, corner * scale, tuple(shape), order=5, mode="mirror"
        )
        for image in (intensity, phase)
    )
    return score_lab.score(folder, *cut)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", help="the seed, or with --score the folder")
    parser.add_argument("second", type=Path, help="the folder, or with --score the result")
    parser.add_argument("--score", action="store_true")
    parser.add_argument("--specimen", choices=(*make_lab.SPECIMENS, *make_zoo.SPECIMENS), default="tissue")
    parser.add_argument("--rows", type=int, default=2)
    parser.add_argument("--columns", type=int, default=3)
    parser.add_argument("--side", type=int, default=128)
    args = parser.parse_args()
    if args.score:
        result = napari_fpm.open_result(args.second)
        print(
            json.dumps(score(Path(args.first), np.asarray(result.intensity), np.asarray(result.phase), result.pixel_um))
        )
    else:
        print(json.dumps(write(int(args.first), args.second, args.specimen, args.rows, args.columns, args.side)))

#!/usr/bin/env python3
"""Score a result as its user would take it: score_lab.py FOLDER RESULT.ome.tif, for a folder of make_lab.py.

Only a shift is removed. The phase's sign, tilt, bowl and unwrapping all count, and so do its zero and the intensity's
scale, if 2% of the field or more is glass. The outer 1/16 on each side is left out, and so is the phase of opaque parts.
Detail beyond the measured band is not asked for, but a method whose prior finds it is not wrong.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import tifffile
from scipy import fft, ndimage
from skimage.registration import phase_cross_correlation

# A result is right with at least this PSNR, and at most these errors in phase and in each object's summed phase.
LEAST_DB, MOST_RAD, MOST_MASS_ERROR = 28.0, 0.1, 0.1
LEAST_UNSTAINED_DB = 22.0  # the intensity of a clear specimen is mostly the ringing of its edges
MOST_OFF_GLASS = 0.05  # from a phase of 0 and from an intensity of 1


def resampled(image: np.ndarray, shape: tuple[int, ...], shift: np.ndarray) -> np.ndarray:
    """On the truth's grid; first pixels share a centre. A cosine series doubles it first, since splines lose detail."""
    fine = fft.idctn(fft.dctn(image, type=1), type=1, s=[2 * n - 1 for n in image.shape]) * 4
    step = 2 * np.divide(image.shape, shape)
    return ndimage.affine_transform(fine, step, -shift * step, shape, order=5, mode="mirror")


def blended(got: np.ndarray, cut: np.ndarray, uncut: np.ndarray) -> np.ndarray:
    """The truth, with as much of its unmeasured detail as the result holds."""
    basis = np.c_[cut.ravel(), (uncut - cut).ravel(), np.ones(cut.size)]
    gain, extra, _ = np.linalg.lstsq(basis, got.ravel(), rcond=None)[0]
    return cut + np.clip(extra / max(gain, 0.5 * got.std() / (cut.std() + 1e-9), 1e-9), 0, 1) * (uncut - cut)


def score(folder: Path, intensity: np.ndarray, phase: np.ndarray) -> dict:
    truth = np.load(folder / "truth.npz")
    want_i, want_p, shape = truth["intensity"], truth["phase"], truth["phase"].shape
    if not (np.isfinite(intensity).all() and np.isfinite(phase).all() and intensity.any()):
        return {"grade": "wrong"}

    def edges(i: np.ndarray, p: np.ndarray) -> np.ndarray:  # the same for either sign of the phase
        steep = np.sqrt(sum(g**2 for image in (np.sqrt(i.clip(0)), p) for g in np.gradient(image))).clip(0, 1)
        return (steep - steep.mean()) * np.outer(*map(np.hanning, shape))

    first = edges(*(resampled(image, shape, np.zeros(2)) for image in (intensity, phase)))
    shift = phase_cross_correlation(edges(want_i, want_p), first, upsample_factor=50, normalization=None)[0]
    inner = tuple(slice(n // 16, n - n // 16) for n in shape)
    got_i, got_p = (resampled(image, shape, shift)[inner] for image in (intensity, phase))
    want_i = blended(got_i, want_i[inner], truth["uncut_intensity"][inner])
    want_p = blended(got_p, want_p[inner], truth["uncut_phase"][inner])
    lit = ndimage.minimum_filter(truth["uncut_intensity"], 3)[inner] > 0.02
    clear, labels = truth["clear"][inner] & lit, truth["labels"][inner]
    has_glass = clear.mean() >= 0.02
    clear = clear if has_glass else lit
    gain = (want_i * got_i).sum() / (got_i**2).sum()
    glass = float(np.median((got_p - want_p)[clear]))
    got_p = got_p if has_glass else got_p - glass

    cut_off = np.r_[0, labels[0], labels[-1], labels[:, 0], labels[:, -1]]
    objects = np.setdiff1d(labels, cut_off)
    objects = objects if len(objects) else np.setdiff1d(labels, [0])
    mass_error = (
        abs(ndimage.sum(got_p, labels, objects) / ndimage.sum(want_p, labels, objects) - 1) if len(objects) else [0]
    )
    detail = [image - ndimage.gaussian_filter(image, shape[0] / 30) for image in (got_p, want_p)]
    found = {
        "intensity_db": round(float(-10 * np.log10(np.mean((gain * got_i - want_i) ** 2))), 1),
        "phase_rad": round(float(np.std((got_p - want_p)[lit])), 3),  # RMS error
        "background_rad": round(float(np.std((got_p - want_p)[clear])), 3),
        "mass_error": round(float(np.median(mass_error)), 3),  # of each object's summed phase
        "clear_level": round(float(1 / gain), 2),  # should be 1
        "glass_rad": round(glass, 2),  # should be 0
        "sign": int(np.sign(np.vdot(*detail))),
    }
    least_db = LEAST_UNSTAINED_DB if truth["uncut_intensity"].min() > 0.9 else LEAST_DB
    excess = max(
        10 ** ((least_db - found["intensity_db"]) / 10), found["phase_rad"] / MOST_RAD, found["mass_error"] / MOST_MASS_ERROR,
        has_glass * max(abs(glass), abs(1 / gain - 1)) / MOST_OFF_GLASS,
    )  # fmt: skip
    return {"grade": "right" if excess <= 1 else "near" if excess <= 2 else "wrong", **found}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("result", type=Path)
    args = parser.parse_args()
    print(json.dumps(score(args.folder, *np.squeeze(tifffile.imread(args.result)))))

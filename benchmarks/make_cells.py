#!/usr/bin/env python3
"""Real cells under a simulated microscope, from frames to each cell's mass: make_cells.py [FIELD ...] [--layout NAME].

The specimens are the phase maps in ../shared/cells, with their authors' outlines. Each is imaged through a 4× objective,
reconstructed and searched for cells, all at default settings. The output is that of run_lab.py, and:

f1       of the cells found, against the outlines, where a match shares over half of the two cells' joint area
weighed  the share of true cells that have a match whose dry mass is right to 10%

Where `measure` gives error bars, `within_2_sd` is the share of true outlines whose mass they cover, `sd` their median size,
and `z` the median error in deviations. A field is `honest` if they cover 0.75 and z is from 0.25 to 1.5, or if they cover
that and are under 1.5%. run_lab.py and make_zoo.py print the same with --cells.
"""

import argparse
import json
import warnings
import zlib
from dataclasses import replace
from pathlib import Path

import make_lab
import numpy as np
import run_lab
from scipy import ndimage

import napari_fpm

FIELDS = Path(__file__).resolve().parents[2] / "shared" / "cells"
TEST_FIELDS = "flat-15", "a2780-01", "a2780-12", "a2780-14"  # never train on these
MAP_PIXEL_UM, CAMERA_PIXEL_UM, MAGNIFICATION, NA, SIDE = 0.627, 5.86, 4.0, 0.13, 224


def on_flat_glass(density: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The holograms' own background is no part of the specimen."""
    distance = ndimage.distance_transform_edt(labels == 0)
    far = (distance > 8).astype("f4")
    background = ndimage.gaussian_filter(density * far, 30) / ndimage.gaussian_filter(far, 30).clip(1e-6)
    return (density - background) * np.clip((8 - distance) / 4, 0, 1)


def acquisition(name: str, density: np.ndarray, labels: np.ndarray, layout: str = "grid") -> Path:
    """`density` is dry mass in pg / µm². The name seeds the microscope."""
    folder, benches = run_lab.CACHE / f"cells-{name}-{layout}", []

    def rebuild(b: make_lab.Bench) -> make_lab.Bench:
        times = NA / b.objective_na
        benches.append(replace(
            b, objective_na=NA, magnification=MAGNIFICATION, camera_pixel_um=CAMERA_PIXEL_UM, leds=9, defocus_um=b.defocus_um / times**2,
            pitch_mm=round(b.pitch_mm * times, 2), offset_mm=tuple(times * x for x in b.offset_mm),
        ))  # fmt: skip
        return benches[0]

    def draw(_rng: np.random.Generator, _kind: str, size: int, blur: float) -> tuple[np.ndarray, ...]:
        step = benches[0].blur_um / blur / MAP_PIXEL_UM
        place = [step] * 2, (len(labels) - step * size) / 2, (size, size)
        phase = 2 * np.pi * 0.18 / benches[0].wavelength_um * on_flat_glass(density.astype("f4"), labels)
        phase = ndimage.affine_transform(phase, *place, order=3, mode="mirror")
        return (
            np.zeros((size, size), "f4"),
            np.where(abs(phase) < 1e-3, 0, phase),
            ndimage.affine_transform(labels, *place, order=0, mode="mirror"),
        )

    if not (folder / "fpm.toml").exists():
        make_lab.write(zlib.crc32(name.encode()) % 1000, folder, set(), name, SIDE, layout, draw, rebuild)
    return folder


def finding(folder: Path, found: np.ndarray, phase: np.ndarray) -> dict:
    """Cells that the edge cuts are left out, both true and found."""
    truth = np.load(folder / "truth.npz")
    step = len(found) / len(truth["labels"])
    found, phase = (
        ndimage.affine_transform(a, [step] * 2, 0, truth["labels"].shape, order=n, mode="nearest")
        for a, n in ((found, 0), (phase, 1))
    )
    (true, found) = (
        np.unique(np.r_[0, a.ravel()], return_inverse=True)[1][1:].reshape(a.shape) for a in (truth["labels"], found)
    )
    shared = np.zeros((true.max() + 1, found.max() + 1))
    np.add.at(shared, (true, found), 1)
    match = shared / (shared.sum(1, keepdims=True) + shared.sum(0) - shared) > 0.5
    match[0], match[:, 0] = False, False
    whole_true, whole_found = (
        np.setdiff1d(a, np.r_[0, a[:3].ravel(), a[-3:].ravel(), a[:, :3].ravel(), a[:, -3:].ravel()])
        for a in (true, found)
    )
    if not len(whole_true):
        return {}
    hits = whole_true[match[whole_true].any(1)]
    false = (~match[:, whole_found].any(0)).sum()
    error = (
        np.bincount(found.ravel(), phase.ravel())[match[hits].argmax(1)]
        / np.bincount(true.ravel(), truth["phase"].ravel())[hits]
        - 1
    )
    return {
        "cells": len(whole_true),
        "f1": round(float(2 * len(hits) / (len(hits) + len(whole_true) + false)), 3),
        "weighed": round(float((abs(error) <= 0.1).sum() / len(whole_true)), 3),
    }


def error_bars(folder: Path, result: napari_fpm.Result) -> dict:
    truth, shape = np.load(folder / "truth.npz"), result.phase.shape
    step = [len(truth["labels"]) / shape[0]] * 2
    labels, phase = (
        ndimage.affine_transform(truth[key], step, 0, shape, order=n, mode="nearest")
        for key, n in (("labels", 0), ("phase", 1))
    )
    table = napari_fpm.measure(result, labels)
    if "dry_mass_sd_pg" not in table or truth["uncut_intensity"].min() < 0.9 or table["touches_edge"].all():
        return {}
    true = (
        ndimage.sum(phase, labels, table["label"])
        * result.pixel_um**2
        * result.setup.microscope.wavelength_um
        / (2 * np.pi * 0.18)
    )
    error, sd = (
        values[~table["touches_edge"]]
        for values in (abs(table["dry_mass_pg"] / true - 1), table["dry_mass_sd_pg"] / true)
    )
    covered, size, z = np.mean(error <= 2 * sd), np.median(sd), np.median(error / sd)
    figures = {
        "within_2_sd": covered,
        "sd": size,
        "z": z,
        "honest": covered >= 0.75 and (z >= 0.25 or size < 0.015) and z <= 1.5,
    }
    return {key: round(float(value), 3) for key, value in figures.items()}


def trial(folder: Path, method: str = "auto") -> dict:
    def cells(result: napari_fpm.Result) -> dict:
        with warnings.catch_warnings(action="ignore"):
            return finding(folder, np.asarray(napari_fpm.find_cells(result)), np.asarray(result.phase)) | error_bars(
                folder, result
            )

    return run_lab.trial(folder, method, also=cells)


def summary(rows: list[dict]) -> dict:
    keys = [key for key in ("f1", "weighed", "within_2_sd", "sd", "honest") if any(key in row for row in rows)]
    return run_lab.summary(rows) | {
        key: round(float(np.mean([row.get(key, 0) for row in rows if key in row or "phase_rad" not in row])), 3)
        for key in keys
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fields", nargs="*", help=f"by default {', '.join(TEST_FIELDS)}")
    parser.add_argument("--layout", choices=make_lab.LAYOUTS, default="grid")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--folder", type=Path, default=FIELDS)
    args, rows = parser.parse_args(), []
    for name in args.fields or TEST_FIELDS:
        field = np.load(args.folder / f"{name}.npz")
        rows.append(trial(acquisition(name, field["pg_per_um2"], field["labels"], args.layout), args.method))
        print(json.dumps(rows[-1], ensure_ascii=False), flush=True)
    print(json.dumps(summary(rows)))

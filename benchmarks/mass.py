#!/usr/bin/env python3
"""Dry mass straight from a default run, against the truth: mass.py [SEED ...], for make_lab.py's unstained cells.

`napari_fpm.measure` gets the true labels, on the result's pixels. Nothing is fitted away: no shift, offset or sign.
Cells that the edge cuts are left out. "found" is the same with the built-in labels, each true cell being paired with
the found one that covers most of it.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import run_lab
from scipy import ndimage

import napari_fpm
from napari_fpm.measuring.cells import INCREMENT_UM3_PER_PG


def mass_errors(folder: Path, result: napari_fpm.Result) -> dict[str, np.ndarray]:
    truth = np.load(folder / "truth.npz")
    about, true_labels = json.loads(str(truth["about"])), truth["labels"]
    pixel_um = about["camera_pixel_um"] / about["magnification"] * about["side"] / len(true_labels)
    # The first pixels of both grids share a centre.
    nearest = (
        np.rint(np.arange(len(result.phase)) * result.pixel_um / pixel_um).astype(int).clip(0, len(true_labels) - 1)
    )
    labels, found = true_labels[np.ix_(nearest, nearest)], napari_fpm.find_cells(result)
    given, own = (napari_fpm.measure(result, one) for one in (labels, found))
    whole = given["label"][~given["touches_edge"]]
    path_um = ndimage.sum(truth["uncut_phase"], true_labels, whole) * about["wavelength_um"] / (2 * np.pi)
    true_pg = path_um * pixel_um**2 / INCREMENT_UM3_PER_PG
    masses = dict(zip(own["label"], own["dry_mass_pg"], strict=True))
    paired = np.array([masses.get(np.bincount(found[labels == label]).argmax(), 0) for label in whole])
    return {"true labels": given["dry_mass_pg"][~given["touches_edge"]] / true_pg - 1, "found": paired / true_pg - 1}


def line(errors: dict[str, np.ndarray]) -> str:
    figures = (f"{name} {np.median(abs(part)):.1%} (signed {np.median(part):+.1%})" for name, part in errors.items())
    return f"{len(errors['found'])} cells, median error with {', '.join(figures)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seeds", type=int, nargs="*", default=[0, 5, 10, 15], help="multiples of 5 draw cells")
    parser.add_argument("--drawn", action="store_true", help="with two drawn faults on each bench, instead of none")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the results, to measure them again")
    args, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for seed in args.seeds:
        folder = run_lab.acquisition(seed, None if args.drawn else set())
        kept = args.keep and args.keep / f"{folder.name}.ome.tif"
        if kept and kept.exists():
            result = napari_fpm.open_result(kept)
        else:
            result = napari_fpm.reconstruct(napari_fpm.open_stack(folder / "stack.tif"), output=kept, threads=1)
        rows.append(mass_errors(folder, result))
        print(f"seed {seed}: {line(rows[-1])}", *result.record.warnings, flush=True)
    print("all:", line({name: np.concatenate([row[name] for row in rows]) for name in rows[0]}))

"""Scores on make_case.py's cases, as means over seeds: python benchmarks/cases.py [CASE ...] [--ptylab FOLDER]"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import case_folder, field_of, scored, scores_text

from napari_fpm import open_stack, reconstruct

# For each case: methods run with calibration, and the one also run without it.
METHODS = {
    "tile": (["auto", "epie", "gradient"], "auto"),
    "misaligned": (["auto"], None),
    "noisy169": (["auto", "dmftn"], "auto"),
    "sparse37": (["auto", "gradient"], "gradient"),
}


def report(case, seeds):
    methods, plain = METHODS[case]
    rows = {}
    for seed in range(seeds):
        folder, calibration = case_folder(case, seed), ()
        stack = open_stack(folder / "stack.tif")
        if case != "misaligned":  # a pair of photographs says nothing true of the sign
            stack = replace(stack, setup=stack.setup.with_microscope(sign_known=True))
        results = {}
        for method in methods:
            results[method] = reconstruct(stack, method, calibration=calibration)
            calibration = results[method].calibration
        if plain:
            results[f"{plain} --no-calibrate"] = reconstruct(stack, plain, calibrate=False)
        for name, result in results.items():
            rows.setdefault(name, []).append([*scored(folder, field_of(result)), result.record.seconds])
    for name, figures in rows.items():
        mean = np.mean(figures, 0)
        print(f"{case}, {name}: {scores_text(mean)}, trend {mean[4]:.2f} rad, {mean[5]:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(METHODS), help=", ".join(METHODS))
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--ptylab", type=Path, help="also score this folder's ptylab_example.hdf5 by its truth.npz")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for case in arguments.cases:
        report(case, arguments.seeds)
    if arguments.ptylab:
        result = reconstruct(open_stack(arguments.ptylab / "ptylab_example.hdf5"))
        print(f"ptylab_example.hdf5: {scores_text(scored(arguments.ptylab, field_of(result)))}")

"""Scores on the simulated cases, as means over seeds 0 to 3: python benchmarks/cases.py [CASE ...]"""

import sys
import warnings

import numpy as np
from common import SHARED, case_folder, field_of, scored, scores_text

from napari_fpm import open_stack, reconstruct

# For each case: methods run with calibration, and the one also run without it.
METHODS = {
    "tile": (["auto", "epie", "gradient"], "auto"),
    "misaligned": (["auto"], None),
    "noisy169": (["auto", "dmftn"], "auto"),
    "sparse37": (["auto", "gradient"], "gradient"),
}

warnings.simplefilter("ignore")
for case in sys.argv[1:] or [*METHODS, "ptylab"]:
    if case == "ptylab":
        result = reconstruct(open_stack(SHARED / "formats/ptylab_example.hdf5"))
        print(f"ptylab_example.hdf5: {scores_text(scored(SHARED / 'formats', field_of(result)))}")
        continue
    methods, plain = METHODS[case]
    rows = {}
    for seed in range(4):
        folder, calibration = case_folder(case, seed), ()
        stack = open_stack(folder / "stack.tif")
        results = {}
        for method in methods:
            results[method] = reconstruct(stack, method, calibration=calibration)
            calibration = results[method].calibration
        if plain:
            results[f"{plain} --no-calibrate"] = reconstruct(stack, plain, calibrate=False)
        for name, result in results.items():
            figures = scored(folder, field_of(result), either_sign=case == "misaligned")
            rows.setdefault(name, []).append([*figures, result.record.seconds])
    for name, figures in rows.items():
        mean = np.mean(figures, 0)
        print(f"{case}, {name}: {scores_text(mean)}, trend {mean[4]:.2f} rad, {mean[5]:.1f} s", flush=True)

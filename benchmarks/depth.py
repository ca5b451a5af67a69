"""Thick specimens at default settings, and their maps of depth: python benchmarks/depth.py FIRST LAST

Each line is as run_lab.py's with --faults thick --side 128, and adds the share of objects whose median depth is right
to half the layers' spacing. A bench that was solved as thin has its one focus for a depth.
"""

import json
import sys
from unittest import mock

import numpy as np
import run_lab
from scipy import ndimage

import napari_fpm


def depths_right(folder, result):
    truth = np.load(folder / "truth.npz")
    labels, wanted = truth["labels"], truth["depth_um"]
    about, found = json.loads(str(truth["about"])), result.depth_um
    found = np.full(labels.shape, result.setup.microscope.defocus_um) if found is None else found
    found = ndimage.zoom(found, np.divide(labels.shape, found.shape), order=0)
    errors = ndimage.median(found - wanted, labels, np.setdiff1d(labels, [0]))
    return float(np.mean(np.abs(errors) < 0.3 * about["wavelength_um"] / about["objective_na"] ** 2))


def trial(seed):
    folder, results, reconstruct = run_lab.acquisition(seed, {"thick"}, 128), [], napari_fpm.reconstruct

    def keeping(*arguments, **keywords):
        results.append(reconstruct(*arguments, **keywords))
        return results[0]

    with mock.patch.object(napari_fpm, "reconstruct", keeping):
        row = run_lab.trial(folder)
    slices = results[0].calibration.slices if results else None
    return row | {"slices": slices and slices.count, "depths_right": depths_right(folder, results[0]) if results else 0}


if __name__ == "__main__":
    rows = []
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        rows.append(trial(seed))
        print(seed, json.dumps(rows[-1], ensure_ascii=False), flush=True)
    shares = [row["depths_right"] for row in rows]
    print(json.dumps(run_lab.summary(rows) | {"depths_right": round(float(np.mean(shares)), 2)}))

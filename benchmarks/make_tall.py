"""Cells of 6 rad under four half discs: python benchmarks/make_tall.py FIRST LAST. The output is that of make_cells.py."""

import json
import sys

import make_cells
import make_lab
import make_zoo
import numpy as np
from scipy import ndimage

HEIGHT_RAD = 6.0  # of the median cell's peak


def tall(rng, size, blur):
    absorbance, phase, labels = make_lab.draw_specimen(rng, "cells", size, blur)
    return absorbance, phase * HEIGHT_RAD / np.median(ndimage.maximum(phase, labels, np.unique(labels)[1:])), labels


if __name__ == "__main__":
    rows = []
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        rows.append(make_cells.trial(make_zoo.acquisition(seed, tall, layout="dpc")))
        print(seed, json.dumps(rows[-1], ensure_ascii=False), flush=True)
    print(json.dumps(make_cells.summary(rows)))

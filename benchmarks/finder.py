"""The cell finder on real stacks, and its cost on a mosaic: python benchmarks/finder.py [real] [mosaic]

make_cells.py, make_zoo.py --cells and run_lab.py --cells score it where the true outlines are known.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import dask.array as da
import numpy as np
from common import real_stacks

import napari_fpm
from napari_fpm.core.region import Region
from napari_fpm.io.pyramids import level_shapes

CLUMP_UM2 = 90  # two red cells
TIMED = """
import re, resource, sys
from napari_fpm.cli import app
app(sys.argv[1:], standalone_mode=False)
used = resource.getrusage(resource.RUSAGE_SELF)
peak_kb = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])  # ru_maxrss would include the parent's
print(f"{used.ru_utime + used.ru_stime:.0f} CPU s with start-up, and {peak_kb / 2**20:.2f} GiB")
"""


def real():
    for name, stack in real_stacks("dpc-cells", "blood-red", "blood-green", "blood-blue", "smear-spiral"):
        cells = napari_fpm.measure(napari_fpm.reconstruct(stack))
        area, unmarked = cells["area_um2"], ~(cells["clump"] | cells["touches_edge"] | cells["distrusted"])
        print(
            f"{name}: {len(area)} cells, {(~cells['touches_edge']).sum()} whole; {area[unmarked].sum() / area.sum():.0%} of their area is unmarked, "
            f"and {area[unmarked & (area > CLUMP_UM2)].sum() / area.sum():.1%} is in unmarked rows over {CLUMP_UM2} µm²",
            flush=True,
        )


def mirrored(result, side):
    """The result and its mirror images, over a square of this many pixels."""
    picture = np.asarray(result.levels[0])
    picture = np.pad(picture, [(0, 0), *((0, n) for n in picture.shape[1:])], "symmetric")
    wide = da.tile(picture, (1, *(-(-side // n) for n in picture.shape[1:])))[:, :side, :side]
    layout = result.layout.replace(region=Region(0, 0, *[side // result.layout.upsampling] * 2))
    levels = [wide[:, :: 2**n, :: 2**n] for n in range(len(level_shapes(layout)))]
    return replace(result, levels=levels, record=result.record.replace(layout=layout))


def mosaic(sides):
    """A smear is the worst case: its cells are small and everywhere."""
    ((_, stack),) = real_stacks("blood-green")
    result = napari_fpm.reconstruct(stack)
    for side in sides:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "mosaic.ome.zarr"
            napari_fpm.save_result(mirrored(result, side), path)
            print(f"{side}²:", flush=True)
            subprocess.run(
                [sys.executable, "-c", TIMED, "measure", path, "-o", path.with_name("cells.csv")], check=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["real", "mosaic"])
    parser.add_argument("--sides", type=int, nargs="+", default=[4224, 8448])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if "real" in arguments.parts:
        real()
    if "mosaic" in arguments.parts:
        mosaic(arguments.sides)

"""Go from the sample to a table and a picture, in both formats. Run in the environment that newest.py makes."""

import csv
import platform
import subprocess
import sysconfig
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import imageio.v3 as iio

from napari_fpm import open_result

COMMAND = Path(sysconfig.get_path("scripts"), "napari-fpm")
SAMPLE = files("napari_fpm") / "sample_data" / "tissue" / "stack.tif"


def napari_fpm(*arguments: object) -> None:
    subprocess.run([COMMAND, *map(str, arguments)], check=True)


print("Python", platform.python_version(), *(f"{name} {version(name)}" for name in ("torch", "zarr", "tifffile")))
# dmftn needs the weights and timm.
for kind, settings in ("tif", []), ("zarr", ["--method=dmftn", "--no-calibrate"]):
    result, table, picture = f"result.ome.{kind}", Path(f"{kind}.csv"), f"{kind}.png"
    napari_fpm("reconstruct", SAMPLE, "-o", result, *settings)
    napari_fpm("measure", result, "-o", table)
    napari_fpm("export", result, "-o", picture)

    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert rows, f"{table} has no cells."
    assert all(float(row["area_um2"]) > 0 for row in rows)
    pixels = iio.imread(picture)
    assert pixels.shape[:2] == open_result(result).phase.shape
    assert pixels.std() > 10, f"{picture} is blank."
print("A plain install goes from the sample to a table and a picture.")

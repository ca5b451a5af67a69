"""Write the stacks in sample_data/: python scripts/make_samples.py [NAME ...]"""

import sys

import numpy as np
import tifffile

from napari_fpm.io.setup_file import save_setup
from napari_fpm.optics.setup import GridBoard, Microscope, Setup
from napari_fpm.samples import FOLDER
from napari_fpm.simulation import specimens
from napari_fpm.simulation.camera import Camera, simulate

STATED = Setup(
    microscope=Microscope(wavelength_um=0.525, objective_na=0.1, magnification=4, camera_pixel_um=6.5),
    illumination=GridBoard(rows=11, columns=11, pitch_mm=4, height_mm=70),
)
# As on a real bench, the tissue's microscope is not quite what its fpm.toml says.
ASKEW = STATED.with_illumination(rotation_deg=1.5, offset_mm=(0.3, -0.2)).with_microscope(defocus_um=20)
SAMPLES = {
    "tissue": (STATED, ASKEW, specimens.tissue, (96, 96), Camera()),
    "bars": (STATED, STATED, specimens.bars, (64, 64), Camera()),
}

for name in sys.argv[1:] or SAMPLES:
    stated, true, specimen, shape, camera = SAMPLES[name]
    simulation, folder = simulate(true, specimen, shape, camera, seed=1), FOLDER / name
    folder.mkdir(exist_ok=True)
    truth = np.stack([np.abs(simulation.truth) ** 2, np.angle(simulation.truth)]).astype(np.float16)
    tifffile.imwrite(folder / "stack.tif", simulation.frames, photometric="minisblack", compression="zlib")
    tifffile.imwrite(folder / "truth.tif", truth, photometric="minisblack", compression="zlib")
    save_setup(stated, folder / "fpm.toml", overwrite=True)

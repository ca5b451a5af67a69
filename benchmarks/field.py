"""A stack of any width: a board's curved waves on stained cells with glass between them. No part repeats."""

from itertools import product

import numpy as np
import tifffile
import torch
from common import CASES

from napari_fpm import save_setup
from napari_fpm.model import geometry
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import GridBoard, Microscope, Setup
from napari_fpm.physics.thin import ThinSample
from napari_fpm.simulation.specimens import tissue

PIECE, MARGIN = 256, 32  # camera pixels. Each piece is lit from its own angles
PHOTONS, READ_NOISE, OFFSET = 30_000, 2, 100


def bench(leds):
    return Setup(
        microscope=Microscope(wavelength_um=0.525, objective_na=0.1, magnification=4, camera_pixel_um=6.5),
        illumination=GridBoard(rows=leds, columns=leds, pitch_mm=4, height_mm=80 if leds <= 15 else 100),
    )


def specimen(blocks, side, pixel_um, rng):
    """Blocks of cells, each of which fades into glass at its edge."""
    fade = np.clip(np.minimum(np.arange(side), np.arange(side)[::-1]) * pixel_um / 8, 0, 1).astype("f4")
    drawn = (tissue((side, side), pixel_um, rng, rng.uniform(0.2, 0.8)) for _ in range(blocks**2))
    faded = [1 + (block - 1) * np.outer(fade, fade) for block in drawn]
    return np.block([faded[n : n + blocks] for n in range(0, len(faded), blocks)])


@torch.no_grad()
def field_stack(shape, leds=15, device="cpu"):
    """The path of a stack that is out of focus and astigmatic, which its setup does not say. It is kept for later."""
    folder, stated = CASES / "field-{}x{}x{}".format(*shape, leds**2), bench(leds)
    if (folder / "fpm.toml").exists():
        return folder / "stack.tif"
    folder.mkdir(parents=True, exist_ok=True)
    setup, rng = stated.with_microscope(defocus_um=15, aberrations_rad=(0, 0.2)), np.random.default_rng(0)
    up, noise = coverage(setup).upsampling, torch.Generator(device).manual_seed(0)
    blocks = -(-max(shape) // PIECE)
    sample = specimen(blocks, (PIECE + -(-2 * MARGIN // blocks)) * up, setup.microscope.pixel_um / up, rng)
    stack = tifffile.memmap(folder / "stack.tif", shape=(leds**2, *shape), dtype="uint16", photometric="minisblack")
    for top, left in product(*(range(0, side, PIECE) for side in shape)):
        point = geometry.point_um(setup, shape, top + (PIECE - 1) / 2, left + (PIECE - 1) / 2)
        physics = ThinSample.at(setup, (PIECE, PIECE), [point], MARGIN - 8, device=device)
        assert physics.grid.border == (MARGIN, MARGIN)
        cell = sample[top * up :, left * up :][: physics.grid.cell[0] * up, : physics.grid.cell[1] * up]
        spectrum = physics.spectrum_of(torch.tensor(cell[None], device=device))
        for frames in np.split(np.arange(leds**2), leds):
            light = PHOTONS * physics.select(frames).predict(spectrum)[0, :, : shape[0] - top, : shape[1] - left]
            light += (light + READ_NOISE**2).sqrt() * torch.randn(light.shape, generator=noise, device=device) + OFFSET
            stack[frames, top : top + PIECE, left : left + PIECE] = light.round().clamp(0, 65535).cpu().numpy()
    stack.flush()
    save_setup(stated, folder / "fpm.toml")
    return folder / "stack.tif"

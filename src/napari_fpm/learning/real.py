"""DMFTN's fine-tuning examples: a real stack's synthesis, with its iterative reconstruction as the target."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from napari_fpm.calibration.calibrate import calibrate
from napari_fpm.calibration.response import make_tiles, measure
from napari_fpm.errors import FpmError
from napari_fpm.io.stacks import require_setup
from napari_fpm.learning.canvas import Canvas
from napari_fpm.learning.lessons import Example
from napari_fpm.learning.scenes import UPSAMPLING, WINDOW
from napari_fpm.methods import auto, dmftn
from napari_fpm.methods.base import finish
from napari_fpm.methods.options import AutoOptions
from napari_fpm.mosaic.decode import decode
from napari_fpm.mosaic.engine import Engine
from napari_fpm.optics import geometry
from napari_fpm.optics.forward import Optics
from napari_fpm.optics.grid import Grid, blur_px
from napari_fpm.region import Region
from napari_fpm.stack import Stack

TILE_PX, MOST_TILES, CROPS_PER_TILE = 160, 12, 16


@torch.no_grad()
def real_examples(stack: Stack, rng: np.random.Generator) -> list[Example]:
    field, engine, examples = Region(0, 0, *stack.frames.shape[1:]), Engine(torch.get_num_threads()), []
    side = WINDOW[0] * UPSAMPLING
    with TemporaryDirectory(prefix="napari-fpm-") as folder:
        source = decode(stack, require_setup(stack), field, Path(folder), engine)
        found = calibrate(source, require_setup(stack), engine)
        for _ in range(int(np.clip(field.height * field.width // TILE_PX**2, 1, MOST_TILES))):
            window = field.around((rng.uniform(0, field.height), rng.uniform(0, field.width)), (TILE_PX, TILE_PX))
            point = source.point_um(found.setup, window)
            blur = blur_px(found.setup, geometry.defocus_um(found.setup, point))
            grid = Grid.around(found.setup, window.shape, blur, geometry.illumination_na(found.setup, point))
            amplitudes = measure(source, found.setup, found.response, window)[0]
            tiles = make_tiles(Optics.at(found.setup, grid, [point]), [amplitudes], found.response)
            canvases = Canvas(dmftn.synthesis(tiles)), Canvas(finish(auto.solve(tiles, AutoOptions())))
            rough, target = (canvas.whole[canvas.inside][0] for canvas in canvases)
            if min(rough.shape) < side:
                raise FpmError(f"{stack.name} is too small to train on. Give a stack of a wider field.")
            for top, left in rng.integers(np.subtract(rough.shape, side - 1), size=(CROPS_PER_TILE, 2)):
                crop = np.s_[top : top + side, left : left + side]
                examples.append(Example(rough[crop], target[crop]))
    return examples

"""DMFTN's fine-tuning examples: a real stack's synthesis, with its iterative reconstruction as the target."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from napari_fpm.calibration.calibrate import calibrate
from napari_fpm.core.engine import Engine
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.frames.decode import decode
from napari_fpm.io.stacks import require_setup
from napari_fpm.methods import dmftn, gradient
from napari_fpm.methods.options import AutoOptions, DmftnOptions
from napari_fpm.methods.stages import solve
from napari_fpm.model.stack import Stack
from napari_fpm.mosaic.solver import tile_objective
from napari_fpm.training.examples import CROP_PX, Examples, cropped

TILE_PX, MOST_TILES = 160, 12


@torch.no_grad()
def real_examples(stack: Stack, most: int, rng: np.random.Generator) -> Iterator[Examples]:
    field, engine = Region(0, 0, *stack.frames.shape[1:]), Engine(torch.get_num_threads())
    count = int(np.clip(field.height * field.width // TILE_PX**2, 1, MOST_TILES))
    with TemporaryDirectory(prefix="napari-fpm-", ignore_cleanup_errors=True) as folder:
        decoded = decode(stack, require_setup(stack), field, Path(folder), engine)
        found = calibrate(decoded, require_setup(stack), engine)
        for _ in range(count):
            window = field.around((rng.uniform(0, field.height), rng.uniform(0, field.width)), (TILE_PX, TILE_PX))
            objective = tile_objective(decoded, found, [window])
            shown = dmftn.network_input(objective, solve(dmftn.synthesis(DmftnOptions()), objective))
            view, target = shown.view, solve(gradient.auto_stages(AutoOptions(), False), objective).spectrum
            if min(view.field.shape[1:]) < CROP_PX:
                raise FpmError(f"{stack.name} is too small to train on. Give a stack of a wider field.")
            examples = cropped(view, shown.resampler.field(target), rng)
            yield {name: part[: max(1, most // count)] for name, part in examples.items()}

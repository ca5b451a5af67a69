"""A rough picture of the user's view, from the stated setup and the innermost frames, before anything slow begins."""

import numpy as np
import torch

from napari_fpm.core.region import Region
from napari_fpm.frames.coarsening import coarsened
from napari_fpm.frames.decoded import filled
from napari_fpm.frames.survey import darkest_level, exposures
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.inverse.objective import Objective
from napari_fpm.io.stacks import require_setup
from napari_fpm.methods import linear
from napari_fpm.methods.centre_of_mass import with_slopes
from napari_fpm.methods.stages import first_guess
from napari_fpm.model import geometry
from napari_fpm.model.events import FirstLook, TilePreview
from napari_fpm.model.result import Layout, Plane
from napari_fpm.model.stack import Stack
from napari_fpm.model.tone import full_scale, to_intensity
from napari_fpm.physics.thin import ThinSample
from napari_fpm.physics.unwrap import unwrapped_phase

SIDE_PX, FRAMES = 256, 13


@torch.no_grad()
def first_look(stack: Stack, layout: Layout, look_at: tuple[float, float] | None) -> FirstLook | None:
    """None if those frames show nothing. It needs no compiled kernel, so the first run after installing is as quick."""
    setup, area = require_setup(stack), layout.region
    coarsening = setup.coarsening
    window: Region = area.around(look_at or area.center, (round(SIDE_PX * coarsening),) * 2)
    point = geometry.point_um(setup, stack.frames.shape[1:], *window.center)
    physics = ThinSample.at(setup, window.shape, [point], coarsening=coarsening)
    frames = np.sort(np.argsort(physics.illumination.obliquity, kind="stable")[:FRAMES])
    raw = np.asarray(stack.frames[:, *window.slices][frames])
    values = to_intensity(raw.astype(np.float32), setup.frames, full_scale(raw.dtype))
    values = filled(np.where(np.isinf(values), np.nan, values))
    values -= values.min() * bool(darkest_level(setup, values.mean((1, 2))))
    gains = (exposures(setup) * ~np.isin(np.arange(setup.frame_count), setup.frames.exclude))[frames]
    values = coarsened(values, None, coarsening)[0] if coarsening > 1 else values
    light = values.mean((1, 2)) / exposures(setup)[frames]
    if not (light * gains).max() > 0:
        return None
    measured = Measurements.of(
        torch.from_numpy(values / np.float32(light.max()))[None], 1e-4, torch.tensor(gains).float()
    )
    objective = Objective(physics.narrowed(frames), measured)
    start = linear.linear_solution if len(linear.bright_frames(objective)) >= linear.FEWEST_FRAMES else with_slopes
    field = objective.physics.render(start(objective, first_guess(objective)).spectrum, layout.upsampling)[0].numpy()
    field = np.nan_to_num(field / (np.quantile(np.abs(field[::4, ::4]), 0.7) + 1e-9))
    image, pupil = np.stack([np.abs(field) ** 2, unwrapped_phase(field)]), physics.pupil.aperture()[0, 0] + 0j
    return FirstLook(layout, TilePreview(Plane(), window.within(area).scaled(layout.upsampling), image, pupil.numpy()))

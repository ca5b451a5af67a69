"""Multislice: the gradient method on a stack of thin slices, each under total variation and the prior on glass.

The frames cannot tell the depth of what varies slowly (the missing cone). Those priors put it where its edges are.
"""

from dataclasses import replace
from functools import partial

import torch

from napari_fpm.inverse.estimate import Estimate, Estimates
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods.centre_of_mass import with_slopes
from napari_fpm.methods.epie import Sweeps
from napari_fpm.methods.gradient import QUICK, Descent, dense_priors
from napari_fpm.methods.options import Options
from napari_fpm.methods.stages import Inner, Stage, first_guess, solve
from napari_fpm.physics.fourier import blurred
from napari_fpm.physics.multislice import Multislice
from napari_fpm.physics.thin import ThinSample

INNER_STEPS, DETAIL_STEPS, MOST_INNER = (4, 12, 11), (2, 8), 24
SMOOTHING = 0.4  # of the usual, since a specimen that spreads over several slices pays in each
SLOPES_BETTER = 0.95  # of the flat start's residual, under the thin model, which fits neither well
SHARP, AROUND = 0.35, (0.5, 2.0, 6.0)  # in λ / NA: a slice's detail, and how far around a point it is looked for


def better_start(objective: Objective, flat: Estimate) -> Estimates:
    """The flat start or the sloped one, as the thin model judges them at a fraction of the cost."""
    thin = replace(objective, physics=ThinSample(objective.physics.illumination, objective.physics.pupil))
    start = first_guess(thin)
    plain, sloped = (thin.residual(solve([Sweeps(2)], thin, one)) for one in (start, with_slopes(thin, start)))
    yield with_slopes(objective, flat).where(sloped < SLOPES_BETTER * plain, flat)


WARM_UP: tuple[Stage, ...] = better_start, Sweeps(2)


def stages(options: Options, sparse: bool) -> list[Stage]:
    """The pupil and the depths stay as calibrated, so that a slice is the same plane in every tile."""
    unknowns, glass = Unknowns(haze=True, leds="none"), (None, None, QUICK.flatness[-1] if options.flat_glass else None)
    priors = partial(dense_priors, smoothing=SMOOTHING)
    inner = [Descent(n, unknowns, partial(priors, glass=one)) for n, one in zip(INNER_STEPS, glass, strict=True)]
    steps = DETAIL_STEPS[0], options.iterations or DETAIL_STEPS[1]
    detail = [Descent(count, replace(unknowns, slow_phase=None), priors) for count in steps]
    return [Inner([*WARM_UP, *inner], MOST_INNER), Sweeps(1), *detail]


def depth_map(estimate: Estimate) -> torch.Tensor:
    """(tile, y, x) in µm, on the camera's pixels: the z of the slice that has most detail around each."""
    physics, grid = estimate.physics, estimate.physics.grid
    middle = physics.pupil.aberrations[:, :1, None]
    if not isinstance(physics, Multislice) or physics.spacing_um is None:
        return middle.expand(-1, *grid.camera_window)
    slices = physics.render_slices(estimate.spectrum, 1)
    resolution_px = grid.coarsening * grid.wavelength_um / physics.pupil.objective_na / grid.pixel_um
    detail = (slices - blurred(slices, SHARP * resolution_px)).abs().square()
    votes = torch.stack([blurred(detail, reach * resolution_px) / 2**n for n, reach in enumerate(AROUND)]).sum(0)
    votes = (votes / (votes.amax(1, keepdim=True) + 1e-20)) ** 8
    places = torch.arange(physics.count, device=physics.device)[:, None, None] - (physics.count - 1) / 2
    return middle + physics.spacing_um[:, None, None] * ((votes * places).sum(1) / (votes.sum(1) + 1e-9))

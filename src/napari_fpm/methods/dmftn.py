"""DMFTN: a short reconstruction synthesises the frames into a complex image, and one pass of a network cleans it.

    sample = synthesis + network(synthesis)

"Deep Multi-Feature Transfer Network for Fourier Ptychographic Microscopy Imaging Reconstruction". The network is in
networks/dmftn.py, and docs/methods.md lists where this departs from the paper.
"""

from dataclasses import replace

import torch

from napari_fpm.inverse.estimate import Estimate, Estimates
from napari_fpm.inverse.objective import Objective
from napari_fpm.methods import gradient
from napari_fpm.methods.options import DmftnOptions
from napari_fpm.methods.stages import Stage, first_guess, run
from napari_fpm.methods.wirtinger import WirtingerFlow
from napari_fpm.networks.loading import trained_network
from napari_fpm.networks.resampling import NetworkInput, Resampler

MARGIN_PX = 8  # of the network's pixels around the window, as in training
NOISY_FLOOR = 3e-3  # above it, total variation takes detail away that the network could have kept
MOST_MISFIT = 1.1  # times the synthesis's. Taking noise out raises it by up to that much, and invented detail by more
MOST_CUTS, NEAR_ENOUGH = 4, 1.05


def stages(options: DmftnOptions, sparse: bool) -> list[Stage]:
    def clean(objective: Objective, estimate: Estimate) -> Estimates:
        network = trained_network("dmftn", options.weights, objective.physics.device)
        shown = network_input(objective, estimate)
        yield _within_the_noise(objective, shown.estimate, objective.checked(shown.corrected(network)))

    return [*synthesis(options), clean]


def synthesis(options: DmftnOptions) -> list[Stage]:
    """As `auto`, since a network sees too little of the field to restore the slow phase that sweeps leave out."""

    def stage(objective: Objective, estimate: Estimate) -> Estimates:
        steps = gradient.DETAIL_STEPS if objective.measurements.floor.median() < NOISY_FLOOR else ()
        method = gradient.auto_stages(options.replace(iterations=None), False, options.iterations or 1, steps)
        return run(method, objective, estimate)

    return [stage]


def _within_the_noise(objective: Objective, before: Estimate, after: Estimate) -> Estimate:
    """With as much of the network's correction as the frames allow.

    The squared misfit grows as that share's square only while the correction is small, so a large one is cut again.
    """
    allowed = MOST_MISFIT**2 - 1
    for _ in range(MOST_CUTS):
        growth = (objective.residual(after) / objective.residual(before)) ** 2 - 1
        too_much = growth > NEAR_ENOUGH * allowed
        if not too_much.any():
            break
        share = torch.where(too_much, allowed / growth, 1).sqrt()[:, None, None]
        after = objective.checked(replace(after, spectrum=before.spectrum + share * (after.spectrum - before.spectrum)))
    return after


def network_input(objective: Objective, synthesis: Estimate) -> NetworkInput:
    """Beside the synthesis, the network sees the bright-field image and the next gradient step."""
    step, squared_error = WirtingerFlow(objective, synthesis).step_from(synthesis.spectrum)
    resampler = Resampler(objective, MARGIN_PX, with_frames=False)
    return resampler.input(replace(synthesis, squared_error=squared_error), step, first_guess(objective).spectrum)

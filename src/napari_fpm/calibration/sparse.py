"""Calibration from frames that hardly overlap. They fit almost any microscope, but only the right one with a simple
sample. So the microscope is fitted together with a sample under total variation, which cDIP's network keeps out of
false minima. They have no pixels to spare for the rule, so what is found within the fit's own scatter is dropped.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from napari_fpm.calibration.exposures import cosines
from napari_fpm.calibration.fit import Trial, as_fitted, objective_of
from napari_fpm.inverse import weighting
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods import cdip, gradient, stages
from napari_fpm.methods.options import LearnedOptions
from napari_fpm.model.geometry import illumination_na
from napari_fpm.networks.weight_files import read_card, weights_path
from napari_fpm.physics.illumination import FALLOFF

ROUNDS = (2, 1e-3, 35), (1, 5e-4, 25)  # the network's passes, then the least total variation and the steps
FEWEST_DETAILED = 10  # frames; fewer cannot place the board
# About twice the scatter on simulated cells and smears: in pupil radii, depths of field, radians, and powers of cos.
LEAST_MOVE, LEAST_DEFOCUS, LEAST_ABERRATION, LEAST_FALLOFF = 0.02, 0.1, 0.25, 1.2
MOST_MOVE = 0.35  # a gradient that goes further has lost its way


@torch.no_grad()
def refined(rough: Trial, with_board: bool) -> Trial:
    free = Unknowns(slow_phase=0, aberrations=8, gains=True, pose=4 if with_board else 0, leds="none")
    patch, guess, before = rough.patch, replace(rough.guess, free=free), rough.guess.setup.microscope
    if patch.detailed.sum() < FEWEST_DETAILED:
        return rough
    frames, steps = np.flatnonzero(guess.gains > 0), list[stages.Stage]()
    for count, least, length in ROUNDS:
        if not read_card(weights_path("cdip", None), "cdip").mismatch(guess.setup):
            steps.append(partial(cdip.correct, LearnedOptions(), count))
        steps.append(
            gradient.Descent(length, free, partial(gradient.sparse_priors, least=least), 0, weighting.by_pixel)
        )
    objective = objective_of(patch, guess, frames)
    estimate = stages.solve([cdip.rough, *steps], objective)
    found = as_fitted(patch, guess, frames, objective.physics, estimate)

    setup, after = found.setup, found.setup.microscope
    move = np.sqrt(((illumination_na(setup) - illumination_na(guess.setup)) ** 2).sum(1).mean()) / before.objective_na
    if move > MOST_MOVE:
        return rough
    if move < LEAST_MOVE:
        setup = setup.replace(illumination=guess.setup.illumination)
    if abs(after.defocus_um - patch.stated.microscope.defocus_um) < LEAST_DEFOCUS * before.depth_of_field_um:
        setup = setup.focused(patch.stated.microscope.defocus_um)
    known = np.pad(before.aberrations_rad, (0, len(after.aberrations_rad) - len(before.aberrations_rad)))
    if np.linalg.norm(after.aberrations_rad - known) < LEAST_ABERRATION:
        setup = setup.with_microscope(aberrations_rad=before.aberrations_rad)
    # Of the dark frames' gains, only their fall with the angle is more than scatter.
    stated, dark, slant = np.array(patch.response.gains), patch.detailed & ~patch.bright, np.log(cosines(patch, setup))
    power = slant[dark] @ np.log(found.gains[dark] / stated[dark]) / (slant[dark] @ slant[dark] + 1e-12)
    gains = np.where(
        patch.bright, guess.gains, stated * np.exp(slant * min(power, FALLOFF + 1) if power > LEAST_FALLOFF else 0)
    )
    return rough._replace(guess=replace(found, setup=setup, gains=gains), frames=frames, estimate=estimate)

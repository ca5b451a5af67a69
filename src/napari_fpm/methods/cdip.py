"""cDIP: a U-Net that is learned on simulations (L), optimised on the user's own frames (O), or both (LO).

    sample = estimate + U-Net_θ(estimate, frames),    O: minimise the frames' misfit over θ

"A Physics-Inspired Deep Learning Framework for an Efficient Fourier Ptychographic Microscopy Reconstruction under Low
Overlap Conditions". The network is in networks/unet.py, and docs/methods.md lists where this departs from the paper.
Its schedules were chosen on eight simulated pairs of photographs, and a bar target.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import nn

from napari_fpm.inverse.estimate import Estimate, Estimates, Wanted
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.weighting import unjudged
from napari_fpm.methods import gradient
from napari_fpm.methods.epie import Sweeps
from napari_fpm.methods.options import CdipOptions, LearnedOptions, Options
from napari_fpm.methods.stages import Stage, run, solve
from napari_fpm.methods.wirtinger import WirtingerFlow, as_absorber
from napari_fpm.networks.imports import safely_imported
from napari_fpm.networks.loading import new_network, trained_network
from napari_fpm.networks.resampling import NetworkInput, Resampler
from napari_fpm.networks.weight_files import Size

MARGIN_PX = 32  # of the network's pixels around the window, as in training
START = Sweeps(2)
FLOW_STEPS = 8  # before each pass of the network
PASSES, DENSE_PASSES = 6, 2  # dense frames know the slow phase better than the network does
ROUGH = (2e-3, 20), (7e-4, 20)  # least total variation, and steps
# The network's passes, then the least total variation and the steps of a gradient stage.
ROUNDS = (4, 2e-3, 40), (2, 8e-4, 40), (2, 3e-4, 50), (2, 1e-4, 60), (2, 4e-5, 60), (1, 1.2e-5, 70)
NOISY = 0.35  # of the noise floor: a round with less total variation than that would only fit the noise
CLEAN_FLOOR, LAST_PASSES = 2e-5, 3  # above it, the network has the last word
WEIGHT_STEPS, WEIGHT_RATE, PUPIL_RATE_RAD = 6, 1e-5, 1e-3
UNTRAINED_SIZE = Size(widths=(24, 48, 64, 96), depths=(1, 1, 1, 2))  # small, to take more steps in the same time
UNTRAINED_STEPS, UNTRAINED_RATE = 200, 1e-3


def learned(options: LearnedOptions, sparse: bool) -> list[Stage]:
    return [rough, partial(correct, options, PASSES), lambda objective, estimate: iter([objective.checked(estimate)])]


def optimized(options: Options, sparse: bool) -> list[Stage]:
    def stage(objective: Objective, estimate: Estimate) -> Estimates:
        network = new_network("cdip", UNTRAINED_SIZE).to(objective.physics.device)
        shown = next(passes(network, objective, estimate, 1, steps=1))
        return _fit_weights(network, objective, shown, options, options.iterations or UNTRAINED_STEPS, UNTRAINED_RATE)

    return [rough, stage]


def learned_and_optimized(options: CdipOptions, sparse: bool) -> list[Stage]:
    if options.polish and sparse:
        # Sparse frames hardly hold slow phase, and a long gradient stage loses it. So the network keeps stepping in.
        return [rough, partial(_take_turns, options)]
    polish = gradient.rounds(options.replace(iterations=None), gradient.QUICK) if options.polish else []
    return [rough, partial(_correct_and_fit, options, PASSES if sparse else DENSE_PASSES), *polish]


def rough(objective: Objective, estimate: Estimate) -> Estimates:
    """The better of two guesses: a smooth sample, and one without phase."""
    swept = solve([START], objective, estimate)
    smoothed = unjudged(objective, solve(gradient.easing(ROUGH, slow_phase=False), objective, swept))
    absorber = as_absorber(objective, swept)
    yield smoothed.where(objective.residual(smoothed) < objective.residual(absorber), absorber)


def passes(
    network: nn.Module, objective: Objective, drawn: Estimate, count: int, steps: int = FLOW_STEPS
) -> Iterator[NetworkInput]:
    """The frames and the network alternate: it lifts the estimate out of false minima, and they keep it honest."""
    resampler, flow = Resampler(objective, MARGIN_PX, with_frames=True), WirtingerFlow(objective, drawn)
    drawn = replace(unjudged(objective, drawn), spectrum=drawn.spectrum * resampler.band)
    for number in range(1, count + 1):
        estimate = flow.run(drawn, steps)
        shown = resampler.input(estimate, flow.step_from(estimate.spectrum)[0], drawn.spectrum)
        yield shown
        if number < count:
            drawn = shown.corrected(network)


def correct(options: LearnedOptions, count: int, objective: Objective, estimate: Estimate) -> Estimates:
    """The result keeps the errors from before the last pass, so total variation follows the noise, not the network."""
    network = trained_network("cdip", options.weights, objective.physics.device)
    for shown in passes(network, objective, estimate, count):
        yield shown.estimate
    yield shown.corrected(network)


def _correct_and_fit(options: LearnedOptions, count: int, objective: Objective, estimate: Estimate) -> Estimates:
    network = trained_network("cdip", options.weights, objective.physics.device)
    for shown in passes(network, objective, estimate, count):
        yield shown.estimate
    own = copy.deepcopy(network).requires_grad_()
    yield from _fit_weights(own, objective, shown, options, options.iterations or WEIGHT_STEPS, WEIGHT_RATE)


def _take_turns(options: CdipOptions, objective: Objective, estimate: Estimate) -> Estimates:
    floor, stages = float(objective.measurements.floor.max()), list[Stage]()
    for count, least, steps in ROUNDS[: max(2, sum(least > NOISY * floor for _, least, _ in ROUNDS))]:
        stages += [partial(correct, options, count), *gradient.easing([(least, steps)])]
    if floor > CLEAN_FLOOR:
        return run([*stages, partial(_correct_and_fit, options, LAST_PASSES)], objective, estimate)
    return run([*stages, partial(_correct_and_fit, options, 1), _finish], objective, estimate)


def _finish(objective: Objective, estimate: Estimate) -> Estimates:
    # These steps have no prior, so the noisier the frames, the sooner they would fit the noise.
    steps = int(np.clip(0.35 / float(objective.measurements.floor.max()) ** (1 / 3), 2, 30))
    yield WirtingerFlow(objective, estimate).run(estimate, steps)


def _fit_weights(
    network: nn.Module, objective: Objective, shown: NetworkInput, options: Options, steps: int, rate: float
) -> Estimates:
    """Adam on the network's weights, the defocus and the astigmatism, against every frame of one tile."""
    physics, pupil = shown.estimate.physics, shown.estimate.physics.pupil
    terms = torch.zeros_like(pupil.aberrations[:, :3], requires_grad=True)  # in depths of field, and radians
    depth_um = physics.grid.index * physics.grid.wavelength_um / pupil.objective_na**2
    units = terms.new_tensor([depth_um * (not pupil.focus_known), 1, 1])
    parameters, rates = [*network.parameters(), terms], (rate, PUPIL_RATE_RAD * options.recover_pupil)
    groups = [{"params": parameters[:-1]}, {"params": [terms]}]
    adam = safely_imported("torch.optim").Adam(groups, betas=(0.9, 0.99), eps=1e-12)
    for step in range(steps):
        with torch.enable_grad():
            change = nn.functional.pad(terms * units, (0, pupil.aberrations.shape[1] - 3))
            moved = physics.with_pupil(aberrations=pupil.aberrations + change)
            estimate = replace(shown.corrected(network), physics=moved)
            found = objective.differentiate(estimate, Wanted(pupil=True))
            for parameter, by_parameter in zip(parameters, found.by(parameters, estimate), strict=True):
                parameter.grad = by_parameter
        yield replace(estimate.detached(), squared_error=found.squared_error)
        for group, highest in zip(adam.param_groups, rates, strict=True):
            group["lr"] = highest * min((step + 1) / min(10, steps / 3), np.cos(np.pi / 2 * step / steps))
        adam.step()

"""cDIP: a U-Net that is learned on simulations (L), optimised on the user's own frames (O), or both (LO).

docs/methods.md names the paper, and lists where this departs from it.
"""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from napari_fpm.learning.adam import Adam
from napari_fpm.learning.canvas import Canvas, frame_amplitudes, frame_angles, frame_slots
from napari_fpm.learning.networks import applied, new_network, trained_network
from napari_fpm.methods import auto, epie, gradient
from napari_fpm.methods.base import Estimate, Estimates, Tiles, finish, measured
from napari_fpm.methods.options import CdipLearnedOptions, CdipOptions, CdipRandomOptions, EpieOptions, Options
from napari_fpm.optics import forward

ROUGH = (2e-3, 20), (7e-4, 20)  # least total variation, and steps
SETTLING_STEPS = 25
PASSES = 4
WEIGHT_STEPS, WEIGHT_RATE = 40, 1e-4
RANDOM_STEPS, RANDOM_RATE = 200, 1e-3
PUPIL_RATE_RAD = 1e-3


def learned(tiles: Tiles, options: CdipLearnedOptions) -> Estimates:
    network = trained_network("cdip", options.weights, tiles.measured.device)
    for estimate in rough_estimate(tiles):
        yield estimate
    yield corrected(network, tiles, estimate)


def optimized(tiles: Tiles, options: CdipRandomOptions) -> Estimates:
    for estimate in rough_estimate(tiles):
        yield estimate
    network = new_network("cdip").to(tiles.measured.device)
    yield from _fit_weights(network, tiles, estimate, options, options.iterations or RANDOM_STEPS, RANDOM_RATE)


def learned_and_optimized(tiles: Tiles, options: CdipOptions) -> Estimates:
    network = trained_network("cdip", options.weights, tiles.measured.device)
    for estimate in rough_estimate(tiles):
        yield estimate
    # The network and the frames take turns: it lifts the estimate out of false minima, and they keep it honest.
    for number in range(1, PASSES):
        for estimate in settled(tiles, corrected(network, tiles, estimate), number):  # noqa: B020
            yield estimate
    own, steps = copy.deepcopy(network).requires_grad_(), options.iterations or WEIGHT_STEPS
    for estimate in _fit_weights(own, tiles, estimate, options, steps, WEIGHT_RATE):  # noqa: B020
        yield estimate
    if options.polish and tiles.sparse:
        yield from gradient.ease_off(tiles, estimate, gradient.FINE)
    elif options.polish:
        yield from gradient.descend(tiles, estimate, options.replace(iterations=None), 1.0, auto.ROUNDS, auto.TOLERANCE)


def rough_estimate(tiles: Tiles) -> Estimates:
    """What the network corrects. Starting from the physics is what lets one network serve any layout and defocus."""
    estimate = finish(epie.solve(tiles, EpieOptions(iterations=2, recover_pupil=False)))
    return gradient.ease_off(tiles, estimate, ROUGH, slow_phase=False)


def settled(tiles: Tiles, estimate: Estimate, number: int, slow_phase: bool = True) -> Estimates:
    """After the network's pass of this number, from 1, bring the estimate back into agreement with the frames."""
    return gradient.ease_off(tiles, estimate, [(max(6e-4 / number**1.5, 1e-4), SETTLING_STEPS)], slow_phase=slow_phase)


def network_inputs(tiles: Tiles, canvas: Canvas) -> tuple[Tensor, Tensor]:
    frames = canvas.frames(frame_amplitudes(tiles))
    slots = [frame_slots(*tile) for tile in zip(frames, frame_angles(tiles), strict=True)]
    return canvas.view.features(), torch.stack(slots)


def corrected(network: nn.Module, tiles: Tiles, estimate: Estimate) -> Estimate:
    canvas = Canvas(estimate)
    spectrum = canvas.spectrum(applied(network, *network_inputs(tiles, canvas)))
    return measured(tiles, replace(estimate, spectrum=spectrum, stage="network"))


def _fit_weights(
    network: nn.Module, tiles: Tiles, start: Estimate, options: Options, steps: int, rate: float
) -> Estimates:
    """Adam on the network's weights, the defocus and the astigmatism, against every frame of one tile."""
    canvas, optics, slopes = Canvas(start), start.optics, start.optics.slopes()
    inputs, weights = network_inputs(tiles, canvas), Adam(list(network.parameters()))
    terms = torch.zeros_like(optics.aberrations[:, :3], requires_grad=True)  # in radians, or depths of field
    units, pupil_terms = terms.new_tensor([optics.grid.wavelength_um / optics.objective_na**2, 1, 1]), Adam([terms])
    for step in range(steps):
        with torch.enable_grad():
            change = torch.nn.functional.pad(terms * units, (0, optics.aberrations.shape[1] - 3))
            pupil = start.pupil * forward.phasor(torch.tensordot(change, optics.basis, 1))
            spectrum = canvas.spectrum(applied(network, *inputs))
        found = tiles.kernel.differentiate(optics, start.levels, spectrum.detach(), pupil.detach(), slopes)
        moved = replace(optics, aberrations=optics.aberrations + change.detach())
        yield Estimate(moved, start.levels, spectrum.detach(), pupil.detach(), found.squared_error, "network")
        *by_weights, by_terms = torch.autograd.grad(
            [spectrum, pupil], [*weights.parameters, terms], [found.spectrum, found.pupil]
        )
        pace = min((step + 1) / 10, np.cos(np.pi / 2 * step / steps))
        weights.step(by_weights, rate * pace)
        pupil_terms.step([by_terms], PUPIL_RATE_RAD * pace * options.recover_pupil)

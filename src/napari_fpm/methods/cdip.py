"""cDIP: a U-Net that is learned on simulations (L), optimised on the user's own frames (O), or both (LO)."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from napari_fpm.learning.canvas import Canvas, frame_amplitudes, frame_angles, frame_slots
from napari_fpm.learning.networks import applied
from napari_fpm.methods import epie, gradient
from napari_fpm.methods.base import Estimate, Estimates, Tiles, finish, measured
from napari_fpm.methods.options import EpieOptions

ROUGH = (2e-3, 7e-4), (20, 20)  # least total variation, and steps
SETTLING_STEPS = 25


def rough_estimate(tiles: Tiles) -> Estimates:
    """What the network corrects. Starting from the physics is what lets one network serve any layout and defocus."""
    estimate = finish(epie.solve(tiles, EpieOptions(iterations=2, recover_pupil=False)))
    return gradient.ease_off(tiles, estimate, *ROUGH)


def settled(tiles: Tiles, estimate: Estimate, number: int, slow_phase: bool = True) -> Estimates:
    """After the network's pass of this number, from 1, bring the estimate back into agreement with the frames."""
    return gradient.ease_off(tiles, estimate, [max(6e-4 / number**1.5, 1e-4)], [SETTLING_STEPS], slow_phase=slow_phase)


def network_inputs(tiles: Tiles, canvas: Canvas) -> tuple[Tensor, Tensor]:
    frames = canvas.frames(frame_amplitudes(tiles))
    slots = [frame_slots(*tile) for tile in zip(frames, frame_angles(tiles), strict=True)]
    return canvas.view.features(), torch.stack(slots)


def corrected(network: nn.Module, tiles: Tiles, estimate: Estimate) -> Estimate:
    canvas = Canvas(estimate)
    spectrum = canvas.spectrum(applied(network, *network_inputs(tiles, canvas)))
    return measured(tiles, replace(estimate, spectrum=spectrum, stage="network"))

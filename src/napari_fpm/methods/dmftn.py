"""DMFTN: a few sweeps synthesise the frames into a complex image, and one pass of a network cleans it.

    sample = synthesis + network(synthesis)

"Deep Multi-Feature Transfer Network for Fourier Ptychographic Microscopy Imaging Reconstruction". The network is in
networks/dmftn.py, and docs/methods.md lists where this departs from the paper.
"""

from dataclasses import replace

from napari_fpm.inverse.estimate import Estimate, Estimates
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.weighting import by_frame
from napari_fpm.methods import gradient
from napari_fpm.methods.epie import Sweeps
from napari_fpm.methods.options import DmftnOptions
from napari_fpm.methods.stages import Inner, Stage, first_guess
from napari_fpm.methods.wirtinger import WirtingerFlow
from napari_fpm.networks.loading import trained_network
from napari_fpm.networks.resampling import NetworkInput, Resampler

MARGIN_PX = 8  # of the network's pixels around the window, as in training
SLOW_PHASE, SWEEPS = ((3, 12), 0.0), 2


def stages(options: DmftnOptions, sparse: bool) -> list[Stage]:
    def clean(objective: Objective, estimate: Estimate) -> Estimates:
        network = trained_network("dmftn", options.weights, objective.physics.device)
        yield objective.checked(network_input(objective, estimate).corrected(network))

    return [*synthesis(options), clean]


def synthesis(options: DmftnOptions) -> list[Stage]:
    """A network sees too little of the field to restore slow phase, so a few steps on the inner frames bring that."""
    slow_phase = gradient.rounds(options.replace(iterations=None), SLOW_PHASE)
    return [Inner([*gradient.WARM_UP, *slow_phase]), Sweeps(options.iterations or SWEEPS, by_frame)]


def network_input(objective: Objective, synthesis: Estimate) -> NetworkInput:
    """Beside the synthesis, the network sees the bright-field image and the next gradient step."""
    step, squared_error = WirtingerFlow(objective, synthesis).step_from(synthesis.spectrum)
    resampler = Resampler(objective, MARGIN_PX, with_frames=False)
    return resampler.input(replace(synthesis, squared_error=squared_error), step, first_guess(objective).spectrum)

"""A simulated stack's layers: its frames over its hidden truth."""

from typing import Any

import numpy as np

from napari_fpm.exporting.eyepiece import GAMMA
from napari_fpm.io.stacks import require_setup
from napari_fpm.simulation.experiment import Simulated
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.pictures import contrast
from napari_fpm.widgets.layers.placement import LayerData, Placement
from napari_fpm.widgets.layers.results import PHASE_COLORMAP
from napari_fpm.widgets.layers.roles import Kind, Role
from napari_fpm.widgets.layers.stacks import stack_layers


def simulated_layers(simulated: Simulated) -> list[LayerData]:
    stack, truth = simulated.stack, simulated.truth
    acquisition = Acquisition(stack.name, (stack,), synthetic=True)
    placement = Placement.of_pixel(require_setup(stack).microscope.pixel_um)
    shared = placement.keywords(upsampling=truth.shape[-1] // stack.frames.shape[-1]) | {"visible": False}
    looks: list[tuple[Kind, np.ndarray, dict[str, Any]]] = [
        ("true phase", truth[1], {"colormap": PHASE_COLORMAP}),
        ("true intensity", truth[0], {"gamma": GAMMA}),
    ]
    layers: list[LayerData] = []
    for kind, picture, look in looks:
        look |= {"name": f"{stack.name} {kind}", "contrast_limits": contrast(picture)}
        layers.append((picture, shared | look | Role(kind, acquisition).keywords(), "image"))
    return layers + stack_layers(acquisition)

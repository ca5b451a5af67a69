"""A simulated stack's layers: its frames over its hidden truth."""

from napari_fpm.exporting.eyepiece import GAMMA
from napari_fpm.io.stacks import require_setup
from napari_fpm.simulation.experiment import Simulated
from napari_fpm.widgets.layers.acquisition import ACQUISITION, KIND, Acquisition
from napari_fpm.widgets.layers.pictures import contrast
from napari_fpm.widgets.layers.placement import LayerData, Placement
from napari_fpm.widgets.layers.results import PHASE_COLORMAP
from napari_fpm.widgets.layers.stacks import stack_layers


def simulated_layers(simulated: Simulated) -> list[LayerData]:
    stack, truth = simulated.stack, simulated.truth
    acquisition = Acquisition(stack.name, (stack,), synthetic=True)
    placement = Placement.of_pixel(require_setup(stack).microscope.pixel_um)
    shared = placement.keywords(upsampling=truth.shape[-1] // stack.frames.shape[-1]) | {"visible": False}
    layers: list[LayerData] = []
    for picture, kind, colormap in (truth[1], "phase", PHASE_COLORMAP), (truth[0], "intensity", "gray"):
        look = {"name": f"{stack.name} true {kind}", "colormap": colormap, "contrast_limits": contrast(picture)}
        shared["gamma"] = GAMMA if kind == "intensity" else 1
        layers.append((picture, shared | look | {"metadata": {ACQUISITION: acquisition, KIND: "truth"}}, "image"))
    return layers + stack_layers(acquisition)

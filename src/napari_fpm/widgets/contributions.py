"""What napari.yaml offers besides the widgets: samples, a reader and a writer."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari import current_viewer
from napari.layers import Layer

from napari_fpm.core.errors import FpmError
from napari_fpm.io.results import is_result, save_result
from napari_fpm.io.stacks import FrameAxisUnknown, looks_like_fpm
from napari_fpm.samples import SHIPPED, load_sample
from napari_fpm.widgets.layers.files import layers_from
from napari_fpm.widgets.layers.placement import LayerData, created
from napari_fpm.widgets.layers.roles import role_of_data
from napari_fpm.widgets.layers.truth import simulated_layers
from napari_fpm.widgets.wording import for_the_window


def sample_layers(name: str) -> list[LayerData]:
    if name in SHIPPED or current_viewer() is None:
        return simulated_layers(load_sample(name))
    from napari_fpm.widgets.views.dialogs import wait_for  # a viewer without a window may have no Qt

    return simulated_layers(wait_for(f"Simulating the {name} sample…", partial(load_sample, name)))


tissue, cells, bars, sparse, noisy, thick, wide = (
    partial(sample_layers, name) for name in ("tissue", "cells", "bars", "sparse", "noisy", "thick", "wide")
)


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData | Layer]] | None:
    """None for whatever is not evidently ours, which napari then leaves to other readers."""
    return _read if all(is_result(one) or looks_like_fpm(one) for one in _listed(path)) else None


def _listed(path: str | list[str]) -> list[str]:
    return path if isinstance(path, list) else [path]


def _read(path: str | list[str]) -> list[LayerData | Layer]:
    try:
        layers = [layer for one in _listed(path) for layer in layers_from(one)]
    except FrameAxisUnknown as error:
        raise FpmError("Which axis holds the frames is unclear. Use Open in the Reconstruct widget.") from error
    return [created(*layer) if "contour" in layer[1] else layer for layer in layers]


def write_result(path: str, layers: list[LayerData]) -> list[str]:
    """Any layer of a result stands for the whole of it."""
    results = {opened for data, keywords, _ in layers if (opened := role_of_data(data, keywords).opened)}
    if not results:
        raise FpmError(
            "These layers hold no FPM result. Select a result's intensity or phase, or choose another format."
        )
    if len(results) > 1:
        raise FpmError(f"The layers hold {len(results)} FPM results. Select the intensity or phase of just one.")
    try:
        save_result(results.pop().to_save(), path)
    except FpmError as error:
        raise FpmError(for_the_window(error.message)) from None
    return [path]

"""Putting a changed result in the place of the one that it came from."""

import numpy as np

from napari_fpm.model.result import Result
from napari_fpm.widgets.layers.acquisition import COLOUR, KIND, RESULT, REVISED
from napari_fpm.widgets.layers.labels import DRAWN_GLASS, could_be_cells
from napari_fpm.widgets.layers.overlays import GLASS
from napari_fpm.widgets.layers.placement import rescale
from napari_fpm.widgets.layers.results import result_layers
from napari_fpm.widgets.state.session import Session


def replace_result(session: Session, old: Result, new: Result, saved: bool = False) -> None:
    """The layers stay, with their order and contrast. Labels on the result's pixels follow a change of scale."""
    layers = session.viewer.layers
    own = [layer for layer in layers if layer.metadata.get(RESULT) is old]
    if own and new.pixel_um != old.pixel_um:
        scale = own[0].scale[-1]
        along = [layer for layer in layers if could_be_cells(layer) and np.isclose(layer.scale[-1], scale)]
        for layer in *own, *along, *(layer for layer in layers if layer.metadata.get(KIND) == DRAWN_GLASS):
            rescale(layer, new.pixel_um / scale)
    pictures = {(keys["metadata"][KIND], keys["metadata"][COLOUR]): data for data, keys, _ in result_layers(new)}
    for layer in own:
        layer.metadata.update({RESULT: new, REVISED: not saved})
    session.result_replaced.emit(old, new)
    for layer in own if new.levels is not old.levels else ():
        if (key := (layer.metadata[KIND], layer.metadata.get(COLOUR))) in pictures:
            layer.data = pictures[key]
        elif key[0] == GLASS and not saved:  # drawn again from the new record when it is wanted
            layers.remove(layer)

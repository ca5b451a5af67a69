"""Putting a changed result in the place of the one that it came from."""

from dataclasses import replace

import numpy as np

from napari_fpm.model.result import Result
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.outlines import could_be_cells, label_levels
from napari_fpm.widgets.layers.placement import rescale
from napari_fpm.widgets.layers.results import picture_data
from napari_fpm.widgets.layers.roles import role_of
from napari_fpm.widgets.state.session import Session


def replace_result(session: Session, opened: OpenResult, new: Result, saved: bool = False) -> None:
    """The layers stay, with their order and contrast. Labels on the result's pixels follow a change of scale."""
    layers, own, old = session.viewer.layers, session.layers_of(opened), opened.result
    if (pictures := session.pictures_of(opened)) and new.pixel_um != old.pixel_um:
        scale = pictures[0].scale[-1]
        foreign = [layer for layer in layers if could_be_cells(layer) and role_of(layer).owner is None]
        for layer in *own, *(layer for layer in foreign if np.isclose(layer.scale[-1], scale)):
            rescale(layer, new.pixel_um / scale)
    outlines = session.outlines_of(opened)
    if saved and new.analysis and outlines is not None and outlines in own and outlines.multiscale:
        outlines.data = label_levels(new)  # their file may just have been replaced
        new = replace(new, analysis=old.analysis and replace(old.analysis, labels=new.analysis.labels))
    elif saved:  # the layer goes on sharing its labels
        new = replace(new, analysis=old.analysis)
    opened.result, opened.is_revised = new, not saved
    if new.levels is not old.levels:
        for layer in pictures:
            layer.data = picture_data(new, role_of(layer))
        if not saved:
            for layer in session.layers_of(opened, "glass"):  # drawn again from the new record when it is wanted
                layers.remove(layer)
    session.result_changed.emit(opened)

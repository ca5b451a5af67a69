"""A stack's or a saved result's file as layers."""

from dataclasses import replace
from typing import Any

from napari_fpm.io.channels import without_colour
from napari_fpm.io.results import is_result, open_result
from napari_fpm.io.stacks import RawFormat, open_stacks
from napari_fpm.model.result import Result
from napari_fpm.model.stack import COLOURS
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.outlines import outline_layer, paintable
from napari_fpm.widgets.layers.overlays import VERDICT, is_doubted, overlay_layers
from napari_fpm.widgets.layers.placement import LayerData
from napari_fpm.widgets.layers.results import result_layers
from napari_fpm.widgets.layers.stacks import acquisition_of, stack_layers


def layers_from(path: Any, frame_axis: int | None = None, raw_format: RawFormat | None = None) -> list[LayerData]:
    if not is_result(path):
        return stack_layers(acquisition_of(open_stacks(path, frame_axis=frame_axis, raw_format=raw_format)))
    result = open_result(path)
    opened = OpenResult(replace(result, analysis=result.analysis and paintable(result.analysis, result)))
    layers = result_layers(opened)
    _, picture, _ = layers[-1]
    if is_doubted(opened.result.record):
        layers += overlay_layers(VERDICT, opened, picture)
    if result.analysis:
        layers.append(outline_layer(opened, picture))
    return layers


def colour_layers(result: Result) -> list[LayerData]:
    """The frames of a result that was made from a file for each colour."""
    colours = (colour for colour in COLOURS if colour in result.layout.colours)
    stacks = tuple(
        replace(stack, colour=colour)
        for path, colour in zip(result.raw_files, colours, strict=False)
        for stack in open_stacks(path)
    )
    return stack_layers(Acquisition(without_colour(stacks[0].name, "red"), stacks))

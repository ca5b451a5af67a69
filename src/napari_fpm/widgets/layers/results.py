"""A result as layers: its phase, one for each colour, under its intensity."""

from typing import Any

from napari_fpm.exporting.eyepiece import GAMMA, WHITE
from napari_fpm.io.channels import name_of
from napari_fpm.model.result import Layout, Result
from napari_fpm.widgets.layers.acquisition import ACQUISITION, COLOUR, KIND, RESULT, Acquisition
from napari_fpm.widgets.layers.pictures import as_rgb, contrast
from napari_fpm.widgets.layers.placement import DEPTH, TIME, LayerData, Placement, Sliders, padded

PHASE_COLORMAP = "viridis"


def result_layers(
    result: Result, placement: Placement | None = None, acquisition: Acquisition | None = None
) -> list[LayerData]:
    layout, record = result.layout, result.record
    placement = placement or Placement.of_pixel(layout.pixel_um * layout.upsampling)
    sliders, colours = sliders_of(layout), range(len(layout.colours) or 1)
    name = acquisition.name if acquisition else name_of(record)
    middle = record.planes[0].plane._replace(depth=len(layout.defocus_um) // 2)

    def pyramid(channel: int, colour: int) -> list[Any]:
        place = (slice(None),) * (layout.times > 1) + (channel * len(colours) + colour,)
        return [padded(level[place], sliders) for level in result.levels]

    def limits(channel: int, colour: int) -> tuple[float, float]:
        return contrast(result.levels[-1][layout.index(middle._replace(colour=colour), channel)])

    def layer(kind: str, label: str, levels: list[Any], colour: int = 0, **look: Any) -> LayerData:
        keywords = {
            "name": f"{name} {label}{' slices' * record.holds_slices} ({record.method})",
            "multiscale": len(levels) > 1,
            "rgb": False,
            "metadata": {ACQUISITION: acquisition, RESULT: result, KIND: kind, COLOUR: colour},
        }
        keywords |= placement.keywords(layout.region, layout.upsampling, sliders) | look
        return levels if len(levels) > 1 else levels[0], keywords, "image"

    # A mosaic's phase would be read at every pan, though its intensity covers it.
    look = {"colormap": PHASE_COLORMAP, "visible": len(result.levels) == 1}
    layers = [
        layer("phase", label, pyramid(1, n), n, contrast_limits=limits(1, n), **look)
        for n, label in enumerate(layout.channels[len(colours) :])
    ]
    if not layout.colours:
        return [*layers, layer("intensity", "intensity", pyramid(0, 0), contrast_limits=limits(0, 0), gamma=GAMMA)]
    by_level = zip(*(pyramid(0, n) for n in colours), strict=True)
    levels = [as_rgb(dict(zip(layout.colours, level, strict=True))) for level in by_level]
    return [*layers, layer("intensity", "intensity", levels, contrast_limits=(0.0, WHITE), gamma=GAMMA, rgb=True)]


def sliders_of(layout: Layout) -> Sliders:
    sliders = {TIME: (0.0, 1.0)} if layout.times > 1 else {}
    if len(layout.defocus_um) > 1:
        sliders[DEPTH] = layout.defocus_um[0], layout.depth_step_um
    return sliders

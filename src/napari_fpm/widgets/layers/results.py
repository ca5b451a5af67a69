"""A result as layers: its phase, one for each colour, under its intensity."""

from typing import Any

from napari_fpm.exporting.eyepiece import GAMMA, WHITE
from napari_fpm.model.result import Layout, Result
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.pictures import as_rgb, contrast
from napari_fpm.widgets.layers.placement import DEPTH, TIME, LayerData, Placement, Sliders, padded
from napari_fpm.widgets.layers.roles import Role

PHASE_COLORMAP = "viridis"


def result_layers(opened: OpenResult, placement: Placement | None = None) -> list[LayerData]:
    result, layout, record = opened.result, opened.result.layout, opened.result.record
    placement = placement or Placement.of_pixel(layout.pixel_um * layout.upsampling)
    place = placement.keywords(layout.region, layout.upsampling, sliders_of(layout))
    middle = record.planes[0].plane._replace(depth=len(layout.defocus_um) // 2)
    ending = f" slices ({record.method})" if record.holds_slices else f" ({record.method})"

    def limits(channel: int, colour: int) -> tuple[float, float]:
        return contrast(result.levels[-1][layout.index(middle._replace(colour=colour), channel)])

    def layer(role: Role, label: str, **look: Any) -> LayerData:
        keywords = {"name": f"{opened.name} {label}{ending}", "multiscale": len(result.levels) > 1, "rgb": False}
        return picture_data(result, role), keywords | role.keywords() | place | look, "image"

    # A mosaic's phase would be read at every pan, though its intensity covers it.
    look = {"colormap": PHASE_COLORMAP, "visible": len(result.levels) == 1}
    phases = [
        layer(Role("phase", opened, colour), label, contrast_limits=limits(1, colour), **look)
        for colour, label in enumerate(layout.channels[len(layout.channels) // 2 :])
    ]
    look = {"contrast_limits": (0.0, WHITE), "rgb": True} if layout.colours else {"contrast_limits": limits(0, 0)}
    return [*phases, layer(Role("intensity", opened), "intensity", gamma=GAMMA, **look)]


def picture_data(result: Result, role: Role) -> Any:
    """Of its intensity or of one colour's phase: an array, or a mosaic's pyramid."""
    layout, colours = result.layout, range(len(result.layout.colours) or 1)

    def pyramid(channel: int) -> list[Any]:
        place = (slice(None), channel) if layout.times > 1 else (channel,)
        return [padded(level[place], sliders_of(layout)) for level in result.levels]

    if role.kind == "phase":
        levels = pyramid(len(colours) + role.colour)
    elif layout.colours:
        by_level = zip(*map(pyramid, colours), strict=True)
        levels = [as_rgb(dict(zip(layout.colours, level, strict=True))) for level in by_level]
    else:
        levels = pyramid(0)
    return levels if len(levels) > 1 else levels[0]


def sliders_of(layout: Layout) -> Sliders:
    sliders = {TIME: (0.0, 1.0)} if layout.times > 1 else {}
    if len(layout.defocus_um) > 1:
        sliders[DEPTH] = layout.defocus_um[0], layout.depth_step_um
    return sliders

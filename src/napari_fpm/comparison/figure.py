"""A comparison as a figure: a column for each entry, intensity over phase, with scale bars and colour bars."""

import io
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from napari_fpm.comparison.entries import Entry
from napari_fpm.comparison.look import Line, Look, Quantity
from napari_fpm.comparison.pictures import Patch
from napari_fpm.comparison.table import Row, Table, cell
from napari_fpm.quality.frc import THRESHOLD

PANEL_IN, PANEL_PX, DPI, FONT_PT = 2.4, 1024, 250, 8
PLOT_IN, KEY_IN, CHARACTERS_PER_IN = (2.6, 1.8), 0.05, 11
COLORMAPS: dict[Quantity, str] = {"intensity": "gray", "phase": "viridis"}
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": FONT_PT}  # a name may hold $ signs


def draw(
    look: Look, table: Table, line: Line | None = None, limits: Mapping[str, tuple[float, float]] | None = None
) -> Figure:
    """`limits` holds any contrast that was set by hand, under its look's label."""
    lineup, region = look.lineup, look.lineup.region
    rows, count = {row["name"]: row for row in table.rows}, len(lineup.entries)
    looks = [replace(look, quantity=quantity) for quantity in COLORMAPS]
    plots: list[Callable[[Any], None]] = [partial(_plot_profiles, shown, line) for shown in looks if line]
    plots += [partial(_plot_correlations, look, table)] * bool(table.curves)
    width = max(PANEL_IN * count, PLOT_IN[0] * len(plots)) + 0.9
    side = (width - 0.9) / count
    heights = [side * float(np.clip(region.height / region.width, 0.4, 2))] * 2
    figure = Figure((width, sum(heights) + 0.9 + (PLOT_IN[1] + 0.8) * bool(plots)), DPI, layout="constrained")
    heights += [PLOT_IN[1], KEY_IN] * bool(plots)
    grid = figure.add_gridspec(len(heights), count, height_ratios=heights)
    for place, shown in enumerate(looks):
        panels = [figure.add_subplot(grid[place, lineup.entries.index(entry)]) for entry in shown.entries]
        _draw_row(panels, shown, (limits or {}).get(shown.label) or shown.limits(), line)
        for axes, entry in zip(panels, shown.entries, strict=True):
            axes.set_title("" if place else _wrapped(entry.name, side), fontweight="bold", **PLAIN)
            axes.set_xlabel(_caption(rows.get(entry.name, {}), shown.quantity), **PLAIN)
    if plots:
        places, key = grid[2, :].subgridspec(1, len(plots)), figure.add_subplot(grid[3, :])
        for place, plot in enumerate(plots):
            axes = figure.add_subplot(places[place])
            axes.tick_params(labelsize=FONT_PT)
            plot(axes)
        _draw_key(key, look, list(lineup.entries if line else table.curves), width)
    figure.supxlabel(_wrapped(table.basis, width), color="0.35", **PLAIN)
    return figure


def _draw_row(panels: list[Any], look: Look, limits: tuple[float, float], line: Line | None) -> None:
    lineup, scaled = look.lineup, None
    patch = Patch.over(lineup.region, lineup.upsampling, PANEL_PX)
    left, top = patch.left - patch.step / 2, patch.top - patch.step / 2
    extent = left, left + patch.shape[1] * patch.step, top + patch.shape[0] * patch.step, top
    for axes, entry in zip(panels, look.entries, strict=True):
        if entry.colours and look.quantity == "intensity":
            axes.imshow(entry.rgb(patch), extent=extent)
        else:
            scaled = axes.imshow(look.painter(entry)(patch), COLORMAPS[look.quantity], clim=limits, extent=extent)
        axes.set(xticks=[], yticks=[])
        axes.add_artist(_scale_bar(axes, lineup.region.width, lineup.camera_pixel_um))
        if line:
            axes.plot(*np.transpose(line)[::-1], color="red", linewidth=0.8, scalex=False, scaley=False)
    if scaled:
        bar = panels[-1].figure.colorbar(scaled, cax=panels[-1].inset_axes((1.04, 0, 0.05, 1)))
        bar.set_label(_label(look), **PLAIN)
        bar.ax.tick_params(labelsize=FONT_PT)


def _label(look: Look) -> str:
    """Of a colour result, all but the intensity's picture is of its first colour."""
    colours = {next(iter(entry.colours), "") for entry, _ in look.lineup.results}
    return f"{look.label}, {colours.pop()}" if len(colours) == 1 and "" not in colours else look.label


def _wrapped(text: str, inches: float) -> str:
    return textwrap.fill(text, int(inches * CHARACTERS_PER_IN))


def encoded(figure: Figure, ending: str) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format=ending.removeprefix(".").lower(), bbox_inches="tight")
    return buffer.getvalue()


def _caption(row: Row, quantity: Quantity) -> str:
    if psnr := cell(row, f"{quantity}_psnr"):
        return f"PSNR {psnr} dB, SSIM {cell(row, f'{quantity}_ssim')}"
    period = cell(row, "resolution_um")
    return f"FRC resolution {period} µm" if period and quantity == "intensity" else ""


def _scale_bar(axes: Any, width_px: int, pixel_um: float) -> AnchoredSizeBar:
    most = width_px * pixel_um / 3
    decade = 10 ** np.floor(np.log10(most))
    length = max(factor * decade for factor in (1, 2, 5) if factor * decade <= most)
    font = FontProperties(size=FONT_PT - 1)
    bar = AnchoredSizeBar(
        axes.transData, length / pixel_um, f"{length:g} µm", "lower right", 0.3, 0.4, fontproperties=font, sep=2
    )
    bar.size_bar.get_children()[0].set_linewidth(2)
    bar.patch.set(alpha=0.8, linewidth=0)
    return bar


def _plot_profiles(look: Look, line: Line, axes: Any) -> None:
    distances, values = look.profiles(line)
    for entry, along in values.items():
        axes.plot(distances, along, color=look.colour(entry), linewidth=1)
    axes.set_xlabel("Distance (µm)", **PLAIN)
    axes.set_ylabel(_label(look), **PLAIN)


def _plot_correlations(look: Look, table: Table, axes: Any) -> None:
    for entry, curve in table.curves.items():
        axes.plot(*curve, color=look.colour(entry), linewidth=1)
    axes.axhline(THRESHOLD, color="0.5", linewidth=0.8, linestyle="--")
    axes.set_xlabel("Frequency (cycles/µm)", **PLAIN)
    axes.set_ylabel("FRC (dashed: 1/7)", **PLAIN)


def _draw_key(axes: Any, look: Look, entries: list[Entry], width_in: float) -> None:
    """In a row of its own, where it covers no curve."""
    axes.set_axis_off()
    handles = [Line2D([], [], color=look.colour(entry)) for entry in entries]
    names = [_wrapped(entry.name, PANEL_IN) for entry in entries]
    columns = max(1, int(width_in / (0.6 + min(max(map(len, names)) / CHARACTERS_PER_IN, PANEL_IN))))
    legend = axes.legend(handles, ["name"] * len(names), ncols=columns, loc="upper center", frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)  # only now, since matplotlib leaves out a name that starts with _

"""A comparison as a figure: a column for each entry, intensity over phase, with scale bars and colour bars."""

import io
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from napari_fpm.comparison.look import Line, Look, Quantity
from napari_fpm.comparison.pictures import Patch
from napari_fpm.comparison.table import Row, Table, cell

PANEL_IN, PANEL_PX, DPI, FONT_PT = 2.4, 1024, 250, 8
PROFILE_IN = 1.8
COLORMAPS: dict[Quantity, str] = {"intensity": "gray", "phase": "viridis"}
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False, "fontsize": FONT_PT}  # a name may hold $ signs


def draw(
    look: Look, table: Table, line: Line | None = None, limits: Mapping[str, tuple[float, float]] | None = None
) -> Figure:
    """`limits` holds any contrast that was set by hand, under its look's label."""
    lineup, region = look.lineup, look.lineup.region
    rows, count = {row["name"]: row for row in table.rows}, len(lineup.entries)
    heights = [PANEL_IN * float(np.clip(region.height / region.width, 0.4, 2))] * 2 + [PROFILE_IN] * bool(line)
    figure = Figure((PANEL_IN * count + 0.9, sum(heights) + 0.9 + 0.4 * bool(line)), DPI, layout="constrained")
    grid = figure.add_gridspec(len(heights), count, height_ratios=heights)
    halves = grid[2, :].subgridspec(1, 2) if line else None
    patch = Patch.over(region, lineup.upsampling, PANEL_PX)
    left, top = patch.left - patch.step / 2, patch.top - patch.step / 2
    extent = left, left + patch.shape[1] * patch.step, top + patch.shape[0] * patch.step, top
    for place, (quantity, colormap) in enumerate(COLORMAPS.items()):
        shown, panels = replace(look, quantity=quantity), []
        low, high = (limits or {}).get(shown.label) or shown.limits()
        for entry in shown.entries:
            panels.append(axes := figure.add_subplot(grid[place, lineup.entries.index(entry)], xticks=[], yticks=[]))
            image = axes.imshow(shown.painter(entry)(patch), colormap, vmin=low, vmax=high, extent=extent)
            axes.set_title("" if place else textwrap.fill(entry.name, 30), fontweight="bold", **PLAIN)
            axes.set_xlabel(_caption(rows.get(entry.name, {}), quantity), **PLAIN)
            axes.add_artist(_scale_bar(axes, region.width, lineup.camera_pixel_um))
            if line:
                axes.plot(*np.transpose(line)[::-1], color="red", linewidth=0.8, scalex=False, scaley=False)
        bar = figure.colorbar(image, cax=panels[-1].inset_axes((1.04, 0, 0.05, 1)))
        bar.set_label(shown.label, **PLAIN)
        bar.ax.tick_params(labelsize=FONT_PT)
        if line and halves:
            _plot_profiles(figure.add_subplot(halves[place]), shown, line)
    figure.supxlabel(table.basis, color="0.35", **PLAIN)
    return figure


def encoded(figure: Figure, ending: str) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format=ending.removeprefix(".").lower())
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


def _plot_profiles(axes: Any, look: Look, line: Line) -> None:
    distances, values = look.profiles(line)
    curves = [axes.plot(distances, along, color=look.colour(entry), linewidth=1)[0] for entry, along in values.items()]
    axes.set_xlabel("Distance (µm)", **PLAIN)
    axes.set_ylabel(look.label, **PLAIN)
    axes.tick_params(labelsize=FONT_PT)
    if look.quantity == "intensity":
        legend = axes.legend(curves, ["name"] * len(curves), ncols=2)
        for text, entry in zip(legend.get_texts(), values, strict=True):
            text.set(text=entry.name, **PLAIN)

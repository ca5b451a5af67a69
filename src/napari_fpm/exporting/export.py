"""A result as a PNG, a TIFF for ImageJ, or a pyramidal OME-TIFF for QuPath."""

from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.exporting import imagej, png
from napari_fpm.exporting.eyepiece import GAMMA, WHITE, as_seen, stretched
from napari_fpm.exporting.geojson import OUTLINES, export_outlines
from napari_fpm.exporting.rendering import Rendering, Tone
from napari_fpm.io import ome_tiff
from napari_fpm.io.channels import GRAY, Channel, channels_of, colour_number, name_of, nm_per_rad
from napari_fpm.io.inputs import EXPORTER
from napari_fpm.io.outputs import check_target, writing
from napari_fpm.io.pyramids import CHUNK, chunks_of
from napari_fpm.io.results import is_result
from napari_fpm.model.result import Plane, Result
from napari_fpm.progress import Progress, report

PICTURES = ".png", ".ome.tif", ".ome.tiff", ".tif", ".tiff"
Quantity = Literal["intensity", "phase", "opd"]
UNITS = {"intensity": "intensity (clear = 1)", "phase": "phase (rad)", "opd": "optical path (nm)"}
OUTLIERS = 0.001  # of the phase's pixels at either end, that a PNG's own limits leave out


def export(
    result: Result,
    path: str | Path,
    quantity: Quantity = "intensity",
    *,
    colour: str | None = None,
    time: int | None = None,
    depth: int | None = None,
    limits: tuple[float, float] | None = None,
    overwrite: bool = False,
) -> str:
    """Write a result as a picture, without loading it whole.

    Parameters
    ----------
    path, overwrite
        A .png, a .tif for ImageJ or an .ome.tif for QuPath, and whether it may replace an earlier export. A .geojson
        takes the outlines of `result.analysis`, and none of the options below.
    quantity
        "intensity" is 8-bit RGB or gray, as through an eyepiece. "phase" is in radians and "opd" in nm: float32 in a
        TIFF, and 8-bit gray between `limits` in a PNG.
    colour, time, depth
        One colour by its name; one time or depth, counted from 0. Left out, a TIFF holds them all. A PNG holds the
        first time at the middle depth, and of the phase the middle colour.
    limits
        The values of black and of white. With them, a TIFF of the phase is 8-bit too.

    Returns
    -------
    str
        What the picture's values mean, which the file holds as its description.
    """
    path, layout = Path(path), result.layout
    if path.suffix.lower() == OUTLINES:
        if quantity != "intensity" or (colour, time, depth, limits) != (None,) * 4:
            raise FpmError("Outlines are exported for every plane, and take no option of a picture. Leave those out.")
        return export_outlines(result, path, overwrite)
    _check(path, quantity, limits, overwrite)
    is_png, is_phase = path.suffix.lower() == ".png", quantity != "intensity"
    times = _chosen("time", time, layout.times, 0 if is_png else None)
    depths = _chosen("depth", depth, len(layout.defocus_um) or 1, len(layout.defocus_um) // 2 if is_png else None)
    only_one = colour is not None or (is_png and is_phase)
    colours = [colour_number(layout, colour)] if only_one else range(len(layout.colours) or 1)
    factors = nm_per_rad(result.record) if quantity == "opd" else [1.0] * (len(layout.colours) or 1)
    if not is_phase:
        limits = limits or (0, WHITE)
    elif is_png and not limits:
        limits = _spanning(result, Plane(times[0], colours[0], depths[0]), factors[colours[0]])
    tone, rgb = _tone(is_phase, factors, limits), not is_phase and len(colours) > 1
    levels = [
        Rendering(level, layout, int(is_phase), times, depths, colours, rgb, tone, np.uint8 if limits else np.float32)
        for level in result.levels
    ]
    about = f"{UNITS[quantity].capitalize()}, {_coding(is_phase, limits)}. Pixels of {layout.pixel_um:.4g} µm."
    is_plain = not (is_png or path.stem.lower().endswith(".ome"))
    is_small = prod(levels[0].shape) * np.dtype(levels[0].dtype).itemsize <= imagej.LARGEST_BYTES
    channels = _channels(result, quantity, colours)
    report(Progress("Exporting"))
    with writing(path) as file:
        if is_png:
            png.write(file, _bands(levels[0]), levels[0].picture_shape, layout.pixel_um, about)
        elif is_plain and is_small:
            imagej.write(file, levels[0], [channel.name for channel in channels], about)
        else:
            metadata: dict[str, Any] = {"Name": name_of(result.record), "Description": about}
            if not rgb:
                metadata["Channel"] = ome_tiff.channel_metadata(channels)
            image = ome_tiff.Image(levels, levels[0].axes, np.dtype(levels[0].dtype), metadata)
            ome_tiff.write_pyramids(file, [image], layout, EXPORTER)
    if is_plain and not is_small:
        return f"{about} At this size it is a pyramidal OME-TIFF, which ImageJ opens only through Bio-Formats."
    return about


def _check(path: Path, quantity: str, limits: tuple[float, float] | None, overwrite: bool) -> None:
    if quantity not in UNITS:
        raise FpmError(f"There is no quantity '{quantity}'. Choose from {', '.join(UNITS)}.")
    if limits and not -np.inf < limits[0] < limits[1] < np.inf:
        raise FpmError(f"Black ({limits[0]:g}) must be a lower value than white ({limits[1]:g}).")
    if is_result(path):
        raise FpmError(f"{path} is a result, which a picture will not replace. Choose another name.")
    check_target(path, (*PICTURES, OUTLINES), overwrite)


def _chosen(axis: str, wanted: int | None, count: int, default: int | None) -> Sequence[int]:
    if wanted is None:
        return range(count) if default is None else [default]
    if wanted not in range(count):
        raise FpmError(f"The result has no {axis} {wanted}. Choose from 0 to {count - 1}.")
    return [wanted]


def _spanning(result: Result, plane: Plane, factor: float) -> tuple[float, float]:
    """Limits that leave out the phase's outliers, in as many digits as the description gives.

    They are those of the finest level, since the coarser ones flatten small cells.
    """
    finest, index = result.levels[0], result.layout.index(plane, 1)
    blocks, most = chunks_of(finest), int(OUTLIERS * prod(finest.shape[-2:])) + 1
    ends, count = np.empty(0, np.float32), 0
    for done, block in enumerate(blocks):
        report(Progress("Finding the limits", done, len(blocks)))
        values = np.asarray(finest[*index, *block.slices])
        values = values[np.isfinite(values)]
        ends, count = np.concatenate([ends, values]), count + len(values)
        if len(ends) > 2 * most:
            ends.partition([most, len(ends) - most])
            ends = np.concatenate([ends[:most], ends[-most:]])
    if not count:
        return 0, 1
    rank = int(OUTLIERS * count)
    low, high = (float(f"{factor * value:.3g}") for value in np.sort(ends)[[rank, -1 - rank]])
    return low, high if high > low else low + 1


def _tone(is_phase: bool, factors: Sequence[float], limits: tuple[float, float] | None) -> Tone:
    if limits is None:
        return lambda block, colour: block * factors[colour]
    curve = stretched if is_phase else as_seen
    return lambda block, colour: np.rint(255 * curve(block * factors[colour], limits))


def _coding(is_phase: bool, limits: tuple[float, float] | None) -> str:
    if limits is None:
        return "as float32"
    return f"from {limits[0]:g} at 0 to {limits[1]:g} at 255" + ("" if is_phase else f", with a gamma of {1 / GAMMA:g}")


def _channels(result: Result, quantity: str, colours: Sequence[int]) -> list[Channel]:
    stored, names = channels_of(result.record), result.layout.colours or [""]
    return [
        Channel(
            f"{UNITS[quantity]} {names[n]}".strip(), stored[n].tint if colours[1:] else GRAY, stored[n].wavelength_nm
        )
        for n in colours
    ]


def _bands(picture: Rendering) -> Iterator[np.ndarray]:
    tops = range(0, picture.picture_shape[0], CHUNK)
    for done, top in enumerate(tops):
        report(Progress("Exporting", done, len(tops)))
        yield picture[*[0] * picture.axes.index("Y"), top : top + CHUNK]

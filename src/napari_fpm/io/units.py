"""Units as OME, ImageJ and OME-Zarr spell them."""

from math import isclose

from napari_fpm.model.setup import Pair

COARSEST_UM = 20  # over this, it is a screen's or a printer's resolution: 1200 dpi are 21 µm, and 72 dpi 353 µm
MILLISECONDS = {"s": 1e3, "ms": 1.0, "µs": 1e-3}
MICROMETRES = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00B5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("in", "inch"), 25400.0),
    **dict.fromkeys(("m", "meter"), 1e6),
}
Length = tuple[float | str | None, str | None]  # a value and its unit


def length_um(value: float | str | None, unit: str | None) -> float | None:
    return float(value) * MICROMETRES[unit] if value and unit in MICROMETRES else None


def sample_pixel_um(width: Length, height: Length | None = None) -> Pair | None:
    """x and y, which are alike unless both are given."""
    if not (height and height[0]):
        height = width
    x, y = length_um(*width), length_um(*height)
    if not (x and y and 0 < x <= COARSEST_UM and y > 0):
        return None
    # Uncalibrated software writes a size of 0 or 1, in µm or in its own unit.
    return None if isclose(x, y) and (isclose(x, 1) or x == length_um(1, width[1])) else (x, y)

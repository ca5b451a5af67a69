"""Units as OME, ImageJ and OME-Zarr spell them."""

MILLISECONDS = {"s": 1e3, "ms": 1.0, "µs": 1e-3}
MICROMETRES = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00B5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("m", "meter"), 1e6),
}


def length_um(value: float | str | None, unit: str | None) -> float | None:
    return float(value) * MICROMETRES[unit] if value and unit in MICROMETRES else None


def sample_pixel_um(value: float | str | None, unit: str | None) -> float | None:
    """Uncalibrated software writes a size of 0 or 1."""
    return None if not value or float(value) in (0, 1) else length_um(value, unit)

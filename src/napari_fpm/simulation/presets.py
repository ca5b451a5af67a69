"""Microscopes to start from."""

import math
from dataclasses import dataclass

from napari_fpm.core.errors import FpmError
from napari_fpm.model.setup import GridBoard, HalfBoard, Microscope, RingBoard, Setup


@dataclass(frozen=True)
class Preset:
    title: str
    setup: Setup


def _rings(counts: tuple[int, ...], angles_na: list[float], height_mm: float) -> RingBoard:
    radii_mm = tuple(round(height_mm * math.tan(math.asin(na)), 3) for na in angles_na)
    return RingBoard(counts=counts, radii_mm=radii_mm, height_mm=height_mm)


PRESETS = {
    "bench": Preset(
        "4× bench, 11 × 11 LEDs",
        Setup(
            microscope=Microscope(wavelength_um=0.525, objective_na=0.1, magnification=4, camera_pixel_um=6.5),
            illumination=GridBoard(rows=11, columns=11, pitch_mm=4, height_mm=70),
        ),
    ),
    "dpc": Preset(
        "Differential phase contrast, 4 frames",
        Setup(
            microscope=Microscope(wavelength_um=0.525, objective_na=0.25, magnification=10, camera_pixel_um=6.5),
            illumination=HalfBoard(outer_na=0.25, pitch_mm=4, height_mm=66),
        ),
    ),
    "cdip-lo": Preset(
        "cDIP-LO paper, 37 LEDs on rings",
        Setup(
            microscope=Microscope(wavelength_um=0.525, objective_na=0.08, magnification=4, camera_pixel_um=3.45),
            illumination=_rings((1, 6, 12, 18), [0.08 * radius for radius in (0, 1.55, 2.95, 4.35)], 55),
        ),
    ),
    # The magnification, pixel, pitch and height are our reading of the paper.
    "dmftn": Preset(
        "DMFTN paper, 13 × 13 LEDs",
        Setup(
            microscope=Microscope(wavelength_um=0.505, objective_na=0.13, magnification=4, camera_pixel_um=6.5),
            illumination=GridBoard(rows=13, columns=13, pitch_mm=4, height_mm=80),
        ),
    ),
}


def preset_setup(name: str) -> Setup:
    if name not in PRESETS:
        raise FpmError(f"There is no preset '{name}'. Choose one of {', '.join(PRESETS)}.")
    return PRESETS[name].setup

"""What a board would give, before it is bought or built."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from napari_fpm.core.errors import FpmError, refuse_existing
from napari_fpm.core.files import check_writable
from napari_fpm.io.failures import reading
from napari_fpm.io.outputs import writing
from napari_fpm.io.stamps import Stamp
from napari_fpm.model.coverage import Coverage, coverage
from napari_fpm.model.geometry import led_positions_mm
from napari_fpm.model.setup import Setup
from napari_fpm.simulation.thinning import sparse_frames

DIRECTIONS = 72
NUMBER = "number"  # heads the first column of a table of the best LEDs
EDGE_RING = 0.88  # pupil radii: near the edge, yet clear of the half-bright frames
PROBES = 96  # along each side of the spectrum


@dataclass(frozen=True)
class Prospects:
    coverage: Coverage
    frames: int
    plain_resolution_um: float  # of the objective under one central LED
    worst_resolution_um: float  # in the direction that the LEDs reach least
    gaps: float  # share of the spectrum between the LEDs that no frame shows

    def lines(self) -> list[str]:
        """Short enough to stand beside a picture."""
        found = self.coverage
        return [
            f"{len(found.na)} LEDs, {found.bright.sum()} bright",
            f"{self.frames} frames",
            f"Synthetic NA {found.synthetic_na:.2f}",
            f"Resolution {found.resolution_um:.2f} µm",
            f"  at worst {self.worst_resolution_um:.2f} µm",
            f"  one LED {self.plain_resolution_um:.2f} µm",
            f"Overlap {found.overlap:.0%}" + ", sparse" * found.sparse,
            f"Gaps {self.gaps:.1%}" if self.gaps else "No gaps",
            f"Sampling {found.sampling:.2f}" + ", coarse" * (found.sampling < 1),
            "Shows slow phase" if found.oblique else "Misses slow phase",
        ]


def advice(setup: Setup) -> str:
    """How to change a board that cannot show slowly varying phase; empty if it can."""
    if coverage(setup).oblique:
        return ""
    na, lights = EDGE_RING * setup.microscope.objective_na, setup.illumination
    radius_mm = float(np.median(lights.unposed_mm()[:, 2])) * math.tan(math.asin(min(na, 0.99)))
    where = f"at NA {na:.3f}" + f", {radius_mm:.1f} mm from the axis" * (not lights.plane_waves)
    return f"No bright-field LED is oblique, so smooth cells will not show. Add four LEDs in a ring {where}."


def save_best_leds(setup: Setup, count: int, path: Path, overwrite: bool = False) -> int:
    """Write a table of the LEDs that tell most in so many frames, and return how many there are."""
    check_writable(path)
    with reading(path):
        if path.exists() and not Stamp.at(path).head.startswith(f"{NUMBER},".encode()):
            raise FpmError(f"{path} is no earlier choice of LEDs, so it will not be overwritten. Choose another name.")
    refuse_existing(path, overwrite)
    frames, lights = sparse_frames(setup, count), setup.illumination
    leds, angles = np.argsort(setup.frame_of_led)[frames], coverage(setup).na
    values, names = (angles, "na_x,na_y") if lights.plane_waves else (led_positions_mm(lights), "x_mm,y_mm,z_mm")
    with writing(path) as file:
        np.savetxt(file, np.c_[frames, values[leds]], "%.6g", ",", header=f"{NUMBER},{names}", comments="")
    return len(frames)


def prospects(setup: Setup) -> Prospects:
    found, microscope = coverage(setup), setup.microscope
    na = found.na[~np.isin(setup.frame_of_led, setup.frames.exclude)]
    turns = np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False)
    directions = np.array([np.cos(turns), np.sin(turns)])
    # The outline of the LEDs and the axis. A circle would count the sides of a square board as gaps.
    reach = np.maximum((na @ directions).max(0), 0)
    side = np.linspace(-1, 1, PROBES + 1) * reach.max()
    probes = np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)
    probes = probes[(probes @ directions <= reach + 1e-9).all(1)]
    return Prospects(
        coverage=found,
        frames=setup.frame_count - len(set(setup.frames.exclude)),
        plain_resolution_um=microscope.wavelength_um / microscope.objective_na,
        worst_resolution_um=microscope.wavelength_um / (float(reach.min()) + microscope.objective_na),
        gaps=float(np.mean(KDTree(na).query(probes)[0] > microscope.objective_na)),
    )

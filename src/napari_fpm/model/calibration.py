"""What calibration found, as plain data that is stored with every result."""

from typing import Literal

import numpy as np

from napari_fpm.core.region import Region
from napari_fpm.model.geometry import curvature_per_um
from napari_fpm.model.setup import Model, Pair, Setup

MOST_SLICES = 24  # unless the user asks for more
UNSETTLED_TURN = (
    "The sign of the phase, and of every mass, is open: neither the wave nor the specimen tells this board from one "
    "turned by 180°. If cells come out with negative phase, flip it. If the sign is right, state it as known."
)


class Response(Model):
    clear: float  # intensity of a clear pixel at a gain of 1, over the background
    noise: float  # RMS of a dark pixel, relative to `clear`
    saturation: float | None  # in stored values
    gains: tuple[float, ...]  # exposure times the LED's brightness; 0 leaves a frame out
    flat_fielded: tuple[int, ...] = ()  # frames to divide by the blank slide's
    stretches: tuple[float, ...] = ()  # by which each frame's values were multiplied when they were saved


class LocalPupil(Model):
    point_um: Pair
    change: tuple[float, ...]  # from the setup's defocus (µm) and Zernike terms (radians) at that point


class Slices(Model):
    """Evenly spaced planes through a thick specimen. The setup's defocus is the z of their middle."""

    count: int
    spacing_um: float

    @property
    def thickness_um(self) -> float:
        return (self.count - 1) * self.spacing_um

    def depths_um(self, middle_um: float) -> tuple[float, ...]:
        return tuple(round(middle_um - self.thickness_um / 2 + n * self.spacing_um, 6) for n in range(self.count))


class Origin(Model):
    """Tells the frames that a calibration came from, wherever they are stored."""

    window: Region
    digest: str  # of every frame's pixels in the window


class Calibration(Model):
    stated: Setup
    setup: Setup  # as found; save it for the next acquisition
    response: Response
    pupils: tuple[LocalPupil, ...] = ()
    drift_px: Pair = (0.0, 0.0)  # of the sample, from the first frame to the last
    uneven: bool = False  # the pupil changes within a usual tile, so tiles must be small
    slices: Slices | None = None  # if one plane cannot explain the frames
    depth_ignored: bool = False  # one plane may not, but the method that this was made for has no slices
    corrections: tuple[str, ...] = ()  # in plain words
    warnings: tuple[str, ...] = ()
    turn_settled: bool = True  # False if the frames fit the board turned by 180° just as well
    checked: bool = True  # False if the board and the focus were taken as stated
    origin: Origin | Literal["any"] | None = None

    @property
    def summary(self) -> tuple[str, ...]:
        """The corrections, and what was left open."""
        lines = self.corrections or ("The frames agree with the stated setup.",)
        lines = lines if self.checked else ("The board and the focus were taken as stated.", *self.corrections)
        return lines if self.turn_settled else (*lines, UNSETTLED_TURN)

    def pupil_change(self, point_um: np.ndarray) -> np.ndarray | float:
        """What the informative tiles nearby found beyond the setup, weighted by their nearness."""
        if not self.pupils:
            return 0.0
        distances = np.linalg.norm([np.subtract(pupil.point_um, point_um) for pupil in self.pupils], axis=1)
        return np.average([pupil.change for pupil in self.pupils], 0, 1 / (distances + 1) ** 3)

    def flipped(self) -> "Calibration":
        """With the board turned by 180°, which gives the same frames from a sample of the opposite phase."""
        signs = _conjugate_signs(len(self.pupils[0].change)) if self.pupils else 1
        pupils = tuple(pupil.replace(change=tuple(signs * np.array(pupil.change))) for pupil in self.pupils)
        corrections = (*self.corrections, "Board turned by 180° on request, which also negates the defocus.")
        # The wave's curvature changes sign too, which the board's own cannot.
        bend = self.setup.microscope.pupil_shift_na_per_mm - 2e3 * curvature_per_um(self.setup)
        setup = flipped(self.setup).with_microscope(
            pupil_shift_na_per_mm=np.clip(round(bend, 9), -1, 1), sign_known=True
        )
        return self.replace(setup=setup, pupils=pupils, corrections=corrections, turn_settled=True)


def flipped(setup: Setup) -> Setup:
    lights, microscope = setup.illumination, setup.microscope
    signs = _conjugate_signs(1 + len(microscope.aberrations_rad))
    return setup.with_illumination(
        rotation_deg=lights.rotation_deg % 360 - 180,
        offset_mm=(0.0, 0.0) if lights.plane_waves else tuple(-np.array(lights.offset_mm)),
        corrections_na=(-np.array(lights.corrections_na)).tolist(),
    ).with_microscope(
        defocus_um=-microscope.defocus_um,
        focus_tilt_um_per_mm=tuple(-np.array(microscope.focus_tilt_um_per_mm)),
        stop_offset_na=microscope.stop_offset_na and tuple(-np.array(microscope.stop_offset_na)),
        aberrations_rad=tuple(signs[1:] * microscope.aberrations_rad),
    )


def _conjugate_signs(terms: int) -> np.ndarray:
    """conj(P(−f)) negates defocus and every Zernike term of even radial order."""
    radial_order = (np.sqrt(8 * np.arange(4, 4 + terms) - 7).astype(int) - 1) // 2
    return np.where(radial_order % 2, 1.0, -1.0)

"""What calibration found, as plain data that is stored with every result."""

from typing import Any, Literal

import numpy as np
from pydantic import model_validator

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


class Instrument(Model):
    """What a microscope keeps from one acquisition to the next."""

    stated: Setup
    setup: Setup  # as found; save it for the next acquisition. Its focus is the slide's
    pupils: tuple[LocalPupil, ...] = ()
    falloff: float = 0.0  # the power of their angle's cosine by which LEDs dim
    wave_odds: float = 0.0  # logarithm of the odds that the board is right way up, by the wave alone
    turn_settled: bool = True  # False if the frames fit the board turned by 180° just as well


class Slide(Model):
    """What belongs to one acquisition alone, besides its focus."""

    response: Response
    shifts: tuple[tuple[float, float, float], ...] = ()  # in each frame: x and y in camera pixels, the defocus in µm
    steady: Setup | None = None  # if the frames slipped against the LEDs on the way, the setup without that slip
    uneven: bool = False  # the pupil changes within a usual tile, so tiles must be small
    slices: Slices | None = None  # if one plane cannot explain the frames
    depth_ignored: bool = False  # one plane may not, but the method that this was made for has no slices


class Calibration(Instrument, Slide):
    corrections: tuple[str, ...] = ()  # in plain words
    warnings: tuple[str, ...] = ()
    checked: bool = True  # False if the board and the focus were taken as stated
    origin: Origin | Literal["any"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_steady_drift(cls, fields: Any) -> Any:
        """Earlier results stored only how far the sample moved from the first frame to the last."""
        if isinstance(fields, dict) and "drift_px" in fields:
            fields = dict(fields)
            if any(drift := fields.pop("drift_px")):
                moments = np.linspace(-0.5, 0.5, Setup.model_validate(fields.get("setup")).frame_count)
                fields["shifts"] = np.outer(moments, [*drift, 0]).tolist()
        return fields

    @property
    def instrument(self) -> Instrument:
        kept = {name: getattr(self, name) for name in Instrument.model_fields}
        return Instrument(**kept | {"setup": self.steady or self.setup})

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

    def flipped(self, why: str = "Board turned by 180° on request, which also negates the defocus.") -> "Calibration":
        """With the board turned by 180°, which gives the same frames from a sample of the opposite phase."""

        def turned(setup: Setup) -> Setup:
            # The wave's curvature changes sign too, which the board's own cannot.
            bend = np.clip(round(setup.microscope.pupil_shift_na_per_mm - 2e3 * curvature_per_um(setup), 9), -1, 1)
            return flipped(setup).with_microscope(pupil_shift_na_per_mm=bend, sign_known=True)

        return self.replace(
            setup=turned(self.setup),
            steady=self.steady and turned(self.steady),
            pupils=tuple(pupil.replace(change=conjugated(pupil.change)) for pupil in self.pupils),
            shifts=tuple((x, y, -z) for x, y, z in self.shifts),
            corrections=(*self.corrections, why),
            wave_odds=-self.wave_odds,
            turn_settled=True,
        )


def flipped(setup: Setup) -> Setup:
    lights, microscope = setup.illumination, setup.microscope
    return setup.with_illumination(
        rotation_deg=lights.rotation_deg % 360 - 180,
        offset_mm=(0.0, 0.0) if lights.plane_waves else tuple(-np.array(lights.offset_mm)),
        corrections_na=(-np.array(lights.corrections_na)).tolist(),
    ).with_microscope(
        defocus_um=-microscope.defocus_um,
        focus_tilt_um_per_mm=tuple(-np.array(microscope.focus_tilt_um_per_mm)),
        stop_offset_na=microscope.stop_offset_na and tuple(-np.array(microscope.stop_offset_na)),
        aberrations_rad=conjugated((0, *microscope.aberrations_rad))[1:],
    )


def conjugated(terms: tuple[float, ...]) -> tuple[float, ...]:
    """Of the defocus and the Zernike terms: conj(P(−f)) negates it and those of even radial order."""
    radial_order = (np.sqrt(8 * np.arange(4, 4 + len(terms)) - 7).astype(int) - 1) // 2
    return tuple((np.where(radial_order % 2, 1.0, -1.0) * terms).tolist())

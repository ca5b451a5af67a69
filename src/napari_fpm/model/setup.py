"""The description of an acquisition: the one model behind fpm.toml, the form in napari and the Python API."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from napari_fpm.core.remedies import Key, Message, with_keys
from napari_fpm.model import layouts

MAX_LEDS = 10_000
MOST_COARSENING = 6  # bounds the camera pixels that one tile reads
FEW_LEDS = 45
MOST_DEFOCUS_UM = 5000
MAX_ZERNIKES = 24  # radial order 6, without piston, tilt and defocus

Pair = tuple[float, float]
Pixels = Annotated[int, Field(ge=1)]
RawType = Literal["uint8", "uint16", "uint16-big-endian", "float32"]
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class Model(BaseModel):
    """Immutable, finite, and intolerant of unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})


def _plausible(value: float, low: float, high: float, unit: str, mistaken: dict[str, float]) -> float:
    """Refuse a value outside [low, high], naming the unit that it was probably given in."""
    if low <= value <= high:
        return value
    for other, factor in mistaken.items():
        if low <= value * factor <= high:
            raise ValueError(f"{value:g} looks like {other}; give it in {unit}, as {value * factor:g}")
    raise ValueError(f"{value:g} is outside {low:g} to {high:g} {unit}")


def _plausible_height(height_mm: float) -> float:
    return _plausible(height_mm, 1, 2000, "mm", {"µm": 1e-3, "metres": 1e3})


class Microscope(Model):
    wavelength_um: float = Field(description="Centre wavelength of the LEDs, in µm")
    objective_na: float = Field(gt=0.005, lt=2, description="Numerical aperture of the objective")
    magnification: float = Field(gt=0, le=1000, description="From sample to camera, relay lenses included")
    camera_pixel_um: float = Field(description="Pixel pitch on the sensor after any binning, in µm")
    medium_index: float = Field(
        1.0, ge=1, le=2, description="Refractive index in which depths are measured, and above the NA"
    )
    defocus_um: float = Field(
        0.0, ge=-MOST_DEFOCUS_UM, le=MOST_DEFOCUS_UM, description="Defocus at the centre of the field, in µm"
    )
    focus_tilt_um_per_mm: Pair = Field((0.0, 0.0), description="Change of defocus along x and y, in µm per mm")
    aberrations_rad: tuple[float, ...] = Field(
        (), max_length=MAX_ZERNIKES, description="RMS Zernike terms from Noll's 5th (astigmatism) on, in radians"
    )
    pupil_edge_na: float = Field(0.0, ge=0, le=0.3, description="Width of a soft pupil edge, in NA; 0 is sharp")
    pupil_shift_na_per_mm: float = Field(
        0.0, ge=-1, le=1, description="Apparent change of every angle over the field, in NA per mm (vignetting)"
    )
    stop_offset_na: Pair | None = Field(
        None, description="x and y, in NA, of a second stop that cuts the pupil to a cat's eye; set by calibration"
    )
    stop_radius_na: float | None = Field(None, gt=0, description="Radius of that stop, in NA; set by calibration")
    stop_edge_na: float | None = Field(None, gt=0, description="Width of its soft edge, in NA; set by calibration")
    sign_known: bool = Field(
        False, description="Never turn the board by 180°, which negates the phase; set by calibration"
    )

    @field_validator("wavelength_um")
    @classmethod
    def _check_wavelength(cls, value: float) -> float:
        return _plausible(value, 0.1, 15, "µm", {"nm": 1e-3, "metres": 1e6, "mm": 1e3})

    @field_validator("camera_pixel_um")
    @classmethod
    def _check_pixel(cls, value: float) -> float:
        return _plausible(value, 0.2, 200, "µm", {"nm": 1e-3, "metres": 1e6, "mm": 1e3})

    @model_validator(mode="after")
    def _check_immersion(self) -> Self:
        if self.objective_na >= self.medium_index:
            raise ValueError(
                Message(
                    Key("objective_na"),
                    f" = {self.objective_na:g} ",
                    with_keys("needs a {medium_index} above it; give that of the immersion medium"),
                )
            )
        return self

    @property
    def largest_na(self) -> float:
        return 0.99 * self.medium_index

    @property
    def stop_na(self) -> tuple[float, float, float, float] | None:
        """The second stop's x, y, radius and edge. Saved setups without the last two were fitted at these sizes."""
        radius, edge = self.stop_radius_na or 1.05 * self.objective_na, self.stop_edge_na or 0.16 * self.objective_na
        return (*self.stop_offset_na, radius, edge) if self.stop_offset_na else None

    @property
    def pixel_um(self) -> float:
        """A camera pixel's size on the sample."""
        return self.camera_pixel_um / self.magnification

    def blur_px(self, defocus_um: float) -> float:
        """Radius of the defocus blur in camera pixels: how far light moves sideways into or out of a tile."""
        return abs(defocus_um) * self.objective_na / self.medium_index / self.pixel_um

    @property
    def resolution_px(self) -> float:
        """λ / NA in camera pixels: the finest period that one LED shows."""
        return self.wavelength_um / self.objective_na / self.pixel_um

    @property
    def depth_of_field_um(self) -> float:
        return self.medium_index * self.wavelength_um / self.objective_na**2


class Board(Model):
    """What all layouts share. A board is mirrored, then rotated, then offset."""

    mirrored: bool = Field(False, description="Whether the board's x runs against the camera's")
    rotation_deg: float = Field(0.0, description="Turn of the board from +x towards +y, in degrees")
    offset_mm: Pair = Field((0.0, 0.0), description="x and y of the board's centre from the optical axis, in mm")
    slide_thickness_mm: float = Field(0.0, ge=0, le=20, description="Glass between the air gap and the sample, in mm")
    slide_index: float = Field(1.52, ge=1, le=4, description="Refractive index of that glass")
    corrections_na: tuple[Pair, ...] = Field((), description="Added to each LED's (na_x, na_y); set by calibration")

    @property
    def led_count(self) -> int:
        return len(self.unposed_mm())

    @property
    def plane_waves(self) -> bool:
        return False

    def frames_lit(self) -> np.ndarray:
        """(LED,) the frame that each lights."""
        return np.arange(self.led_count)

    def unposed_mm(self) -> np.ndarray:
        """(LED, xyz) in the order lit, before the pose is applied."""
        raise NotImplementedError

    def subset(self, leds: np.ndarray) -> "LedTable":
        """A table of these LEDs, in this order."""
        pose = {name: getattr(self, name) for name in Board.model_fields}
        pose["corrections_na"] = [self.corrections_na[led] for led in leds] if self.corrections_na else ()
        if isinstance(self, LedTable) and self.angles_na:
            return LedTable(angles_na=tuple(self.angles_na[led] for led in leds), height_mm=self.height_mm, **pose)
        return LedTable(positions_mm=self.unposed_mm()[leds].tolist(), **pose)

    def _check_corrections(self) -> Self:
        if self.corrections_na and len(self.corrections_na) != self.led_count:
            raise ValueError(
                Message(
                    Key("corrections_na"),
                    f" has {len(self.corrections_na)} rows for {self.led_count} LEDs; remove it and calibrate again",
                )
            )
        return self


class GridBoard(Board):
    layout: Literal["grid"] = "grid"
    rows: int = Field(ge=1, le=100, description="LEDs lit along y")
    columns: int = Field(ge=1, le=100, description="LEDs lit along x")
    pitch_mm: float = Field(description="Distance between neighbouring LEDs, in mm")
    height_mm: float = Field(description="Air gap from the LEDs to the slide, in mm")
    order: Annotated[Literal["raster", "snake", "spiral"], AnyCase] = Field(
        "raster", description="Raster and snake start at the lowest x and y; a spiral at the centre, going +x then +y"
    )
    disc_diameter_leds: float | None = Field(None, ge=2, description="Only LEDs within a disc this many wide are lit")

    _check_height = field_validator("height_mm")(_plausible_height)

    @field_validator("pitch_mm")
    @classmethod
    def _check_pitch(cls, value: float) -> float:
        return _plausible(value, 0.05, 100, "mm", {"µm": 1e-3, "metres": 1e3})

    @model_validator(mode="after")
    def _check(self) -> Self:
        return self._check_corrections()

    def unposed_mm(self) -> np.ndarray:
        steps = layouts.grid(self.rows, self.columns, self.order, self.disc_diameter_leds)
        return np.c_[steps * self.pitch_mm, np.full(len(steps), self.height_mm)]


class RingBoard(Board):
    layout: Literal["rings"] = "rings"
    counts: tuple[Annotated[int, Field(ge=1)], ...] = Field(min_length=1, description="LEDs on each ring, in order")
    radii_mm: tuple[Annotated[float, Field(ge=0, le=1000)], ...] = Field(description="Radius of each ring, in mm")
    height_mm: float = Field(description="Air gap from the LEDs to the slide, in mm")
    start_deg: tuple[float, ...] = Field((), description="Angle of each ring's first LED from +x, in degrees")

    _check_height = field_validator("height_mm")(_plausible_height)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.radii_mm) != len(self.counts) or len(self.start_deg) not in (0, len(self.counts)):
            raise ValueError(with_keys("{counts}, {radii_mm} and {start_deg} each need one entry per ring"))
        if sum(self.counts) > MAX_LEDS:
            raise ValueError(f"{sum(self.counts)} LEDs are more than the limit of {MAX_LEDS}")
        return self._check_corrections()

    def unposed_mm(self) -> np.ndarray:
        points = layouts.rings(self.counts, self.radii_mm, self.start_deg or (0.0,) * len(self.counts))
        return np.c_[points, np.full(len(points), self.height_mm)]


class LedTable(Board):
    """LEDs listed one by one. `file = "leds.csv"` in fpm.toml is read into these rows."""

    layout: Literal["table"] = "table"
    positions_mm: tuple[tuple[float, float, float], ...] = Field((), max_length=MAX_LEDS, description="x, y, z rows")
    angles_na: tuple[Pair, ...] = Field((), max_length=MAX_LEDS, description="na_x, na_y rows, at the field's centre")
    height_mm: float | None = Field(None, description="Distance of LEDs given by angle, in mm; without it, plane waves")
    frame_of_led: tuple[int, ...] = Field((), description="Each row's frame from 0, when several LEDs are lit at once")

    @field_validator("height_mm")
    @classmethod
    def _check_height(cls, value: float | None) -> float | None:
        return None if value is None else _plausible_height(value)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.positions_mm) == bool(self.angles_na):
            raise ValueError('a table needs exactly one of file = "leds.csv", positions_mm and angles_na')
        if self.positions_mm:
            if self.height_mm is not None:
                raise ValueError(with_keys("{height_mm} is for a table of angles; this table's z_mm gives the heights"))
            heights = [z for _, _, z in self.positions_mm]
            _plausible_height(max(heights))
            if min(heights) <= 0:
                raise ValueError("z_mm is each LED's distance from the sample, and must be positive")
        elif np.hypot(*np.transpose(self.angles_na)).max() >= 1:
            raise ValueError("an angle has an NA of 1 or more; give sines, not degrees or millimetres")
        elif self.height_mm is None and any(self.offset_mm):
            raise ValueError(with_keys("{offset_mm} means nothing for plane waves; give {height_mm} too"))
        frames = set(self.frame_of_led)
        if frames and (len(self.frame_of_led) != self.led_count or frames != set(range(len(frames)))):
            raise ValueError("every LED needs a frame, and the frames must count up without a gap")
        return self._check_corrections()

    @property
    def plane_waves(self) -> bool:
        return bool(self.angles_na) and self.height_mm is None

    def frames_lit(self) -> np.ndarray:
        return np.array(self.frame_of_led) if self.frame_of_led else super().frames_lit()

    def unposed_mm(self) -> np.ndarray:
        if self.positions_mm:
            return np.array(self.positions_mm)
        # Plane waves get a board at unit height, which poses like any other.
        return layouts.board_from_angles(
            np.array(self.angles_na), self.height_mm or 1.0, self.slide_thickness_mm, self.slide_index
        )


class HalfBoard(Board):
    """Differential phase contrast: each frame is lit by one half of a disc or ring. Dark-field frames may follow."""

    layout: Literal["halves"] = "halves"
    outer_na: float = Field(gt=0, lt=1, description="Outer edge of the lit disc or ring; usually the objective's NA")
    inner_na: float = Field(0.0, ge=0, description="Inner edge of a ring; 0 for a disc")
    sides: str = Field(
        "left right top bottom", description="Where the lit half lies in each frame, as the camera sees it"
    )
    pitch_mm: float | None = Field(None, ge=0.05, le=100, description="Of a square board; left out for an even source")
    height_mm: float | None = Field(None, description="Air gap from the LEDs to the slide, in mm; else plane waves")
    dark_frames: tuple[Annotated[tuple[tuple[int, int], ...], Field(min_length=1)], ...] = Field(
        (), description="For each further frame, the x and y of its LEDs, in pitches from the centre"
    )

    @field_validator("height_mm")
    @classmethod
    def _check_height(cls, value: float | None) -> float | None:
        return None if value is None else _plausible_height(value)

    @field_validator("sides")
    @classmethod
    def _check_sides(cls, value: str) -> str:
        words = value.lower().replace(",", " ").split()
        if not (2 <= len(words) <= 16 and set(words) <= set(layouts.SIDES)):
            raise ValueError(f"name each frame's half as one of {', '.join(layouts.SIDES)}")
        return " ".join(words)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.inner_na > self.outer_na:
            raise ValueError(with_keys("{inner_na} is larger than {outer_na}"))
        if (self.pitch_mm or any(self.offset_mm)) and not self.height_mm:
            raise ValueError(with_keys("a pitch or an offset needs {height_mm} too"))
        if self.dark_frames and not self.pitch_mm:
            raise ValueError(with_keys("{dark_frames} needs {pitch_mm}"))
        if self.pitch_mm and self._radius_mm(self.outer_na) > 25 * self.pitch_mm:
            raise ValueError(
                with_keys("the disc is over 50 LEDs wide; leave {pitch_mm} out, to take it as an even source")
            )
        if not all(map(len, self._groups())):
            raise ValueError(
                with_keys("no LED lies between {inner_na} and {outer_na}; widen the ring, or check {pitch_mm}")
            )
        return self._check_corrections()

    @property
    def plane_waves(self) -> bool:
        return self.height_mm is None

    def frames_lit(self) -> np.ndarray:
        counts = [len(group) for group in self._groups()]
        return np.repeat(np.arange(len(counts)), counts)

    def unposed_mm(self) -> np.ndarray:
        points = np.concatenate(self._groups())
        return np.c_[points, np.full(len(points), self.height_mm or 1.0)]

    def as_table(self) -> LedTable:
        board, pose = self.unposed_mm(), {name: getattr(self, name) for name in Board.model_fields}
        angles = -board[:, :2] / np.linalg.norm(board, axis=1, keepdims=True)
        rows = {"angles_na": angles.tolist()} if self.plane_waves else {"positions_mm": board.tolist()}
        return LedTable(frame_of_led=self.frames_lit().tolist(), **rows, **pose)

    def _radius_mm(self, na: float) -> float:
        return (self.height_mm or 1.0) * na / (1 - na**2) ** 0.5

    def _groups(self) -> list[np.ndarray]:
        points = layouts.annulus(self._radius_mm(self.inner_na), self._radius_mm(self.outer_na), self.pitch_mm)
        halves = [points[points @ layouts.SIDES[side] > 1e-9] for side in self.sides.split()]
        return halves + [np.multiply(leds, self.pitch_mm or 0) for leds in self.dark_frames]


class Frames(Model):
    values: Annotated[Literal["intensity", "amplitude", "srgb"], AnyCase] = Field(
        "intensity", description="A camera records intensity; some stacks hold its square root, or sRGB"
    )
    curve: tuple[Pair, ...] = Field(
        (), max_length=4096, description="Stored values and their intensities, for any other camera; set by calibration"
    )
    center_offset_px: Pair = Field((0.0, 0.0), description="x and y of a cropped stack's centre from the camera's")
    saturation: float | None = Field(None, gt=0, description="Value at which the camera clips; found when left out")
    bayer_pattern: Annotated[Literal["rggb", "bggr", "grbg", "gbrg"] | None, AnyCase] = Field(
        None, description="For raw frames of a colour camera: its first 2 × 2 pixels. Only the LED's colour is used"
    )
    exposures_ms: tuple[Annotated[float, Field(gt=0)], ...] = Field((), description="Each frame's exposure, in ms")
    dark_file: str | None = Field(None, description="Frames with the LEDs off: one per frame, or any number to average")
    blank_file: str | None = Field(None, description="The same acquisition of an empty slide")
    mask_file: str | None = Field(None, description="A picture that is not 0 at the pixels to ignore")
    exclude: tuple[Annotated[int, Field(ge=0)], ...] = Field((), description="Frames to leave out, counted from 0")
    ignore_file_pixel: bool = Field(False, description="The pixel size in the stack's own metadata is wrong")
    raw_shape_px: tuple[Pixels, Pixels] | None = Field(
        None, description="For headerless files: a frame's rows, columns"
    )
    raw_type: Annotated[RawType | None, AnyCase] = Field(None, description="For headerless files: a pixel's type")

    @field_validator("curve")
    @classmethod
    def _check_curve(cls, rows: tuple[Pair, ...]) -> tuple[Pair, ...]:
        if rows and (len(rows) < 2 or (np.diff(rows, axis=0) <= 0).any()):
            raise ValueError("give two or more rows of a stored value and its intensity, both rising")
        return rows


AnyBoard = GridBoard | RingBoard | HalfBoard | LedTable


class Setup(Model):
    format_version: Literal[1] = 1
    microscope: Microscope
    illumination: AnyBoard = Field(discriminator="layout")
    frames: Frames = Frames()

    @model_validator(mode="after")
    def _check(self) -> Self:
        count, frames = self.frame_count, self.frames
        if len(frames.exposures_ms) not in (0, count):
            raise ValueError(
                Message(
                    Key("exposures_ms"), f" has {len(frames.exposures_ms)} entries, but the LEDs make {count} frames"
                )
            )
        if frames.exclude and max(frames.exclude) >= count:
            raise ValueError(f"exclude names frame {max(frames.exclude)}, but the frames run from 0 to {count - 1}")
        if len(set(frames.exclude)) == count:
            raise ValueError("exclude leaves no frame to reconstruct from")
        return self

    @property
    def frame_of_led(self) -> np.ndarray:
        return self.illumination.frames_lit()

    @property
    def coarsening(self) -> float:
        """How much wider than the camera's a pixel may be, in quarters: no frame holds a period below λ / 2 NA."""
        quarters = int(1.03 * self.microscope.resolution_px)  # next to nothing lies in the last few percent
        # Sparse frames have no pixel to spare, and few LEDs cost little, so they stay oversampled twofold.
        quarters //= 2 if len(self.frame_of_led) <= FEW_LEDS else 1
        return 1.0 if self.frames.bayer_pattern else float(np.clip(quarters / 4, 1, MOST_COARSENING))

    @property
    def frame_count(self) -> int:
        return int(self.frame_of_led.max()) + 1

    @property
    def multiplexed(self) -> bool:
        """Whether any frame is lit by several LEDs."""
        return len(self.frame_of_led) != self.frame_count

    def with_microscope(self, **changes: Any) -> Self:
        return self.replace(microscope=self.microscope.replace(**changes))

    def focused(self, defocus_um: float) -> Self:
        """At this defocus, or as near to it as a setup may state."""
        return self.with_microscope(defocus_um=float(np.clip(defocus_um, -MOST_DEFOCUS_UM, MOST_DEFOCUS_UM)))

    def with_illumination(self, **changes: Any) -> Self:
        return self.replace(illumination=self.illumination.replace(**changes))

    def with_frames(self, **changes: Any) -> Self:
        return self.replace(frames=self.frames.replace(**changes))

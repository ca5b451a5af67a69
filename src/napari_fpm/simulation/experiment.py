"""A simulated acquisition as a user describes it. Only running it imports torch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field, ValidationError
from skimage.restoration import unwrap_phase

from napari_fpm.core.errors import FpmError
from napari_fpm.io.setup_keys import explain
from napari_fpm.io.stacks import stack_from_array
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import Frames, Model, Pair, Setup
from napari_fpm.model.stack import Stack
from napari_fpm.progress import Progress, report
from napari_fpm.runs.forecast import size_text
from napari_fpm.simulation.pictures import PictureSpecimen
from napari_fpm.simulation.specimens import SPECIMENS

LARGEST_STACK_BYTES = 10**9
LARGEST_TRUTH_PX = 5000**2
BORDER_PX = 24  # simulated around the field, besides the defocus blur


class Conditions(Model):
    width_px: int = Field(default=96, ge=16, le=4096, description="Width of a frame, in camera pixels")
    height_px: int = Field(default=96, ge=16, le=4096, description="Height of a frame, in camera pixels")
    darkest: float = Field(
        default=0.1, ge=0, le=1, description="Share of the light that passes the picture's darkest pixel"
    )
    phase_range_rad: float = Field(
        default=1.0, ge=-30, le=30, description="Phase of the picture's brightest pixel over its darkest, in radians"
    )
    photons: float = Field(
        default=20_000,
        ge=0,
        le=60_000,
        description="Counts of a clear pixel; fewer are noisier, and 0 is an ideal camera",
    )
    read_noise: float = Field(default=2.0, ge=0, le=1000, description="RMS counts added by the sensor")
    gaussian_noise: float = Field(default=0.0, ge=0, le=1, description="Further RMS noise, as a share of a clear pixel")
    focus_error_um: float = Field(
        default=0.0, ge=-5000, le=5000, description="Defocus that the setup does not state, in µm"
    )
    board_turn_deg: float = Field(
        default=0.0, description="Turn of the board that the setup does not state, in degrees"
    )
    board_shift_mm: Pair = Field(default=(0.0, 0.0), description="x and y offset that the setup does not state, in mm")
    seed: int = Field(default=0, ge=0, description="The same number gives the same cells and noise")


@dataclass(frozen=True, eq=False)
class Simulated:
    stack: Stack
    truth: np.ndarray  # (2, y, x) intensity and phase, on the grid of the stack's result


@dataclass(frozen=True, eq=False)
class Experiment:
    setup: Setup
    conditions: Conditions = field(default_factory=Conditions)
    target: str | None = "tissue"  # None for pictures
    intensity: Any | None = None  # pictures, in gray or RGB
    phase: Any | None = None
    name: str = "simulated"

    @property
    def shape(self) -> tuple[int, int]:
        return self.conditions.height_px, self.conditions.width_px

    @property
    def stated(self) -> Setup:
        """What the stack says of itself. Exposures, dark frames and the like belonged to another acquisition."""
        return self.setup.replace(frames=Frames())

    @property
    def actual(self) -> Setup:
        """What takes the frames."""
        setup, errors = self.stated, self.conditions
        try:
            return setup.with_microscope(
                defocus_um=setup.microscope.defocus_um + errors.focus_error_um
            ).with_illumination(
                rotation_deg=setup.illumination.rotation_deg + errors.board_turn_deg,
                offset_mm=np.add(setup.illumination.offset_mm, errors.board_shift_mm).tolist(),
            )
        except ValidationError as error:
            raise FpmError("With this defocus and misalignment, ", explain(error.errors()[0]), ".") from None

    @property
    def stack_bytes(self) -> int:
        return self.setup.frame_count * self.shape[0] * self.shape[1] * (2 if self.conditions.photons else 4)

    def __str__(self) -> str:
        (height, width), pixel_um = self.shape, self.setup.microscope.pixel_um
        return (
            f"{self.setup.frame_count} frames of {width} × {height} pixels "
            f"({width * pixel_um:.0f} × {height * pixel_um:.0f} µm), {size_text(self.stack_bytes)}."
        )

    def check(self) -> None:
        if (self.target is None) == (self.intensity is None and self.phase is None):
            raise FpmError("Choose either a built-in target, or a picture for the intensity, the phase or both.")
        if self.target is not None and self.target not in SPECIMENS:
            raise FpmError(f"There is no target '{self.target}'. Choose one of {', '.join(SPECIMENS)}.")
        if self.stack_bytes > LARGEST_STACK_BYTES:
            raise FpmError(
                f"The stack would be {size_text(self.stack_bytes)}, and the limit is "
                f"{size_text(LARGEST_STACK_BYTES)}. Choose smaller frames or fewer LEDs."
            )
        actual = self.actual
        optics = actual.microscope
        border = BORDER_PX + optics.blur_px(optics.defocus_um)
        height, width = (round((side + 2 * border) * coverage(actual).upsampling) for side in self.shape)
        if height * width > LARGEST_TRUTH_PX:
            raise FpmError(
                f"The sample would need {width} × {height} pixels, and the limit is {LARGEST_TRUTH_PX // 10**6} "
                "million. Choose smaller frames or less defocus, and check the magnification."
            )

    def run(self, threads: int | None = None) -> Simulated:
        self.check()
        report(Progress("Loading"))
        from napari_fpm.core.engine import default_threads, torch_threads
        from napari_fpm.simulation.camera import Camera, simulate

        chosen, (height, width), pixel_um = self.conditions, self.shape, self.setup.microscope.pixel_um
        field_um = height * pixel_um, width * pixel_um
        pictures = PictureSpecimen(self.intensity, self.phase, field_um, chosen.darkest, chosen.phase_range_rad)
        specimen = SPECIMENS[self.target] if self.target else pictures
        camera = Camera(photons=chosen.photons, read_noise=chosen.read_noise, gaussian_noise=chosen.gaussian_noise)
        with torch_threads(threads or default_threads()):
            simulation = simulate(self.actual, specimen, self.shape, camera, chosen.seed)
        truth = np.stack([np.abs(simulation.truth) ** 2, _unwrapped(np.angle(simulation.truth))])
        return Simulated(stack_from_array(simulation.frames, self.stated, self.name, 0), truth.astype(np.float32))


def _unwrapped(phase: np.ndarray) -> np.ndarray:
    return unwrap_phase(phase, rng=0) if np.ptp(phase) > np.pi else phase

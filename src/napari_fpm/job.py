"""What to reconstruct and how: everything that a front end hands to the pipeline. Does not import torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.stacks import require_setup
from napari_fpm.methods.choice import Choice, choose
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.mismatch import other_board, other_optics
from napari_fpm.model.setup import Microscope, Setup
from napari_fpm.model.stack import COLOURS, Stack

SMALLEST_PX = 16
MOST_DEPTHS = 201
WIDEST_RESOLUTION_PX = 64  # λ / NA; usual cameras have 2 to 10 pixels to it
NARROWEST_RESOLUTION_PX = 0.5  # each pixel then sums 16 samples of the field


@dataclass(frozen=True, eq=False)
class Job:
    """One run of `pipeline.run`. Fields that `napari_fpm.reconstruct` also takes mean what they do there."""

    stacks: tuple[Stack, ...]  # one, or every colour and time of one acquisition
    method: str = "auto"
    options: Mapping[str, Any] = field(default_factory=dict)
    region: Region | None = None  # the whole frame if None
    output: Path | None = None  # in memory if None
    overwrite: bool = False
    calibrate: bool = True
    calibrations: tuple[Calibration, ...] = ()  # one per colour. Of other frames, only the microscope is used
    flip: bool = False  # turn the calibrated board by 180°
    defocus_um: tuple[float, ...] = ()  # set by hand; several, evenly spaced, make a z stack
    threads: int | None = None
    device: str = "auto"
    scheduler: str | None = None
    slices: bool = False  # give a thick specimen's slices along z, in place of one picture in focus
    previews: bool = False
    look_at: tuple[float, float] | None = None  # camera row and column around which tiles are solved first

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.stacks[0].frames.shape[1:]

    @property
    def raw_files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(stack.path.resolve() for stack in self.stacks if stack.path))

    @property
    def area(self) -> Region:
        return Region(*self.region) if self.region else Region(0, 0, *self.frame_shape)

    @property
    def colours(self) -> tuple[str, ...]:
        found = tuple(colour for colour in COLOURS if any(stack.colour == colour for stack in self.stacks))
        return found if len(found) > 1 else ()

    @property
    def series(self) -> list[list[Stack]]:
        """By time, then by colour."""
        ordered = sorted(self.stacks, key=lambda stack: COLOURS.index(stack.colour or "red"))
        times = sorted({stack.time_index for stack in ordered})
        return [[stack for stack in ordered if stack.time_index == time] for time in times]

    @property
    def sign_known(self) -> bool:
        """Whether the user vouches for the board's turn, or a calibration that was passed has settled it."""
        if self.calibrations:
            return all(found.turn_settled for found in self.calibrations)
        return not self.calibrate or require_setup(self.stacks[0]).microscope.sign_known

    @cached_property
    def choice(self) -> Choice:
        setup = require_setup(self.series[0][0])
        method = "multislice" if self.slices and self.method == "auto" else self.method
        return choose(setup, method, self.options, bool(self.defocus_um), self.calibrate)

    def check(self) -> None:
        """Refuse what cannot be run, before anything is read."""
        if not self.stacks:
            raise FpmError("There is no stack to reconstruct.")
        for stack in self.stacks:
            require_setup(stack)
            if stack.frames.shape[1:] != self.frame_shape:
                raise FpmError(f"{stack.name} has frames of another size than {self.stacks[0].name}. Run them apart.")
        if any(len(stacks) != max(len(self.colours), 1) for stacks in self.series):
            raise FpmError("The stacks must be one for each colour and time. Run unrelated stacks one by one.")
        if self.choice.thick and self.defocus_um:
            raise FpmError("multislice takes no defocus. Give its options first_um and last_um instead.")
        if self.choice.thick and self.choice.sparse:
            raise FpmError("These frames overlap too little to tell depths apart. Choose auto, without slices.")
        if self.slices and not self.choice.thick:
            raise FpmError(f"{self.method} has no slices. Choose multislice or auto.")
        whole = Region(0, 0, *self.frame_shape)
        if min(self.area.shape) < SMALLEST_PX:
            raise FpmError(f"The region ({self.area}) is too small. Give at least {SMALLEST_PX} pixels on each side.")
        if self.area.intersection(whole) != self.area:
            raise FpmError(f"The region ({self.area}) leaves the frames ({whole}). Choose one inside them.")
        steps = np.diff(self.defocus_um)
        if len(steps) >= MOST_DEPTHS or (len(steps) and not (steps[0] > 0 and np.allclose(steps, steps[0], 1e-3))):
            raise FpmError(f"Give at most {MOST_DEPTHS} depths, rising in equal steps.")
        if not all(abs(defocus) <= 5000 for defocus in self.defocus_um):
            raise FpmError("A defocus must lie within ±5000 µm.")
        for stack in self.stacks:
            self._check_optics(require_setup(stack).microscope)
        if self.threads is not None and self.threads < 1:
            raise FpmError("The number of threads must be at least 1.")
        if self.scheduler and not self.output:
            raise FpmError("A cluster needs an output file, on a disk that all its workers see.")
        self._check_one_microscope()

    def _check_one_microscope(self) -> None:
        """A calibration, and a series' first time point, lend their board and their optics to the other frames."""
        by_colour = [[require_setup(stack) for stack in stacks] for stacks in zip(*self.series, strict=True)]
        if self.calibrations and len(self.calibrations) != len(by_colour):
            raise FpmError(
                f"There are {len(self.calibrations)} calibrations for {len(by_colour)} colours. "
                "Give one for each colour, from red to blue."
            )
        for found, setups in zip(self.calibrations, by_colour, strict=False):
            for setup in dict.fromkeys(setups):
                _check_serves(found, setup)
        for first, *later in by_colour:
            for setup in dict.fromkeys(later):
                lines = other_optics(setup, [first]) + (other_board(setup, [first]) if self.calibrate else [])
                if lines:
                    raise FpmError(
                        f"A later time point has another microscope than the first: {'; '.join(lines)}. Run them apart."
                    )

    def _check_optics(self, optics: Microscope) -> None:
        if optics.resolution_px > min(WIDEST_RESOLUTION_PX, min(self.area.shape) / 2):
            raise FpmError(
                f"The finest detail would be {optics.resolution_px:.0f} camera pixels wide, and the limit is "
                f"{WIDEST_RESOLUTION_PX} or half the region's side. Check the magnification, the NA and the pixel size."
            )
        if optics.resolution_px < NARROWEST_RESOLUTION_PX:
            raise FpmError(
                f"A camera pixel would be {1 / optics.resolution_px:.1f} times as wide as the finest detail, and the "
                f"limit is {1 / NARROWEST_RESOLUTION_PX:g}. Check the magnification, the NA and the pixel size."
            )
        defocus_um = max(map(abs, self.defocus_um or [optics.defocus_um]))
        if (blur := optics.blur_px(defocus_um)) > min(self.frame_shape):
            raise FpmError(
                f"A defocus of {defocus_um:g} µm spreads each point over {2 * blur:.0f} pixels, so most of its light "
                f"misses frames of {min(self.frame_shape)}. Check the defocus and its unit, or give wider frames."
            )


def _check_serves(found: Calibration, setup: Setup) -> None:
    known = found.stated, found.setup  # the frames may come with the calibrated setup
    if lines := other_optics(setup, known) + other_board(setup, known):
        raise FpmError(
            f"The calibration is for another microscope. For these frames {'; '.join(lines)}. Calibrate them afresh."
        )
    if not found.checked and found.setup.frame_count != setup.frame_count:
        raise FpmError(
            "The calibration took its board as stated, so it tells nothing of other LEDs. Calibrate these afresh."
        )


def depth_range(first_um: float, last_um: float, step_um: float) -> tuple[float, ...]:
    """Depths in µm for `Job.defocus_um`, from the first up to and including the last."""
    if not (step_um > 0 and 0 <= (last_um - first_um) / step_um < MOST_DEPTHS):
        raise FpmError(f"Give at most {MOST_DEPTHS} depths, from the lowest to the highest in a positive step.")
    return tuple(first_um + n * step_um for n in range(int((last_um - first_um) / step_um + 1e-6) + 1))


def without_frames(stack: Stack, frames: Iterable[int]) -> Stack:
    """The stack with these frames, counted from 0, left out as well."""
    setup = require_setup(stack)
    excluded = sorted({*setup.frames.exclude, *frames})
    if excluded and (excluded[-1] >= setup.frame_count or len(excluded) == setup.frame_count):
        raise FpmError(f"The frames run from 0 to {setup.frame_count - 1}. Leave out only some of those.")
    return replace(stack, setup=setup.with_frames(exclude=excluded))

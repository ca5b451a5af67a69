"""Each method's settings. The widget's form and the command's help are made from these, without loading torch."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from napari_fpm.model.setup import Model


class Options(Model):
    iterations: int | None = Field(
        None, ge=1, le=100_000, description="Exactly this many sweeps or steps; left out, it stops when converged"
    )
    recover_pupil: bool = Field(True, description="Refine the pupil on every tile")
    flat_glass: bool = Field(True, description="Find the empty glass, and give it a phase of 0 and an intensity of 1")


class AutoOptions(Options):
    """The quickest route to the best picture: gradient steps on the inner frames, then a few on all."""


class EpieOptions(Options):
    """Sequential updates, one frame at a time: the quickest picture."""

    step: float = Field(1.0, gt=0, le=2, description="Share of each frame's correction that is applied at first")
    adaptive_step: bool = Field(True, description="Halve the step whenever a sweep stops paying")
    robust: bool = Field(True, description="Weight down frames and pixels that fit badly")


class GradientOptions(Options):
    """All frames at once, with a Zernike pupil and total variation: the most careful picture."""

    smoothing: float = Field(1.0, ge=0, le=1000, description="Total variation, relative to what the noise calls for")
    weights: Path | None = Field(None, description="For a learned start; the shipped weights if left out")
    start: Literal["bright-field", "epie", "auto", "cdip-l", "cdip-lo", "dmftn"] = Field(
        "epie", description="The estimate to start from"
    )


class MultisliceOptions(Options):
    """For thick specimens: slices through the depth, and a picture with all of them in focus."""

    slice_count: int | None = Field(
        None, ge=2, le=64, description="Number of slices; found from the frames if left out"
    )
    first_um: float | None = Field(
        None, ge=-5000, le=5000, description="z of the lowest slice, in µm; found if left out"
    )
    last_um: float | None = Field(
        None, ge=-5000, le=5000, description="z of the highest slice, in µm; found if left out"
    )

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if (
            (self.first_um is None) != (self.last_um is None)
            or (self.first_um or 0) > (self.last_um or 0)
            or (self.first_um is not None and self.first_um == self.last_um)
        ):
            raise ValueError("give both first_um and last_um, the first below the last, or neither")
        return self


class LearnedOptions(Options):
    weights: Path | None = Field(None, description="A file from napari-fpm train; the shipped weights if left out")


class DmftnOptions(LearnedOptions):
    """As auto, then one pass of a network: the cleanest intensity from dense frames."""


class CdipLearnedOptions(LearnedOptions):
    """A rough estimate, corrected by the trained U-Net."""


class CdipRandomOptions(Options):
    """An untrained U-Net, fitted to the frames."""


class CdipOptions(LearnedOptions):
    """The trained U-Net, fitted to the frames: for few frames with little overlap."""

    polish: bool = Field(True, description="Include the gradient stage on the pixels")

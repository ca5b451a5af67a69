"""How to run, apart from the setup: the choices on the Method tab."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from qtpy.QtCore import QObject

from napari_fpm.core.errors import FpmError
from napari_fpm.job import Job, depth_range
from napari_fpm.methods import METHODS
from napari_fpm.model.result import Record
from napari_fpm.model.setup import Model
from napari_fpm.widgets.state.choices import Choices

WHOLE_FIELD, RECTANGLE = "whole field", "rectangle"


class RunChoices(Model):
    method: Literal[tuple(METHODS)] = Field("auto", description="How to reconstruct")  # type: ignore[valid-type]
    region: Literal["whole field", "rectangle"] = Field(
        "whole field", description="All of the frames, or a rectangle that you draw in the viewer"
    )
    calibrate: bool = Field(True, description="Find the true LED positions, pupil and focus from the frames")
    focus_um: float | None = Field(None, description="Defocus set by hand, or the first of a range of depths, in µm")
    last_focus_um: float | None = Field(None, description="The last of a range of depths, in µm")
    focus_step_um: float | None = Field(None, description="From one depth to the next, in µm")
    output: Path | None = Field(None, description="An .ome.zarr or .ome.tif; a stopped run into a file can continue")
    slices: bool = Field(False, description="Give a thick specimen's slices alone, as a file must be asked to")
    device: Literal["auto", "cpu", "cuda", "mps"] = Field(
        "auto", description="Where to compute; auto prefers an NVIDIA GPU"
    )
    threads: int | None = Field(None, description="Tiles solved at once; left out, one for each core")
    scheduler: str | None = Field(None, description="Address of a dask.distributed scheduler; needs an output file")

    @property
    def depths_um(self) -> tuple[float, ...]:
        if self.last_focus_um is None and self.focus_step_um is None:
            return () if self.focus_um is None else (self.focus_um,)
        if self.focus_um is None or self.last_focus_um is None or self.focus_step_um is None:
            raise FpmError("A range of depths needs its first focus, its last focus and a step.")
        return depth_range(self.focus_um, self.last_focus_um, self.focus_step_um)


class RunSettings(Choices[RunChoices]):
    def __init__(self, parent: QObject) -> None:
        super().__init__(RunChoices, parent)
        self._options: dict[str, dict[str, Any]] = {}  # each method keeps its own

    @property
    def method(self) -> str:
        return str(self["method"])

    @property
    def options(self) -> dict[str, Any]:
        return self._options.setdefault(self.method, {})

    def job(self) -> Job:
        """Without its stacks, region and output."""
        choices = self.validated()
        computing = choices.model_dump(include={"calibrate", "slices", "threads", "device", "scheduler"})
        return Job((), choices.method, dict(self.options), defocus_um=choices.depths_um, **computing)

    def set_option(self, key: str, value: Any) -> None:
        self._store(self.options, key, value)

    def use(self, method: str, options: dict[str, Any]) -> None:
        """Choose a method, and lay these over its options. None removes one."""
        merged = self._options.get(method, {}) | options
        self._options[method] = {key: value for key, value in merged.items() if value is not None}
        self.set("method", method)

    def restore(self, record: Record) -> None:
        layout, depths = record.layout, () if record.holds_slices else record.layout.defocus_um
        is_whole = layout.region.shape == record.frame_shape
        self.values = {"calibrate": record.calibrated, "region": WHOLE_FIELD if is_whole else RECTANGLE}
        if record.method in METHODS:
            self.values["method"] = record.method
            self._options[record.method] = {key: value for key, value in record.options.items() if value is not None}
        if record.holds_slices:
            self.values["slices"] = True
        if depths:
            self.values["focus_um"] = depths[0]
        if depths[1:]:
            self.values |= {"last_focus_um": depths[-1], "focus_step_um": layout.depth_step_um}
        self.changed.emit()

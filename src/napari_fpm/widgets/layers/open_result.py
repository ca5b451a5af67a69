"""A result as the viewer holds it."""

from dataclasses import dataclass, field

from napari_fpm.io.channels import name_of
from napari_fpm.model.result import Result
from napari_fpm.widgets.layers.acquisition import Acquisition


@dataclass(eq=False)
class OpenResult:
    """It stays the same object when its result is levelled, scaled or saved, so it tells one result from another."""

    result: Result
    acquisition: Acquisition | None = None  # that it was made from, if that is open
    is_revised: bool = False  # levelled or scaled since it was saved
    twin: "OpenResult | None" = field(default=None, repr=False)  # its slices, or the picture in focus of these slices

    @property
    def name(self) -> str:
        return self.acquisition.name if self.acquisition else name_of(self.result.record)

    @property
    def warnings(self) -> list[str]:
        """What holds for a thick specimen holds however it is looked at."""
        records = [one.result.record for one in (self, self.twin) if one]
        return list(dict.fromkeys(line for record in records for line in (*record.warnings, *record.failures)))

    def came_from(self, acquisition: Acquisition) -> bool:
        if self.acquisition:
            return self.acquisition is acquisition
        record, first_times = self.result.record, [stacks[0] for stacks in acquisition.by_colour.values()]
        shapes = [(found.setup.frame_count, *record.frame_shape) for found in record.calibrations]
        return record.stack_name == first_times[0].name and shapes == [stack.frames.shape for stack in first_times]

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

    def came_from(self, acquisition: Acquisition) -> bool:
        """A saved result knows its frames by their values. Their name is no evidence: many stacks are called stack."""
        if self.acquisition:
            return self.acquisition is acquisition
        digest = self.result.record.frames_digest
        return bool(digest) and self._fits(acquisition) and digest == acquisition.digest

    def may_have_come_from(self, acquisition: Acquisition) -> bool:
        """Results of formats 1 and 2 do not know their frames, so only the user can tell."""
        return not (self.acquisition or self.result.record.frames_digest) and self._fits(acquisition)

    def shows_same_field(self, other: "OpenResult") -> bool:
        record, theirs = self.result.record, other.result.record
        same_stack = self.acquisition is not None and self.acquisition is other.acquisition
        same_frames = bool(record.frames_digest) and record.frames_digest == theirs.frames_digest
        return self is other or ((same_stack or same_frames) and record.layout.region == theirs.layout.region)

    def _fits(self, acquisition: Acquisition) -> bool:
        record = self.result.record
        shapes = [(found.setup.frame_count, *record.frame_shape) for found in record.calibrations]
        return shapes == [stack.frames.shape for stack in acquisition.first_times]

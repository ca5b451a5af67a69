"""A result as the viewer holds it."""

import weakref
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_fpm.core.errors import FpmError
from napari_fpm.io.channels import name_of
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.result import Result
from napari_fpm.widgets.layers.acquisition import Acquisition


def checksum_of(labels: Any) -> int:
    """Of labels in memory, which the brush changes in place; 0 of any others."""
    return zlib.crc32(np.ascontiguousarray(labels).data) if type(labels) is np.ndarray else 0


@dataclass(eq=False)
class OpenResult:
    """It stays the same object when its result is levelled, scaled or saved, so it tells one result from another."""

    result: Result
    acquisition: Acquisition | None = None  # that it was made from, if that is open
    is_revised: bool = False  # levelled or scaled since it was saved
    twin: "OpenResult | None" = field(default=None, repr=False)  # its slices, or the picture in focus of these slices
    is_analysed_anew: bool = False  # its analysis is not the one in its file
    is_stale: bool = False  # its analysis's labels are known to have changed since the table was made
    _checksum: int = 0  # of the labels at that time
    _outlines: weakref.ref[Labels] | None = None

    def __post_init__(self) -> None:
        self._checksum = checksum_of(self.result.analysis and self.result.analysis.labels)

    @property
    def name(self) -> str:
        return self.acquisition.name if self.acquisition else name_of(self.result.record)

    @property
    def outlines(self) -> Labels | None:
        """The layer that shows its analysis's labels. It may be another plugin's."""
        return self._outlines() if self._outlines else None

    @outlines.setter
    def outlines(self, layer: Labels | None) -> None:
        self._outlines = None if layer is None else weakref.ref(layer)

    @property
    def has_corrections(self) -> bool:
        return self.is_stale or bool(self.result.analysis and self.result.analysis.edited)

    def analysed(self, analysis: Analysis | None, checksum: int) -> None:
        """Keep a new table, made when its labels had this checksum."""
        self.revise(analysis)
        self.is_stale, self._checksum = False, checksum

    def revise(self, analysis: Analysis | None) -> None:
        self.result, self.is_analysed_anew = replace(self.result, analysis=analysis), True

    def notice_edits(self) -> bool:
        """Whether the labels have changed since the table was made, as they can while no widget watches."""
        if self.result.analysis and not self.is_stale:
            self.is_stale = checksum_of(self.result.analysis.labels) != self._checksum
        return self.is_stale

    def to_save(self) -> Result:
        """Without a table that no longer describes the outlines."""
        analysis = self.result.analysis
        if analysis and self.notice_edits():
            return replace(self.result, analysis=replace(analysis, cells=None, edited=True))
        return self.result

    def measured(self) -> Analysis:
        """With a table that describes the outlines, or else refused."""
        analysis = self.to_save().analysis
        if analysis is None or analysis.cells is None:
            raise FpmError("The cells have changed since they were measured. Press Measure first.")
        return analysis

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

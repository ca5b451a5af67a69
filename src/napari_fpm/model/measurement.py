"""The settings of a measurement, and the choice of its rows, as data that can be stored."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from napari_fpm.core.errors import FpmError
from napari_fpm.model.setup import Model

Cells = dict[str, np.ndarray]  # columns, as scikit-image's regionprops_table gives them
Limits = tuple[float | None, float | None]  # the least and the most, both included; None is no limit
Mark = Literal["clump", "touches_edge", "distrusted", "stained"]
INCREMENT_UM3_PER_PG = 0.18  # the usual figure for protein


class RowFilter(Model):
    """Which rows of a table to keep: `RowFilter(ranges={"area_um2": (30, 60)}, without=["clump"])`."""

    ranges: dict[str, Limits] = Field(default_factory=dict)  # by column; a missing figure lies in no range
    without: tuple[Mark, ...] = ()  # rows with any of these marks are left out

    @field_validator("ranges")
    @classmethod
    def _in_order(cls, ranges: dict[str, Limits]) -> dict[str, Limits]:
        for column, (least, most) in ranges.items():
            if least is not None and most is not None and least > most:
                raise ValueError(f"the range of {column} runs from {least:g} down to {most:g}; give the least first")
        return {column: limits for column, limits in ranges.items() if limits != (None, None)}

    def __bool__(self) -> bool:
        return bool(self.ranges or self.without)

    def __str__(self) -> str:
        parts = [f"{column} {_span(*limits)}" for column, limits in self.ranges.items()]
        return ", ".join(parts + [f"without {mark}" for mark in self.without]) or "all rows"

    def keeps(self, cells: Mapping[str, Any]) -> np.ndarray:
        """True for each row that is kept."""
        kept = np.ones(len(cells["label"]), bool)
        for column, (least, most) in self.ranges.items():
            if least is not None:
                kept &= _figures(cells, column) >= least
            if most is not None:
                kept &= _figures(cells, column) <= most
        for mark in self.without:
            kept &= _figures(cells, mark) == 0
        return kept

    def apply(self, cells: Mapping[str, Any]) -> Cells:
        """A new table of the rows that are kept."""
        kept = self.keeps(cells)
        return {name: np.asarray(cells[name])[kept] for name in cells}


class MeasureSettings(Model):
    """All that a table depends on, besides the result and the outlines."""

    by: Literal["auto", "opd", "absorbance"] = Field(
        "auto",
        description="What sets cells apart from the glass: optical path (opd), or absorbance if they are stained",
    )
    threshold: float | None = Field(None, description="Where a cell begins, in nm or as absorbance")
    diameter_um: float | None = Field(None, description="Of a typical cell; left out, it is estimated")
    increment_um3_per_pg: float = Field(INCREMENT_UM3_PER_PG, description="The specific refraction increment")
    colour: str | None = Field(None, description="Whose phase gives the optical path; left out, the middle one")
    weigh_stained: bool = Field(False, description="Give stained cells a dry mass too, though a dye falsifies it")
    keep: RowFilter = RowFilter()


def _span(least: float | None, most: float | None) -> str:
    if least is None or most is None:
        return f"up to {most:g}" if least is None else f"from {least:g}"
    return f"{least:g} to {most:g}"


def _figures(cells: Mapping[str, Any], column: str) -> np.ndarray:
    numeric = [name for name in cells if np.asarray(cells[name]).dtype.kind in "buif"]
    if column not in numeric:
        raise FpmError(f"The table has no column of figures named '{column}'. Choose from {', '.join(numeric)}.")
    return np.asarray(cells[column])

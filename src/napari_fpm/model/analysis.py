"""The cells that were measured in a result: their outlines, their table, and how both came about."""

from dataclasses import dataclass, field, replace
from typing import Any

from napari_fpm.model.finding import Finding
from napari_fpm.model.measurement import Cells, MeasureSettings


@dataclass(frozen=True, eq=False)
class Analysis:
    """What is kept with a result, as `Result.analysis`.

    Attributes
    ----------
    labels
        Any sliceable array on the result's pixels, with 0 on the background and a whole number for each cell.
        It is (y, x), or has the result's time, or time and depth, too. Those of a saved result are a dask array.
    cells
        The whole table, before `settings.keep`. None if the result has changed since, and must be measured again.
    finding
        What the built-in finder went by. None if the labels came from elsewhere.
    edited
        Whether the labels were corrected by hand afterwards.
    """

    labels: Any
    cells: Cells | None = None
    settings: MeasureSettings = field(default_factory=MeasureSettings)
    finding: Finding | None = None
    edited: bool = False

    @property
    def kept(self) -> Cells | None:
        """The rows that pass the user's filter."""
        return None if self.cells is None else self.settings.keep.apply(self.cells)

    def outdated(self, stretch: float = 1.0) -> "Analysis":
        """For a result whose values have changed, or whose pixels are now `stretch` times as wide."""
        settings, finding = self.settings, self.finding
        if settings.diameter_um:
            settings = settings.replace(diameter_um=settings.diameter_um * stretch)
        if finding:
            finding = finding.replace(
                diameter_um=finding.diameter_um * stretch, least_area_um2=finding.least_area_um2 * stretch**2
            )
        return replace(self, cells=None, settings=settings, finding=finding)

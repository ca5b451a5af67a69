"""The figures of a comparison, as rows and as CSV."""

from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np

from napari_fpm.comparison.entries import Entry, compared_plane
from napari_fpm.comparison.halves import Curve, half_correlation
from napari_fpm.comparison.lineup import Lineup
from napari_fpm.core.errors import FpmError
from napari_fpm.io.outputs import as_text
from napari_fpm.job import Job
from napari_fpm.model.result import Result
from napari_fpm.progress import Progress, report
from napari_fpm.quality.frc import resolution
from napari_fpm.quality.scores import score


class Column(NamedTuple):
    title: str
    style: str  # a format specification
    meaning: str


COLUMNS = {
    "name": Column("Name", "", "The result"),
    "method": Column("Method", "", "How it was reconstructed"),
    "frames": Column("Frames used", "d", "Frames that were not left out"),
    "seconds": Column("Time (s)", ".1f", "Of the run; without calibration, if the comparison ran it"),
    "residual": Column("Residual", ".4f", "RMS misfit of the frames' amplitudes, as a share of their RMS"),
    "intensity_psnr": Column("Intensity PSNR (dB)", ".1f", "Against the reference, over a range of 1"),
    "phase_psnr": Column("Phase PSNR (dB)", ".1f", "Against the reference, over a range of 1 rad"),
    "intensity_ssim": Column("Intensity SSIM", ".3f", "Structural similarity to the reference; 1 is identical"),
    "phase_ssim": Column("Phase SSIM", ".3f", "Structural similarity to the reference; 1 is identical"),
    "resolution_um": Column("FRC resolution (µm)", ".2f", "The finest period on which two halves of the data agree"),
    "note": Column("Note", "", "Why a figure is missing, or what limits it"),
}
Row = dict[str, str | float | None]


@dataclass(frozen=True, eq=False)
class Table:
    rows: list[Row] = field(default_factory=list)
    basis: str = ""  # what the figures were measured against, and where
    curves: dict[Entry, Curve] = field(default_factory=dict)  # of Fourier ring correlation

    @property
    def columns(self) -> list[str]:
        return [key for key in COLUMNS if any(key in row for row in self.rows)]

    def csv_rows(self) -> list[list[str]]:
        def entry(row: Row, key: str) -> str:
            return cell(row, key) if COLUMNS[key].style else as_text(cell(row, key))

        titles = [*(COLUMNS[key].title for key in self.columns), "Measured"]
        return [titles, *([*(entry(row, key) for key in self.columns), self.basis] for row in self.rows)]


def cell(row: Row, key: str) -> str:
    return "" if row.get(key) is None else format(row[key], COLUMNS[key].style)


def facts(lineup: Lineup) -> Table:
    """What the results' records say, which needs no measuring."""
    return Table([_facts(entry, result) for entry, result in lineup.results])


def measure(lineup: Lineup, reference: Entry | None, template: Job | None = None) -> Table:
    """Scores against a reference, or without one the resolution. `template` says where to compute."""
    rows, curves = facts(lineup).rows, {}
    wanted = reference.field(lineup.window) if reference else None
    for row, (entry, result) in zip(rows, lineup.results, strict=True):
        report(Progress(f"Measuring {entry.name}"))
        if wanted is None:
            try:
                curves[entry] = half_correlation(result, entry.stack or lineup.stack, lineup.region, template)
                row |= _resolution(curves[entry], result)
            except FpmError as error:
                row |= {"resolution_um": None, "note": str(error)}
        elif entry is reference:
            row["note"] = "The reference."
        elif holed := [one for one in (entry, reference) if one and one.has_gaps(lineup.window)]:
            row["note"] = f"Not scored: {holed[0].name} is NaN in part of this region. Choose one that was solved."
        else:
            row |= asdict(score(entry.field(lineup.window), wanted))
    if reference:
        return Table(rows, f"Against {reference.name}, over {lineup.window}")
    return Table(rows, f"By Fourier ring correlation, in the middle of {lineup.region}", curves)


def _facts(entry: Entry, result: Result) -> Row:
    plane = compared_plane(result)
    return {
        "name": entry.name,
        "method": result.record.method,
        "frames": int(np.count_nonzero(plane.calibration.response.gains)),
        "seconds": result.record.seconds,
        "residual": plane.residual.overall,
    }


def _resolution(curve: Curve, result: Result) -> Row:
    found = resolution(*curve)
    if found.period_um is None:
        return {"resolution_um": None, "note": "The halves of the data agree on no detail."}
    note = "The halves agree up to the edge of the measured band." if found.at_band_edge else ""
    if result.record.method != "epie":
        note += " Halves solved by ePIE, since smoothing would inflate the figure."
    return {"resolution_um": found.period_um, "note": note.strip()}

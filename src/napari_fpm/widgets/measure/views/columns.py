"""What the window calls the table's columns and marks."""

from typing import NamedTuple

from napari_fpm.model.measurement import Mark
from napari_fpm.model.stack import COLOURS


class Column(NamedTuple):
    name: str
    heading: str  # narrow, on two lines
    meaning: str


FIGURES = {
    "area_um2": Column("Area (µm²)", "Area\n(µm²)", "Within the outline"),
    "dry_mass_pg": Column("Dry mass (pg)", "Mass\n(pg)", "Dry mass: area × mean optical path / refraction increment"),
    "dry_mass_sd_pg": Column("Mass uncertainty (pg)", "±\n(pg)", "One standard deviation, systematic error included"),
    "diameter_um": Column("Diameter (µm)", "Diam.\n(µm)", "Of a circle with the same area"),
    "mean_opd_nm": Column("Mean path (nm)", "Mean\n(nm)", "Mean optical path over the glass"),
    "peak_opd_nm": Column("Peak path (nm)", "Peak\n(nm)", "Longest optical path"),
    "absorbance": Column("Absorbance", "Absor-\nbance", "Mean of −log10 of the intensity"),
    **{
        f"absorbance_{name}": Column(f"Absorbance, {name}", f"Abs.\n{name}", f"Mean of −log10 of the {name} intensity")
        for name in COLOURS
    },
    "elongation": Column("Elongation", "Elon-\ngation", "Length over width: 1 for a circle"),
    "circularity": Column("Circularity", "Circu-\nlarity", "4π × area / perimeter²: 1 for a circle"),
    "solidity": Column("Solidity", "Soli-\ndity", "The share of its convex hull that the cell fills"),
}
PLACES = {
    "time": Column("Time", "Time", "Counted from 0"),
    "defocus_um": Column("Depth (µm)", "Depth\n(µm)", "The defocus of the plane"),
}
MARKS: dict[Mark, Column] = {
    "clump": Column("clumps", "clump", "Probably several cells in one outline"),
    "touches_edge": Column("cut", "cut", "The edge of the field cuts the cell"),
    "distrusted": Column("distrusted", "doubt", "A warning touches the cell's figures"),
}


def figure_text(value: float) -> str:
    if value != value:  # NaN
        return ""
    if isinstance(value, int):
        return str(value)
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"

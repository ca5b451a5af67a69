"""Writing the table, the profiles and the figure."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import get_args

from napari_fpm.comparison.look import Line, Look, Quantity
from napari_fpm.comparison.table import Table
from napari_fpm.io.outputs import check_target, save_csv, writing

FIGURES = ".png", ".pdf", ".svg"


def save_table(table: Table, path: Path, overwrite: bool = False) -> None:
    save_csv(table.csv_rows(), path, overwrite)


def save_profiles(look: Look, line: Line, path: Path, overwrite: bool = False) -> None:
    """Intensity and phase of every entry. A title starts with the quantity, so no name is taken for a formula."""
    columns = {}
    for shown in (replace(look, quantity=quantity) for quantity in get_args(Quantity)):
        columns["Distance (µm)"], values = shown.profiles(line)
        columns |= {f"{shown.label}: {entry.name}": along for entry, along in values.items()}
    rows = ([f"{value:.6g}" for value in row] for row in zip(*columns.values(), strict=True))
    save_csv([columns, *rows], path, overwrite)


def save_figure(
    look: Look,
    table: Table,
    path: Path,
    line: Line | None = None,
    limits: Mapping[str, tuple[float, float]] | None = None,
    overwrite: bool = False,
) -> None:
    from napari_fpm.comparison import figure  # matplotlib is slow to import

    check_target(path, FIGURES, overwrite)
    with writing(path) as file:
        file.write(figure.encoded(figure.draw(look, table, line, limits), path.suffix))

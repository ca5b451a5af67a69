"""A table of cells in a few sentences, and as CSV."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from napari_fpm.core.remedies import Message, SetOption, joined
from napari_fpm.io.failures import some
from napari_fpm.io.outputs import as_text, save_csv
from napari_fpm.measuring.doubts import SEPARATOR
from napari_fpm.model.finding import Finding
from napari_fpm.model.measurement import Cells, RowFilter


def summary(cells: Cells, finding: Finding | None = None, keep: RowFilter | None = None) -> Message:
    """Of the whole table: how the cells were found, which rows are kept and marked, and the medians of the rest."""
    count, sentences = len(cells["label"]), [finding.summary] if finding else []
    if not count and finding:
        return joined(" ", "No cells were found.", *finding.left_out)
    if not count:
        return Message("No cells: the labels are 0 everywhere.")
    what = "cells" if len(np.unique(cells["label"])) == count else "rows"
    if keep:
        cells = keep.apply(cells)
        what = f"of {count} {what} kept ({keep})"
    reasons = Counter(reason for doubt in cells["doubt"] if doubt for reason in doubt.split(SEPARATOR))
    why = f" ({some([reason for reason, _ in reasons.most_common()], 3)})" if reasons else ""
    sentences.append(
        f"{len(cells['label'])} {what}, {cells['touches_edge'].sum()} cut by the edge, "
        f"{cells['clump'].sum()} probably clumped and {cells['distrusted'].sum()} distrusted{why}."
    )
    sound = RowFilter(without=("touches_edge", "clump", "distrusted")).apply(cells)
    if len(sound["label"]):
        masses = sound["dry_mass_pg"][np.isfinite(sound["dry_mass_pg"])]
        mass = f", {np.median(masses):.3g} pg" if len(masses) else ""
        if np.isfinite(errors := sound.get("dry_mass_sd_pg", np.zeros(0))).any():
            mass += f", each ± {np.nanmedian(errors):.2g} pg"
        sentences.append(f"Medians of the rest: {np.median(sound['area_um2']):.4g} µm²{mass}.")
    return joined(" ", *sentences, *_about_stains(cells))


def save_cells(cells: Cells, path: str | Path, overwrite: bool = False) -> None:
    """As CSV. A figure that is missing stays empty."""

    def rows() -> Iterator[Any]:
        yield cells.keys()
        for row in zip(*cells.values(), strict=True):
            yield map(_field, row)

    save_csv(rows(), Path(path), overwrite)


def _field(value: Any) -> Any:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.6g}"
    return as_text(value) if isinstance(value, str) else value


def _about_stains(cells: Cells) -> list[str]:
    stained = cells["stained"]
    if not stained.any():
        return []
    cause = "These cells are stained" if stained.all() else f"Stained or dark: {stained.sum()}"
    if np.isfinite(cells["dry_mass_pg"][stained]).any():
        return [f"{cause}. A dye changes the phase, so their masses are only rough."]
    remedy = SetOption("For a rough one", "weigh_stained", True)
    return [Message(f"{cause}. A dye changes the phase, so they have no dry mass.", remedy)]

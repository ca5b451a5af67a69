"""What the canvas holds in each view: a list of cells."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from napari_fpm.comparison.entries import Entry
from napari_fpm.comparison.look import SPECTRUM_DECADES, Look
from napari_fpm.comparison.pictures import Painter, Patch
from napari_fpm.widgets.layers.results import PHASE_COLORMAP

GRID, SWIPE, FLICKER, DIFFERENCE, SPECTRUM = "Side by side", "Swipe", "Flicker", "Difference", "Spectrum"
VIEWS = GRID, SWIPE, FLICKER, DIFFERENCE, SPECTRUM
PAIRED = SWIPE, FLICKER, DIFFERENCE
Limits = tuple[float, float]


@dataclass(frozen=True)
class Cell:
    name: str
    paint: Painter
    colormap: str
    scale: str  # cells of one scale share their contrast
    limits: Limits


def cells(view: str, look: Look, pair: tuple[Entry, Entry], share: float, known: Mapping[str, Limits]) -> list[Cell]:
    """`share` of the width shows the first of the pair. `known` holds the contrasts so far, by scale."""
    (first, second), colormap = pair, "gray" if look.quantity == "intensity" else PHASE_COLORMAP
    if view == DIFFERENCE:
        paint = look.difference(first, second)
        reach = max(map(abs, look.limits([paint])))
        return [Cell(f"{first.name} − {second.name}", paint, "PiYG", DIFFERENCE, (-reach, reach))]
    if view == SPECTRUM:
        spectra = {entry.name: look.spectrum(entry) for entry in look.entries}
        top = look.limits(spectra.values())[1]
        return [Cell(name, paint, "magma", SPECTRUM, (top - SPECTRUM_DECADES, top)) for name, paint in spectra.items()]
    limits = known.get(look.label) or look.limits()
    if view == GRID:
        return [
            Cell(entry.name, look.painter(entry), colormap, look.label, limits)
            if entry in look.entries
            else Cell(entry.name, entry.intensity, "gray", entry.name, look.limits([entry.intensity]))
            for entry in look.lineup.entries
        ]
    if view == FLICKER:
        shown = first if share else second
        return [Cell(shown.name, look.painter(shown), colormap, look.label, limits)]
    return [Cell(f"{first.name} | {second.name}", _swiped(look, first, second, share), colormap, look.label, limits)]


def _swiped(look: Look, first: Entry, second: Entry, share: float) -> Painter:
    edge = look.lineup.region.left + share * look.lineup.region.width
    left, right = look.painter(first), look.painter(second)

    def paint(patch: Patch) -> np.ndarray:
        picture = np.where(patch.columns < edge, left(patch), right(patch))
        # A thin dark line marks the divide.
        return np.where(abs(patch.columns - edge - patch.step / 4) < patch.step / 2, picture.min(), picture)

    return paint

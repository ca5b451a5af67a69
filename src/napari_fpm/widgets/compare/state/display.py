"""How the lineup is shown now: the quantity, the view, the pair, and what the user drew."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer, Signal

from napari_fpm.comparison.entries import Entry
from napari_fpm.comparison.lineup import Lineup
from napari_fpm.comparison.look import Line, Look
from napari_fpm.core.region import Region
from napari_fpm.widgets.compare.state import scenes
from napari_fpm.widgets.compare.state.stage import Stage
from napari_fpm.widgets.layers.placement import Placement

FLICKER_MS = 600
LINE, BACKGROUND = "line", "background"


class Display(QObject):
    changed = Signal()

    def __init__(self, viewer: ViewerModel, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer, self.view, self.share = viewer, scenes.GRID, 0.5
        self.stage: Stage | None = None
        self.look: Look | None = None
        self.line: Line | None = None
        self.drawing: str | None = None
        self.pair: list[Entry] = []
        self._flicker = QTimer(self)
        self._flicker.timeout.connect(self._flip)

    @property
    def active(self) -> Layer | None:
        return self.stage.images[-1] if self.stage else None

    def open(self, lineup: Lineup, placement: Placement) -> None:
        self.stage, self.look, self.view = Stage(self.viewer, lineup, placement), Look(lineup), scenes.GRID
        self.pair = [lineup.results[0][0], lineup.entries[-1]]
        self._show()

    def close(self) -> None:
        stage, self.stage, self.look, self.line, self.drawing, self.pair = self.stage, None, None, None, None, []
        self._flicker.stop()
        if stage:
            stage.leave()
        self.changed.emit()

    def fit(self) -> None:
        if self.stage:
            self.stage.fit()

    def restyle(self, **changes: Any) -> None:
        """Change fields of the look."""
        if self.look and self.stage:
            if "background" in changes:  # the phase moves, so its contrast must follow
                self.stage.limits.clear()
            self.look = replace(self.look, **changes)
            self._show()

    def set_view(self, view: str) -> None:
        self.view, self.share = view, 0.5
        self._show()

    def set_pair(self, place: int, entry: Entry) -> None:
        self.pair[place] = entry
        self._show()

    def swipe(self, share: float) -> None:
        self.share = share
        self._paint()

    def draw(self, what: str | None) -> None:
        """Let the next drag on the canvas draw a LINE or a BACKGROUND."""
        self.drawing = what
        if self.stage:
            self.stage.await_drag(self._on_drawn if what else None, self._on_dragging)
        self.changed.emit()

    def clear_marks(self) -> None:
        self.line = None
        self.restyle(background=None)

    def _on_dragging(self, line: Line) -> None:
        if self.look and self.drawing == LINE:
            self._mark(line, self.look.background)
        else:
            self._mark(self.line, _spanned(line))

    def _on_drawn(self, line: Line) -> None:
        what = self.drawing
        self.draw(None)
        if what == LINE:
            self.line = line
            self._show()
        else:
            self.restyle(quantity="phase", background=_spanned(line))

    def _mark(self, line: Line | None, background: Region | None) -> None:
        if self.stage:
            self.stage.mark(_marks(line, background))

    def _show(self) -> None:
        if not (self.look and self.stage):
            return
        entries = self.look.entries
        first = self.pair[0] if self.pair[0] in entries else entries[0]
        others = [entry for entry in (self.pair[1], *entries) if entry in entries and entry is not first]
        self.pair = [first, (others or entries)[0]]
        self._paint()
        if self.view == scenes.FLICKER:
            self._flicker.start(FLICKER_MS)
        else:
            self._flicker.stop()
        self.changed.emit()

    def _paint(self) -> None:
        if self.look and self.stage:
            cells = scenes.cells(self.view, self.look, (self.pair[0], self.pair[1]), self.share, self.stage.limits)
            self.stage.show(cells, _marks(self.line, self.look.background), is_map=self.view != scenes.SPECTRUM)

    def _flip(self) -> None:
        self.swipe(float(not self.share))


def _spanned(line: Line) -> Region:
    first, last = np.sort(np.rint(line).astype(int), 0)
    return Region(*first.tolist(), *(last - first + 1).tolist())


def _marks(line: Line | None, background: Region | None) -> list[Line]:
    return [*filter(None, [line]), *_outline(background)]


def _outline(region: Region | None) -> list[Line]:
    if region is None:
        return []
    top, left = region.top - 0.5, region.left - 0.5
    bottom, right = top + region.height, left + region.width
    corners = [(top, left), (top, right), (bottom, right), (bottom, left)]
    return list(zip(corners, corners[1:] + corners[:1], strict=True))

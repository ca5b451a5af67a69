"""Why each row of a table should be distrusted, in a few words."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from napari_fpm.core.region import Region
from napari_fpm.model.result import Plane, Record
from napari_fpm.quality.caveats import in_short, warnings_by_plane
from napari_fpm.quality.doubts import UNSOLVED

SEPARATOR = "; "


class Doubts:
    """A record's warnings by the plane that is measured, which stands for all of a thick specimen's slices."""

    def __init__(self, record: Record) -> None:
        def measured(plane: Plane) -> Plane:
            return plane._replace(depth=0) if record.holds_slices else plane

        self._of_planes: dict[Plane, list[str]] = defaultdict(list)
        solved = {entry.plane for entry in record.planes}
        for plane, lines in warnings_by_plane(record).items():
            # A failure's own words may hold the user's folders, which must not go into a table that is shared.
            self._of_planes[measured(plane)] += map(in_short, lines if plane in solved else [UNSOLVED])
        self._tiles: dict[tuple[Plane, str], set[Region]] = defaultdict(set)
        for entry in record.planes:
            for tile in entry.residual.by_tile:
                if tile.doubt:  # in any colour, since a cell has an absorbance in each
                    region = tile.region.within(record.layout.region).scaled(record.layout.upsampling)
                    self._tiles[measured(entry.plane)._replace(colour=0), in_short(tile.doubt)].add(region)
        self._of_tiles = list(dict.fromkeys(reason for _, reason in self._tiles))

    def zones(self, plane: Plane) -> list[set[Region]]:
        """For each reason to doubt a tile, those that it holds for, in the result's pixels."""
        return [self._tiles[plane._replace(colour=0), reason] for reason in self._of_tiles]

    def column(self, planes: Sequence[Plane], in_zones: np.ndarray, own: Mapping[str, np.ndarray]) -> np.ndarray:
        """From each row's plane, whether it lies in each of `zones`, and further reasons with the rows they mark."""
        reasons, marked = np.array([*self._of_tiles, *own]), np.transpose([*in_zones, *own.values()])
        rows = ([*self._of_planes[plane], *reasons[marks]] for plane, marks in zip(planes, marked, strict=True))
        return np.array([_joined(row) for row in rows], str)


def _joined(reasons: Iterable[str]) -> str:
    return SEPARATOR.join(dict.fromkeys(reasons))

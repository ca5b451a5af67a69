"""A block of labels as spans: stretches of one label along a row. There are far fewer of them than pixels."""

from typing import NamedTuple, Self

import numpy as np

from napari_fpm.core.region import Region


class Spans(NamedTuple):
    """Without those of the background."""

    label: np.ndarray
    row: np.ndarray
    first: np.ndarray  # column
    length: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, block: Region) -> Self:
        """In raster order, as the pixels of `values[labels != 0]` are."""
        begins = np.ones(labels.shape, bool)
        np.not_equal(labels[:, 1:], labels[:, :-1], out=begins[:, 1:])
        starts = np.flatnonzero(begins)
        found, lengths = labels.ravel()[starts], np.diff(starts, append=labels.size)
        inside = found != 0
        rows, columns = np.divmod(starts[inside], block.width)
        return cls(found[inside].astype(np.uint64), rows + block.top, columns + block.left, lengths[inside])

    @property
    def last(self) -> np.ndarray:
        return self.first + self.length - 1

    @property
    def offsets(self) -> np.ndarray:
        """How many pixels the earlier spans hold."""
        return np.cumsum(self.length) - self.length

    def where(self, chosen: np.ndarray) -> Self:
        return type(self)(*(part[chosen] for part in self))

    def followed_by(self, others: "Spans") -> Self:
        return type(self)(*(np.concatenate(parts) for parts in zip(self, others, strict=True)))

    def reach(self, region: Region) -> np.ndarray:
        """True for each span with a pixel in the region."""
        rows, columns = region.slices
        in_rows = (self.row >= rows.start) & (self.row < rows.stop)
        return in_rows & (self.last >= columns.start) & (self.first < columns.stop)

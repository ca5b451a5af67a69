"""Which labels are probably clumps, and which are stained, each judged among all that were measured with it."""

import numpy as np

from napari_fpm.measuring.contents import Contents
from napari_fpm.measuring.planes import is_dark
from napari_fpm.measuring.shapes import Shapes

TWO_HUMPS = 1.8  # the kurtosis of an even bar, which no single heap goes under
LONG, WAISTED = 1.4, 0.97  # two discs have an elongation of 2.2 and a solidity of 0.88; a ring is neither
LARGE = 1.5  # half-way from one typical cell to two
THIN = 0.7  # of a typical cell's matter in each pixel; a cell that spreads gets thinner, and a clump does not
HEAPED = 2 / 3  # the spread of a paraboloid; under it, the matter gathers round one nucleus
ROUND, CONVEX = 0.9, 0.99  # a circularity and a solidity that leave no room for a notch between two cells
DYED = 0.25  # of a cell's pixels; a nucleus covers more, and a speck of dust less
STAINED_SHARE, MOST_DUST = 0.05, 2  # of the cells' area; dark objects in a field that are no evidence of a dye


def clumps(shapes: Shapes, contents: Contents) -> np.ndarray:
    """A label with two humps and a waist, or one that holds far more than a typical cell and is not shaped as one."""
    paired = (contents.kurtosis < TWO_HUMPS) & (shapes.elongation > LONG) & (shapes.solidity < WAISTED)
    single = ~paired & ~shapes.touches_edge & np.isfinite(contents.matter)
    if not single.any():
        return paired
    single &= shapes.circularity >= np.median(shapes.circularity[single])

    def relative(values: np.ndarray) -> np.ndarray:
        """To the typical cell's. Weights by diameter keep many specks from being typical."""
        return values / np.quantile(values[single], 0.5, weights=np.sqrt(shapes.area[single]), method="inverted_cdf")

    large = (relative(shapes.area) > LARGE) & (relative(contents.matter) > LARGE)
    flat = (relative(contents.matter / shapes.area) < THIN) | (contents.spread < HEAPED)
    smooth = (shapes.circularity > ROUND) | (shapes.solidity > CONVEX)
    return paired | (large & ~flat & ~smooth)


def stained(shapes: Shapes, contents: Contents, planes: int) -> np.ndarray:
    """All of a stained specimen, whose pale cells were in the dye too. Of any other, only what is dark itself."""
    dark = is_dark(contents.absorbance.max(0), contents.mean_phase) & (contents.dark_share > DYED)
    is_dyed = dark.sum() > MOST_DUST * planes and shapes.area[dark].sum() > STAINED_SHARE * shapes.area.sum()
    return dark | is_dyed

"""What all image layers here share: a contrast that ignores outliers, and colours joined into RGB."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def contrast(picture: Any) -> tuple[float, float]:
    values = np.asarray(picture)
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, (0.1, 99.9)) if values.size else (0, 1)
    return float(low), float(high if high > low else low + 1)


def as_rgb(by_colour: Mapping[Any, Any]) -> Any:
    """Lazy if the pictures are. A colour that was not acquired stays black."""
    black = np.zeros_like(next(iter(by_colour.values())))
    return np.stack([by_colour.get(colour, black) for colour in ("red", "green", "blue")], -1)

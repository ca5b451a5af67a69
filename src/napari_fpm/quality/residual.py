"""How well a result explains its frames, summed up from its tiles."""

from collections.abc import Mapping

import numpy as np

from napari_fpm.core.region import Region
from napari_fpm.model.result import Residual, TileResidual
from napari_fpm.mosaic.checkpoints import TileFit
from napari_fpm.quality.doubts import UNSOLVED, tile_doubt, unexplained_shares


def summarize(fits: Mapping[Region, TileFit], used: np.ndarray, holes: Mapping[Region, str]) -> Residual:
    """Every frame that is `used` counts in full, whatever weight the solver gave it. `holes` gives their causes."""
    error, signal, weight, bright, background = (
        np.array([getattr(fit, name) for fit in fits.values()])
        for name in ("squared_error", "squared_signal", "weight", "bright", "background")
    )
    shares = unexplained_shares([*fits.values()])

    def ratio(chosen: np.ndarray, at: tuple | slice | int = slice(None)) -> float | None:
        total = float((signal[at] * chosen).sum(dtype=float))
        return round((float((error[at] * chosen).sum(dtype=float)) / total) ** 0.5, 5) if total > 0 else None

    tiles = [
        TileResidual(
            region=tile,
            bright=ratio(used & bright[n], n),
            dark=ratio(used & ~bright[n], n),
            aberrations=fit.aberrations.astype(float).round(3).tolist(),
            unexplained=[round(float(share), 4) if np.isfinite(share) else None for share in shares[n]],
            sliced=bool(fit.sliced),
            doubt=tile_doubt(fit, shares[n], used),
        )
        for n, (tile, fit) in enumerate(fits.items())
    ]
    tiles += [
        TileResidual(region=tile, bright=None, dark=None, aberrations=(), doubt=f"{UNSOLVED} ({cause})")
        for tile, cause in holes.items()
    ]
    return Residual(
        overall=ratio(used),
        bright=ratio(used & bright),
        dark=ratio(used & ~bright),
        by_frame=tuple(ratio(used[frame], np.s_[:, frame]) for frame in range(len(used))),
        by_tile=sorted(tiles, key=lambda tile: tile.region),
        frame_is_bright=(bright.mean(0) >= 0.5).tolist(),
        frame_weights=weight.mean(0, dtype=float).round(3).tolist(),
        frame_backgrounds=background.mean(0, dtype=float).tolist(),
    )

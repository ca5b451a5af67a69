"""When a result should be distrusted, where, and why.

The limits lie between the worst of the right results and the best of the wrong ones, over simulated benches with
faults and real blood smears. docs/verdict.md has the figures.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from napari_fpm.io.failures import some
from napari_fpm.model.calibration import UNSETTLED_TURN
from napari_fpm.model.result import PlaneRecord
from napari_fpm.mosaic.checkpoints import TileFit

UNEXPLAINED = 0.35, 0.6  # of the bright and of the dark frames' detail
EMPTY = 0.5  # of a well-filled tile's detail
SATURATED, BLACK = 0.25, 0.6  # of the bright and of the dark frames' pixels
ALL_BLACK = 0.95  # calibration then bends the board to fit the few lit pixels, and hides half of the misfit
LARGE_SD_RAD, LARGE_SD_SHARE = 0.11, 0.19  # of the phase over the specimen: in radians, and of its height
SMALL_SD_SHARE = 0.075  # under which a tall specimen's is not large, whatever it is in radians
FAINTEST_RAD = 0.04  # a specimen's height, under which its share means little
UNCERTAIN = "Distrust heights and masses: the specimen's phase is uncertain by"
NO_GLASS = (
    "No empty glass is known in this result, so the phase's zero is arbitrary, and absorbances may be off. "
    "Draw the glass in the Measure widget, and level on it."
)
MISFIT = "it does not predict frames' pixels that it was not fitted to"
CAUSES = "pixel size is probably wrong", "a fault of the frames"  # words of calibration's warnings
UNSOLVED = "it could not be solved there, and is NaN"
ABOUT_TILES = "Distrust the result "  # how a warning begins that holds only for the tiles with a doubt
UNJUDGED = (
    "The result could not be checked against the frames: they show too little detail above their noise, or the region "
    "is too small. If they look sharp and clean, check the pixel size, the magnification and the NA."
)


def unexplained_shares(fits: Sequence[TileFit]) -> np.ndarray:
    """(tile, 2). All that an empty tile shows is dust on the optics, so it is held against the specimen's detail."""
    shares, detail = np.array([fit.unexplained for fit in fits]), np.array([fit.detail for fit in fits])
    least = EMPTY * np.quantile(np.nan_to_num(detail), 0.9, axis=0)
    return shares * detail / np.maximum(detail, least)


def tile_doubt(fit: TileFit, unexplained: np.ndarray, used: np.ndarray) -> str:
    bright, dark = fit.bright & used, ~fit.bright & used
    if bright.any() and fit.saturated[bright].mean() > SATURATED:
        return "the bright frames are heavily saturated, so expose them for less time"
    black = fit.black[dark].mean() if dark.any() else 0
    if not (unexplained > np.multiply(UNEXPLAINED, 0.5 if black > ALL_BLACK else 1)).any():
        return ""
    if black > BLACK:
        return "the dark frames are clipped at the black level, so raise the camera's offset or expose them for longer"
    return MISFIT


def warnings_about(planes: Sequence[PlaneRecord], flat_glass: bool) -> tuple[str, ...]:
    """What the user must know before trusting the picture. Of a z stack, only the best depth need be right."""
    pictures: dict[tuple[int, int], list[PlaneRecord]] = {}
    for entry in planes:
        pictures.setdefault(entry.plane[:2], []).append(entry)
    by_time: dict[int, list[str]] = {}
    for (time, _), depths in pictures.items():
        best = min(depths, key=lambda entry: entry.residual.overall or 0)
        lines = by_time.setdefault(time, [])
        for entry in depths:
            if entry is best or any(tile.doubt.startswith(UNSOLVED) for tile in entry.residual.by_tile):
                lines += _about_tiles(entry)
        if all(tile.doubt for tile in best.residual.by_tile):  # of a failed fit, only its causes are worth telling
            lines += [line for line in best.calibration.warnings if any(cause in line for cause in CAUSES)]
        else:
            lines += [*best.calibration.warnings, *left_open(best), *about_heights(best)]
            if flat_glass and not best.glass:
                lines.append(NO_GLASS)
    return with_time_points(by_time, in_series=planes[-1].plane.time > 0)


def left_open(plane: PlaneRecord) -> list[str]:
    """What the frames did not tell: whether the result fits them, and the phase's sign."""
    tiles, lines = plane.residual.by_tile, []
    if all(tile.unexplained == (None, None) for tile in tiles) and not all(tile.doubt for tile in tiles):
        lines.append(UNJUDGED)
    if not plane.calibration.turn_settled and not (plane.glass and plane.glass.only_absorbs):
        lines.append(UNSETTLED_TURN)
    return lines


def with_time_points(by_time: Mapping[int, Sequence[str]], in_series: bool) -> tuple[str, ...]:
    """Each line once. In a series it names its time point, unless it holds for all of several."""
    everywhere = set.intersection(*map(set, by_time.values())) if len(by_time) > 1 or not in_series else set()
    named = (line if line in everywhere else f"Time point {time}: {line}" for time in by_time for line in by_time[time])
    return tuple(dict.fromkeys(named))


def time_point_of(warning: str) -> tuple[int | None, str]:
    """The time point that a warning names, or None if it holds for all, and the rest of it."""
    named = re.match(r"Time point (\d+): ", warning)
    return (int(named[1]), warning[named.end() :]) if named else (None, warning)


def _about_tiles(plane: PlaneRecord) -> list[str]:
    tiles, lines = plane.residual.by_tile, []
    for doubt in dict.fromkeys(tile.doubt for tile in tiles if tile.doubt):
        places = [f"({tile.region})" for tile in tiles if tile.doubt == doubt]
        where = (
            "everywhere" if len(places) == len(tiles) else f"in {len(places)} of {len(tiles)} tiles {some(places, 3)}"
        )
        advice = " Check the setup, and compare frames with their predictions." if doubt == MISFIT else ""
        lines.append(f"{ABOUT_TILES}{where}: {doubt}.{advice}")
    return lines


def about_heights(plane: PlaneRecord) -> list[str]:
    """Without glass the zero is arbitrary, which says more."""
    errors = plane.uncertainty
    if not errors or not plane.glass or plane.glass.only_absorbs:
        return []
    rad, share = errors.typical_rad, errors.typical_share
    large_in_radians = rad > LARGE_SD_RAD and share > SMALL_SD_SHARE
    large_for_its_height = share > LARGE_SD_SHARE and rad / share > FAINTEST_RAD
    if not (large_in_radians or large_for_its_height):
        return []
    own, zero = (part.mean() for part in errors.parts)
    remedy = (
        "Much of it is far from any glass, so choose a field with more."
        if zero / errors.zero_factor > own
        else "The frames do not settle it. Check the setup, and use the method auto, more light, or more oblique LEDs."
    )
    return [f"{UNCERTAIN} {rad:.2f} rad, or {share:.0%} of its height. {remedy}"]

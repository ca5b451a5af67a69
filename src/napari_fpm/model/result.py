"""A reconstruction, and the record of how it was made."""

import hashlib
import math
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple, Self

import dask.array as da
import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.model.analysis import Analysis
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.setup import Model, Setup
from napari_fpm.model.stack import Stack

SOFTWARE = f"napari-fpm {version('napari-fpm')}"
FORMAT: Final = 3
DIGESTED_PX = 256
MOST_SD_PIXELS, LEAST_SD_RAD, SD_STEPS = 512, 0.002, 20  # along a side; and the steps of a byte to a factor of e


class Plane(NamedTuple):
    """Indices along a result's optional axes."""

    time: int = 0
    colour: int = 0
    depth: int = 0


class Layout(Model):
    """A result's axes and scale. Its first pixel shares a centre with the first camera pixel of `region`."""

    region: Region
    upsampling: int
    pixel_um: float
    times: int = 1
    colours: tuple[str, ...] = ()
    defocus_um: tuple[float, ...] = ()  # as set by hand, or of a thick specimen's slices; several make a z axis

    @property
    def channels(self) -> list[str]:
        return [f"{kind} {colour}".strip() for kind in ("intensity", "phase") for colour in self.colours or [""]]

    @property
    def sizes(self) -> dict[str, int]:
        """OME's axes in order, without a t or z of one step."""
        height, width = self.region.scaled(self.upsampling).shape
        sizes = {"t": self.times, "c": len(self.channels), "z": len(self.defocus_um), "y": height, "x": width}
        return {axis: size for axis, size in sizes.items() if size > 1}

    @property
    def planes(self) -> list[Plane]:
        return [Plane(*at) for at in np.ndindex(self.times, len(self.colours) or 1, len(self.defocus_um) or 1)]

    @property
    def nbytes(self) -> int:
        return 4 * int(np.prod(list(self.sizes.values()), dtype=np.int64))

    @property
    def origin_um(self) -> tuple[float, float]:
        """(y, x) of the first pixel, from the first pixel of the whole frames."""
        return self.region.top * self.upsampling * self.pixel_um, self.region.left * self.upsampling * self.pixel_um

    @property
    def depth_step_um(self) -> float:
        return self.defocus_um[1] - self.defocus_um[0] if len(self.defocus_um) > 1 else 1.0

    def index(self, plane: Plane, channel: int) -> tuple[int, ...]:
        """Where a plane's intensity (channel 0) or phase (1) lies in the array."""
        at = {"t": plane.time, "c": channel * len(self.channels) // 2 + plane.colour, "z": plane.depth}
        return tuple(at[axis] for axis in self.sizes if axis in at)


class TileResidual(Model):
    region: Region
    bright: float | None
    dark: float | None
    aberrations: tuple[float, ...]  # defocus in µm, then Zernike terms in radians
    # Of the bright and the dark frames' detail, the share that is mispredicted on held-out pixels, noise aside.
    unexplained: tuple[float | None, float | None] = (None, None)
    sliced: bool = False
    doubt: str = ""  # why the tile should be distrusted, if it should


class Residual(Model):
    """RMS amplitude misfit over RMS amplitude; None where there is no such frame."""

    overall: float | None
    bright: float | None
    dark: float | None
    by_frame: tuple[float | None, ...]
    by_tile: tuple[TileResidual, ...]
    frame_is_bright: tuple[bool, ...]
    frame_weights: tuple[float, ...]  # 1 is full weight; the mean over tiles
    frame_backgrounds: tuple[float, ...]  # offset and stray light, relative to a clear pixel

    def __str__(self) -> str:
        overall, bright, dark = (
            "none" if part is None else f"{part:.3f}" for part in (self.overall, self.bright, self.dark)
        )
        return f"{overall} (bright field {bright}, dark field {dark})"


class GlassRecord(Model):
    """What was taken as empty glass, and brought to a phase of 0 and an intensity of 1."""

    block_px: float  # side of the mask's pixels, in the result's
    shape: tuple[int, int]
    packed: str  # the mask's bits, compressed, in base64
    roughness_rad: float  # of the glass before its finer bends were removed
    far_share: float | None = None  # of the field, with no glass nearby. Only in results without an uncertainty
    only_absorbs: bool = False  # the specimen on it is opaque, and has no phase to speak of

    @staticmethod
    def pack(mask: np.ndarray) -> str:
        return _packed(np.packbits(mask))

    @property
    def mask(self) -> np.ndarray:
        count = self.shape[0] * self.shape[1]
        bits = _unpacked(self.packed, count // 8 + 1)
        return np.unpackbits(bits, count=count).reshape(self.shape).astype(bool)


class DepthRecord(Model):
    """Each point's z, in 255 steps between two depths."""

    block_px: float  # side of the map's pixels, in the result's
    shape: tuple[int, int]
    range_um: tuple[float, float]
    packed: str  # a byte a pixel, compressed, in base64

    @classmethod
    def of(cls, depth_um: np.ndarray, block_px: float) -> Self:
        low, high = float(depth_um.min()), float(depth_um.max())
        steps = np.rint(255 * (depth_um - low) / max(high - low, 1e-9)).astype(np.uint8)
        return cls(block_px=block_px, shape=steps.shape, range_um=(low, high), packed=_packed(steps))

    @property
    def depth_um(self) -> np.ndarray:
        steps = _unpacked(self.packed, self.shape[0] * self.shape[1]).reshape(self.shape)
        return (self.range_um[0] + steps / 255 * (self.range_um[1] - self.range_um[0])).astype(np.float32)


class UncertaintyRecord(Model):
    """The phase's standard deviation in two parts: what the frames leave open, and that of the zero under it."""

    block_px: float  # side of the map's pixels, in the result's
    shape: tuple[int, int]
    packed: str  # a byte a pixel of each part, on a logarithmic scale, compressed, in base64
    typical_rad: float  # over the specimen
    typical_share: float  # of the specimen's height
    zero_factor: float  # by which these frames hold low-frequency phase worse than well-fitted, dense ones

    @classmethod
    def of(cls, parts: np.ndarray, relief: np.ndarray, block_px: float, zero_factor: float) -> Self:
        """From (2, y, x) radians and the specimen's phase, by block."""
        sd_rad, weight = np.hypot(*parts), np.abs(relief) + 1e-9
        typical, height = (np.average(one, weights=weight) for one in (sd_rad, weight))
        step = math.ceil(max(relief.shape) / MOST_SD_PIXELS)
        parts = np.pad(parts, [(0, 0), *((0, -side % step) for side in relief.shape)], "edge")
        parts = parts.reshape(2, -1, step, parts.shape[2] // step, step).mean((2, 4))
        steps = np.rint(SD_STEPS * np.log1p(parts / LEAST_SD_RAD)).clip(0, 255).astype(np.uint8)
        figures = {"typical_rad": typical, "typical_share": typical / height, "zero_factor": zero_factor}
        rounded = {name: round(float(value), 3) for name, value in figures.items()}
        return cls(block_px=block_px * step, shape=steps.shape[1:], packed=_packed(steps), **rounded)

    @property
    def parts(self) -> np.ndarray:
        steps = _unpacked(self.packed, 2 * self.shape[0] * self.shape[1]).reshape(2, *self.shape)
        return LEAST_SD_RAD * np.expm1(steps.astype(np.float32) / SD_STEPS)

    @property
    def sd_rad(self) -> np.ndarray:
        return np.hypot(*self.parts)


def _packed(values: np.ndarray) -> str:
    return b64encode(zlib.compress(values.tobytes())).decode()


def _unpacked(text: str, count: int) -> np.ndarray:
    return np.frombuffer(zlib.decompressobj().decompress(b64decode(text), count), np.uint8)


class PlaneRecord(Model):
    plane: Plane
    calibration: Calibration
    residual: Residual
    glass: GlassRecord | None = None  # without any, the phase's zero is its median
    depth: DepthRecord | None = None  # of a thick specimen; with slices along z, the first holds it
    uncertainty: UncertaintyRecord | None = None  # likewise; unknown in earlier results


def digest_of(stack: Stack) -> str:
    """Tells a stack's frames from others, whatever their file, name and type, without reading them all."""
    count, whole = len(stack.frames), Region(0, 0, *stack.frames.shape[1:])
    window = whole.around(whole.center, (DIGESTED_PX, DIGESTED_PX))
    digest = hashlib.sha256(repr((count, *whole.shape)).encode())
    try:
        for frame in 0, count // 2:  # one of the two is bright in every usual order
            digest.update(np.asarray(stack.frames[frame, *window.slices]).astype("<f4").tobytes())
    except FpmError:  # an unreadable first time point must not cost the others
        return ""
    return digest.hexdigest()


class Record(Model):
    format_version: Literal[1, 2, 3] = FORMAT
    software: str
    stack_name: str
    frame_shape: tuple[int, int]
    method: str
    options: dict[str, Any]
    calibrated: bool
    layout: Layout
    planes: tuple[PlaneRecord, ...]
    seconds: float
    warnings: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()  # time points that could not be reconstructed, and are NaN
    fingerprint: str = ""  # of the inputs and settings, for a result that was written to a file
    made: datetime | None = None  # in UTC; unknown before format 3
    frames_digest: str = ""  # of the first stack; unknown before format 3

    def is_of(self, stack: Stack) -> bool:
        """Whether these frames are known to be those of the first time and colour."""
        return bool(self.frames_digest) and self.frames_digest == digest_of(stack)

    @property
    def without_zero(self) -> set[Plane]:
        """Those in which glass was looked for in vain, so that the phase's zero is arbitrary."""
        looked = self.options.get("flat_glass", False)
        return {entry.plane for entry in self.planes if looked and not entry.glass}

    @property
    def holds_slices(self) -> bool:
        """Whether its z axis runs through a thick specimen, rather than through guesses at the focus."""
        return bool(self.layout.defocus_um and self.planes[0].calibration.slices)

    @property
    def calibrations(self) -> tuple[Calibration, ...]:
        """One for each colour, of the first time point."""
        first = self.planes[0].plane
        return tuple(entry.calibration for entry in self.planes if entry.plane._replace(colour=0) == first)


@dataclass(frozen=True, eq=False)
class Result:
    """Arrays are numpy's for a result held in memory, and dask's for one on disk."""

    levels: list[Any]  # the pyramid, finest first, with `layout.sizes` for axes
    record: Record
    path: Path | None = None
    slices: "Result | None" = None  # of a thick specimen, beside its picture in focus, when run for the viewer
    analysis: Analysis | None = None
    raw_files: tuple[Path, ...] = ()  # or folders, that it was made from. They may have been moved since

    @property
    def layout(self) -> Layout:
        return self.record.layout

    @property
    def pixel_um(self) -> float:
        return self.layout.pixel_um

    @property
    def intensity(self) -> Any:
        """1 on empty glass. Axes are (y, x), after any of time, colour and depth."""
        return self.channel(0)[0]

    @property
    def phase(self) -> Any:
        """Unwrapped radians, 0 on empty glass and positive where the optical path is longer."""
        return self.channel(1)[0]

    @property
    def depth_um(self) -> Any:
        """Each point's z in µm, with the axes of an all-in-focus `phase`. None unless it was solved in slices."""
        return self._map(
            {
                entry.plane[:2]: (entry.depth.depth_um, entry.depth.block_px)
                for entry in self.record.planes
                if entry.depth
            }
        )

    @property
    def phase_sd(self) -> Any:
        """The standard deviation of `phase` in radians, systematic error included. It is coarse, but has the pixels
        and axes of `phase`; of slices, those of their sum. None in a result that was saved without it."""
        axes = 2 if self.record.holds_slices else 3
        known = [(entry.plane[:axes], entry.uncertainty) for entry in self.record.planes if entry.uncertainty]
        return self._map({at: (one.sd_rad, one.block_px) for at, one in known})

    def _map(self, found: Mapping[tuple[int, ...], tuple[np.ndarray, float]]) -> Any:
        """From blocks and their sides, by the first indices of their planes."""
        if not found:
            return None
        layout, shape = self.layout, self.levels[0].shape[-2:]
        outer = (layout.times, len(layout.colours) or 1, len(layout.defocus_um) or 1)[: len(next(iter(found)))]
        maps = [
            _enlarged(*found[at], shape) if at in found else da.full(shape, np.nan, dtype="f4")
            for at in np.ndindex(outer)
        ]
        stacked = da.stack(maps).reshape(*(size for size in outer if size > 1), *shape)
        return stacked if self.path else stacked.compute()

    @property
    def calibration(self) -> Calibration:
        """Of the first colour and time; `record.planes` has them all."""
        return self.record.planes[0].calibration

    @property
    def setup(self) -> Setup:
        return self.calibration.setup

    @property
    def residual(self) -> Residual:
        return self.record.planes[0].residual

    def channel(self, channel: int) -> list[Any]:
        """The pyramid of intensity (0) or phase (1)."""
        count = len(self.layout.colours)
        which = slice(channel * count, (channel + 1) * count) if count else channel
        return [level[:, which] if self.layout.times > 1 else level[which] for level in self.levels]


def _enlarged(blocks: np.ndarray, block_px: float, shape: tuple[int, int]) -> da.Array:
    def part(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return blocks[np.ix_(*((at / block_px).astype(int) for at in (rows, columns)))]

    rows, columns = (da.arange(side, chunks=1024) for side in shape)
    return da.blockwise(part, "yx", rows, "y", columns, "x", meta=blocks[:0, :0])

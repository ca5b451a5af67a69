"""A folder with one picture for each frame."""

from collections import Counter
from pathlib import Path

import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.io.failures import by, some
from napari_fpm.io.limits import check_stack
from napari_fpm.io.named_board import board_of
from napari_fpm.io.readers import fpm_app, headerless
from napari_fpm.io.readers.frame_names import FIDELITY, frame_series, in_order, longest_series
from napari_fpm.io.readers.picture import FrameFile, Header, is_picture, read_header, read_pixel_um
from napari_fpm.io.readers.side_names import side_series, sides_in_order
from napari_fpm.io.readers.signatures import true_suffix
from napari_fpm.io.readers.tiff_metadata import add_shots
from napari_fpm.io.source import Known, Pictures, Source
from napari_fpm.model.layouts import SIDES
from napari_fpm.model.stack import COLOURS

SUFFIXES = tuple(FIDELITY)
FRAME_TYPES = (SUFFIXES, (".npy",), headerless.SUFFIXES)  # of two series of one length, the earlier type is taken
PLACES_NOTE = {
    True: "The names give each LED's column and row; the frames were put in raster order.",
    False: "The digits in the names were read as each LED's row, then its column.",
}


def read_frames(folder: Path, files: list[Path], stated: Known, suffixes: tuple[str, ...]) -> Source | None:
    """None if the files with these suffixes are no series of single pictures."""
    pictures = of_type(files, suffixes)
    series, bare = frame_series(pictures), suffixes == headerless.SUFFIXES
    if not series or not (bare or all(map(is_picture, series[0][:2]))):
        return None
    ordered = [in_order(one) for one in series]
    notes = list(dict.fromkeys(note for one in ordered for note in one.notes))
    if len({len(one) for one in series}) > 1:
        counts = ", ".join(f"{len(one)} {colour}" for one, colour in zip(series, COLOURS, strict=True))
        raise FpmError(" ".join([f"The colours in {folder} differ in their number of frames: {counts}.", *notes]))
    check_stack(folder, len(series[0]), (1, 1))
    source = _source([one.files for one in ordered], pictures, stated)
    notes = source.notes = [*notes, *source.notes]

    named = ordered[0]
    raster = str(stated["illumination"].get("order", "raster")).strip().lower() == "raster"
    if named.spelt_out and not raster:
        raise FpmError(f'The names in {folder} give each LED\'s place, so the setup needs order = "raster".')
    settings = None if named.spelt_out else fpm_app.project_among(files)
    if named.places and raster and not settings:
        board, source.led_steps, about = board_of(np.array(named.places))
        source.known = {"illumination": board}
        notes += [PLACES_NOTE[named.spelt_out], *about]
    elif settings:
        source.known, about = fpm_app.read_project(settings)
        notes += [f"The setup was read from {settings.name}.", *about]
    return source


def halves_among(files: list[Path]) -> list[dict[str, Path]]:
    """Single pictures that are named for the sides of half discs, unless as many others are numbered."""
    for suffixes in FRAME_TYPES:
        pictures = of_type(files, suffixes)
        series = side_series(pictures) if longest_series(pictures) < len(SIDES) else []
        if series and (suffixes == headerless.SUFFIXES or all(map(is_picture, series[0].values()))):
            return series if len(series[0]) > longest_series(pictures) else []
    return []


def read_halves(series: list[dict[str, Path]], files: list[Path], stated: Known) -> Source:
    sides = sides_in_order(series, stated["illumination"])
    source = _source([[one[side] for side in sides] for one in series], of_type(files, SUFFIXES), stated)
    source.known = {"illumination": {"layout": "halves", "sides": " ".join(sides)}}
    listed = ", ".join(f"{series[0][side].name} as {side}" for side in sides)
    source.notes.append(f"The names were read as each frame's lit half: {listed}.")
    return source


def _source(series: list[list[Path]], pictures: list[Path], stated: Known) -> Source:
    """Of one series in order, or of three colours', among these pictures."""
    frames, bare = [file for one in series for file in one], series[0][0].suffix.lower() in headerless.SUFFIXES
    leading = (len(frames),) if len(series) == 1 else (3, len(series[0]))
    source = _bare(frames, leading, stated) if bare else _pictures(frames, leading)
    source.channel_names = list(COLOURS) if len(series) > 1 else []
    if left_out := sorted(file.name for file in set(pictures) - set(frames)):
        source.notes.append(f"Left out, as not named like the frames: {some(left_out)}.")
    if not bare and true_suffix(frames[0]) == ".jpg":
        source.notes.append("JPEG loses faint detail and is often not linear in intensity; prefer TIFF or PNG.")
    return source


def of_type(files: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes and file.is_file()]


def _pictures(frames: list[Path], leading: tuple[int, ...]) -> Source:
    headers = [read_header(file) for file in frames]
    size, dtype = _common_format(frames, headers)
    shape = (*size, 3) if any(header.rgb for header in headers) else size
    array = Pictures([FrameFile(file, shape) for file in frames], leading, shape, dtype)
    source = Source(array, "CF"[-len(leading) :] + "YXS"[: len(shape)], frames, pixel_um=read_pixel_um(frames[0]))
    add_shots(source, [header.shot for header in headers])
    return source


def _bare(frames: list[Path], leading: tuple[int, ...], stated: Known) -> Source:
    pages = headerless.frame_pages(frames, stated)
    shape, dtype = pages[0].shape, pages[0].dtype
    # The same bytes read another way are other frames, and need another fingerprint.
    return Source(Pictures(pages, leading, shape, dtype), "CF"[-len(leading) :] + "YX", frames, f"{shape} {dtype.str}")


def read_picture(file: Path) -> Source | None:
    """A stack of one frame, or None if the file is not a single picture."""
    if file.suffix.lower() not in (*SUFFIXES, ".npy") or not is_picture(file):
        return None
    header = read_header(file)
    shape = (*header.size, 3) if header.rgb else header.size
    return Source(Pictures([FrameFile(file, shape)], (1,), shape, header.dtype), "FYXS"[: len(shape) + 1], [file])


def _common_format(frames: list[Path], headers: list[Header]) -> tuple[tuple[int, ...], np.dtype]:
    size, dtype = Counter((header.size, header.dtype) for header in headers).most_common(1)[0][0]
    odd = [
        f"{file.name} is {by(header.size)} {header.dtype}"
        for file, header in zip(frames, headers, strict=True)
        if (header.size, header.dtype) != (size, dtype)
    ]
    if odd:
        raise FpmError(
            f"The frames in {frames[0].parent} are {by(size)} {dtype}, but {some(odd)}; remove or replace it."
        )
    return size, dtype

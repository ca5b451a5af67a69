"""Pycro-Manager's NDTiff, versions 2 and 3: TIFF files, and an index of each picture's place and coordinates."""

from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from napari_fpm.core.errors import FpmError
from napari_fpm.io.failures import by, damaged, reading, some
from napari_fpm.io.limits import check_planes
from napari_fpm.io.readers.tiff_metadata import Shot, add_shots
from napari_fpm.io.source import Pictures, RawPage, Source

INDEX_NAME = "NDTiff.index"
FINEST = "Full resolution"  # version 2's folder for the index and the pictures
RGB = 2
DTYPES = {0: "u1", RGB: "u1", **dict.fromkeys((1, 3, 4, 5, 6), "<u2")}  # 10 to 16 bits all take two bytes
LABELS = {"channel": "C", "time": "T", "z": "Z", "position": "R"}


class Entry(NamedTuple):
    coordinates: dict[str, Any]
    file_name: str
    offset: int
    width: int
    height: int
    pixel_type: int
    compression: int
    metadata_offset: int
    metadata_bytes: int
    metadata_compression: int


def index_of(path: Path) -> Path | None:
    """The index of the data set that this folder is, or that this file is part of."""
    if path.is_dir():
        folders = [path, path / FINEST]
    else:
        folders = [path.parent] if path.name == INDEX_NAME or "NDTiffStack" in path.name else []
    return next((folder / INDEX_NAME for folder in folders if (folder / INDEX_NAME).is_file()), None)


def read_ndtiff(index: Path) -> Source:
    """From the index itself: tifffile's series has no metadata, and takes coordinates to count up by one."""
    listed = (Entry(*fields) for fields in tifffile.read_ndtiff_index(index))
    entries = list({frozenset(entry.coordinates.items()): entry for entry in listed}.values())  # A retake wins.
    if not entries:
        raise damaged(index, "it lists no picture")
    check_planes(index, len(entries))
    entries, sizes, notes = _arranged(entries)
    pages = [_page(index, entry) for entry in entries]
    if len(formats := {f"{by(page.shape)} {page.dtype}" for page in pages}) > 1:
        raise FpmError(f"{index.parent} mixes pictures of {some(sorted(formats))}; acquire the frames on their own.")
    array = Pictures(pages, tuple(sizes.values()), pages[0].shape, pages[0].dtype)
    axes = "".join(LABELS.get(name, "?") for name in sizes) + "YXS"[: len(pages[0].shape)]
    source = Source(array, axes, [index, *sorted({page.path for page in pages})], notes=notes)
    source.channel_names = [str(name) for name in dict.fromkeys(one.coordinates.get("channel", "") for one in entries)]
    add_shots(source, [_shot(page.path, entry) for page, entry in zip(pages, entries, strict=True)])
    return source


def _arranged(entries: list[Entry]) -> tuple[list[Entry], dict[str, int], list[str]]:
    """In C order over the axes that vary, with those axes' lengths. The axis that changed least often comes first."""
    names = dict.fromkeys(name for entry in entries for name in entry.coordinates)
    ranks = {name: _ranks([entry.coordinates.get(name) for entry in entries]) for name in names}
    varying = sorted(filter(lambda name: any(ranks[name]), names), key=lambda name: _changes(ranks[name]))
    sizes, notes = {name: max(ranks[name]) + 1 for name in varying}, []
    if prod(sizes.values()) != len(entries):  # as with a disc of rows and columns
        counts = np.bincount(ranks.get("channel", [0]))
        varying = ["channel"] if "channel" in sizes and len(set(counts)) == 1 else []
        joined = " and ".join(name for name in sizes if name not in varying)
        notes.append(f"Not every {joined} has a picture, so the frames were taken in the order acquired.")
        sizes = {name: sizes[name] for name in varying}
        sizes[joined] = len(entries) // prod(sizes.values())
    order = sorted(range(len(entries)), key=lambda number: [ranks[name][number] for name in varying])
    return [entries[number] for number in order], sizes, notes


def _ranks(values: list[Any]) -> list[int]:
    """Numbers count by size, and names by their first use."""
    distinct = sorted(set(values)) if all(isinstance(value, int) for value in values) else dict.fromkeys(values)
    rank = {value: place for place, value in enumerate(distinct)}
    return [rank[value] for value in values]


def _changes(ranks: list[int]) -> int:
    return sum(before != after for before, after in pairwise(ranks))


def _page(index: Path, entry: Entry) -> RawPage:
    if entry.compression or entry.pixel_type not in DTYPES:
        raise FpmError(f"{index} lists a compression or pixel type that is not known. Export the frames as TIFF.")
    shape = (entry.height, entry.width, 3) if entry.pixel_type == RGB else (entry.height, entry.width)
    page = RawPage(index.with_name(Path(entry.file_name).name), entry.offset, shape, np.dtype(DTYPES[entry.pixel_type]))
    if not page.path.is_file():
        raise FpmError(f"{page.path} is missing. Keep all the files of an NDTiff in one folder, under their own names.")
    end = max(entry.offset + prod(shape) * page.dtype.itemsize, entry.metadata_offset + entry.metadata_bytes)
    if end > page.path.stat().st_size:
        raise damaged(page.path, f"it ends within the picture at {entry.coordinates}")
    return page


def _shot(file: Path, entry: Entry) -> Shot:
    with reading(file), file.open("rb") as stream:
        stream.seek(entry.metadata_offset)
        return Shot.from_json(stream.read(max(entry.metadata_bytes, 0)))

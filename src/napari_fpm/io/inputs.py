"""Telling a user's inputs from our own exports, which alone may be overwritten."""

import re
from contextlib import suppress
from pathlib import Path

import tifffile

from napari_fpm.core.errors import FpmError
from napari_fpm.io.failures import reading
from napari_fpm.io.led_table import read_led_table
from napari_fpm.io.stamps import Stamp

EXPORTER = "napari-fpm"  # in the Software tag of a TIFF that can be made again
TIFF_SIGNATURES, PNG_SIGNATURE = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), b"\x89PNG"
EXPORTED = re.compile(r"\. Pixels of [\d.e+-]+ µm\.".encode())  # ends the description of an export
FIGURE = b"tEXtSoftware\0Matplotlib"


def refuse_input(path: Path) -> None:
    """Any picture may be a raw frame, a mask or labels, unless it bears our mark."""
    if not path.is_file():
        return
    with reading(path):
        head = Stamp.at(path).head
    if head.startswith(TIFF_SIGNATURES):
        is_foreign = not _is_exported_tiff(path)
    else:
        is_foreign = head.startswith(PNG_SIGNATURE) and not (EXPORTED.search(head) or FIGURE in head)
    if is_foreign:
        raise FpmError(
            f"{path} was not exported by napari-fpm and may hold raw data, so it will not be overwritten. "
            "Choose another name."
        )
    if path.suffix.lower() == ".csv" and _is_led_table(path):
        raise FpmError(f"{path} is an LED table, so it will not be overwritten. Choose another name.")


def _is_exported_tiff(path: Path) -> bool:
    with suppress(FpmError), reading(path), tifffile.TiffFile(path) as tiff:
        return tiff.pages.first.software == EXPORTER or bool(EXPORTED.search((tiff.ome_metadata or "").encode()))
    return False


def _is_led_table(path: Path) -> bool:
    for height_mm in None, 1.0:  # a table states its heights, or takes one from the setup
        with suppress(FpmError):
            return bool(read_led_table(path, height_mm))
    return False

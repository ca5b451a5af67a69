"""A file that holds one picture: TIFF, PNG, BMP, JPEG or .npy."""

from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import imageio.v3 as iio
import numpy as np
import tifffile
from PIL import Image

from napari_fpm.core.errors import FpmError
from napari_fpm.io.failures import by, damaged, reading
from napari_fpm.io.limits import check_stack
from napari_fpm.io.readers import numpy_files, tiff
from napari_fpm.io.readers.signatures import true_suffix
from napari_fpm.io.readers.tiff_metadata import Shot, pixel_of_file, shot_of_file
from napari_fpm.io.source import Index
from napari_fpm.model.setup import Pair


@dataclass(frozen=True)
class Header:
    size: tuple[int, ...]
    dtype: np.dtype
    rgb: bool
    shot: Shot


@dataclass(frozen=True)
class FrameFile:
    path: Path
    shape: tuple[int, ...]  # (y, x), or (y, x, 3) if any frame of the folder is RGB

    def __call__(self, index: Index) -> np.ndarray:
        picture = _decode(self.path)
        if picture.shape[:2] != self.shape[:2]:
            raise FpmError(f"{self.path} has changed since its folder was opened; open the folder again.")
        samples = np.atleast_3d(picture)
        samples = samples[..., :3] if samples.shape[2] >= 3 else samples[..., :1]  # without alpha
        return (np.broadcast_to(samples, self.shape) if len(self.shape) == 3 else samples[..., 0])[index]


def is_picture(file: Path) -> bool:
    """As opposed to a stack."""
    match true_suffix(file):
        case ".tif":
            return not tiff.holds_frames(file)
        case ".npy":
            shape = numpy_files.read_npy(file).array.shape
            return len(shape) == 2 or shape[2:] in ((1,), (3,))
        case suffix:
            return suffix in (".png", ".jpg", ".bmp")


def read_header(file: Path) -> Header:
    with reading(file):
        header = _header(file)
    check_stack(file, 1, header.size)
    return header


def read_pixel_um(file: Path) -> Pair | None:
    """Only a TIFF's: the other formats hold a resolution for printing."""
    if true_suffix(file) != ".tif":
        return None
    with tiff.open_tiff(file) as opened:
        return pixel_of_file(opened)


def read_mask(file: Path) -> np.ndarray:
    """True where the picture is not 0, in any colour.

    With a palette, that may mean the index or its colour, and programs differ. A mask is taken to cover the less.
    """
    shape, readings = (*read_header(file).size, 3), []
    with reading(file):
        if true_suffix(file) == ".tif":
            with tiff.open_tiff(file) as opened:
                if (page := opened.pages.first).photometric == tifffile.PHOTOMETRIC.PALETTE:
                    readings.append(np.take(np.any(page.colormap, 0), page.asarray()))
        elif true_suffix(file) != ".npy":
            with Image.open(file) as picture:
                if picture.mode == "P":
                    readings.append(np.asarray(picture) != 0)
    return min([np.asarray(FrameFile(file, shape)(()).any(-1)), *readings], key=np.count_nonzero)


def _header(file: Path) -> Header:
    suffix = true_suffix(file)
    if suffix == ".tif":
        with tiff.open_tiff(file) as opened:
            if not opened.pages:
                raise damaged(file, "it holds no picture")
            page = opened.pages.first
            if np.add(page.dataoffsets, page.databytecounts).max() > opened.filehandle.size:
                raise damaged(file, "it ends within its picture")
            size = (page.imagelength, page.imagewidth)
            return Header(size, np.dtype(page.dtype), page.samplesperpixel >= 3, shot_of_file(opened))
    if suffix == ".npy":
        array = numpy_files.read_npy(file).array
        if not is_picture(file):
            raise FpmError(f"{file} has the shape {by(array.shape)}, unlike the frames; remove or replace it.")
        return Header(array.shape[:2], array.dtype, array.shape[2:] == (3,), Shot())
    properties = iio.improps(file, index=0, plugin="pillow")
    dtype = properties.dtype
    if suffix == ".png":  # Pillow reports 16-bit colour as 8-bit.
        with file.open("rb") as stream:
            dtype = np.dtype(np.uint16 if stream.read(25)[24] == 16 else np.uint8)
    return Header(properties.shape[:2], dtype, properties.shape[2:] >= (3,), Shot())


def _decode(file: Path) -> np.ndarray:
    with reading(file):
        match true_suffix(file):
            case ".tif":
                with tiff.open_tiff(file) as opened:
                    page = opened.pages.first
                    picture = page.asarray(maxworkers=1)
                    return np.moveaxis(picture, 0, -1) if page.axes == "SYX" else picture
            case ".npy":
                return np.load(file, allow_pickle=False)
            case ".png":
                return imagecodecs.png_decode(file.read_bytes())
        return iio.imread(file, index=0, plugin="pillow")

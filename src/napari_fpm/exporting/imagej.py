"""A hyperstack for ImageJ's own reader, which takes neither tiles nor Zstandard, and no scale from OME-XML."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import tifffile

from napari_fpm.exporting.rendering import Rendering
from napari_fpm.io.inputs import EXPORTER
from napari_fpm.io.pyramids import CHUNK
from napari_fpm.progress import check_cancelled

LARGEST_BYTES = 2**30  # ImageJ loads a picture whole


def write(file: BinaryIO, picture: Rendering, channels: list[str], about: str) -> None:
    """Uncompressed, a band at a time."""
    layout, planes = picture.layout, picture.shape[: picture.axes.index("Y")]
    top, left = layout.region.scaled(layout.upsampling)[:2]
    metadata = {"axes": picture.axes, "unit": "um", "xorigin": -left, "yorigin": -top, "Info": about}
    if picture.depths[1:]:
        metadata |= {"spacing": layout.depth_step_um, "zorigin": -layout.defocus_um[0] / layout.depth_step_um}
    if not picture.rgb:
        metadata["Labels"] = [channels[index[-1]] for index in np.ndindex(planes)]

    def strips() -> Iterator[bytes]:
        for index in np.ndindex(planes):
            for row in range(0, picture.picture_shape[0], CHUNK):
                check_cancelled()
                yield picture[*index, row : row + CHUNK].tobytes()

    tifffile.imwrite(
        file,
        strips(),
        shape=picture.shape,
        dtype=picture.dtype,
        imagej=True,
        photometric="rgb" if picture.rgb else "minisblack",
        rowsperstrip=CHUNK,
        resolution=(1 / layout.pixel_um,) * 2,
        software=EXPORTER,
        metadata=metadata,
    )

"""Windows of TIFFs, however they were written."""

import pickle

import numpy as np
import psutil
import pytest
import tifffile

from napari_fpm.core.errors import FpmError
from napari_fpm.io.tiff_windows import TiffWindows

PIXELS = np.random.default_rng(0).integers(0, 60_000, (2, 3, 70, 50), np.uint16)
GRAY = {"photometric": "minisblack"}
WAYS = {
    "raw": GRAY,
    "big-endian": GRAY | {"byteorder": ">"},
    "big-endian strips": GRAY | {"byteorder": ">", "compression": "lzw", "rowsperstrip": 16},
    "one strip": GRAY | {"compression": "zlib", "predictor": True, "rowsperstrip": 70},
    "tiles": GRAY | {"tile": (32, 16)},
    "OME": GRAY | {"tile": (32, 32), "compression": "zstd", "ome": True},
    "planar": {"photometric": "rgb", "planarconfig": "separate", "compression": "zlib", "rowsperstrip": 9},
    "ImageJ's first page only": {"imagej": True, "truncate": True},
}
KEYS = [
    np.s_[...],
    np.s_[1],
    np.s_[1, 2, 30:66, 17:],
    np.s_[:, 1:, ::-3, 5:99:7],
    np.s_[..., -1, 3],
    np.s_[0, 0, 5:5],
]


@pytest.mark.parametrize("way", WAYS)
def test_windows_hold_the_files_pixels(tmp_path, way):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **WAYS[way])
    windows = pickle.loads(pickle.dumps(TiffWindows(tmp_path / "a.tif")))
    assert (windows.shape, windows.dtype) == (PIXELS.shape, PIXELS.dtype)
    for key in KEYS:
        np.testing.assert_array_equal(windows[key], PIXELS[key], strict=True)
    assert not [file for file in psutil.Process().open_files() if file.path.endswith("a.tif")]


@pytest.mark.parametrize("pixels", [np.moveaxis(PIXELS[0], 0, -1), PIXELS[0, 0] > 30_000], ids=["RGB", "1 bit"])
def test_single_pictures(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "a.tif", pixels, compression="zlib", rowsperstrip=8)
    np.testing.assert_array_equal(TiffWindows(tmp_path / "a.tif")[5:40, 9:], pixels[5:40, 9:], strict=True)


@pytest.mark.parametrize(("way", "segments"), [("one strip", 6), ("big-endian strips", 6 * 5)])
def test_the_file_is_parsed_once_and_each_strip_decoded_once(tmp_path, monkeypatch, way, segments):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **WAYS[way])
    windows, decoded, decode = TiffWindows(tmp_path / "a.tif"), [], TiffWindows._segment
    monkeypatch.delattr(tifffile, "TiffFile")
    monkeypatch.setattr(TiffWindows, "_segment", lambda *given: decoded.append(given[2:]) or decode(*given))
    for time, depth, top, left in np.ndindex(2, 3, 4, 5):
        key = np.s_[time, depth, 20 * top : 20 * top + 20, 10 * left : 10 * left + 10]
        np.testing.assert_array_equal(windows[key], PIXELS[key])
    assert len(decoded) == segments


def test_a_file_that_was_saved_over_is_not_read(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, **GRAY)
    windows = TiffWindows(tmp_path / "a.tif")
    tifffile.imwrite(tmp_path / "a.tif", PIXELS + 1, **GRAY)
    with pytest.raises(FpmError, match="has changed since it was opened"):
        windows[0]

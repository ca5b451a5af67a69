"""Labels as other programs hand them over, and as they get them back."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import tifffile
import zarr
from fpm_helpers import discs, result_of
from PIL import Image
from scipy import ndimage

from napari_fpm import Analysis, FpmError, measure, save_cells, save_result
from napari_fpm.measuring.cells import analyse
from napari_fpm.measuring.label_files import open_labels, save_labels
from napari_fpm.measuring.masks import numbered
from napari_fpm.model.measurement import MeasureSettings, RowFilter

pytestmark = pytest.mark.filterwarnings("ignore:No empty glass")
LABELS = discs((40, 100), (20, 20), (20, 50), (20, 80))
RESULT = result_of(1, LABELS > 0)
AREAS = [(LABELS == 1).sum() / 4] * 3


@pytest.mark.parametrize("white", [True, np.uint8(1), np.uint8(255), np.uint16(65535), np.float32(1)])
def test_a_masks_objects_are_its_cells(white, tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", (LABELS > 0) * white)
    Image.fromarray(LABELS > 0).save(tmp_path / "mask.png")
    for mask in (LABELS > 0) * white, tmp_path / "mask.tif", tmp_path / "mask.png":
        with pytest.warns(UserWarning, match="are a mask"):
            assert measure(RESULT, mask)["area_um2"].tolist() == AREAS


def test_labels_in_pieces_and_a_single_cell_are_no_mask():
    assert measure(RESULT, LABELS % 2 + 2 * (LABELS == 2))["label"].tolist() == [1, 2]
    assert measure(RESULT, 7 * (LABELS % 2))["label"].tolist() == [7]
    assert numbered(alone := 1 * (LABELS == 2), RESULT) is alone
    with pytest.warns(UserWarning, match="Cells that touch are not parted"):
        measure(RESULT, 255 * (LABELS == 0))


def test_a_mask_of_any_value_is_numbered_and_two_classes_are_refused():
    mask = np.zeros(LABELS.shape, np.uint8)
    mask[2:20:4, 2:6] = 128
    with pytest.warns(UserWarning, match="are a mask"):
        assert len(measure(RESULT, mask)["label"]) == 5
    with pytest.raises(FpmError, match=r"only the values 1 and 2.*background to 0"):
        measure(RESULT, 1 + (mask > 0))


def test_a_mosaics_mask_is_joined_across_its_blocks():
    mask = np.zeros((2, 1100, 1100), bool)
    mask[0, 960:1090], mask[1, :, 960:1090] = np.random.default_rng(0).random((2, 130, 1100))[0] > 0.6, True
    mask[1, 1024:, :1024] = mask[1, :1024, 1024:] = False  # two bars that meet at the corner of four blocks
    found = numbered(mask, result_of(1, mask[0], times=2))
    wanted, count = ndimage.label(mask[0], np.ones((3, 3)))
    assert isinstance(found, zarr.Array) and np.unique(found[1]).tolist() == [0, count + 1]
    assert len(np.unique(found[0] * np.int64(count + 1) + wanted)) == len(np.unique(found[0])) == count + 1


@pytest.mark.parametrize("dtype", ["uint64", "float64"])
def test_the_largest_labels_are_kept(dtype, tmp_path):
    numbers = [5, 2**63, 2**64 - 1 if dtype == "uint64" else 2**64 - 2048]
    cells = measure(RESULT, np.array([0, *numbers], dtype)[LABELS])
    save_cells(cells, tmp_path / "cells.csv")
    rows = (tmp_path / "cells.csv").read_text("utf-8-sig").splitlines()[1:]
    assert [int(row.split(",")[0]) for row in rows] == numbers and cells["area_um2"].tolist() == AREAS


@pytest.mark.parametrize("value", [2.0**64, np.inf, np.nan, -1])
def test_what_is_no_label_is_refused(value):
    with pytest.raises(FpmError, match="whole numbers"):
        measure(RESULT, np.where(LABELS == 2, value, LABELS))


@pytest.mark.parametrize(("name", "write"), [("a.tif", tifffile.imwrite), ("a.npy", np.save)])
def test_loaded_labels_leave_their_file_free(name, write, tmp_path):
    psutil = pytest.importorskip("psutil")
    write(tmp_path / name, LABELS)
    labels = analyse(RESULT, tmp_path / name).labels
    np.testing.assert_array_equal(np.array(labels), LABELS)
    if psutil.LINUX:  # on Windows, renaming is the test
        process = psutil.Process()
        assert str(tmp_path / name) not in [held.path for held in (*process.open_files(), *process.memory_maps())]
    (tmp_path / name).replace(tmp_path / "moved")


def test_one_compressed_strip_is_decoded_once_a_pass(tmp_path, monkeypatch):
    labels, decoded = discs((20, 8000), (10, 50), (10, 7000), radius=8), []
    tifffile.imwrite(tmp_path / "a.tif", labels, compression="zlib", rowsperstrip=20)
    decode = tifffile.TIFF.DECOMPRESSORS[8]
    counted = {8: lambda *data, **keys: decoded.append(1) or decode(*data, **keys)}
    monkeypatch.setattr(tifffile.TIFF, "DECOMPRESSORS", counted)
    assert len(measure(result_of(1, labels), tmp_path / "a.tif")["label"]) == 2 and len(decoded) == 1


def ngff(group, array, version):
    """A multiscale image whose finest level is named as ome-zarr names it."""
    ome = {"multiscales": [{"datasets": [{"path": "s0"}, {"path": "s1"}]}]}
    group.update_attributes({"ome": ome} if version == 3 else ome)
    for level in range(2):
        group.create_array(f"s{level}", data=array[None, None, None, :: level + 1, :: level + 1])


@pytest.mark.parametrize("version", [2, 3])
def test_ngff_labels_open_from_their_image_or_their_own_group(version, tmp_path):
    path = tmp_path / "a.ome.zarr"
    ngff(root := zarr.create_group(path, zarr_format=version), 0 * LABELS + 9, version)
    ngff(root.create_group("labels").create_group("cells"), LABELS, version)
    for place in path, path / "labels", path / "labels" / "cells":
        assert measure(RESULT, place)["area_um2"].tolist() == AREAS
    ngff(root["labels"].create_group("nuclei"), LABELS, version)
    with pytest.raises(FpmError, match=r"several labels \(cells, nuclei\)"):
        open_labels(path)


def test_what_holds_no_labels_says_why(tmp_path, monkeypatch):
    np.save(tmp_path / "cells_seg.npy", {"masks": LABELS})
    Image.new("RGB", LABELS.shape[::-1]).save(tmp_path / "colour.png")
    save_result(RESULT, tmp_path / "r.ome.zarr")
    monkeypatch.setattr(pickle, "load", pytest.fail)
    causes = {
        "cells_seg.npy": "Save the masks as PNG or TIFF",
        "colour.png": "in colour",
        "r.ome.zarr": "holds no labels",
    }
    for name, cause in causes.items():
        with pytest.raises(FpmError, match=cause):
            measure(RESULT, tmp_path / name)


@pytest.mark.parametrize("width", [100, 1100])
def test_the_kept_labels_are_written_for_each_time(width, tmp_path):
    labels = 40_000 * np.pad(LABELS, [(0, 0), (width - 100, 0)])
    result = result_of(1, np.reshape([1, 2], (2, 1, 1, 1)) * labels / 40_000, times=2)
    keep = RowFilter(ranges={"mean_opd_nm": (100, 350)})  # a radian is 80 nm
    save_labels(result, analyse(result, labels, MeasureSettings(keep=keep)), tmp_path / "a.tif")
    wanted = [labels * (labels > 40_000), labels * (labels < 120_000)]
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), wanted)


def test_labels_are_written_without_a_table_and_to_a_name_that_is_text(tmp_path):
    save_labels(RESULT, analyse(RESULT, LABELS).outdated(), str(tmp_path / "labels.tif"))
    assert np.array_equal(tifffile.imread(tmp_path / "labels.tif"), LABELS)


@pytest.mark.parametrize("name", ["cells.ome.tif", "cells.ome.zarr"])
def test_a_result_gives_its_outlines_as_labels_and_never_its_pixels(name, tmp_path):
    series = result_of(1, LABELS > 0, times=2)  # of the shape that the result's two channels have
    save_result(RESULT, tmp_path / name)
    with pytest.raises(FpmError, match="holds no labels"):
        measure(series, tmp_path / name)
    save_result(replace(RESULT, analysis=Analysis(LABELS)), tmp_path / name, overwrite=True)
    assert measure(series, tmp_path / name)["area_um2"].tolist() == AREAS * 2


def test_a_results_labels_that_lost_a_chunk_are_refused(tmp_path):
    save_result(replace(RESULT, analysis=Analysis(LABELS)), path := tmp_path / "cells.ome.zarr")
    (path / "labels/fpm-cells/0/c/0/0").unlink()
    with pytest.raises(FpmError, match="is missing"):
        measure(RESULT, path)

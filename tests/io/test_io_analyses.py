"""An analysis is kept with its result, and comes back."""

import shutil
from dataclasses import replace
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from fpm_helpers import discs, result_of

from napari_fpm import Analysis, FpmError, level_on_glass, open_result, save_analysis, save_result, with_pixel_size
from napari_fpm.model.finding import Finding
from napari_fpm.model.measurement import MeasureSettings, RowFilter

SHAPE = 40, 1100
LABELS = discs(SHAPE, (15, 20), (22, 1024))
PHASE = np.random.default_rng(0).random(SHAPE, np.float32)
CELLS = {
    "label": np.array([1, 2**63], np.uint64),
    "dry_mass_pg": np.array([1 / 3, np.nan]),
    "clump": np.array([True, False]),
    "doubt/µ": np.array(["", "=sign <is> open"]),
}
ANALYSIS = Analysis(
    LABELS,
    CELLS,
    MeasureSettings(increment_um3_per_pg=0.2, weigh_stained=True, keep=RowFilter(without=["clump"])),
    Finding(by="opd", threshold=None, diameter_um=10, least_area_um2=4, dropped=3),
    edited=True,
)
in_both_formats = pytest.mark.parametrize("name", ["r.ome.tif", "r.ome.zarr"])


def saved(path, analysis=ANALYSIS, times=1):
    save_result(replace(result_of(1, PHASE, times=times), analysis=analysis), path)
    return open_result(path)


@in_both_formats
def test_it_comes_back_whole_and_lazily(tmp_path, name):
    result = saved(tmp_path / name)
    again = result.analysis
    assert isinstance(again.labels, da.Array) and again.labels.chunksize == (40, 1024)
    np.testing.assert_array_equal(again.labels, LABELS, strict=True)
    np.testing.assert_array_equal(result.phase, PHASE)
    assert (again.settings, again.finding, again.edited) == (ANALYSIS.settings, ANALYSIS.finding, True)
    assert list(again.cells) == list(CELLS) and again.kept["label"].tolist() == [2**63]
    for column in CELLS:
        np.testing.assert_array_equal(again.cells[column], CELLS[column], strict=True)


@in_both_formats
@pytest.mark.parametrize(
    "labels",
    [LABELS * 1.0, np.stack([LABELS, 3 * LABELS]).astype(np.int64)[:, None], 0 * LABELS],
    ids=["floats", "by time", "empty"],
)
def test_labels_of_a_series_keep_their_values(tmp_path, name, labels):
    again = saved(tmp_path / name, Analysis(labels), times=2).analysis
    np.testing.assert_array_equal(again.labels, labels.squeeze())
    assert (again.cells, again.finding) == (None, None)


def test_labels_that_cannot_be_kept_are_refused(tmp_path):
    huge = Analysis(LABELS.astype(np.uint64) << 62)
    assert saved(tmp_path / "r.zarr", huge).analysis.labels.max().compute() == 2**63
    for analysis, words in (huge, "as .ome.zarr"), (Analysis(LABELS.T), "1100 × 40"), (Analysis(LABELS / 2), "whole"):
        with pytest.raises(FpmError, match=words):
            saved(tmp_path / "r.tif", analysis)
    assert list(tmp_path.iterdir()) == [tmp_path / "r.zarr"]


def test_other_programs_see_the_result_first_and_then_the_labels(tmp_path):
    from napari_ome_zarr import napari_get_reader
    from ome_zarr_models.v05.image import ImageAttrs
    from ome_zarr_models.v05.image_label import ImageLabel
    from ome_zarr_models.v05.labels import LabelsAttrs

    result = saved(tmp_path / "r.ome.tif")
    np.testing.assert_array_equal(tifffile.imread(result.path), result.levels[0])
    np.testing.assert_array_equal(tifffile.imread(result.path, series=1, level=1), LABELS[::2, ::2])

    store = str(saved(tmp_path / "r.ome.zarr").path)
    # Group by group: on a whole image, ome-zarr-models 1.8 raises a TypeError if labels lack their optional colours.
    root = zarr.open_group(store, mode="r")
    ImageAttrs.model_validate(root.attrs["ome"])
    assert LabelsAttrs.model_validate(root["labels"].attrs["ome"]).labels == ["fpm-cells"]
    ImageLabel.from_zarr(root["labels/fpm-cells"])
    (_, picture, _), (levels, keywords, kind) = napari_get_reader(store)(store)
    assert (kind, list(keywords["scale"])) == ("labels", list(picture["scale"]))
    np.testing.assert_array_equal(levels[1], LABELS[::2, ::2])


@in_both_formats
def test_it_is_added_to_a_saved_result_and_replaced_only_when_asked(tmp_path, name):
    result = saved(tmp_path / name, None)
    earlier = save_analysis(result, ANALYSIS).analysis
    with pytest.raises(FpmError, match="holds an analysis already"):
        save_analysis(result, Analysis(2 * LABELS))
    refiltered = replace(earlier, settings=MeasureSettings())
    assert not save_analysis(result, refiltered, overwrite=True).analysis.settings.keep
    np.testing.assert_array_equal(refiltered.labels, LABELS)
    np.testing.assert_array_equal(result.phase, PHASE)
    assert list(tmp_path.iterdir()) == [tmp_path / name]


def test_other_programs_labels_stay(tmp_path):
    result = saved(path := tmp_path / "r.zarr", None)
    zarr.create_group(path / "labels", attributes={"ome": {"version": "0.5", "labels": ["cells"]}})
    save_analysis(result, ANALYSIS)
    assert zarr.open_group(path / "labels").attrs["ome"]["labels"] == ["cells", "fpm-cells"]


@in_both_formats
def test_a_kill_at_any_step_leaves_the_result_and_one_whole_analysis(tmp_path, monkeypatch, name):
    result, copies = saved(tmp_path / "run" / name), []

    def copying(step):
        def stepped(source, target):
            done = step(source, target)
            if name in Path(target).parts and not Path(target).parent.name.endswith(".partial"):
                drafts = shutil.ignore_patterns("*.partial")
                copies.append(shutil.copytree(tmp_path / "run", tmp_path / str(len(copies)), ignore=drafts))
            return done

        return stepped

    with monkeypatch.context() as patch:
        for step in "rename", "replace":
            patch.setattr(Path, step, copying(getattr(Path, step)))
        save_analysis(result, Analysis(2 * LABELS), overwrite=True)
    for copy in copies:
        again = open_result(copy / name)
        np.testing.assert_array_equal(again.phase, PHASE)
        np.testing.assert_array_equal(again.analysis.labels, LABELS if again.analysis.cells else 2 * LABELS)
    assert again.analysis.cells is None


@in_both_formats
def test_a_changed_result_keeps_its_outlines_but_no_table(tmp_path, name):
    result = saved(tmp_path / name)
    scaled = with_pixel_size(result, 1.0)
    assert (scaled.analysis.finding.diameter_um, scaled.analysis.finding.least_area_um2) == (20, 16)
    for changed in scaled, level_on_glass(result, LABELS == 0):
        with pytest.raises(FpmError, match="Save the result first"):
            save_analysis(changed, ANALYSIS, overwrite=True)
        save_result(changed, other := tmp_path / f"other-{name}", overwrite=True)
        assert open_result(other).analysis.cells is None
        np.testing.assert_array_equal(open_result(other).analysis.labels, LABELS)
    save_result(result_of(1, 2 * PHASE), result.path, overwrite=True)
    with pytest.raises(FpmError, match="has changed since it was opened"):
        save_analysis(result, ANALYSIS)


def test_a_damaged_analysis_is_noticed_and_does_not_cost_the_result(tmp_path):
    result, folder = saved(tmp_path / "r.zarr"), tmp_path / "r.zarr" / "labels" / "fpm-cells"
    (folder / "0/c/0/1").unlink()
    with pytest.raises(FpmError, match="is missing"):
        np.asarray(result.analysis.labels)
    (folder / "table/c/0").unlink()
    with pytest.warns(UserWarning, match="without its analysis"):
        np.testing.assert_array_equal(open_result(result.path).phase, PHASE)


def test_a_zarr_that_is_saved_over_itself_keeps_the_labels_of_other_programs(tmp_path):
    theirs, path = discs((40, 60), (20, 20)), tmp_path / "result.ome.zarr"
    save_result(result_of(1, theirs), path)
    zarr.create_group(path / "labels").create_group("nuclei").create_array("0", data=theirs)
    save_result(with_pixel_size(open_result(path), 0.4), path, overwrite=True)
    labels = zarr.open_group(path / "labels", mode="r")
    assert labels.attrs["ome"]["labels"] == ["nuclei"] and np.array_equal(labels["nuclei/0"][:], theirs)

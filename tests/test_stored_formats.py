"""Files that released versions wrote must keep opening. Never rewrite tests/data; add to it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from napari_fpm import Analysis, load_setup, open_result, save_analysis

DATA = Path(__file__).parent / "data"


def test_a_version_1_setup_opens():
    setup = load_setup(DATA / "setup-1.toml")
    assert (setup.microscope.aberrations_rad, setup.illumination.offset_mm) == ((0.1, -0.2), (0.3, -0.1))


@pytest.mark.parametrize("name", ["result-1.ome.tif", "result-1.ome.zarr"])
def test_a_version_1_result_opens(name):
    result = open_result(DATA / name)
    assert result.calibration.stated == load_setup(DATA / "setup-1.toml")
    assert (result.record.method, len(result.residual.by_frame)) == ("epie", 9)
    assert result.phase.shape == (32, 32)
    assert 0.5 < np.mean(result.intensity) < 1.1


def test_a_version_2_result_opens():
    record = open_result(DATA / "result-2.ome.tif").record
    assert record.format_version == 2
    assert record.planes[0].glass.mask.any() and open_result(DATA / "result-2.ome.tif").phase_sd is None
    assert record.planes[0].residual.by_tile[0].doubt == ""


def test_a_version_2_series_opens_without_the_chunks_of_its_failed_time_point():
    result = open_result(DATA / "result-2.ome.zarr")
    np.testing.assert_allclose(np.mean(result.intensity, (1, 2)), [0.99894, np.nan], 1e-5)
    assert (result.analysis, result.raw_files, result.record.made) == (None, (), None)


@pytest.mark.parametrize("name", ["result-1.ome.zarr", "result-2.ome.tif", "result-2.ome.zarr"])
def test_earlier_results_take_an_analysis_and_lose_nothing(tmp_path, name):
    old, copy = open_result(DATA / name), shutil.copytree(DATA, tmp_path / "data") / name
    again = save_analysis(open_result(copy), Analysis(np.ones(old.phase.shape[-2:], np.uint8)))
    np.testing.assert_array_equal(again.levels[0], old.levels[0])
    assert again.record.replace(format_version=old.record.format_version) == old.record
    assert again.analysis.labels.all()


@pytest.mark.parametrize("name", ["result-3.ome.tif", "result-3.ome.zarr"])
def test_a_version_3_result_opens_with_its_analysis(name):
    result = open_result(DATA / name)
    analysis, record = result.analysis, result.record
    assert (record.format_version, record.made.tzname(), len(record.frames_digest)) == (3, "UTC", 64)
    assert result.raw_files == (DATA.resolve() / "raw" / "stack.tif",)
    assert float(result.phase.max()) == pytest.approx(0.2787, abs=1e-4)
    assert np.bincount(np.asarray(analysis.labels).ravel())[1:].tolist() == [437, 202]
    assert analysis.kept["dry_mass_pg"] == pytest.approx([1.3175], abs=1e-4)
    assert analysis.cells["doubt"][1] == "not checked; negative mass"
    assert (analysis.settings.increment_um3_per_pg, analysis.finding.dropped, analysis.edited) == (0.2, 1, True)

"""Pictures for other programs, and what saved results tell them."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import zarr
from fpm_helpers import result_of
from PIL import Image
from typer.testing import CliRunner

from napari_fpm import FpmError, export, open_result, save_cells, save_result
from napari_fpm.cli import app
from napari_fpm.comparison.export import save_figure
from napari_fpm.exporting import imagej
from napari_fpm.io.channels import without_colour

WAVELENGTHS_UM = 0.63, 0.53, 0.47
RAMP = np.linspace(0, 1, 1100 * 30).reshape(1100, 30)
PASSED = np.reshape([1, 0.5, 0.1], (3, 1, 1)) * RAMP
SEEN = 255 * (np.moveaxis(PASSED, 0, -1) / 1.1) ** (1 / 2.2)


@pytest.fixture(scope="module")
def result():
    return result_of(PASSED, RAMP * np.reshape([1, 2], (2, 1, 1, 1)), times=2, wavelengths_um=WAVELENGTHS_UM)


def elements(tiff, name):
    return [element.attrib for element in ElementTree.fromstring(tiff.ome_metadata).iterfind(f".//{{*}}{name}")]


def test_a_png_is_in_colour_as_through_an_eyepiece(result, tmp_path):
    export(result, tmp_path / "slide.png")
    with Image.open(tmp_path / "slide.png") as picture:
        np.testing.assert_allclose(picture, SEEN, atol=0.51)
        assert picture.info["dpi"][0] == pytest.approx(25400 / 0.5)


def test_a_tiff_is_a_tiled_rgb_pyramid_of_every_time(result, tmp_path):
    export(result, tmp_path / "slide.ome.tif")
    with tifffile.TiffFile(tmp_path / "slide.ome.tif") as tiff:
        page, levels, (pixels,) = tiff.pages[0], tiff.series[0].levels, elements(tiff, "Pixels")
        assert page.is_tiled and page.photometric.name == "RGB" and len(page.subifds) == 1
        assert [level.shape for level in levels] == [(2, 1100, 30, 3), (2, 550, 15, 3)]
        assert (pixels["Type"], pixels["SizeC"], pixels["PhysicalSizeX"]) == ("uint8", "3", "0.5")
        np.testing.assert_allclose(levels[0].asarray()[1], SEEN, atol=0.51)
        np.testing.assert_allclose(levels[1].asarray()[0], SEEN[::2, ::2], atol=0.51)


def test_the_phase_keeps_its_values_in_a_tiff_and_states_them_in_a_png(result, tmp_path):
    export(result, tmp_path / "rad.ome.tif", "phase", colour="blue", time=1)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "rad.ome.tif"), result.phase[1, 2])
    export(result, tmp_path / "nm.ome.tif", "opd", time=0)
    nm = RAMP * np.reshape(WAVELENGTHS_UM, (3, 1, 1)) * 1000 / (2 * np.pi)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "nm.ome.tif"), nm, rtol=1e-5)
    export(result, tmp_path / "nm.png", "opd", limits=(0, 50))
    with Image.open(tmp_path / "nm.png") as picture:
        np.testing.assert_allclose(picture, (nm[1] * 255 / 50).clip(0, 255), atol=0.51)
        assert picture.text["Description"].startswith("Optical path (nm), from 0 at 0 to 50 at 255.")


def test_saved_results_are_smaller_unchanged_and_name_their_colours(result, tmp_path):
    for path in tmp_path / "r.ome.tif", tmp_path / "r.ome.zarr":
        save_result(result, path)
        np.testing.assert_array_equal(open_result(path).levels[0], result.levels[0])
        assert sum(file.stat().st_size for file in (path, *path.rglob("*"))) < 1.25 * result.layout.nbytes
    with tifffile.TiffFile(tmp_path / "r.ome.tif") as tiff:
        channels = [(one["Name"], int(one["Color"]), one["EmissionWavelength"]) for one in elements(tiff, "Channel")]
        assert channels[1:4:2] == [("intensity green", 0x00FF00FF, "530.0"), ("phase red", -0xFFFF01, "630.0")]
        assert tiff.pages[0].predictor == 1  # Bio-Formats has none for floats
    ome = zarr.open_group(tmp_path / "r.ome.zarr").attrs["ome"]
    assert [(one["color"], one["emissionWave"]) for one in ome["omero"]["channels"]][2] == ("0000FF", 470)
    assert ome["multiscales"][0]["name"] == "smear"


def test_the_command_replaces_a_picture_only_when_asked_and_a_result_never(tmp_path):
    saved, picture = tmp_path / "r.ome.tif", tmp_path / "p.png"
    save_result(result_of(1, RAMP[:20]), saved)

    def said(*words):
        return CliRunner().invoke(app, ["export", str(saved), "-o", *map(str, words)], catch_exceptions=False).output

    assert "Intensity" in said(picture) and "exists already" in said(picture, "--nm")
    assert np.unique(Image.open(picture)).tolist() == [244]
    assert "from -1 at 0 to 2 at 255" in said(picture, "--phase", "--limits", "-1:2", "--overwrite")
    assert "will not replace" in said(saved, "--overwrite") and open_result(saved).phase.shape == (20, 30)
    assert "End its name in" in said(tmp_path / "p.jpg")
    assert "no time 1" in said(tmp_path / "q.png", "--time", 1)
    assert "must be a lower value" in said(tmp_path / "q.png", "--limits", "1:nan")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.png", "r.ome.tif"]


@pytest.mark.parametrize(
    ("name", "shared"),
    [("smear_red", "smear"), ("R_012", "012"), ("smearRed2", "smear2"), ("red r2", "r2"), ("stored", "stored")],
)
def test_a_colour_result_is_not_named_after_one_colour(name, shared):
    assert without_colour(name, "red") == shared


def test_a_plain_tif_is_an_imagej_hyperstack_with_its_scale(result, tmp_path):
    export(result, tmp_path / "rad.tif", "phase")
    export(result, tmp_path / "slide.tiff")
    with tifffile.TiffFile(tmp_path / "rad.tif") as tiff:
        page, about = tiff.pages.first, tiff.imagej_metadata
        assert (page.is_tiled, page.compression, page.resolution) == (False, 1, (2, 2))
        assert (about["unit"], about["frames"], about["channels"]) == ("um", 2, 3)
        assert about["Labels"][4] == "phase (rad) green"
        np.testing.assert_array_equal(tiff.asarray(), result.phase)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "slide.tiff")[1], SEEN, atol=0.51)


def test_a_plain_tif_too_large_for_imagej_is_a_pyramid_and_says_so(result, tmp_path, monkeypatch):
    monkeypatch.setattr(imagej, "LARGEST_BYTES", 1000)
    assert "Bio-Formats" in export(result, tmp_path / "rad.tif", "phase")
    assert tifffile.imread(tmp_path / "rad.tif", level=1).shape == (2, 3, 550, 15)


def test_a_mosaics_png_spans_the_cells_of_its_finest_level(tmp_path):
    phase = np.zeros((40, 2100), np.float32)
    phase[1::4, 1::4] = np.linspace(1, 2, 10 * 525).reshape(10, 525)  # the coarser levels have none of these
    phase[:, :1024], phase[0, -1] = np.nan, 99
    about = export(result_of(1, phase), tmp_path / "p.png", "phase")
    assert f"from 0 at 0 to {np.nanpercentile(phase, 99.9):.3g} at 255" in about


def test_no_output_replaces_raw_data_even_when_asked(result, tmp_path):
    tifffile.imwrite(tmp_path / "stack.ome.tif", np.ones((9, 8, 8), np.uint16))
    tifffile.imwrite(tmp_path / "frame.tif", np.ones((8, 8), np.uint16))
    Image.new("L", (8, 8)).save(tmp_path / "frame.png")
    (tmp_path / "leds.csv").write_text("x_mm,y_mm\n0,0\n4,0\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name in "stack.ome.tif", "frame.tif", "frame.png":
        with pytest.raises(FpmError, match="may hold raw data"):
            export(result, tmp_path / name, overwrite=True)
    with pytest.raises(FpmError, match="may hold raw data"):
        save_figure(None, None, tmp_path / "frame.png", overwrite=True)
    with pytest.raises(FpmError, match="is an LED table"):
        save_cells({"label": np.ones(1)}, tmp_path / "leds.csv", overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["p.png", "p.tif", "p.ome.tif"])
def test_an_export_replaces_an_earlier_one(tmp_path, name):
    for intensity in 1.1, 0:
        export(result_of(intensity, RAMP[:20]), tmp_path / name, overwrite=True)
    assert not np.asarray(Image.open(tmp_path / name)).any()


def test_the_phase_of_an_earlier_result_warns_of_its_open_sign(tmp_path):
    result = result_of(1, np.zeros((8, 8)))
    planes = [one.replace(calibration=one.calibration.replace(turn_settled=False)) for one in result.record.planes]
    save_result(replace(result, record=result.record.replace(planes=planes)), saved := tmp_path / "result.ome.tif")
    outcome = CliRunner().invoke(app, ["export", str(saved), "-o", str(tmp_path / "phase.tif"), "--nm"])
    assert outcome.exit_code == 0 and "The sign of the phase" in outcome.output

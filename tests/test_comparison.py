"""Comparing without a screen: the command, the table, the figure and the looks."""

import csv
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import tifffile
import typer
from fpm_helpers import result_of
from scipy import ndimage
from typer.testing import CliRunner

from napari_fpm import open_stack, pipeline, reconstruct
from napari_fpm.cli.compare import compare
from napari_fpm.cli.console import tidy_errors
from napari_fpm.comparison import figure
from napari_fpm.comparison.entries import result_entry
from napari_fpm.comparison.lineup import line_up
from napari_fpm.comparison.look import Look
from napari_fpm.comparison.pictures import Patch
from napari_fpm.comparison.table import facts, measure
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.io.results import save_result
from napari_fpm.io.setup_file import save_setup
from napari_fpm.model.setup import GridBoard, Microscope, Setup
from napari_fpm.simulation import specimens
from napari_fpm.simulation.camera import simulate

SETUP = Setup(
    microscope=Microscope(wavelength_um=0.525, objective_na=0.1, magnification=4, camera_pixel_um=6.5),
    illumination=GridBoard(rows=5, columns=5, pitch_mm=4, height_mm=65),
)
QUICK = "--no-calibrate", "--threads", "1", "--iterations", "6"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    # An FRC needs cells in the middle of the field. Seed 2 draws bare glass there, and gives 4.8 µm for 2.3.
    folder, simulation = tmp_path_factory.mktemp("cells"), simulate(SETUP, specimens.tissue, (32, 40), seed=3)
    truth = np.stack([abs(simulation.truth) ** 2, np.angle(simulation.truth)])
    for name, pictures in ("cells.tif", simulation.frames), ("truth.tif", truth):
        tifffile.imwrite(folder / name, pictures, photometric="minisblack")
    save_setup(SETUP, folder / "fpm.toml")
    return folder


@pytest.fixture(scope="module")
def result(folder):
    return reconstruct(open_stack(folder / "cells.tif"), "epie", calibrate=False, threads=1, iterations=6)


def command(*words):
    app = typer.Typer()
    app.command()(tidy_errors(compare))
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def like(result, name, intensity=None, phase=None):
    pictures = [result.intensity if intensity is None else intensity, result.phase if phase is None else phase]
    return result_entry(name, replace(result, levels=[np.stack(pictures)]))


def test_methods_on_a_region_are_scored_and_one_failure_costs_no_other(folder, tmp_path, monkeypatch):
    run, calibrations = pipeline.run, []

    def failing(job):
        calibrations.append(job.calibrations)
        if job.method == "gradient":
            raise RuntimeError("out of memory")
        return run(job)

    monkeypatch.setattr(pipeline, "run", failing)
    outputs = "--csv", tmp_path / "t.csv", "--figure", tmp_path / "f.png", "--line", "10,10:20,30", "--nm"
    outputs += "--profiles", tmp_path / "p.csv"
    choices = "--methods", "epie,gradient,auto", "--region", "4:32,8:40", "--truth", folder / "truth.tif"
    outcome = command(folder / "cells.tif", *choices, *outputs, *QUICK)
    assert outcome.exit_code == 1 and "gradient failed" in outcome.output
    assert calibrations[0] and calibrations == calibrations[:1] * 3
    rows = rows_of(tmp_path / "t.csv")
    assert [(row["Method"], row["Frames used"]) for row in rows] == [("epie", "25"), ("auto", "25")]
    assert all(float(row["Intensity PSNR (dB)"]) > 27 for row in rows)
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    end = rows_of(tmp_path / "p.csv")[-1]
    assert float(end["Distance (µm)"]) == pytest.approx(np.hypot(10, 20) * 1.625, rel=1e-5)
    truth = tifffile.imread(folder / "truth.tif")[0]
    fine = len(truth) // 32
    assert float(end["Intensity (clear = 1): truth"]) == pytest.approx(truth[20 * fine, 30 * fine], abs=1e-4)


def test_saved_results_get_a_reference_or_a_resolution(folder, result, tmp_path):
    first, second, table = tmp_path / "=1+1.ome.tif", tmp_path / "b.ome.zarr", tmp_path / "t.csv"
    save_result(result, first)
    save_result(result, second)
    assert command(first, "--reference", second, "--csv", table).exit_code == 0
    scored, reference = rows_of(table)
    assert scored["Name"] == "'=1+1" and float(scored["Phase PSNR (dB)"]) > 80
    assert reference["Note"] == "The reference."

    before = table.read_bytes()
    assert "exists already" in command(first, "--csv", table).output
    assert table.read_bytes() == before
    assert command(first, folder / "cells.tif", "--csv", table, "--overwrite", "--threads", 1).exit_code == 0
    assert 2 < float(rows_of(table)[0]["FRC resolution (µm)"]) < 3.5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--methods", "epie,best"), "no method 'best'"),
        (("--figure", "f.doc"), "End its name in"),
        (("--region", "0:90,0:90"), "leaves the frames"),
        (("--background", "50:60,50:60"), "outside the comparison"),
        (("--line", "1,1:99,1"), "leaves the comparison"),
        (("--profiles", "p.csv"), "need a line"),
        (("--truth", "missing.tif"), "no truth at"),
        (("--reference", "missing.ome.tif"), "not a finished"),
    ],
)
def test_bad_input_is_refused_before_any_run(folder, monkeypatch, words, message):
    monkeypatch.delattr(pipeline, "run_calibration")
    outcome = command(folder / "cells.tif", "--methods", "epie", *words)
    assert outcome.exit_code == 1 and message in outcome.output


def test_results_of_other_fields_are_refused(result):
    wider = replace(result, record=result.record.replace(frame_shape=(64, 64)))
    with pytest.raises(FpmError, match="one field of view"):
        line_up([result_entry("a", result), result_entry("b", wider)])


def test_a_warning_names_its_results_unless_it_holds_for_all(result):
    def warned(name, *warnings):
        return result_entry(name, replace(result, record=result.record.replace(warnings=warnings)))

    assert line_up([warned("a", "Dim.", "Poor fit."), warned("b", "Dim.")]).warnings == ["Dim.", "a: Poor fit."]


def test_phase_is_levelled_and_converted_without_changing_the_result(result):
    y, x = np.indices(result.phase.shape)
    bump = np.where((y > 40) & (x > 40), np.pi, 0)
    entry = like(result, "a", phase=2 + 0.01 * y - 0.02 * x + bump)
    stored, lineup = entry.result.phase.copy(), line_up([entry])
    look = Look(lineup, "phase", in_nm=True, background=Region(0, 0, 10, 40))
    shown = look.painter(lineup.entries[0])(Patch.over(lineup.region, lineup.upsampling))
    np.testing.assert_allclose(shown, bump / np.pi * 525 / 2, atol=0.01)
    np.testing.assert_array_equal(entry.result.phase, stored)


def test_a_difference_leaves_out_shift_and_offset(result):
    intensity, phase = (ndimage.shift(part, (1, -2), mode="nearest") for part in (result.intensity, result.phase))
    lineup = line_up([like(result, "moved", intensity, phase + 1), like(result, "still")])
    inner = Patch.over(Region(4, 4, 24, 32), lineup.upsampling)
    assert Look(lineup, "phase").difference(*lineup.entries)(inner).std() < 0.1 * (phase - result.phase).std()


def test_profiles_and_spectra_are_in_micrometres(result):
    x_um = np.indices(result.phase.shape)[1] * result.pixel_um
    lineup = line_up([like(result, "grating", 1 + 0.5 * np.cos(2 * np.pi * x_um / 6.5))])
    look, (entry,) = Look(lineup), lineup.entries
    distances, values = look.profiles(((5, 0), (5, 20)))
    assert distances[-1] == pytest.approx(32.5)
    np.testing.assert_allclose(values[entry], 1 + 0.5 * np.cos(2 * np.pi * distances / 6.5), atol=0.03)
    spectrum = look.spectrum(entry)(Patch.over(lineup.region, lineup.upsampling))
    column = np.unravel_index(spectrum.argmax(), spectrum.shape)[1]
    assert abs(column - spectrum.shape[1] / 2) == pytest.approx(32 * 1.625 / 6.5, abs=1.5)


def test_a_mosaic_is_never_read_whole(result):
    upsampling, read = result.layout.upsampling, []
    side = 4096 * upsampling

    def chunk(block):
        read.append(block.size)
        return np.random.default_rng(0).random(block.shape, np.float32)

    meta = np.empty((0, 0, 0), np.float32)
    levels = [da.empty((2, side >> n, side >> n), chunks=(1, 512, 512)).map_blocks(chunk, meta=meta) for n in range(6)]
    layout = result.layout.replace(region=Region(0, 0, 4096, 4096))
    mosaic = replace(result, levels=levels, record=result.record.replace(layout=layout))
    lineup = line_up([result_entry("mosaic", mosaic)])
    figure.draw(Look(lineup), measure(lineup, lineup.entries[0]), ((0, 0), (4000, 4000)))
    assert 0 < sum(read) < 0.1 * 2 * side**2


def test_names_stay_text_in_the_figure(result):
    lineup = line_up([like(result, r"$\broken{$"), like(result, "_hidden")])
    drawn = figure.draw(Look(lineup), facts(lineup), ((2, 2), (20, 20)))
    assert figure.encoded(drawn, ".svg")  # as mathtext, the first name could not be drawn
    (legend,) = filter(None, (axes.get_legend() for axes in drawn.axes))
    assert [text.get_text() for text in legend.get_texts()] == [r"$\broken{$", "_hidden"]


def test_the_figure_is_in_colour_with_its_frc_and_a_legend_that_covers_nothing():
    result = result_of(np.reshape([1.1, 0, 1.1], (3, 1, 1)), np.eye(64), wavelengths_um=(0.63, 0.53, 0.47))
    lineup = line_up([result_entry("a very long name " * 4, result)])
    table = replace(facts(lineup), curves={lineup.entries[0]: ([0.1, 0.2], [1, 0.5])})
    drawn = figure.draw(Look(lineup), table, ((2, 2), (20, 20)))
    drawn.draw_without_rendering()
    np.testing.assert_allclose(drawn.axes[0].images[0].get_array()[0, 0], [1, 0, 1], atol=1e-6)
    *_, frc = plots = [axes for axes in drawn.axes if axes.lines]
    assert list(frc.lines[0].get_ydata()) == [1, 0.5]
    (legend,) = filter(None, (axes.get_legend() for axes in drawn.axes))
    assert not any(legend.get_window_extent().overlaps(axes.get_tightbbox()) for axes in plots)


def test_a_latin_1_name_can_be_written():
    assert result_entry("caf\udce9", result_of(1, np.zeros((8, 8)))).name == "café"


def test_what_was_not_solved_is_not_scored():
    phase = np.random.default_rng(0).random((64, 64))
    holed = np.where(np.arange(64) < 40, phase, np.nan)
    results = {"whole": result_of(1, phase), "holed": result_of(0 * holed + 1, holed)}
    lineup = line_up([result_entry(*named) for named in results.items()])
    for reference, other in (0, 1), (1, 0):
        row = measure(lineup, lineup.results[reference][0]).rows[other]
        assert "phase_psnr" not in row and "holed is NaN" in row["note"]

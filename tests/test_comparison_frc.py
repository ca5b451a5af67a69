"""The resolution from halves of the data, on simulations whose resolution is known. `pytest -s` prints the figures."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scipy import fft

from napari_fpm import reconstruct
from napari_fpm.comparison.entries import result_entry
from napari_fpm.comparison.halves import half_correlation, halves
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.job import Job
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import GridBoard, Microscope, Setup
from napari_fpm.model.stack import Stack
from napari_fpm.quality.frc import resolution, ring_correlation
from napari_fpm.simulation import specimens
from napari_fpm.simulation.camera import Camera, simulate

MICROSCOPE = Microscope(wavelength_um=0.525, objective_na=0.1, magnification=4, camera_pixel_um=6.5)
WHOLE = Region(0, 0, 48, 48)


def board(side):
    return Setup(microscope=MICROSCOPE, illumination=GridBoard(rows=side, columns=side, pitch_mm=4, height_mm=65))


def tissue_without_detail_under_3_um(shape, pixel_um, rng):
    radius = np.hypot(fft.fftfreq(shape[0], pixel_um)[:, None], fft.fftfreq(shape[1], pixel_um))
    return fft.ifft2(fft.fft2(specimens.tissue(shape, pixel_um, rng)) * (radius < 1 / 3)).astype(np.complex64)


def measured(side, photons, specimen=specimens.tissue, method="epie"):
    """The figure from the halves, and the period at which the whole's correlation with the sample falls to 1/2."""
    simulation = simulate(board(side), specimen, WHOLE.shape, Camera(photons=photons), seed=1)
    stack = Stack(da.from_array(simulation.frames), board(side))
    result = reconstruct(stack, method, calibrate=False, threads=1)
    found = resolution(*half_correlation(result, stack, WHOLE, Job((), threads=1)))
    field = result_entry("", result).field(WHOLE)
    true = resolution(*ring_correlation(field, simulation.whole, result.pixel_um, stack.setup), 0.5)
    print(f"\n{side}² LEDs, {photons} photons, {specimen.__name__}, {method}: {found}, true {true.period_um:.2f}")
    return found, true.period_um


def test_oversampled_frames_have_a_resolution_too():
    setup = board(7).with_microscope(camera_pixel_um=3.45)
    stack = Stack(da.from_array(simulate(setup, specimens.tissue, WHOLE.shape, seed=1).frames), setup)
    result = reconstruct(stack, "epie", calibrate=False, threads=1)
    assert setup.coarsening > 1
    assert resolution(*half_correlation(result, stack, WHOLE, Job((), threads=1))).period_um < 3


@pytest.mark.parametrize("side", [5, 9])
def test_clean_frames_reach_the_boards_resolution(side):
    found, _ = measured(side, 20_000)
    along_rows = 0.525 / (abs(coverage(board(side)).na).max() + 0.1)
    assert found.at_band_edge
    assert found.period_um == pytest.approx(along_rows, rel=0.08)


@pytest.mark.filterwarnings("ignore:The result fits")
def test_noise_coarsens_the_figure_as_it_does_the_result():
    (less, less_true), (more, more_true) = measured(9, 300), measured(9, 30)
    assert 2 < less.period_um < more.period_um
    assert 0.9 < less.period_um / less_true < 1.35
    assert 0.9 < more.period_um / more_true < 1.35


def test_total_variation_does_not_inflate_the_figure():
    found, _ = measured(9, 1000, tissue_without_detail_under_3_um, "auto")
    assert found.period_um == pytest.approx(3, rel=0.12)


def test_unrelated_noise_on_a_shared_slope_has_no_resolution():
    rng, slope = np.random.default_rng(0), np.linspace(0.9, 1.1, 192)  # its ends would meet in an edge
    first, second = (slope + rng.normal(0, 0.3, (192, 192, 2)) @ [1, 1j] for _ in range(2))
    found = resolution(*ring_correlation(first, second, 0.4, board(5)))
    assert found.period_um is None or found.period_um > 8


def test_each_pixel_of_the_window_is_in_one_half():
    frames, window = np.arange(25 * 40 * 40, dtype=np.uint16).reshape(25, 40, 40), Region(3, 8, 20, 30)
    first, second = (half.frames.compute() for half in halves(Stack(da.from_array(frames)), window))
    assert not (np.isfinite(first) & np.isfinite(second)).any()
    assert np.isfinite(first).sum() == pytest.approx(25 * 20 * 30 / 2, rel=0.05)
    np.testing.assert_array_equal(np.fmax(first, second)[:, *window.slices], frames[:, *window.slices])


def test_it_is_withheld_for_learned_methods_thick_results_and_other_stacks():
    stack = Stack(da.from_array(simulate(board(3), specimens.tissue, (24, 24)).frames), board(3))
    result = reconstruct(stack, "epie", calibrate=False, threads=1, iterations=1)
    for changes in {"method": "dmftn"}, {"method": "cdip-o"}, {"method": "gradient", "options": {"start": "cdip-l"}}:
        with pytest.raises(FpmError, match="withheld"):
            half_correlation(replace(result, record=result.record.replace(**changes)), stack, result.layout.region)
    residual = result.residual.replace(by_tile=[tile.replace(sliced=True) for tile in result.residual.by_tile])
    thick = result.record.replace(planes=[result.record.planes[0].replace(residual=residual)])
    with pytest.raises(FpmError, match=r"withheld.*slices"):
        half_correlation(replace(result, record=thick), stack, result.layout.region)
    for other in replace(stack, name="other"), replace(stack, frames=stack.frames[:, ::-1]):
        with pytest.raises(FpmError, match="needs the stack"):
            half_correlation(result, other, result.layout.region)

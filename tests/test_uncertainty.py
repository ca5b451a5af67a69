"""Error bars cover the true masses, are no wider than they need be, and are the reason for a warning."""

import numpy as np
import pytest
from fpm_helpers import discs, on_glass, stack_of
from scipy import ndimage

from napari_fpm import level_on_glass, measure, open_result, reconstruct, save_result
from napari_fpm.quality.doubts import UNCERTAIN

SIMULATION = {"shape": (96, 96), "height_rad": 1.5, "radius_um": 14}


def errors_and_deviations(result):
    """Of each cell, as shares of its true mass."""
    true = np.angle(on_glass(**SIMULATION).whole)
    table = measure(result, labels := ndimage.label(true > 0)[0])
    masses = ndimage.sum(true, labels, table["label"]) * result.pixel_um**2 * 0.525 / (2 * np.pi * 0.18)
    whole = ~table["touches_edge"]
    return abs(table["dry_mass_pg"] / masses - 1)[whole], (table["dry_mass_sd_pg"] / masses)[whole]


def solved(method):
    return reconstruct(stack_of(on_glass(**SIMULATION).frames), method, calibrate=False, threads=1)


@pytest.fixture(scope="module")
def good():
    return solved("auto")


def test_a_good_result_has_small_error_bars_that_cover_the_truth(good):
    errors, deviations = errors_and_deviations(good)
    assert len(errors) >= 3 and (errors < 2 * deviations).all() and np.median(deviations) < 0.05
    assert not good.record.warnings


def test_sweeps_that_miss_the_heights_say_so():
    with pytest.warns(UserWarning, match=UNCERTAIN):
        errors, deviations = errors_and_deviations(solved("epie"))
    assert errors.min() > 0.2 and deviations.min() > 0.2


@pytest.mark.parametrize("name", ["r.ome.tif", "r.ome.zarr"])
def test_the_map_lies_over_the_phase_and_is_saved(good, tmp_path, name):
    assert good.phase_sd.shape == good.phase.shape
    assert good.phase_sd[good.phase > 1].mean() > good.phase_sd[good.phase < 0.02].mean()
    save_result(good, tmp_path / name)
    np.testing.assert_array_equal(open_result(tmp_path / name).phase_sd, good.phase_sd)


def test_levelling_again_on_a_little_of_the_same_glass_keeps_the_error_bars():
    simulation = on_glass(radius_um=14)
    result, clear = reconstruct(stack_of(simulation.frames), calibrate=False), np.angle(simulation.whole) == 0
    room = ndimage.distance_transform_edt(np.pad(clear, 1))[1:-1, 1:-1]
    levelled = level_on_glass(result, discs(clear.shape, np.unravel_index(room.argmax(), room.shape), radius=15))
    assert np.mean(levelled.phase_sd) < 2 * np.mean(result.phase_sd)


def test_glass_that_is_left_off_zero_counts_as_an_error():
    simulation = on_glass(height_rad=1.5, radius_um=14, cover=0.9)
    result = reconstruct(stack_of(simulation.frames), calibrate=False, flat_glass=False)
    error = abs(np.mean(result.phase - np.angle(simulation.whole)))
    assert error > 0.05 and np.mean(result.phase_sd) > error / 2

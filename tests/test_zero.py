"""The phase's zero and the intensity's scale, where there is little glass or none."""

from dataclasses import replace

import numpy as np
import pytest
from fpm_helpers import SETUP, discs, stack_of, stained
from scipy import ndimage

from napari_fpm import level_on_glass, measure, reconstruct
from napari_fpm.physics.glass import block_sums, find_glass
from napari_fpm.simulation.camera import simulate
from napari_fpm.simulation.specimens import texture, transmission

Y, X = np.indices((360, 360)) / 180 - 1
BOWL, BLOCKS = 0.3 * X + 0.4 * (X**2 + Y**2), np.s_[3::6, 3::6]


def soft(mask):
    return ndimage.gaussian_filter(1.0 * mask, 1.5)


def glass_in(intensity, phase):
    noise = np.random.default_rng(1).normal(0, 0.005, (2, *X.shape))
    return find_glass(block_sums(intensity * (1 + noise[0]), phase + BOWL + noise[1], 6))


def test_a_scratch_gives_a_monolayer_its_zero():
    sheet = 0.7 + 0.2 * texture(X.shape, 5, np.random.default_rng(0))
    glass = glass_in(np.ones(X.shape), sheet * soft(abs(X + 0.3 * Y) > 0.09))
    error = glass.phase - BOWL[BLOCKS]
    assert abs(error[glass.weight > 0.5]).max() < 0.03 and abs(error.mean()) < 0.1
    assert glass.sd_rad[30, 2] > 3 * glass.sd_rad[30, 30]


def test_lumens_give_a_section_its_zero_and_its_scale():
    density = 1 + 0.15 * texture(X.shape, 4, np.random.default_rng(0))
    density *= soft(discs(X.shape, (60, 80), (100, 280), (270, 70), (250, 250), radius=22) == 0)
    glass = glass_in(1.6 * np.exp(-0.6 * density), 0.8 * density)
    assert glass.intensity == pytest.approx(1.6, rel=0.03)
    assert abs(glass.phase - BOWL[BLOCKS]).mean() < 0.06


def test_a_wide_smooth_cell_is_not_taken_for_glass():
    glass = glass_in(np.ones(X.shape), 2.8 * (1 - (X**2 + Y**2) / 0.3).clip(0) ** 2)
    assert glass.relief.max() == pytest.approx(2.8, rel=0.04)


def test_a_dip_in_the_glass_is_levelled_though_it_is_deeper_than_the_cells_are_high():
    dip = -0.5 * np.exp(-((X - 0.2) ** 2 + Y**2) / 0.08)
    cells = 0.25 * soft(
        discs(X.shape, *((y, x) for y in range(30, 360, 60) for x in range(30, 360, 60)), radius=12) > 0
    )
    glass = glass_in(np.ones(X.shape), cells + dip)
    assert abs(glass.phase - (BOWL + dip)[BLOCKS]).max() < 0.08


def half_stained(shape, pixel_um, rng):
    return np.where(
        np.arange(shape[1]) < shape[1] / 2, stained(shape, pixel_um, rng), transmission(1.0, 0.0) * 1j**-0.4
    )


@pytest.fixture(scope="module")
def series():
    """The specimen covers all the glass at the second time point."""
    made = [simulate(SETUP, specimen, (64, 64), seed=1) for specimen in (half_stained, stained)]
    with pytest.warns(UserWarning, match="Time point 1: No empty glass"):
        stacks = [replace(stack_of(one.frames), time_index=n) for n, one in enumerate(made)]
        return reconstruct(stacks, calibrate=False, threads=1), made[1].truth


def test_an_earlier_time_point_gives_the_intensitys_scale(series):
    result, truth = series
    assert result.intensity[1].mean() == pytest.approx((abs(truth) ** 2).mean(), rel=0.03)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_without_glass_there_is_no_mass_until_some_is_drawn(series):
    result, labels = series[0], discs((192, 192), (60, 45))
    table = measure(result, labels, weigh_stained=True)
    assert np.isnan([table["dry_mass_pg"], table["dry_mass_sd_pg"]]).tolist() == [[False, True]] * 2
    levelled = level_on_glass(result, np.indices(labels.shape)[1] > 150)
    assert np.isfinite(measure(levelled, labels, weigh_stained=True)["dry_mass_sd_pg"]).all()
    assert not any("No empty glass" in line for line in levelled.record.warnings)

"""The built-in finder, on specimens that share no code with those that it was trained on."""

from pathlib import Path

import numpy as np
import pytest
from fpm_helpers import result_of
from scipy import ndimage
from skimage import measure

from napari_fpm import find_cells
from napari_fpm.measuring.finding.sinks import enlarged, labels_of
from napari_fpm.measuring.segment import find

REAL_CELLS = Path(__file__).parents[2] / "shared" / "cells"


def domes(shape, cells):
    """The height and the labels of (y, x, radius) cells. Where two overlap, the higher shows."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    height, labels = np.zeros(shape, np.float32), np.zeros(shape, int)
    for number, (down, across, radius) in enumerate(cells, 1):
        dome = np.clip(1 - ((y - down) ** 2 + (x - across) ** 2) / radius**2, 0, 1) ** 0.7
        labels[dome > height], height = number, np.maximum(height, dome)
    return height, labels


def colony(zoom=1.0):
    """Seven cells that press on each other, with no waist between most of them, and two that lie alone."""
    ring = [(70 + 23 * np.sin(turn), 70 + 23 * np.cos(turn), 15) for turn in np.arange(6) * np.pi / 3]
    return domes((round(160 * zoom),) * 2, zoom * np.array([(70, 70, 15), *ring, (132, 128, 20), (22, 136, 8)]))


def noisy(picture, size=0.01):
    return picture + size * np.random.default_rng(0).normal(size=picture.shape)


def matched(true, found, least=0.7):
    """How many true cells share this much of their joint area with a found one."""
    shared = np.zeros((true.max() + 1, found.max() + 1))
    np.add.at(shared, (true, found), 1)
    overlap = shared / (shared.sum(0) + shared.sum(1, keepdims=True) - shared).clip(1)
    return int((overlap[1:, 1:] > least).sum())


@pytest.mark.parametrize(("zoom", "pixel_um", "radians"), [(0.5, 1.3, 3), (1, 0.6, 0.4), (2, 0.1, 8), (5, 0.12, 2)])
def test_a_colony_is_parted_at_any_scale_and_height(zoom, pixel_um, radians):
    height, true = colony(zoom)
    found, finding = find(result_of(1, noisy(radians * height), pixel_um))
    assert matched(true, found) == found.max() == 9
    assert finding.diameter_um == pytest.approx(28 * zoom * pixel_um, rel=0.25)
    assert finding.summary.startswith("Found by the network on the optical path and the absorbance")


def test_a_wide_cell_full_of_granules_is_one_cell():
    rng, (height, true) = np.random.default_rng(1), domes((600, 600), [(300, 290, 190)])
    granules = ndimage.gaussian_filter((rng.random(height.shape) < 0.006 * height) * 60.0, 3)
    found = find_cells(result_of(1, noisy(2 * height**2 + 0.3 * (true > 0) + granules), 0.12))
    assert matched(true, found) == found.max() == 1


@pytest.mark.parametrize("by", ["auto", "absorbance"])
def test_nuclei_are_found_in_stained_tissue(by):
    places = [(y, x + y % 13, 8) for y in range(25, 190, 35) for x in range(20, 180, 35)]
    (height, true), rng = domes((208, 208), places), np.random.default_rng(2)
    tissue = 0.25 + 0.3 * ndimage.gaussian_filter(rng.normal(size=true.shape), 2)
    nuclei = np.minimum(3 * height, 1)
    found = find_cells(result_of(10 ** -(tissue + 0.6 * nuclei), noisy(2 * tissue + 0.3 * nuclei)), by)
    assert matched(true, found) == found.max() == len(places)


def test_bare_glass_has_no_cells():
    swell = ndimage.gaussian_filter(np.random.default_rng(3).normal(size=(300, 300)), 12)
    assert not find_cells(result_of(noisy(np.ones(swell.shape)), noisy(0.015 * swell / swell.std()))).any()


def test_a_speck_is_left_out_and_counted():
    height, _ = domes((300, 300), [(80, 80, 50), (200, 200, 50), (40, 240, 8)])
    found, finding = find(result_of(1, 2 * height), "opd", 20)
    assert (found.max(), finding.dropped) == (2, 1)
    assert "Left out as too small" in finding.summary


def test_missing_pixels_and_an_empty_first_time_point_cost_no_other_cell():
    height, true = colony(3)
    phase = np.array([0 * height, 0 * height, 3 * height])[:, None]
    phase[1], phase[2, :, 330:, 300:] = np.nan, np.nan
    found = find_cells(result_of(1, noisy(phase), times=3))
    assert not found[:2].any()
    assert matched(true, found[2]) == found[2].max() - found[2][found[2] > 0].min() + 1 == 8


def test_cells_on_the_seam_of_two_blocks_are_found_once_and_whole():
    places = [(20 + 40 * n, x + 0.25 * (n - 3), 16) for n in range(7) for x in (995.5, 1023.5, 1051.5)]
    height, true = domes((290, 1200), places)
    found = find_cells(result_of(1, noisy(3 * height)))[:]
    assert matched(true, found, 0.8) == found.max() == len(places)


def test_pixels_join_the_centre_that_they_point_to_and_keep_it_when_enlarged():
    _, true = colony()
    centres = np.array([(0, 0), *ndimage.center_of_mass(true > 0, true, range(1, 10))])
    offset = np.moveaxis(centres[true], -1, 0) - np.indices(true.shape)
    offset[:, 130:133, 110:113] = 0  # a few that point at themselves make no cell of their own
    found = labels_of(true > 0, offset, np.full(true.shape, np.log(28)))
    assert matched(true, found, 0.999) == len(np.unique(found)) - 1 == 9
    _, finer = colony(4)
    assert matched(finer, enlarged(found, finer > 0), 0.85) == 9


@pytest.mark.skipif(not REAL_CELLS.is_dir(), reason="needs ../shared/cells")
def test_real_cells_that_it_never_saw_are_found():
    field = np.load(REAL_CELLS / "a2780-14.npz")
    true, phase = field["labels"].astype(int), 2 * np.pi * 0.18 / 0.5 * field["pg_per_um2"].astype(float)
    found = find_cells(result_of(1, phase - np.median(phase[true == 0]), 0.627))
    assert measure.label(found, connectivity=1).max() == found.max()  # each is in one piece
    assert 2 * matched(true, found, 0.5) / (len(np.unique(true)) - 1 + found.max()) > 0.87

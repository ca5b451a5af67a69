"""Geometry, and the forward model against closed forms."""

import numpy as np
import pytest
import torch
from fpm_helpers import MICROSCOPE, SETUP
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_fpm.calibration.pose import Move, move_between, moved, small_move
from napari_fpm.model import geometry, layouts
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import GridBoard, LedTable, RingBoard, Setup
from napari_fpm.physics.fourier import to_spectrum
from napari_fpm.physics.pupil import zernike
from napari_fpm.physics.thin import ThinSample


def test_orders_of_a_grid():
    assert layouts.grid(2, 3, "raster").tolist() == [[-1, -0.5], [0, -0.5], [1, -0.5], [-1, 0.5], [0, 0.5], [1, 0.5]]
    assert layouts.grid(2, 3, "snake")[3:].tolist() == [[1, 0.5], [0, 0.5], [-1, 0.5]]
    spiral = layouts.grid(5, 5, "spiral")
    assert spiral[:10].tolist() == [
        [0, 0],
        [1, 0],
        [1, 1],
        [0, 1],
        [-1, 1],
        [-1, 0],
        [-1, -1],
        [0, -1],
        [1, -1],
        [2, -1],
    ]
    assert len(layouts.grid(19, 19, "raster", 19)) == 293


@pytest.mark.parametrize("side", [4, 5, 6])
def test_a_spiral_moves_one_led_at_a_time(side):
    assert (np.abs(np.diff(layouts.grid(side, side, "spiral"), axis=0)).sum(1) == 1).all()


def test_a_board_is_mirrored_then_rotated_then_offset():
    ring = RingBoard(counts=(1,), radii_mm=(3,), height_mm=4, mirrored=True, rotation_deg=90, offset_mm=(1, 0))
    np.testing.assert_allclose(geometry.led_positions_mm(ring), [[1, -3, 4]], atol=1e-12)
    na = geometry.illumination_na(Setup(microscope=MICROSCOPE, illumination=ring), (1000, 0))
    np.testing.assert_allclose(na, [[0, 0.6]], atol=1e-12)


def test_refraction_follows_snells_law():
    sine = 0.4
    x = 50 * np.tan(np.arcsin(sine)) + 5 * np.tan(np.arcsin(sine / 1.5))
    lights = LedTable(positions_mm=[(x, 0, 50)], slide_thickness_mm=5, slide_index=1.5)
    assert geometry.illumination_na(Setup(microscope=MICROSCOPE, illumination=lights))[0, 0] == pytest.approx(-sine)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.booleans(), st.floats(-170, 170), st.floats(0.8, 1.25), st.floats(-0.03, 0.03), st.sampled_from([0, 1, 2, 3]))
def test_any_layout_moves_as_asked(mirrored, rotation, scale, shift, kind):
    board = GridBoard(rows=3, columns=4, pitch_mm=4, height_mm=60, mirrored=True, rotation_deg=20, offset_mm=(1, -2))
    angles = geometry.illumination_na(SETUP.replace(illumination=board)).tolist()
    lights = (
        board,
        LedTable(positions_mm=board.unposed_mm().tolist()),
        LedTable(angles_na=angles),
        LedTable(angles_na=angles, height_mm=70),
    )
    setup = SETUP.replace(illumination=lights[kind])
    found = move_between(setup, moved(setup, Move(mirrored, rotation, scale, (shift, 0.01))))
    assert found.mirrored == mirrored
    np.testing.assert_allclose(
        [found.rotation_deg, found.scale, *found.shift], [rotation, scale, shift, 0.01], atol=1e-6
    )


def test_zernike_terms_are_orthonormal():
    y, x = np.mgrid[-1:1:401j, -1:1:401j]
    disc = np.hypot(x, y) <= 1
    terms = np.array([zernike(noll, x, y)[disc] for noll in range(1, 29)])
    np.testing.assert_allclose(terms @ terms.T / disc.sum(), np.eye(28), atol=0.02)
    np.testing.assert_allclose(zernike(6, x, y), 6**0.5 * (x**2 - y**2), atol=1e-9)


def test_upsampling_follows_the_synthetic_na():
    small, large = (coverage(SETUP.with_illumination(rows=side, columns=side)) for side in (3, 15))
    assert small.upsampling < large.upsampling
    for figures in small, large:
        assert MICROSCOPE.pixel_um / figures.upsampling <= figures.resolution_um / 2


def under_plane_waves(angles, window=(30, 44), **microscope):
    setup = Setup(microscope=MICROSCOPE.replace(**microscope), illumination=LedTable(angles_na=angles))
    return ThinSample.at(setup, window, [np.zeros(2)], 0, np.full(2, 0.3))


@pytest.mark.parametrize("defocus_um", [0, 45, -45])
@pytest.mark.parametrize("magnification", [4, 1.7])
def test_two_beams_interfere_as_theory_says(defocus_um, magnification):
    """A sample 1 + a·exp(2πi f·r), under an angle between Fourier pixels; at 1.7× a pixel integrates."""
    na = np.array([0.0313, -0.0177])
    physics = under_plane_waves([na.tolist()], defocus_um=defocus_um, magnification=magnification)
    grid, cycles = physics.grid, np.array([-9, 4])
    frequency = cycles / (np.array(grid.cell[::-1]) * grid.pixel_um)
    y, x = np.mgrid[: 6 * grid.cell[0], : 6 * grid.cell[1]] * grid.pixel_um / 6
    sample = torch.tensor(1 + 0.3 * np.exp(2j * np.pi * (frequency[0] * x + frequency[1] * y)), dtype=torch.complex64)
    found = physics.predict(physics.spectrum_of(sample[None]))[0, 0]

    axial = [np.sqrt(1 - ((na + shift * 0.525) ** 2).sum()) / 0.525 for shift in (0, frequency)]
    (top, left), expected = grid.border, 0
    within = (np.arange(grid.binning) + 0.5) / grid.binning - 0.5
    for dy, dx in np.ndindex(grid.binning, grid.binning):
        y, x = np.mgrid[top : top + 30, left : left + 44] + within[[dy, dx], None, None]
        turns = (frequency[0] * x + frequency[1] * y) * grid.pixel_um + defocus_um * (axial[1] - axial[0])
        expected = expected + (1.09 + 0.6 * np.cos(2 * np.pi * turns)) / grid.binning**2
    assert grid.binning == (1 if magnification == 4 else 2)
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_clear_sample_is_bright_inside_the_pupil_and_dark_outside():
    physics = under_plane_waves([(0.0, 0.0), (0.06, 0.06), (0.09, 0.09)])
    frames = physics.predict(to_spectrum(torch.ones(1, *physics.grid.spectrum, dtype=torch.complex64)))
    np.testing.assert_allclose(frames.mean((2, 3))[0], [1, 1, 0], atol=1e-5)


def test_curvature_darkens_an_edge_frame_towards_positive_na():
    physics = under_plane_waves([(0.1, 0.0)], (96, 96)).with_illumination(curvature_per_um=1 / 20_000)
    frame = physics.predict(to_spectrum(physics.curvature(physics.grid.spectrum))[None])[0, 0]
    assert frame[:, :16].mean() > 0.7 > 0.1 > frame[:, -16:].mean()


def test_the_boards_motions_are_those_of_its_pose():
    lights, tiny = ThinSample.at(SETUP, (32, 32), [np.zeros(2)]).illumination, 1e-5
    for motion, amounts in zip(lights.motions()[0], np.eye(4), strict=True):
        change = geometry.illumination_na(moved(SETUP, small_move(tiny * amounts))) - geometry.illumination_na(SETUP)
        np.testing.assert_allclose(motion, change / tiny, atol=1e-4)


def test_the_leds_of_one_frame_dim_with_their_angle():
    microscope, angles = MICROSCOPE.replace(objective_na=0.6, magnification=40), [(0, 0), (0.5, 0)]
    lights = LedTable(angles_na=angles, height_mm=60, frame_of_led=(0, 0))
    physics = ThinSample.at(Setup(microscope=microscope, illumination=lights), (32, 32), [np.zeros(2)])
    axial, oblique = physics.led_pupils()[0].abs().amax((1, 2)) ** 2
    assert oblique / axial == pytest.approx(0.75**2, rel=1e-3)
    assert axial + oblique == pytest.approx(2, rel=1e-3)

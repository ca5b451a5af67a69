"""The rule by which calibration chooses, and what is kept from one acquisition for the next."""

from dataclasses import replace

import numpy as np
import pytest
from fpm_helpers import SETUP, cells, stack_of
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_fpm import calibrate, load_setup, reconstruct, save_setup
from napari_fpm.calibration import priors
from napari_fpm.calibration.evidence import NATS, winner
from napari_fpm.calibration.fit import Hypothesis, Trial
from napari_fpm.calibration.orders import Order
from napari_fpm.calibration.patch import Patch
from napari_fpm.core.engine import Engine
from napari_fpm.core.region import Region
from napari_fpm.frames.decode import decode
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.model.calibration import Calibration, Response
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import Frames
from napari_fpm.model.tone import gamma, to_intensity, to_stored


@pytest.fixture(scope="module")
def incumbent(tmp_path_factory):
    stack, engine = stack_of(cells().frames), Engine(1)
    decoded = decode(stack, SETUP, Region(0, 0, 48, 48), tmp_path_factory.mktemp("frames"), engine)
    patch = Patch.most_informative(decoded, SETUP, engine, focus_known=False)[0]
    frames = patch.inner_frames(SETUP)
    return Trial(Hypothesis(SETUP, Order(SETUP), Unknowns(), np.ones(49)), patch, frames, None, np.ones(len(frames)))


def challenger(incumbent, nats):
    return incumbent._replace(guess=incumbent.guess.freeing(shifts=True), errors=incumbent.errors / np.exp(nats / NATS))


@pytest.mark.parametrize(("share", "wins"), [(0.9, False), (1.1, True)])
def test_a_steady_gain_must_pay_for_its_prior(incumbent, share, wins):
    rival = challenger(incumbent, share * priors.UNUSUAL)
    assert winner([rival, incumbent]) is (rival if wins else incumbent)


def test_one_frame_cannot_decide_however_much_it_gains(incumbent):
    gains = np.zeros(len(incumbent.frames))
    gains[0] = 10 * NATS
    assert winner([incumbent, challenger(incumbent, gains)]) is incumbent


def test_a_correction_that_no_microscope_needs_is_no_finding(monkeypatch):
    assert not priors.is_possible(SETUP.with_microscope(objective_na=0.15), SETUP.with_microscope(objective_na=0.35))
    monkeypatch.setattr(priors, "LARGEST_FACTOR", 1.1)
    stated = SETUP.with_microscope(objective_na=0.125)
    found = calibrate(stack_of(cells().frames, stated), threads=1)
    assert found.setup.microscope.objective_na == 0.125
    assert "NA of 0.10" in found.warnings[0]


@pytest.mark.parametrize(("first", "lag", "side"), [(20, -1, "before"), (31, 1, "after")])
def test_a_slip_on_the_way_is_found_and_stays_with_its_acquisition(first, lag, side):
    leds = (np.arange(49) + lag * (np.arange(49) >= first)).clip(max=48)
    stacks = [stack_of(cells(shape=(64, 64)).frames[order]) for order in (leds, np.arange(49))]
    result = reconstruct([replace(one, time_index=n) for n, one in enumerate(stacks)], "epie", iterations=2, threads=1)
    slipped, steady = (plane.calibration for plane in result.record.planes)
    assert any(f"on, each was taken under the LED {side} its own" in line for line in slipped.corrections)
    # The frame at the slip resembles both its neighbours, and the solver weights it down if it was misplaced.
    assert (np.abs(illumination_na(slipped.setup) - illumination_na(SETUP)[leds]).max(1) > 3e-3).sum() <= 1
    assert np.abs(illumination_na(steady.setup) - illumination_na(SETUP)).max() < 3e-3
    assert not any("taken under" in line for line in steady.corrections)


def test_a_stored_steady_drift_becomes_each_frames_shift():
    response = Response(clear=1, noise=1, saturation=None, gains=[1] * 49)
    stored = Calibration(stated=SETUP, setup=SETUP, response=response).model_dump(mode="json", exclude={"shifts"})
    assert np.array(Calibration(**stored, drift_px=[2, -1]).shifts)[[0, 24, 48]].tolist() == [
        [-1, 0.5, 0],
        [0, 0, 0],
        [1, -0.5, 0],
    ]
    assert not Calibration(**stored, drift_px=[0, 0]).shifts


def test_a_stop_that_was_saved_without_its_size_keeps_the_one_it_was_fitted_at():
    assert SETUP.with_microscope(stop_offset_na=(0.01, 0)).microscope.stop_na == pytest.approx((0.01, 0, 0.105, 0.016))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0.5, 100), st.floats(0.5, 100)), min_size=2, max_size=12))
def test_a_curve_is_undone_within_its_rows_and_beyond(steps):
    frames, stored = Frames(curve=np.cumsum(steps, 0).tolist()), np.linspace(-50, 1500, 40)
    assert to_stored(to_intensity(stored, frames, 1), frames, 1) == pytest.approx(stored, abs=0.05)


def test_a_curve_is_saved_with_its_setup_and_must_rise(tmp_path):
    setup = SETUP.with_frames(curve=[(x, x**2 / 100) for x in range(0, 101, 5)])
    save_setup(setup, tmp_path / "fpm.toml")
    assert load_setup(tmp_path / "fpm.toml") == setup
    assert gamma(setup.frames) == pytest.approx(2)
    with pytest.raises(ValueError, match="both rising"):
        Frames(curve=[(0, 0), (10, 5), (20, 5)])

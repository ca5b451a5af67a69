"""A warning marks the planes that it touches, and no others."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fpm_helpers import result_of

from napari_fpm import open_result
from napari_fpm.calibration.describe import NO_DETAIL, NO_PHASE
from napari_fpm.model.calibration import UNSETTLED_TURN
from napari_fpm.model.result import Plane, UncertaintyRecord
from napari_fpm.mosaic.levelling import Levelling
from napari_fpm.physics import glass
from napari_fpm.quality.caveats import NO_GLASS, caveats, in_short, warnings_by_plane
from napari_fpm.quality.doubts import MISFIT, UNJUDGED, left_open, warnings_about

DATA = Path(__file__).parent / "data"
STORED = open_result(DATA / "result-2.ome.tif").record.planes[0]


def sound(times=1, wavelengths_um=(0.5,)):
    """A record that gives no reason to warn."""
    record = result_of(1, np.zeros((8, 8)), times=times, wavelengths_um=wavelengths_um).record
    residual = STORED.residual.replace(by_tile=[STORED.residual.by_tile[0].replace(unexplained=(0.005, 0.1))])
    return record.replace(planes=[entry.replace(residual=residual, glass=STORED.glass) for entry in record.planes])


def changed(record, numbers, **changes):
    """With the warnings that a run would store."""
    planes = [entry.replace(**changes) if n in numbers else entry for n, entry in enumerate(record.planes)]
    return record.replace(planes=planes, warnings=warnings_about(planes, True))


def with_tiles(*changes):
    tile = sound().planes[0].residual.by_tile[0]
    return STORED.residual.replace(by_tile=[tile.replace(**change) for change in changes])


OPEN = STORED.calibration.replace(turn_settled=False)
TROUBLES = {
    UNSETTLED_TURN: {"calibration": OPEN},
    UNJUDGED: {"residual": with_tiles({"unexplained": (None, None)})},
    "The pixel size is wrong.": {"calibration": STORED.calibration.replace(warnings=["The pixel size is wrong."])},
    NO_GLASS: {"glass": None},
}


def test_a_sound_result_has_none():
    record = changed(sound(times=2), [])
    assert not caveats(record)
    assert warnings_by_plane(record) == {Plane(0): (), Plane(1): ()}


@pytest.mark.parametrize("line", TROUBLES)
def test_a_warning_about_one_time_point_marks_only_that(line):
    record = changed(sound(times=12), [1], **TROUBLES[line])
    assert {plane: lines for plane, lines in warnings_by_plane(record).items() if lines} == {Plane(1): (line,)}
    assert caveats(record) == (f"Time point 1: {line}",)


@pytest.mark.parametrize("line", TROUBLES)
def test_a_warning_about_every_time_point_is_given_once(line):
    record = changed(sound(times=3), range(3), **TROUBLES[line])
    assert list(warnings_by_plane(record).values()) == [(line,)] * 3
    assert caveats(record) == (line,)


def test_a_doubted_tile_and_an_empty_one_leave_the_rest_of_their_plane_alone():
    record = changed(sound(), [0], residual=with_tiles({}, {"doubt": "it is a test"}, {"unexplained": (None, None)}))
    assert warnings_by_plane(record) == {Plane(): ()}
    (said,) = caveats(record)
    assert "in 1 of 3 tiles" in said


def test_unsuited_weights_mark_all_and_a_failure_its_own_time_point():
    record = sound(times=2)
    record = record.replace(planes=record.planes[:1], warnings=["Other weights."], failures=["Time point 1: Empty."])
    assert warnings_by_plane(record) == {Plane(0): ("Other weights.",), Plane(1): ("Other weights.", "Empty.")}
    assert caveats(record) == ("Other weights.", "Time point 1: Empty.")


def test_colours_share_their_glass_but_not_their_sign():
    record = sound(wavelengths_um=(0.63, 0.53, 0.47))
    assert list(warnings_by_plane(changed(record, [0], calibration=OPEN)).values()) == [(UNSETTLED_TURN,), (), ()]
    assert list(warnings_by_plane(changed(record, [0], glass=None)).values()) == [(NO_GLASS,)] * 3


def test_results_that_were_stored_without_these_warnings_get_them():
    assert caveats(open_result(DATA / "result-1.ome.tif").record) == (UNJUDGED, NO_GLASS)
    record = open_result(DATA / "result-2.ome.tif").record
    assert warnings_by_plane(record) == {Plane(): (UNJUDGED,)}
    assert caveats(record.replace(planes=[STORED.replace(calibration=OPEN)])) == (UNJUDGED, UNSETTLED_TURN)


def test_each_has_a_short_form_of_its_own():
    errors = UncertaintyRecord.of(np.full((2, 1, 1), 0.2), np.ones((1, 1)), 8, 1)
    (uncertain,) = changed(sound(), [0], uncertainty=errors).warnings
    assert "0.28 rad, or 28% of its height" in uncertain
    # No run gives these two now, but stored results hold them.
    stored = "Distrust slow phase: the glass varied by 0.5 rad.", "Distrust the height of wide features far from glass."
    lines = UNSETTLED_TURN, UNJUDGED, NO_GLASS, NO_DETAIL, NO_PHASE, MISFIT, uncertain, *stored
    assert len({short for short in map(in_short, lines) if len(short.split()) <= 3}) == 9
    assert in_short("The frames are empty. Check the LEDs.") == "The frames are empty"


def test_a_failed_fit_names_its_cause_and_nothing_else():
    cause = "The pixel size is probably wrong, and every length and mass with it."
    found = OPEN.replace(warnings=[cause, NO_PHASE])
    failed, *others = changed(sound(), [0], calibration=found, residual=with_tiles({"doubt": MISFIT})).warnings
    assert MISFIT in failed and others == [cause]


def test_they_need_no_torch():
    code = "import sys, napari_fpm.quality.caveats; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("opaque_px", "cells_rad", "warned"), [(24, 0, False), (3, 0.04, True), (0, 0, True)])
def test_an_open_sign_is_a_warning_unless_the_specimen_only_absorbs(opaque_px, cells_rad, warned):
    y, x = np.indices((240, 240))
    metal = (y % 80 < opaque_px) & (x % 80 < opaque_px)
    cells = cells_rad * np.exp(-((y % 80 - 50) ** 2 + (x % 80 - 50) ** 2) / 200)
    seen = glass.find_glass(glass.block_sums(np.where(metal, 1e-3, 1), cells, 8))
    plane = STORED.replace(glass=Levelling(seen, 8).record, calibration=STORED.calibration.replace(turn_settled=False))
    assert (UNSETTLED_TURN in left_open(plane)) == warned

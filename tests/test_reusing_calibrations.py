"""A calibration serves its own microscope, however that is stated, and is refused for any other."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fpm_helpers import SETUP, stack_of

from napari_fpm import FpmError, open_result, reconstruct, thinned
from napari_fpm.calibration.pose import with_instrument
from napari_fpm.job import Job
from napari_fpm.model.calibration import Calibration, Response
from napari_fpm.model.geometry import illumination_na
from napari_fpm.model.setup import RingBoard

FITTED = SETUP.with_microscope(objective_na=0.112, defocus_um=20, sign_known=True).with_illumination(
    mirrored=True, rotation_deg=93, offset_mm=(1, 0.5), height_mm=61
)
FOUND = Calibration(stated=SETUP, setup=FITTED, response=Response(clear=1, noise=1, saturation=None, gains=[1] * 49))
RINGS = RingBoard(counts=(1, 8, 16, 24), radii_mm=(0, 4, 8, 12), height_mm=68)
OTHERS = {
    "wavelength is 0.63 µm, not 0.525 µm": SETUP.with_microscope(wavelength_um=0.63),
    "NA is 0.13, not 0.1": SETUP.with_microscope(objective_na=0.13),
    "magnification is 4.2×, not 4×": SETUP.with_microscope(magnification=4.2),
    "camera's pixel is 3.45 µm, not 6.5 µm": SETUP.with_microscope(camera_pixel_um=3.45),
    "medium's index is 1.33, not 1": SETUP.with_microscope(medium_index=1.33),
    "pitch is 2.5 mm, not 4 mm": SETUP.with_illumination(pitch_mm=2.5, rows=9),
    "height is 90 mm, not 68 mm": SETUP.with_illumination(height_mm=90),
    "another order": SETUP.with_illumination(order="spiral"),
    "LEDs lie elsewhere": SETUP.replace(illumination=RINGS),
}


def blank(setup, time_index=0):
    return replace(stack_of(np.zeros((setup.frame_count, 48, 48), "u1"), setup), time_index=time_index)


@pytest.mark.parametrize("difference", OTHERS)
def test_another_microscope_is_refused_by_what_differs(difference):
    other = OTHERS[difference]
    with pytest.raises(FpmError, match=f"calibration is for another microscope.*{difference}"):
        reconstruct(blank(other), calibration=FOUND)
    with pytest.raises(FpmError, match=f"later time point.*{difference}"):
        reconstruct([blank(SETUP), blank(other, 1)])


@pytest.mark.parametrize("found", [FOUND, FOUND.flipped()])
@pytest.mark.parametrize(
    "setup",
    [
        SETUP.with_microscope(defocus_um=50).with_frames(exclude=[3]),
        SETUP.with_illumination(rows=5, columns=5),
        FITTED,
        FITTED.with_microscope(objective_na=0.11).with_illumination(rotation_deg=92.5, height_mm=62),  # on another day
    ],
)
def test_its_own_microscope_is_served_as_stated_or_as_calibrated(setup, found):
    Job((blank(setup),), calibrations=(found,)).check()
    assert (
        with_instrument(setup, found.instrument).microscope
        == found.setup.focused(setup.microscope.defocus_um).microscope
    )


@pytest.mark.parametrize("setup", [SETUP, FITTED])
def test_a_few_leds_are_moved_once_whether_stated_or_calibrated(setup):
    few = thinned(blank(setup), 13).setup
    angles = illumination_na(with_instrument(few, FOUND.instrument))
    assert np.linalg.norm(angles[:, None] - illumination_na(FITTED), axis=2).min(1).max() < 1e-3


@pytest.mark.parametrize("name", ["result-1.ome.tif", "result-2.ome.tif"])
def test_a_stored_calibration_serves_its_own_microscope_alone(name):
    found = open_result(Path(__file__).parent / "data" / name).calibration
    Job((blank(found.stated),), calibrations=(found,)).check()
    with pytest.raises(FpmError, match="wavelength"):
        Job((blank(found.stated.with_microscope(wavelength_um=0.47)),), calibrations=(found,)).check()

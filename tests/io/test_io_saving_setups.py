import os
import random
import tomllib

import pytest
import tifffile
from io_helpers import FRAMES, LEDS_MM, NA, TOML, write_toml

from napari_fpm.core.errors import FpmError
from napari_fpm.io.setup_file import load_setup, parse_setup, save_setup, setup_to_toml
from napari_fpm.io.stacks import open_stack
from napari_fpm.model.setup import LedTable, RingBoard

PLAIN = parse_setup(tomllib.loads(TOML))
WAVELENGTHS_UM = {"red": 0.63, "green": 0.532, "blue": 0.475}
BOARDS = [
    PLAIN.illumination,
    RingBoard(counts=(1, 5), radii_mm=(0, 9), height_mm=80),
    LedTable(positions_mm=LEDS_MM.tolist()),
    LedTable(positions_mm=(LEDS_MM + 1).tolist()),
    LedTable(angles_na=NA.tolist()),
    LedTable(angles_na=NA.tolist(), height_mm=80),
]


def random_setup(rng, boards, folder):
    def some_of(**keys):
        return {key: rng.choice(values) for key, values in keys.items() if rng.random() < 0.7}

    setup = PLAIN.replace(illumination=rng.choice(boards))
    setup = setup.with_microscope(**some_of(wavelength_um=[0.63], defocus_um=[0, -55.5], aberrations_rad=[(0.1, 0.2)]))
    setup = setup.with_illumination(**some_of(mirrored=[True], corrections_na=[(NA / 9).tolist(), (NA / 7).tolist()]))
    return setup.with_frames(**some_of(saturation=[255], exclude=[(1,), (2, 3)], dark_file=[str(folder / "dark.tif")]))


@pytest.mark.parametrize("seed", range(40))
def test_each_colour_loads_as_it_was_saved(tmp_path, seed):
    rng = random.Random(seed)
    boards, colours = rng.sample(BOARDS, rng.randint(1, 3)), rng.sample(list(WAVELENGTHS_UM), rng.randint(1, 3))
    setups = {colour: random_setup(rng, boards, tmp_path.resolve()) for colour in colours}
    save_setup(setups, tmp_path / "fpm.toml")
    assert {colour: load_setup(tmp_path / "fpm.toml", colour) for colour in colours} == setups


def test_only_what_differs_goes_under_a_colour(tmp_path):
    setups = {colour: PLAIN.with_microscope(wavelength_um=um, defocus_um=0) for colour, um in WAVELENGTHS_UM.items()}
    setups["red"] = setups["red"].with_microscope(defocus_um=-55)
    save_setup(setups, tmp_path / "fpm.toml")
    assert tomllib.loads((tmp_path / "fpm.toml").read_text())["colours"] == {
        "red": {"wavelength_um": 0.63, "defocus_um": -55},
        "green": {"wavelength_um": 0.532, "defocus_um": 0},
        "blue": {"wavelength_um": 0.475, "defocus_um": 0},
    }
    tifffile.imwrite(tmp_path / "smear_green.tif", FRAMES)
    assert open_stack(tmp_path / "smear_green.tif").setup == setups["green"]
    with pytest.raises(FpmError, match="describes the colours red, green, blue; choose one"):
        load_setup(tmp_path / "fpm.toml")


def test_setups_are_keyed_by_colour():
    assert setup_to_toml({None: PLAIN}) == setup_to_toml(PLAIN)
    for setups in {}, {"amber": PLAIN}, {None: PLAIN, "red": PLAIN}:
        with pytest.raises(FpmError, match="saved by colour"):
            setup_to_toml(setups)


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = write_toml(tmp_path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(FpmError, match="No space left"):
        save_setup(PLAIN.with_microscope(defocus_um=5), path, overwrite=True)
    assert (path.read_text(), list(tmp_path.iterdir())) == (TOML, [path])


def test_a_setup_never_replaces_a_stack(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", FRAMES)
    with pytest.raises(FpmError, match="will not be overwritten"):
        save_setup(PLAIN, tmp_path / "stack.tif", overwrite=True)

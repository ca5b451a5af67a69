"""A file's own pixel size against the setup's, in every format that states one."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from io_helpers import FRAMES, LEDS_MM, NA, SHARED, TOML, needs_shared, refusal, write_toml

from napari_fpm.io.pixel_size import pixel_doubts
from napari_fpm.io.stacks import RawFormat, open_stack, open_stacks, require_setup

GRAY = {"photometric": "minisblack"}


def ome(folder, x, y):
    scale = {"PhysicalSizeX": x, "PhysicalSizeY": 1000 * y, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite(folder / "a.ome.tif", FRAMES, metadata={"axes": "TYX", **scale})


def imagej(folder, x, y):
    tifffile.imwrite(folder / "a.tif", FRAMES, imagej=True, resolution=(1 / x, 1 / y), metadata={"unit": "um"})


def plain(folder, x, y):
    tifffile.imwrite(folder / "a.tif", FRAMES, resolution=(1e4 / x, 1e4 / y), resolutionunit="centimeter", **GRAY)


def one_file_each(folder, x, y):
    for number, frame in enumerate(FRAMES):
        tifffile.imwrite(folder / f"{number}.ome.tif", frame, metadata={"PhysicalSizeX": x, "PhysicalSizeY": y})


def ngff(folder, x, y):
    axes = [{"name": "t"}, *({"name": name, "unit": "micrometer"} for name in "yx")]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, y, x]}]}
    about = {"ome": {"multiscales": [{"axes": axes, "datasets": [level]}]}}
    zarr.create_group(folder / "a.ome.zarr", attributes=about).create_array("0", data=FRAMES)


def micro_manager(folder, x, _):
    for number, frame in enumerate(FRAMES):
        info = {"Info": json.dumps({"PixelSizeUm": x})}
        tifffile.imwrite(folder / f"img_{number}.tif", frame, imagej=True, metadata=info)


def imswitch(folder, x, _, **more):
    tifffile.imwrite(folder / "a.tif", FRAMES, **GRAY)
    fields = {"led_ids": list(range(6)), "led_positions_mm": LEDS_MM.tolist(), "na_camera": NA.tolist()}
    (folder / "a.json").write_text(json.dumps(fields | {"pixelsize_um": x, **more}))


def ptylab(folder, x, _):
    with h5py.File(folder / "a.h5", "w") as file:
        file["ptychogram"], file["dxd"], file["magnification"] = FRAMES, 4e-6 * x, 4


WITH_BOTH_SIDES = [ome, imagej, plain, one_file_each, ngff]


@pytest.mark.parametrize("write", [*WITH_BOTH_SIDES, micro_manager, imswitch, ptylab])
def test_a_binned_pixel_is_told_with_the_value_to_set(tmp_path, write):
    write(tmp_path, 3.25, 3.25)
    stack = open_stack(write_toml(tmp_path))
    (doubt,) = pixel_doubts(stack)
    assert doubt in stack.notes and "setup's 1.625 µm" in doubt and "records 3.25 µm" in doubt
    assert "binned 2 × 2, set camera_pixel_um = 13" in doubt
    for mended in stack.setup.with_microscope(camera_pixel_um=13), stack.setup.with_frames(ignore_file_pixel=True):
        assert pixel_doubts(replace(stack, setup=mended)) == []


@pytest.mark.parametrize("write", WITH_BOTH_SIDES)
def test_oblong_pixels_are_refused_unless_the_file_is_wrong(tmp_path, write):
    write(tmp_path, 1.625, 3.25)
    assert "1.625 µm wide and 3.25 µm high" in refusal(write_toml(tmp_path))
    stack = open_stack(write_toml(tmp_path, TOML + "[frames]\nignore_file_pixel = true\n"))
    assert require_setup(stack).microscope.pixel_um == 1.625 and not pixel_doubts(stack)


@pytest.mark.parametrize("write", [ome, imagej, plain])
@pytest.mark.parametrize("size_um", [1.0, 25400 / 72, 25400 / 300, 1.65])
def test_defaults_and_rounding_are_no_contradiction(tmp_path, write, size_um):
    write(tmp_path, size_um, size_um)
    assert open_stack(write_toml(tmp_path)).notes == ()


def test_the_sensors_own_pitch_is_no_contradiction_but_another_objective_is(tmp_path):
    ome(tmp_path, 6.5, 6.5)
    assert open_stack(write_toml(tmp_path, TOML.replace("magnification = 4.0", "magnification = 10"))).notes == ()
    ome(tmp_path, 0.65, 0.65)
    assert "If the file is right, set magnification = 10" in open_stack(write_toml(tmp_path)).notes[0]


def test_imswitchs_immersion_is_the_mediums_index(tmp_path):
    imswitch(tmp_path, 0.1, 0.1, wavelength_um=0.525, na_objective=1.25, n=1.515)
    microscope = require_setup(open_stack(tmp_path / "a.tif")).microscope
    assert (microscope.medium_index, microscope.pixel_um) == (1.515, pytest.approx(0.1))


def test_omes_immersion_is_the_mediums_index(tmp_path):
    written = tifffile.OmeXml()
    written.addimage(FRAMES.dtype, FRAMES.shape, (6, 1, 1, *FRAMES.shape[1:], 1), axes="TYX", PhysicalSizeX=0.1)
    lens = '<Instrument ID="Instrument:0"><Objective ID="Objective:0" LensNA="1.25"/></Instrument><Image '
    oil = '<ObjectiveSettings ID="Objective:0" RefractiveIndex="1.515"/><Pixels '
    xml = written.tostring().replace("<Image ", lens).replace("<Pixels ", oil)
    tifffile.imwrite(tmp_path / "a.ome.tif", FRAMES, description=xml, metadata=None, **GRAY)
    microscope = open_stack(tmp_path / "a.ome.tif").known["microscope"]
    assert microscope["medium_index"] == 1.515 and np.isclose(microscope["camera_pixel_um"], 1)


@needs_shared
def test_no_real_stack_contradicts_its_setup():
    for setup in (SHARED / "real").glob("*/fpm.toml"):
        for stack in open_stacks(setup, raw_format=RawFormat((256, 256), "uint8")):  # smear-spiral's
            assert require_setup(stack) and not pixel_doubts(stack)

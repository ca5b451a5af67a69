import os
import pickle
import re
import tomllib

import numpy as np
import pytest
import scipy.io
import tifffile
from io_helpers import FRAMES, SHARED, TOML, assert_frames, assert_optics, needs_shared, refusal, write_toml

from napari_fpm.io.setup_file import load_setup, save_setup
from napari_fpm.io.stacks import (
    RawFormat,
    RawFormatUnknown,
    open_reference,
    open_stack,
    require_setup,
    stack_from_array,
)

KEYS = '[frames]\nraw_shape_px = [10, 14]\nraw_type = "uint16"\n'


def fill(folder, frames=FRAMES, keys=KEYS):
    for number, frame in enumerate(frames, 7):
        frame.tofile(folder / f"led{number}.raw")
    write_toml(folder, TOML + keys)
    return folder


def question(path, **answers):
    with pytest.raises(RawFormatUnknown) as caught:
        open_stack(path, **answers)
    return pickle.loads(pickle.dumps(caught.value))


@pytest.mark.parametrize(
    ("name", "dtype"), [("uint8", "u1"), ("UINT16", "<u2"), ("uint16-big-endian", ">u2"), ("float32", "<f4")]
)
def test_a_folder_and_a_file_of_bare_pixels(tmp_path, name, dtype):
    frames = FRAMES.astype(dtype)
    fill(tmp_path, frames, KEYS.replace("uint16", name))
    frames.tofile(tmp_path / "all.bin")
    for path in tmp_path, tmp_path / "all.bin":
        assert_frames(stack := open_stack(path), frames.astype(frames.dtype.newbyteorder("=")))
        assert_optics(stack)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_the_square_reading_is_offered_and_can_be_accepted_or_typed(tmp_path, dtype):
    frames = FRAMES[:, :, :10].astype(dtype)
    asked = question(fill(tmp_path, frames, ""))
    assert asked.offer == RawFormat((10, 10), dtype)
    assert_frames(accepted := open_stack(tmp_path, raw_format=asked.offer), frames)
    lines = re.search(r"set (.*) and (.*) under (\S+)", str(asked)).expand(r"\3\n\1\n\2")
    write_toml(tmp_path, TOML + lines)
    assert open_stack(tmp_path).setup == accepted.setup
    save_setup(accepted.setup, tmp_path / "fpm.toml", overwrite=True)
    assert_frames(open_stack(tmp_path), frames)


def test_nothing_is_guessed_for_other_sizes(tmp_path):
    asked = question(fill(tmp_path, keys=""))
    assert (asked.offer, asked.file_bytes) == (None, 280)
    assert "raw_shape_px = [rows, columns]" in str(asked)
    assert "10 × 14 uint8 takes 140" in str(question(tmp_path, raw_format=RawFormat((10, 14), "uint8")))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("[10, 14]", "[10]", "raw_shape_px"), ("10", "0", "raw_shape_px"), ("uint16", "u2", "'uint8', 'uint16'")],
)
def test_a_wrong_key_is_named(tmp_path, old, new, message):
    assert message in refusal(fill(tmp_path, keys=KEYS.replace(old, new)))


def test_a_short_file_is_named(tmp_path):
    os.truncate(fill(tmp_path) / "led9.raw", 100)
    assert "led9.raw has 100" in refusal(tmp_path)


def test_another_reading_of_the_same_bytes_is_not_resumed(tmp_path):
    readings = [((10, 14), "uint16"), ((14, 10), "uint16"), ((10, 14), "uint16-big-endian")]
    fill(tmp_path)
    assert len({open_stack(tmp_path, raw_format=RawFormat(*reading)).frames.name for reading in readings}) == 3


def test_the_keys_mean_nothing_to_other_formats(tmp_path):
    setup = load_setup(write_toml(tmp_path, TOML + KEYS.replace("14", "99")))
    tifffile.imwrite(tmp_path / "stack.tif", FRAMES)
    for number in range(3):
        (tmp_path / f"log{number}.dat").write_text("a log")
    for stack in open_stack(tmp_path), open_stack(tmp_path / "stack.tif"), stack_from_array(FRAMES, setup):
        assert_frames(stack)
        assert_optics(stack)


def test_clutter_and_a_dark_frame_beside_the_frames(tmp_path):
    FRAMES[0].tofile(fill(tmp_path, keys=KEYS + 'dark_file = "led0.raw"') / "led0.raw")
    scipy.io.savemat(tmp_path / "calibration.mat", tomllib.loads(TOML))
    for number in range(2):
        tifffile.imwrite(tmp_path / f"view{number}.tif", FRAMES[0])
    assert_frames(stack := open_stack(tmp_path))
    np.testing.assert_array_equal(open_reference(stack.setup.frames.dark_file, stack.setup.frames), FRAMES[:1])


@needs_shared
def test_the_real_smear():
    folder = SHARED / "real" / "smear-spiral"
    stack = open_stack(folder, raw_format=question(folder).offer)
    assert (stack.frames.shape, stack.frames.dtype, require_setup(stack).frame_count) == ((289, 256, 256), "u1", 289)

import json
import os
import struct

import numpy as np
import pytest
import tifffile
from io_helpers import FRAMES, TOML, assert_frames, assert_optics, refusal, write_toml

from napari_fpm.io.stacks import looks_like_fpm, open_stack, open_stacks


def write(folder, coordinates, pictures=FRAMES, per_file=4):
    """Each picture is followed by its JSON, and has an entry in the index."""
    folder.mkdir(exist_ok=True)
    with (folder / "NDTiff.index").open("wb") as index:
        for number, (place, picture) in enumerate(zip(coordinates, pictures, strict=True)):
            file = folder / f"run_NDTiffStack{f'_{number // per_file}' * (number >= per_file)}.tif"
            if not file.exists():
                tifffile.imwrite(file, picture)
            offset, tags = file.stat().st_size, json.dumps({"Exposure": number + 1, "PixelSizeUm": 1.625}).encode()
            with file.open("ab") as stream:
                stream.write(picture.tobytes() + tags)
            for text in json.dumps(place).encode(), file.name.encode():
                index.write(struct.pack("<I", len(text)) + text)
            index.write(struct.pack("<8I", offset, 14, 10, 4, 0, offset + picture.nbytes, len(tags), 0))
    return write_toml(folder, TOML.replace("camera_pixel_um = 6.5", "")).parent


COORDINATES = {
    "counted": [{"led": n} for n in range(6)],
    "as times": [{"time": n, "z": 0} for n in range(6)],
    "as channels": [{"channel": f"LED {n}"} for n in range(7, 13)],
    "sparse": [{"led": 40 * n - 50} for n in range(6)],
    "rows and columns": [{"u": x, "v": y} for y in (-1, 0) for x in (3, 4, 5)],
    "rings": [{"ring": min(n, 1), "place": max(n - 1, 0)} for n in range(6)],
}


@pytest.mark.parametrize("kind", COORDINATES)
def test_any_axes_over_several_files(tmp_path, kind):
    write(tmp_path, COORDINATES[kind])
    for path in tmp_path, tmp_path / "run_NDTiffStack_1.tif", tmp_path / "NDTiff.index":
        assert_frames(stack := open_stack(path))
        assert_optics(stack)
        assert stack.setup.frames.exposures_ms == (1, 2, 3, 4, 5, 6)


@pytest.mark.parametrize("kind", ["counted", "rows and columns", "rings"])
def test_colours_taken_at_each_led(tmp_path, kind):
    places = [place | {"channel": name} for place in COORDINATES[kind] for name in ("Blue", "Green", "Red")]
    stacks = open_stacks(write(tmp_path, places, [frame + shift for frame in FRAMES for shift in range(3)]))
    assert [stack.colour for stack in stacks] == ["red", "green", "blue"]
    assert_frames(stacks[0], FRAMES + 2)


def test_version_2_keeps_its_files_in_a_subfolder(tmp_path):
    write(tmp_path / "Full resolution", COORDINATES["counted"][::-1])
    assert_frames(open_stack(tmp_path), FRAMES[::-1])


def test_times_are_separate_acquisitions(tmp_path):
    places = [{"led": led, "time": time} for time in range(2) for led in range(6)]
    _, second = open_stacks(write(tmp_path, places, np.concatenate([FRAMES, FRAMES + 1])))
    assert_frames(second, FRAMES + 1)


def test_a_cut_or_missing_file_is_named(tmp_path):
    last = write(tmp_path, COORDINATES["counted"]) / "run_NDTiffStack_1.tif"
    os.truncate(last, last.stat().st_size - 100)
    assert "_1.tif: it ends within" in refusal(tmp_path)
    last.unlink()
    assert "_1.tif is missing" in refusal(tmp_path)


@pytest.mark.parametrize("inner", ["", "Full resolution"])
def test_the_setup_may_lie_beside_the_folder(tmp_path, inner):
    (tmp_path / "run").mkdir()
    folder = write(tmp_path / "run" / inner, COORDINATES["counted"])
    (folder / "fpm.toml").rename(tmp_path / "fpm.toml")
    for path in tmp_path / "run", folder / "run_NDTiffStack.tif", tmp_path / "fpm.toml":
        assert_optics(open_stack(path))
    assert looks_like_fpm(tmp_path / "run")

"""Frames that are named for their sides, and masks as programs save them."""

import numpy as np
import pytest
import tifffile
from io_helpers import BOARD, FRAMES, MICROSCOPE, refusal, write_toml
from PIL import Image

from napari_fpm.io.stacks import open_mask, open_stack, open_stacks, require_setup

HALVES = MICROSCOPE + '[illumination]\nlayout = "halves"\nouter_na = 0.1\n'
MASK = np.zeros((10, 10), bool)
MASK[2:4, 5:9] = True


def write(folder, names):
    for name, frame in zip(names.split(), FRAMES, strict=False):
        if name.endswith(".tif"):
            tifffile.imwrite(folder / name, frame)
        else:
            Image.fromarray(frame).save(folder / name)


@pytest.mark.parametrize(
    "names",
    [
        "dl.tif dr.tif dt.tif db.tif",
        "dl.png dr.png du.png dd.png",
        "Left.png RIGHT.png top.png bottom.png preview.png",
        "cellsLeft_01.tif cellsRight_01.tif cellsUp_01.tif cellsDown_01.tif dark_1.tif dark_2.tif",
        "4_west.tif 3_east.tif 2_north.tif 1_south.tif",
    ],
)
@pytest.mark.parametrize(("sides", "order"), [("", [0, 1, 2, 3]), ('sides = "top bottom right left"', [2, 3, 1, 0])])
def test_half_discs_are_put_in_the_order_of_the_setups_sides(tmp_path, names, sides, order):
    write(tmp_path, names)
    stack = open_stack(write_toml(tmp_path, HALVES + sides))
    assert require_setup(stack).illumination.sides.split() == [("left", "right", "top", "bottom")[n] for n in order]
    np.testing.assert_array_equal(stack.frames, FRAMES[order])


def test_the_names_give_the_layout_and_the_colours(tmp_path):
    write(tmp_path, "red_t.tif red_b.tif green_t.tif green_b.tif blue_t.tif blue_b.tif")
    red, _, blue = open_stacks(tmp_path)
    assert red.known["illumination"] == {"layout": "halves", "sides": "top bottom"} and blue.colour == "blue"
    np.testing.assert_array_equal(blue.frames, FRAMES[4:])


@pytest.mark.parametrize(
    ("names", "toml", "cause"),
    [
        ("dl.tif dr.tif dt.tif db.tif", MICROSCOPE + BOARD, "Number them in the order of its LEDs"),
        ("dl.tif dr.tif", HALVES + 'sides = "left right top bottom"', "Name the same in both"),
        ("dl.tif dr.tif dt.tif", HALVES, "give no order (dl.tif, dr.tif, dt.tif)"),
        ("one.png two.png three.png four.png", HALVES, "give no order"),
    ],
)
def test_names_that_give_no_order_are_refused(tmp_path, names, toml, cause):
    write(tmp_path, names)
    assert cause in refusal(write_toml(tmp_path, toml))


def test_a_stack_comes_before_pictures_of_its_sides(tmp_path):
    write(tmp_path, "left.png right.png")
    tifffile.imwrite(tmp_path / "stack.tif", FRAMES)
    assert len(open_stack(tmp_path).frames) == 6


def with_palette(indices, *colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.ravel(colours).tolist())
    return picture


PICTURES = {
    "one bit": Image.fromarray(MASK),
    "gray": Image.fromarray(MASK * np.uint8(255)),
    "red on black": Image.fromarray(MASK[..., None] * np.uint8([255, 0, 0])),
    "a palette of labels": with_palette(MASK, [0, 0, 0], [0, 0, 128]),
    "a palette without black": with_palette(MASK, [68, 1, 84], [253, 231, 37]),
    "a palette with white first": with_palette(~MASK, [255, 255, 255], [0, 0, 0]),
    "an inverting palette": with_palette(MASK, [255, 255, 255], [0, 0, 0]),
}


@pytest.mark.parametrize("ending", ["tif", "png", "bmp"])
@pytest.mark.parametrize("kind", PICTURES)
def test_a_mask_opens_as_programs_save_it(tmp_path, kind, ending):
    PICTURES[kind].save(tmp_path / f"mask.{ending}")
    np.testing.assert_array_equal(open_mask(tmp_path / f"mask.{ending}"), MASK[None])


@pytest.mark.parametrize("mask", [MASK, np.stack([MASK] * 6)])
@pytest.mark.parametrize(("name", "save"), [("mask.npy", np.save), ("mask.tif", tifffile.imwrite)])
def test_a_boolean_array_is_a_mask(tmp_path, mask, name, save):
    save(tmp_path / name, mask)
    np.testing.assert_array_equal(open_mask(tmp_path / name), mask.reshape(-1, *MASK.shape))


def test_a_setup_beside_a_folder_of_frames_is_named_as_the_cause(tmp_path):
    (tmp_path / "frames").mkdir()
    write(tmp_path / "frames", "1.tif 2.tif")
    assert "inside the folder" in refusal(tmp_path / "frames")
    write_toml(tmp_path)
    assert "move that inside" in refusal(tmp_path / "frames")

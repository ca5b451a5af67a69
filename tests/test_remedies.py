"""What to do about an error is data, which each front end words for itself."""

import ast
import pickle
import re
from pathlib import Path

import pytest

import napari_fpm
from napari_fpm.cli.console import worded
from napari_fpm.core.errors import FpmError, refuse_existing
from napari_fpm.core.remedies import EditSetup, Key, Message, SetKeys, SetOption, joined


def test_python_names_a_keyword_and_the_command_line_a_flag(tmp_path):
    with pytest.raises(FpmError, match="To replace it, pass overwrite=True") as caught:
        refuse_existing(tmp_path, overwrite=False)
    assert caught.value.remedies == (SetOption("To replace it", "overwrite", True),)
    assert worded(caught.value.message).endswith("Choose another name. To replace it, add --overwrite.")
    options = SetOption("To go on", "calibrate", False), SetOption("On a GPU", "device", "cpu")
    assert worded(Message(*options)) == "To go on, add --no-calibrate. On a GPU, add --device cpu."


def test_keys_are_written_as_the_setup_file_takes_them():
    keys = SetKeys("If so", {"frames.raw_shape_px": (2, 3), "frames.raw_type": "uint8", "height_mm": None})
    assert Message(Key("pitch_mm"), " is odd.", keys, EditSetup("Check the board", "illumination")) == (
        'pitch_mm is odd. If so, set frames.raw_shape_px = [2, 3] and frames.raw_type = "uint8" and height_mm in '
        "fpm.toml. Check the board under [illumination] in fpm.toml."
    )


def test_remedies_outlast_nesting_and_the_way_from_a_worker():
    remedy = SetOption("To go on", "calibrate", False)
    error = pickle.loads(pickle.dumps(FpmError("Time 3: ", joined(" ", Message("Shuffled.", remedy), "A note."))))
    assert error.remedies == (remedy,)
    assert str(error) == "Time 3: Shuffled. To go on, pass calibrate=False. A note."
    assert error.message.cause == "Time 3: Shuffled. A note."


def test_no_message_outside_the_command_line_spells_out_a_flag():
    package = Path(napari_fpm.__file__).parent
    for path in (path for path in package.rglob("*.py") if path.parent != package / "cli"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("FpmError", "Message", "Note"):
                assert not re.search(r"\(--[a-z]", ast.unparse(node)), f"{path.name}, line {node.lineno}"

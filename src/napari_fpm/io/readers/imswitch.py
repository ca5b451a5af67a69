"""The JSON file that ImSwitch saves beside an FPM stack, under the same name."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from napari_fpm.core.remedies import Message
from napari_fpm.io.failures import reading
from napari_fpm.io.limits import read_text
from napari_fpm.io.setup_keys import TURN_THE_BOARD
from napari_fpm.io.source import Source
from napari_fpm.io.units import sample_pixel_um
from napari_fpm.model.geometry import rotated

MICROSCOPE_KEYS = {"wavelength_um": "wavelength_um", "na_objective": "objective_na", "n": "medium_index"}
SAME_NA = 1e-3  # above any rounding in the file


def sidecar_of(stack: Path) -> Path | None:
    sidecar = stack.with_suffix(".json")
    if not sidecar.is_file():
        return None
    with reading(sidecar), sidecar.open("rb") as stream:
        return sidecar if b'"led_ids"' in stream.read(4096) else None  # among its first keys


def describe(source: Source, stack: Path) -> None:
    if (sidecar := sidecar_of(stack)) is None:
        return
    with reading(sidecar):
        text = read_text(sidecar)
    try:
        fields = json.loads(text)
        lights, notes = _lights(fields)
        pixel_um = sample_pixel_um((fields.get("pixelsize_um"), "µm"))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        source.notes.append(f"{sidecar.name} was ignored, as it is not laid out as ImSwitch writes it ({error}).")
        return
    microscope = {ours: fields[theirs] for theirs, ours in MICROSCOPE_KEYS.items() if theirs in fields}
    source.known = {"microscope": source.known.get("microscope", {}) | microscope, "illumination": lights}
    source.pixel_um = pixel_um or source.pixel_um
    source.notes += [f"The setup was read from {sidecar.name}.", *notes]


def _lights(fields: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Positions are preferred to `na_camera`, which follows from them, as they give each tile its own angles."""
    if "led_positions_mm" not in fields:
        return {"layout": "table", "angles_na": fields["na_camera"]}, []
    pose = fields.get("led_calibration", {})
    # Their board is offset, then mirrored, then turned.
    positions = np.array(fields["led_positions_mm"], float) + pose.get("offset_mm", 0)
    positions[:, :2] = rotated(positions[:, :2], pose.get("flip", False), pose.get("rotation_deg", 0))
    angles = -positions[:, :2] / np.linalg.norm(positions, axis=1, keepdims=True)
    note = Message("Its na_camera disagrees with its led_positions_mm, which were used.", TURN_THE_BOARD)
    agree = np.allclose(angles, fields.get("na_camera", angles), atol=SAME_NA)
    return {"layout": "table", "positions_mm": positions.tolist()}, [] if agree else [note]

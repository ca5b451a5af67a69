"""What the files of FPM labs say about the microscope, in our units and signs.

With our incident wave, a frame sees the object's spectrum around -na / λ. Each project's sign follows from
where its own solver crops that spectrum; docs/formats.md lists them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import Message, SetKeys
from napari_fpm.io.setup_keys import TURN_THE_BOARD
from napari_fpm.io.source import Known, Source
from napari_fpm.model.geometry import rotated

Variables = Mapping[str, np.ndarray]
Description = tuple[Known, list[str]]

NARROW_FIELD_NA = 0.005  # change of an LED's angle from one side of the field to the other


def describe(source: Source, variables: Variables) -> None:
    """Add what is known to a source, if its file has the layout of a known lab."""
    struct, _, name = source.part.rpartition("/")  # A lab's variables may all have been saved within one struct.
    variables = {**variables, **{key.removeprefix(f"{struct}/"): value for key, value in variables.items()}}
    if source.part == "ptychogram":
        source.known, notes = ptylab(variables, max(source.array.shape[1:]))
    elif name == "imlow_HDR":
        source.known, notes = zheng(variables)
    elif name in ("I_low", "imlow"):
        source.known, notes = caltech(variables)
    elif any(key.startswith("metadata/source_list/") for key in variables):
        source.known, notes = waller(variables)
    elif "imageColOrder" in variables:
        source.known, notes = fpm_app(variables)
    else:
        return
    source.notes += notes


def ptylab(variables: Variables, width_px: int) -> Description:
    microscope = _present(
        wavelength_um=_scalar(variables, "wavelength", 1e6),
        objective_na=_scalar(variables, "NA"),
        magnification=_scalar(variables, "magnification"),
        camera_pixel_um=_scalar(variables, "dxd", 1e6),
    )
    encoder, height_mm = _pairs(variables, "encoder"), _scalar(variables, "zled", 1e3)
    if encoder is None or not height_mm:
        return {"microscope": microscope}, []
    xy_mm, height_mm = encoder[:, ::-1] * 1e3, abs(height_mm)
    angles = -xy_mm / np.hypot(np.hypot(*xy_mm.T), height_mm)[:, None]
    lights: dict[str, Any] = {"layout": "table", "angles_na": angles.tolist()}
    # The format defines one angle per LED, which holds only while the field is narrow.
    width_mm = width_px * microscope.get("camera_pixel_um", 0) / (microscope.get("magnification") or 1) / 1e3
    if width_mm / height_mm > NARROW_FIELD_NA:
        return {"microscope": microscope, "illumination": lights | {"height_mm": height_mm}}, []
    note = Message(
        "The LEDs were taken as plane waves.",
        SetKeys("To model their curvature", {"illumination.height_mm": float(f"{height_mm:g}")}),
    )
    return {"microscope": microscope, "illumination": lights}, [note]


def ptylab_orientation(variables: Variables) -> tuple[str, tuple[int, ...]]:
    """The labels of the stored axes, and those of them that are to be flipped."""
    code = _scalar(variables, "orientation") or 0
    if code not in range(8):
        raise FpmError(f"The file's orientation is {code:g}, but PtyLab's run from 0 to 7.")
    axes = "FXY" if int(code) & 4 else "FYX"
    return axes, tuple(axes.index(label) for bit, label in ((1, "X"), (2, "Y")) if int(code) & bit)


def zheng(variables: Variables) -> Description:
    microscope = _present(wavelength_um=_scalar(variables, "wlength", 1e6), defocus_um=_scalar(variables, "z", 1e6))
    theta = _scalar(variables, "theta") or 0.0
    # Their board is offset and then turned; ours is turned and then offset.
    offset = rotated(np.array([_scalar(variables, name) or 0.0 for name in ("xint", "yint")]), False, theta)
    pose = _present(rotation_deg=theta or None, offset_mm=offset.tolist() if offset.any() else None)
    has_pupil = np.size(variables.get("aberration", 0)) > 1
    notes = ["The file's pupil (aberration) is not used; the pupil is recovered from the frames."] if has_pupil else []
    return {"microscope": microscope, "illumination": pose, "frames": {"values": "amplitude"}}, notes


def waller(variables: Variables) -> Description:
    fields = {name.removeprefix("metadata/"): value for name, value in variables.items()}
    microscope = _present(
        wavelength_um=_scalar(fields, "illumination/wavelength_um"),
        objective_na=_scalar(fields, "objective/na") or _scalar(fields, "self_cal/na_cal"),
        magnification=_scalar(fields, "objective/mag", _scalar(fields, "objective/system_mag") or 1),
        camera_pixel_um=_scalar(fields, "camera/pixel_size_um"),
    )
    for name in ("na_calib", "na_init", "na_design"):
        if (angles := _pairs(fields, f"source_list/{name}")) is not None:
            height_mm = _scalar(fields, "illumination/z_distance_mm")
            lights = _present(layout="table", angles_na=(-angles).tolist(), height_mm=height_mm)
            notes = [f"The angles are those of source_list.{name}.", _unconfirmed_sign("Waller lab's")]
            return {"microscope": microscope, "illumination": lights}, notes
    return {"microscope": microscope}, []


def caltech(variables: Variables) -> Description:
    microscope = _present(
        wavelength_um=_scalar(variables, "lambda"),
        objective_na=_scalar(variables, "na_cal") or _scalar(variables, "NA"),
        magnification=_scalar(variables, "mag"),
        camera_pixel_um=_scalar(variables, "dpix_c"),
    )
    for name in ("na_calib", "NA_list"):
        if (angles := _pairs(variables, name)) is not None:
            order = f"{name} was read as x, then y. Projects differ in this; calibration finds out if they are swapped."
            lights = {"layout": "table", "angles_na": angles.tolist()}
            return {"microscope": microscope, "illumination": lights}, [order, _unconfirmed_sign("Caltech")]
    return {"microscope": microscope}, []


def fpm_app(variables: Variables) -> Description:
    fields = {name.removeprefix("systemSetup/"): value for name, value in variables.items()}
    microscope = _present(
        wavelength_um=_scalar(fields, "lambda"),
        objective_na=_scalar(fields, "NA"),
        magnification=_scalar(fields, "magnification"),
        camera_pixel_um=_scalar(fields, "camPizSize"),
    )
    pitch_mm, height_mm = _scalar(fields, "LEDspacing"), _scalar(fields, "LEDheight")
    leds, order = (np.atleast_2d(fields.get(name, 0)) for name in ("LEDs", "imageColOrder"))
    used, centres = np.atleast_2d(fields.get("LEDsUsed", leds)), np.argwhere(leds == 2)
    counts_up = np.array_equal(np.sort(order[order > 0]), np.arange(np.count_nonzero(order)) + 1)
    if not (pitch_mm and height_mm and len(centres) == 1 and counts_up and leds.shape == order.shape == used.shape):
        needs = "LEDspacing, LEDheight, one 2 in LEDs, and imageColOrder counting up from 1 on a grid of the same size"
        return {"microscope": microscope}, [f"The FPM app's board was not read: it needs {needs}."]
    places = np.argwhere(order > 0)[np.argsort(order[order > 0])]
    positions = [(column * pitch_mm, row * pitch_mm, height_mm) for row, column in (places - centres[0]).tolist()]
    unused = np.flatnonzero(used[tuple(places.T)] == 0).tolist()
    lights = {"layout": "table", "positions_mm": positions}
    known = {"microscope": microscope, "illumination": lights, "frames": _present(exclude=unused or None)}
    return known, [_unconfirmed_sign("FPM app's")]


def _present(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _scalar(variables: Variables, name: str, factor: float = 1.0) -> float | None:
    if name not in variables or variables[name].size != 1 or np.iscomplexobj(variables[name]):
        return None
    return float(f"{variables[name].item() * factor:.7g}")  # without the noise of float32 and of changing the unit


def _pairs(variables: Variables, name: str) -> np.ndarray | None:
    """(LED, 2), unless the table is absent or a placeholder."""
    table = np.squeeze(variables.get(name, 0))
    if table.ndim != 2 or 2 not in table.shape or not (np.isfinite(table).all() and table.any()):
        return None
    return np.asarray(table if table.shape[1] == 2 else table.T, float)


def _unconfirmed_sign(solver: str) -> Message:
    return Message(f"The angles' sign follows the {solver} solver, and is unconfirmed on real data.", TURN_THE_BOARD)

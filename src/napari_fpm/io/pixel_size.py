"""The pixel size that a file records: filling a setup's gaps with it, and holding the setup against it."""

from math import isclose

from napari_fpm.core.errors import FpmError
from napari_fpm.core.remedies import Key, Message, Remedy, SetKeys
from napari_fpm.io.setup_keys import location, mistakes
from napari_fpm.io.source import Known
from napari_fpm.model.setup import Pair
from napari_fpm.model.stack import Stack

KEYS = "camera_pixel_um", "magnification"
SAME_PIXEL = 0.025  # relative; an objective's true magnification strays about this far from the one on its barrel
BINNINGS = 2, 3, 4, 8
IGNORE = SetKeys("If the file is wrong", {"frames.ignore_file_pixel": True})


def recorded_pixel_um(on_sample_um: Pair | None, from_file: Known, known: Known) -> Pair | None:
    """x and y on the sample. Labs' own formats give the camera's pixel instead, and not all its magnification."""
    camera_um = from_file.get("microscope", {}).get("camera_pixel_um", 0)
    magnification = (known["microscope"] | from_file.get("microscope", {})).get("magnification", 0)
    if on_sample_um or not (_is_positive(camera_um) and _is_positive(magnification)):
        return on_sample_um
    return (camera_um / magnification,) * 2


def with_sample_pixel(known: Known, pixel_um: Pair | None) -> tuple[Known, list[str]]:
    """Most formats state the pixel on the sample, which fixes only the ratio of camera pixel to magnification."""
    microscope = dict(known["microscope"])
    given = {key: microscope[key] for key in KEYS if key in microscope}
    if not pixel_um or len(given) == 2 or not all(map(_is_positive, given.values())):
        return known, []
    if known["frames"].get("ignore_file_pixel"):
        return known, []
    width_um = pixel_um[0]
    if "camera_pixel_um" in given:
        microscope["magnification"] = given["camera_pixel_um"] / width_um
    else:
        microscope["camera_pixel_um"] = width_um * microscope.setdefault("magnification", 1 if width_um > 0.2 else 10)
    if any(set(KEYS) & set(location(problem)) for problem in mistakes({"microscope": microscope})):
        return known, []
    note = Message(
        f"The file's pixel of {width_um:g} µm on the sample was entered as ",
        Key("camera_pixel_um"),
        f" = {microscope['camera_pixel_um']:g} with magnification = {microscope['magnification']:g}.",
    )
    return known | {"microscope": microscope}, [note]


def pixel_doubts(stack: Stack) -> list[Message]:
    """A warning if the pixel of the stack's present setup is not the one that its file records."""
    if not (stack.recorded_pixel_um and stack.setup) or stack.setup.frames.ignore_file_pixel:
        return []
    (width_um, height_um), microscope = stack.recorded_pixel_um, stack.setup.microscope
    if not _same(width_um, height_um):
        return [_oblong(width_um, height_um)]
    # Some programs record the sensor's pitch as if it were the size on the sample.
    ratios = width_um / microscope.pixel_um, width_um / microscope.camera_pixel_um
    binning = next((n for ratio in ratios for n in (1, *BINNINGS) if _same(ratio, n)), None)
    if binning == 1:
        return []
    remedy: Remedy = SetKeys("If the file is right", {"magnification": round(microscope.camera_pixel_um / width_um, 4)})
    if binning:
        binned_um = round(binning * microscope.camera_pixel_um, 6)
        remedy = SetKeys(f"If the camera was binned {binning} × {binning}", {"camera_pixel_um": binned_um})
    text = (
        f"The pixel size is probably wrong, and with it every area and mass: the setup's {microscope.pixel_um:.4g} µm "
        f"on the sample is used, but the file records {width_um:.4g} µm."
    )
    return [Message(text, remedy, IGNORE)]


def refuse_oblong(stack: Stack) -> None:
    pixel_um = stack.recorded_pixel_um
    if pixel_um and stack.setup and not stack.setup.frames.ignore_file_pixel and not _same(*pixel_um):
        raise FpmError(f"{stack.name}: ", _oblong(*pixel_um))


def _oblong(width_um: float, height_um: float) -> Message:
    return Message(
        f"The file's pixels are {width_um:.4g} µm wide and {height_um:.4g} µm high, but only square pixels can be "
        "reconstructed. Bin the camera alike along both axes, or resample the frames.",
        IGNORE,
    )


def _same(one: float, other: float) -> bool:
    return isclose(one, other, rel_tol=SAME_PIXEL)


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value > 0

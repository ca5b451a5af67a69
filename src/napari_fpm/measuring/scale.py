"""Setting a result's scale from something of known length."""

from dataclasses import replace

from napari_fpm.core.errors import FpmError
from napari_fpm.model.result import Result

MOST_CHANGE = 10  # beyond it, the length was given in another unit


def with_pixel_size(result: Result, pixel_um: float) -> Result:
    """A new result with the same pixels, each this wide. Its setup stays the one that it was computed with.

    Of an analysis it keeps the labels and the settings, but not the table.
    """
    if not 1 / MOST_CHANGE < pixel_um / result.pixel_um < MOST_CHANGE:
        raise FpmError(
            f"That would make a pixel {pixel_um:.3g} µm wide, where the setup makes it {result.pixel_um:.3g} µm. "
            "Check the length, and give it in µm."
        )
    layout = result.layout.replace(pixel_um=pixel_um)
    analysis = result.analysis and result.analysis.outdated(pixel_um / result.pixel_um)
    return replace(result, record=result.record.replace(layout=layout, fingerprint=""), analysis=analysis)


def implied_magnification(result: Result) -> float:
    """What the setup would have to state to give the result's scale."""
    return result.setup.microscope.camera_pixel_um / (result.pixel_um * result.layout.upsampling)

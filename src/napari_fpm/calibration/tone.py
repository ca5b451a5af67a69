"""Are the stored values intensities, their square roots, or sRGB? The curve under which they fit best is taken."""

import numpy as np

from napari_fpm.calibration.board import tried
from napari_fpm.calibration.describe import TONES
from napari_fpm.calibration.patch import Patch
from napari_fpm.calibration.refine import Judged, judged
from napari_fpm.core.engine import Engine
from napari_fpm.frames.decoded import DecodedStack, filled
from napari_fpm.frames.noise import read_noise
from napari_fpm.frames.response import measure_response
from napari_fpm.frames.survey import Survey
from napari_fpm.inverse.unknowns import Unknowns

CLEARLY_BETTER, PROVEN = 0.85, 0.6  # factors on the error of the stated curve, and of one that something backs
HOPELESS = 3.0  # times the stated curve's doubt after the sweeps, which no gradient makes up
RARE = 2.0  # and on that of sRGB in more than 8 bits
# A faint sample fits any curve, given odd exposures. So each factor of e in those counts as this much more error,
ODD_EXPOSURE = 0.25
PHOTON_NOISE = 6.0  # unless bright frames are this much noisier than dark ones, as only a linear camera's are


def best_tone(
    decoded: DecodedStack, survey: Survey, patch: Patch, stated: Judged, unknowns: Unknowns, engine: Engine
) -> str:
    def under(values: str) -> Judged:
        setup = patch.stated.with_frames(values=values)
        other = patch.recut(decoded, stated=setup, response=measure_response(decoded, setup, survey, patch.window))
        swept = tried(other, Unknowns(), stated.guess.setup.with_frames(values=values), ())
        hopeless = doubt(swept) > HOPELESS * doubt(stated)
        return swept if hopeless else judged(other, swept.guess, unknowns, other.inner, after=swept.estimate)

    order = np.flatnonzero(survey.usable)[np.argsort(survey.brightness[survey.usable])]
    dark, bright = (
        read_noise(filled(decoded.unstretched(decoded.store.read(patch.window, frames), frames)))
        for frames in (order[:5], order[-1:])
    )
    linear, exposures = bright > PHOTON_NOISE * dark, np.array(patch.response.gains)[patch.inner]

    def doubt(outcome: Judged) -> float:
        values, darker = outcome.guess.setup.frames.values, ~patch.lit[patch.inner]
        odd = np.abs(np.log(outcome.guess.gains[patch.inner] / exposures))[darker].mean() if darker.any() else 0
        rare = RARE if values == "srgb" and decoded.store.dtype.itemsize > 1 else 1
        # Noise proves a linear camera, and whoever states another curve has a reason.
        backed = outcome is stated and (linear or values != "intensity")
        return (
            outcome.error
            * (PROVEN if backed else np.exp(ODD_EXPOSURE * odd))
            * CLEARLY_BETTER ** (outcome is stated)
            * rare
        )

    others = [values for values in TONES if values != patch.stated.frames.values]
    outcomes = [stated, *engine.map(under, others)]
    return min(outcomes, key=doubt).guess.setup.frames.values

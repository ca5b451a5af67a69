"""The one rule: a challenger wins when its gain on held-out pixels, paired frame by frame with the incumbent's, exceeds
that gain's standard error plus the cost of its prior."""

from collections.abc import Sequence

import numpy as np

from napari_fpm.calibration.fit import Trial
from napari_fpm.calibration.priors import cost

# What a fall of the error by a factor of e is worth. A model's errors are alike all over a frame, so each frame is only
# about four observations, and not one for each pixel. Sparse frames have few of those to spare.
NATS, SPARSE_NATS = 60.0, 15.0


def nats(trial: Trial) -> float:
    return SPARSE_NATS if trial.patch.sparse else NATS


def frame_weights(trial: Trial, half_bright: bool = False) -> np.ndarray:
    """(frame,) the bright frames count as much as the dark ones. `half_bright` ones tell only of the wave."""
    bright, misleading = trial.patch.bright[trial.frames], trial.patch.half_bright[trial.frames]
    weights = np.where(misleading & (not half_bright), 1e-3, 1)
    weights = weights / np.where(bright, weights[bright].sum(), weights[~bright].sum())
    return weights / weights.sum()


def gain(challenger: Trial, incumbent: Trial, half_bright: bool = False) -> tuple[float, float]:
    """The logarithm of the factor by which the error falls, and its standard error; both in nats."""
    gains = nats(incumbent) * np.log(incumbent.errors / challenger.errors)
    weights = frame_weights(incumbent, half_bright)
    bright = incumbent.patch.bright[incumbent.frames]
    same_kind = (bright == bright[:, None]) * weights  # bright and dark frames each scatter around their own mean
    return weights @ gains, float(np.linalg.norm(weights * (gains - same_kind @ gains / same_kind.sum(1))))


def lead(challenger: Trial, incumbent: Trial) -> float:
    """Positive if it wins."""
    mean, error = gain(challenger, incumbent)
    return mean - error - (cost(challenger) - cost(incumbent))


def winner(trials: Sequence[Trial]) -> Trial:
    """The incumbent is the likeliest beforehand, or the first of several."""
    best, *others = sorted(trials, key=cost)
    for other in others:
        if lead(other, best) > 0:
            best = other
    return best

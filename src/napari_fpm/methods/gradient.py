"""The gradient method: L-BFGS on all frames at once, with a Zernike pupil and total variation. `auto` is a short one.

    minimise  Σ_frames weight · loss(predicted, measured) + α · TV(sample) + β · the slope of empty glass

α and β follow the remaining error, as in a maximum a posteriori estimate. Yeh and others, Opt. Express 23, 33214
(2015), compare such global solvers with sequential ones.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from napari_fpm.inverse import weighting
from napari_fpm.inverse.estimate import Estimate, Estimates
from napari_fpm.inverse.fit import fit
from napari_fpm.inverse.measurements import FLOOR_IN_NOISES
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.priors import FlatGlass, TotalVariation, sparing_edges
from napari_fpm.inverse.unknowns import Unknowns, noise_variance
from napari_fpm.methods import METHODS
from napari_fpm.methods.centre_of_mass import better_start
from napari_fpm.methods.epie import Sweeps
from napari_fpm.methods.heights import WhileGrowing
from napari_fpm.methods.options import GradientOptions, Options
from napari_fpm.methods.stages import Inner, Stage, run
from napari_fpm.physics.fourier import blurred, to_field


class Effort(NamedTuple):
    steps: tuple[int, ...]  # the most of each round
    tolerance: float  # the gain per step at which a round ends
    # Each round's strength of the prior on glass, and the change over λ / NA that still counts as flat. It comes late,
    # since the inside of a large cell looks like glass until its slope has grown. Tuned on simulated cells and tissue.
    flatness: tuple[tuple[float, float] | None, ...] = None, None, (3, 0.025), (10, 0.01)
    unknowns: Unknowns = Unknowns()


QUICK, THOROUGH = Effort((4, 14, 10, 14), 1e-3), Effort((8, 30, 32, 80, 100), 5e-4)
# Frames that several LEDs light converge more slowly, and resist the prior on glass less. Their linear start falls far
# short of tall cells, so all the phase that the pupil passes gets unknowns of its own.
CODED = Effort((10, 22, 16, 20), 5e-4, (None, None, (1, 0.025), (3, 0.01)), Unknowns(slow_phase=1.0))
CODED_DETAIL, CODED_SMOOTHING = Effort((12, 20), 0, ((3, 0.01), (6, 0.01)), Unknowns(slow_phase=1.0, gains=True)), 0.7
DETAIL_STEPS = 4, 4  # the first round also finds the noise, which sets the second's total variation
DETAIL_FLATNESS = None, (3, 0.01)  # steps on all frames put the bright ones' noise back into the glass
WARM_UP: tuple[Stage, ...] = better_start, Sweeps(2)  # sweeps find the detail at a fraction of L-BFGS's cost
SPARSE_WARM_UP = (Sweeps(4, weighting.by_pixel),)
TILE_TERMS = 12  # defocus, and Zernike terms up to radial order 4; higher ones come from calibration alone
# Of the frames' mean error, and of the best-fitted ones', which is the camera's noise without the model's faults.
VARIATION_PER_ERROR, VARIATION_PER_NOISE = 20.0, 40.0
# A frame of pure noise is fitted by grain, with a gain of about 0.06 to a frame, so the frequencies that it shows are
# damped by more than that. It counts as such below this light in noises, and this share of detail.
DAMPING, FAINT_LIGHT, FAINT_DETAIL = 0.2, 2.0, 0.03
KNEE = 0.1  # change of the field over λ / NA below which total variation turns quadratic
EDGE = 0.25  # and that at which it is halved, so that it does not wear the specimen's own slopes down
MISFIT = 0.06  # of bright frames' amplitude, from which on edges are not believed: sparing false ones breeds fringes
# Few frames can be fitted below their noise, so that is also read from their grain, which bright ones overstate. Much
# more smoothing would raise their error, and with it the smoothing again.
VARIATION_PER_GRAIN, VARIATION_PER_BRIGHT_GRAIN, VARIATION_PER_CODED_ERROR, CODED_KNEE = 20.0, 1.8, 5.0, 0.03
# Sparse frames leave false minima, and heavy smoothing that is eased off avoids many: the least α, and the steps.
EASING = (2e-3, 50), (1.2e-3, 50), (7e-4, 50), (4e-4, 150), (1.2e-4, 100), (4e-5, 120), (1.2e-5, 130)


def auto_stages(
    options: Options, sparse: bool, sweeps: int = 1, dense_steps: tuple[int, ...] = DETAIL_STEPS
) -> list[Stage]:
    """The inner frames settle the slow phase and the pupil. All frames then add the detail, which takes few steps."""

    def stage(objective: Objective, estimate: Estimate) -> Estimates:
        lights, unknowns = objective.physics.illumination, Unknowns(slow_phase=None, haze=True, leds="none")
        # Dark frames hold edges up themselves, and sparing those would only let noise in.
        if lights.multiplexed:
            fixed = options.replace(recover_pupil=False)  # a few frames cannot support a pupil for each tile
            inner = rounds(fixed, CODED, spare_edges=True)
            detail = rounds(fixed.replace(iterations=None), CODED_DETAIL, CODED_SMOOTHING)
        else:
            inner = rounds(options, QUICK, spare_edges=True)
            priors = [partial(dense_priors, glass=one if options.flat_glass else None) for one in DETAIL_FLATNESS]
            detail = list(map(Descent, dense_steps, [unknowns] * 2, priors))
        if lights.multiplexed and lights.obliquity.max() <= objective.physics.pupil.objective_na:  # half discs alone
            return run([Inner([*WARM_UP, *inner])], objective, estimate)
        return run([Inner([*WARM_UP, *inner]), Sweeps(sweeps), *detail], objective, estimate)

    return [stage]


def stages(options: GradientOptions, sparse: bool) -> list[Stage]:
    start: list[Stage] = []
    if options.start == "epie":
        start = [*SPARSE_WARM_UP] if sparse else [*WARM_UP]
    elif method := METHODS.get(options.start):
        shared = options.model_dump(
            include={"weights", "recover_pupil", "flat_glass"} & method.options.model_fields.keys()
        )
        start = method.stages(method.options(**shared), sparse)
    if not sparse:
        return [*start, *rounds(options, THOROUGH, options.smoothing)]
    least, steps = zip(*EASING, strict=True)
    ends = np.cumsum((0, *steps)) * (options.iterations or sum(steps)) // sum(steps)
    return [*start, *easing(zip(least, np.diff(ends), strict=True), options.smoothing)]


def rounds(options: Options, effort: Effort, smoothing: float = 1.0, spare_edges: bool = False) -> list[Stage]:
    """For frames that are not sparse."""
    counts, tolerance, flatness, unknowns = effort
    if options.iterations is not None:
        early = [steps for n, steps in enumerate(counts[:-1]) if 2 * sum(counts[: n + 1]) <= options.iterations]
        counts, tolerance = (*early, options.iterations - sum(early)), 0.0
    unknowns = replace(unknowns, aberrations=TILE_TERMS * options.recover_pupil, stop=options.recover_pupil, haze=True)
    glass = [flatness[min(n, len(flatness) - 1)] if options.flat_glass else None for n in range(len(counts))]
    priors = (partial(dense_priors, smoothing=smoothing, glass=one, spare_edges=spare_edges) for one in glass)
    *first, last = (Descent(steps, unknowns, some, tolerance) for steps, some in zip(counts, priors, strict=True))
    return [*first, last if options.iterations else WhileGrowing(last)]


def easing(schedule: Iterable[tuple[float, int]], smoothing: float = 1.0, slow_phase: bool = True) -> list[Stage]:
    """For sparse frames, which cannot support a pupil for each tile."""
    unknowns, priors = (
        Unknowns(slow_phase=0 if slow_phase else None, leds="none"),
        partial(sparse_priors, smoothing=smoothing),
    )
    return [Descent(steps, unknowns, partial(priors, least=least), 0, weighting.by_pixel) for least, steps in schedule]


def dense_priors(
    objective: Objective,
    estimate: Estimate,
    smoothing: float = 1.0,
    glass: tuple[float, float] | None = None,
    spare_edges: bool = False,
) -> Objective:
    physics, noise, pixels = estimate.physics, noise_variance(objective, estimate), _resolution_px(estimate)
    sample = to_field(estimate.spectrum) * physics.curvature(physics.grid.spectrum).conj()
    measured, slow_phase, damping = objective.measurements, blurred(sample, pixels).sgn(), None
    bright, error = physics.illumination.by_frame(physics.bright) > 0, objective.mean_squared_error(estimate)
    misfit = error.where(bright & (estimate.weight > 0), torch.nan).nanmedian(1).values.nan_to_num()
    shares = sparing_edges(sample, pixels, EDGE * (1 + misfit / MISFIT**2) ** 2) if spare_edges else None
    if physics.illumination.multiplexed:
        by_grain = measured.grain * torch.where(bright, VARIATION_PER_BRIGHT_GRAIN, VARIATION_PER_GRAIN)
        alpha, noise = by_grain.maximum(VARIATION_PER_CODED_ERROR * error).median(1).values, error.median(1).values
        variation = TotalVariation(smoothing * alpha * pixels, CODED_KNEE / pixels, True, slow_phase, shares)
    else:
        least = error.where(estimate.weight > 0, torch.nan).nanquantile(0.2, 1)
        alpha = VARIATION_PER_ERROR * noise + VARIATION_PER_NOISE * least
        variation = TotalVariation(smoothing * alpha * pixels, KNEE / pixels, slow_phase=slow_phase, shares=shares)
        light = (measured.power - measured.floor - estimate.haze).clamp(min=0) / (measured.floor / FLOOR_IN_NOISES)
        empty = 1 / (1 + (light / FAINT_LIGHT) ** 2 + (measured.detail.clamp(min=0) / FAINT_DETAIL) ** 2)
        damping = physics.redundancy(DAMPING * empty * estimate.weight * estimate.gain)
    priors = variation, *([FlatGlass(sample, pixels, glass[0] * noise, glass[1])] if glass else [])
    return replace(objective, priors=(*objective.priors, *priors), damping=damping)


def sparse_priors(objective: Objective, estimate: Estimate, least: float, smoothing: float = 1.0) -> Objective:
    floor, pixels = least * objective.measurements.signal.amax(1).sqrt(), _resolution_px(estimate)
    alpha = smoothing * torch.maximum(VARIATION_PER_ERROR * noise_variance(objective, estimate), floor)
    return replace(objective, priors=(*objective.priors, TotalVariation(alpha * pixels, KNEE / pixels, True)))


def _resolution_px(estimate: Estimate) -> float:
    """λ / NA, in the pixels on which priors see the sample."""
    grid = estimate.physics.grid
    return grid.spectrum[0] * grid.step_na[0] / estimate.physics.pupil.objective_na


@dataclass(frozen=True)
class Descent:
    """Weighs the frames afresh, sets the priors from the error that is left, and takes up to `steps` steps."""

    steps: int
    unknowns: Unknowns
    with_priors: Callable[[Objective, Estimate], Objective] = dense_priors
    tolerance: float = 0.0
    weigh: weighting.Weighting = weighting.by_noise

    def __call__(self, objective: Objective, estimate: Estimate) -> Estimates:
        estimate = objective.checked(estimate) if estimate.stage == "start" else estimate
        estimate = replace(self.weigh(objective, estimate), stage="gradient")
        return fit(self.with_priors(objective, estimate), estimate, self.unknowns, self.steps, self.tolerance)

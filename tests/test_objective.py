"""The objective: its fused path against autograd, hand-derived gradients against differences, and plugging in."""

from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from fpm_helpers import SETUP, on_every_device

from napari_fpm.inverse.estimate import Estimate, Wanted
from napari_fpm.inverse.fit import ScaledProblem
from napari_fpm.inverse.losses import amplitude_loss
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.inverse.objective import Objective
from napari_fpm.inverse.priors import FlatGlass, TotalVariation
from napari_fpm.inverse.unknowns import Unknowns
from napari_fpm.methods import METHODS, epie
from napari_fpm.methods.stages import solve
from napari_fpm.model.setup import LedTable, Microscope, Setup
from napari_fpm.physics.fourier import phasor, to_spectrum
from napari_fpm.physics.thin import ThinSample
from napari_fpm.simulation.specimens import tissue

CASES = {
    "square": ((32, 32), 4.0, ()),
    "odd and oblong": ((37, 53), 4.0, ()),
    "undersampled": ((21, 30), 2.0, ()),
    "multiplexed": ((40, 24), 4.0, (0, 1, 2, 0, 3, 1, 0)),
}


def random_problem(window, magnification, frame_of_led, device="cpu"):
    rng = np.random.default_rng(0)
    microscope = Microscope(
        wavelength_um=0.5,
        objective_na=0.1,
        magnification=magnification,
        camera_pixel_um=6.5,
        defocus_um=40,
        aberrations_rad=(0.2, -0.3, 0.1),
    )
    lights = LedTable(angles_na=rng.uniform(-0.15, 0.15, (7, 2)).tolist(), height_mm=60, frame_of_led=frame_of_led)
    setup = Setup(microscope=microscope, illumination=lights)
    physics = ThinSample.at(setup, window, [np.zeros(2), np.array([150.0, -90.0])], device=device)
    grid, count = physics.grid, setup.frame_count

    def uniform(low, high, *shape):
        return torch.tensor(rng.uniform(low, high, (2, *shape)), dtype=torch.float32, device=device)

    spectrum = to_spectrum(uniform(0, 2, *grid.spectrum) * phasor(uniform(-2, 2, *grid.spectrum)))
    kind = uniform(-1, 6, count, *window).round()
    measured = Measurements.of(
        uniform(0.01, 1, count, *window).where(kind != 0, torch.nan), uniform(0.002, 0.02, count)
    )
    physics = physics.with_illumination(shifts=uniform(-2, 2, len(physics.illumination.moments), 3))
    by_frame = (
        uniform(0.5, 2, count),
        uniform(0, 0.01, count),
        uniform(0.2, 1, count),
        uniform(0.2, 1, count),
        uniform(1, 2, count),
    )
    return Objective(physics, replace(measured, signed=measured.signed * kind.sign())), Estimate(
        physics, spectrum, *by_frame
    )


def by_autograd(objective):
    return replace(objective, loss=lambda *arguments: amplitude_loss(*arguments))


def assert_same(found, expected, tolerance=2e-3):
    for field in (field for field in fields(expected) if field.name != "spacing_um"):  # a thin sample has none
        a, b = getattr(found, field.name).cpu(), getattr(expected, field.name).cpu()
        assert (a - b).abs().max() <= tolerance * b.abs().max(), field.name


@pytest.mark.parametrize("case", CASES)
@on_every_device
def test_the_fused_derivatives_are_autograds(case, device):
    (fast, here), (objective, there) = random_problem(*CASES[case]), random_problem(*CASES[case], device)
    assert fast.fused
    assert not by_autograd(objective).fused
    everything = Wanted(True, True, True)
    assert_same(fast.differentiate(here, everything), by_autograd(objective).differentiate(there, everything))


@pytest.mark.parametrize("case", CASES)
@on_every_device
def test_the_fused_sweep_is_the_plain_one(case, device):
    (fast, here), (objective, there) = random_problem(*CASES[case]), random_problem(*CASES[case], device)
    before, step = here.spectrum.clone(), torch.full((2,), 0.7)
    groups = epie.frame_groups(here.physics)
    found = epie.sweep(fast, here, groups, step)
    expected = epie.sweep(by_autograd(objective), there, groups, step.to(device))
    torch.testing.assert_close(found.squared_error, expected.squared_error.cpu(), rtol=2e-3, atol=0)
    assert (here.spectrum - there.spectrum.cpu()).abs().max() < 1e-3 * (here.spectrum - before).abs().max()
    # The pupil's terms, from frames whose exposures differ by up to four times. Within one frame, the fused pass lets
    # a later LED's term see an earlier LED's update, which moves these sums by 0.4% and 0.7%.
    tolerance = 0.015 if case == "multiplexed" else 2e-3
    for name in "transfer", "lighting":
        fused, plain = getattr(found, name), getattr(expected, name).cpu()
        assert (fused - plain).norm() < tolerance * plain.norm(), name


def slope_along(function, x, direction, step):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


PRIORS = {
    "variation": lambda weight, other: TotalVariation(weight, 0.2),
    "of the amplitude too": lambda weight, other: TotalVariation(weight, 0.2, True),
    "without slow phase": lambda weight, other: TotalVariation(weight, 0.2, slow_phase=other.sgn()),
    "glass": lambda weight, other: FlatGlass(other, 3, weight, 0.5),
}


@pytest.mark.parametrize("name", PRIORS)
def test_every_prior_has_its_gradient(name):
    sample, other = torch.randn(2, 2, 18, 24, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    prior = PRIORS[name](torch.tensor([1.0, 3.0]), other)
    gradient = prior.differentiate(sample)[1]
    length = gradient.norm(dim=(1, 2))
    found = slope_along(lambda x: prior.differentiate(x)[0], sample, gradient / length[:, None, None], 1e-2)
    torch.testing.assert_close(found, length, rtol=5e-3, atol=0)


@pytest.mark.parametrize(
    "name", ["spectrum", "slow_phase", "aberrations", "gains", "haze", "shifts", "radius", "stop", "pose", "leds"]
)
def test_every_unknown_of_a_fit_has_its_gradient(name):
    objective, estimate = random_problem(*CASES["square"])
    damping = torch.full_like(estimate.spectrum.real, 0.3)
    objective = replace(objective, priors=(TotalVariation(torch.tensor([0.1, 0.3]), 0.2),), damping=damping)
    if name == "haze":  # which only dark frames have
        measured = objective.measurements
        dark = replace(measured, signed=0.25 * measured.signed, floor=measured.floor / 16)
        objective, estimate = replace(objective, measurements=dark), replace(estimate, spectrum=estimate.spectrum / 4)
    if name == "stop":
        estimate = replace(
            estimate, physics=estimate.physics.with_pupil(stop_na=torch.tensor([[0.015, 0.015, 0.1, 0.03]] * 2))
        )
    # The slopes that move the pupil by a fraction of a pixel count as constants, so start with no such fractions.
    lights, step_na = estimate.physics.illumination, estimate.physics.grid.step_na[0]
    whole = estimate.physics.with_illumination(na=(lights.na / step_na).round() * step_na)
    unknowns = Unknowns(
        aberrations=8, gains=True, haze=True, shifts=True, stop=name == "stop", pose=4, radius=True, leds="all"
    )
    problem = ScaledProblem(
        objective, replace(estimate, physics=whole) if name in ("aberrations", "stop") else estimate, unknowns
    )
    blocks = problem.parameters.blocks
    inside = torch.cat([torch.full_like(block.scale, key == name).flatten(1) for key, block in blocks.items()], 1)
    x = 1e-4 * torch.randn(inside.shape, generator=torch.Generator().manual_seed(0))
    gradient = problem(x)[1] * inside
    length = gradient.norm(dim=1)
    found = slope_along(lambda x: problem(x)[0], x, gradient / length[:, None], 1e-3)
    torch.testing.assert_close(found.float(), length, rtol=0.05, atol=0)


def test_an_led_outside_the_spectrum_is_refused_before_memory_is_touched():
    objective, estimate = random_problem(*CASES["square"])
    far = estimate.physics.with_illumination(na=estimate.physics.illumination.na * 3)
    with pytest.raises(ValueError, match="outside the spectrum"):
        objective.differentiate(replace(estimate, physics=far))


class TwoLayers(ThinSample):
    """Two weak scatterers, the second 40 µm behind the first."""

    def exit_waves(self, spectrum):
        return self.boxes(spectrum[:, 0]) + self.boxes(spectrum[:, 1]) * phasor(40 * self.pupil.basis[0])

    def spectrum_of(self, sample):
        return torch.stack([super().spectrum_of(sample), 0 * super().spectrum_of(sample)], 1)

    def render(self, spectrum, upsampling):
        return super().render(spectrum.sum(1), upsampling)


def poisson_loss(predicted, measured, limit):
    return (predicted**2 - measured.amplitude**2 * (1 + 2 * (predicted / measured.amplitude).log())).sum((2, 3)) / 2


def simulated(kind):
    physics = kind.at(SETUP.with_illumination(rows=5, columns=5), (24, 24), [np.zeros(2)])
    shape = tuple(3 * side for side in physics.grid.cell)
    first, second = (torch.from_numpy(tissue(shape, 0.5, np.random.default_rng(seed)))[None] for seed in (0, 1))
    spectrum = physics.spectrum_of(first)
    if kind is TwoLayers:
        spectrum += physics.spectrum_of(0.5 * (second - second.mean())).flip(1)
    return Objective(physics, Measurements.of(physics.predict(spectrum), 1e-4))


@torch.no_grad()
def residual_after(method, objective, **options):
    stages = METHODS[method].stages(METHODS[method].options(iterations=12, **options), False)
    return float(objective.residual(objective.checked(solve(stages, objective))))


def test_another_loss_plugs_into_the_solvers():
    plain = simulated(ThinSample)
    assert residual_after("auto", replace(plain, loss=poisson_loss)) < 1.5 * residual_after("auto", plain) < 0.03


@pytest.mark.parametrize("method", ["epie", "gradient"])
def test_another_physics_plugs_into_the_solvers(method):
    layered = simulated(TwoLayers)
    thin = replace(layered, physics=simulated(ThinSample).physics)
    assert residual_after(method, layered, **{"step": 0.5} if method == "epie" else {}) < 0.7 * residual_after(
        method, thin
    )

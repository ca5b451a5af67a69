"""What each network is trained on, and by which loss."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_fpm.methods import cdip, dmftn, gradient
from napari_fpm.methods.options import DmftnOptions
from napari_fpm.methods.stages import Stage, solve
from napari_fpm.model import layouts
from napari_fpm.networks.loading import applied
from napari_fpm.networks.resampling import fade
from napari_fpm.networks.slots import sparse_rings
from napari_fpm.networks.view import View
from napari_fpm.physics.fourier import blurred, resized, to_spectrum
from napari_fpm.physics.grid import BORDER_PX
from napari_fpm.physics.imaging import Physics
from napari_fpm.physics.thin import ThinSample
from napari_fpm.training import scenes
from napari_fpm.training.examples import CROP_PX, Examples, cropped
from napari_fpm.training.specimens import Specimens

UNSEEN_WEIGHT = 0.04  # of the amplitude, where the camera did not look
REFERENCE = 0.1  # of the on-axis frame's amplitude
# Shares of cDIP's scenes: that begin as the method does, at most from its first sweeps, and that descend midway.
ROUGH, FROM_THE_START, DESCENDED = 0.15, 0.6, 0.4
LEAST_ERROR = 1.5e-5  # 48 dB
PASSES = 2, 3, 3, 4, 7  # long runs would show one sample so often that the network learns it by heart
EDGE_RING = slice(37, 43)  # of `full_rings`


@dataclass(frozen=True)
class Task(ABC):
    specimens: Specimens
    angles: np.ndarray | None  # (LED, xy) in pupil radii of the one board to train for; any board if None
    scale: int  # more tiles at once keep a GPU busy

    uses: ClassVar[float] = 4.0  # how often an example is shown, on average, since making one is costly

    @abstractmethod
    def examples(self, network: nn.Module, rng: np.random.Generator) -> Iterator[Examples]:
        """From one scene."""

    def _log_error(self, fields: Tensor, targets: Tensor, weight: Tensor) -> Tensor:
        """(example,) of intensity and phase, as a logarithm, so that hopeless examples do not drown the ordinary ones.

        The phase's offset is free, and its error is measured along a chord, which is blind to wrapping.
        """
        products = fields * targets.conj()
        units = products / (products.abs() + 0.008)

        def around(offset: Tensor) -> Tensor:
            return (units - units.abs() * offset / (offset.abs() + 1e-3)).abs()

        intensity = fields.abs().square() - targets.abs().square()
        # Slow phase would drown the detail of the phase, so that has a term of its own.
        errors = intensity, around((units * weight).mean((1, 2), keepdim=True)), around(blurred(units, 6))
        logs = [((error * weight).square().mean((1, 2)) + LEAST_ERROR).log() for error in errors]
        return 0.5 * logs[0] + 0.25 * logs[1] + 0.25 * logs[2]

    def losses(self, network: nn.Module, batch: Examples) -> Tensor:
        """(example,) the logarithm of the error after the network over that before it."""
        view = View(**{name: part for name, part in batch.items() if name != "target"})
        ramp, seen = fade(CROP_PX, view.known.device), functional.avg_pool2d(view.known, 9, 1, 4)
        weight = UNSEEN_WEIGHT + (1 - UNSEEN_WEIGHT) * seen * ramp * ramp[:, None]
        after, before = (
            self._log_error(field / view.rms, batch["target"] / view.rms, weight)
            for field in (view.corrected(applied(network, view)), view.field)
        )
        return after - before


class CdipTask(Task):
    """The network sees the sparse frames. The loss compares amplitudes under 130 LEDs, and the samples themselves."""

    def examples(self, network: nn.Module, rng: np.random.Generator) -> Iterator[Examples]:
        """From a few passes of the method, so that the network learns from estimates that it has shaped itself."""
        angles = scenes.sparse_angles(rng) if self.angles is None else self.angles
        noise = _noise(self.scale, (-6.5, -2.6), rng)
        scene, truth = scenes.make_scene(angles, rng.uniform(2.7, 4.8), self.specimens, noise, rng), None
        kind = rng.random()
        beginning: Stage = cdip.rough if kind < ROUGH else cdip.START
        start = solve([beginning], scene.objective) if kind < FROM_THE_START else scene.half_solved(rng)
        for count in rng.choice(PASSES, 1 + (rng.random() < DESCENDED)):
            if truth is not None:  # the gradient stage leaves errors of its own kind
                start = solve(gradient.easing([(10 ** rng.uniform(-4.8, -3), 25)]), scene.objective, start)
            for shown in cdip.passes(network, scene.objective, start, count, int(rng.integers(5, 12))):
                truth = scene.truth(shown.resampler) if truth is None else truth
                yield cropped(shown.view, truth, rng)
            start = shown.corrected(network)

    def _log_error(self, fields: Tensor, targets: Tensor, weight: Tensor) -> Tensor:
        errors = (self._amplitudes(fields * weight) - self._amplitudes(targets * weight)).square().mean((2, 3))
        # Slow phase shows on the pupil's edge alone, and its error would drown that of the detail.
        slow = errors[:, EDGE_RING].mean(1)
        detail = (errors[:, : EDGE_RING.start].sum(1) + errors[:, EDGE_RING.stop :].sum(1)) / errors.shape[1]
        return 0.15 * ((detail + 5e-7).log() + (slow + 2e-5).log()) + 0.7 * super()._log_error(fields, targets, weight)

    def _amplitudes(self, fields: Tensor) -> Tensor:
        physics, apertures = self._teacher
        boxes = physics.boxes(resized(to_spectrum(fields), physics.grid.spectrum)) * apertures
        # A dark frame alone would reward made-up texture of the right strength. A little direct light exposes it.
        seen = torch.fft.ifft2(boxes + REFERENCE * boxes[:, :1], s=(32, 32), norm="forward")
        return (seen.real**2 + seen.imag**2 + 1e-5).sqrt()

    @cached_property
    def _teacher(self) -> tuple[Physics, Tensor]:
        """The 130 LEDs and their pupils, over a crop taken as periodic."""
        setup, side = scenes.plain_setup(full_rings(0.93), 3), CROP_PX // 3
        physics = ThinSample.at(setup, (side - 2 * BORDER_PX,) * 2, [np.zeros(2)], device=self.specimens.device)
        return physics, physics.pupil.aperture(physics.placement[1])


class DmftnTask(Task):
    """Mean squared error of intensity and phase."""

    uses = 8.0

    def examples(self, network: nn.Module, rng: np.random.Generator) -> Iterator[Examples]:
        angles = scenes.dense_angles(rng) if self.angles is None else self.angles
        noise = _noise(self.scale, (-4.6, -2.3), rng)
        scene = scenes.make_scene(angles, rng.uniform(2.7, 5.8), self.specimens, noise, rng)
        shown = dmftn.network_input(scene.objective, solve(dmftn.synthesis(DmftnOptions()), scene.objective))
        yield cropped(shown.view, scene.truth(shown.resampler), rng)


def _noise(count: int, powers: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
    """Half of it is that of a usual camera, with 3,000 to 50,000 photons in a clear pixel."""
    return 10 ** np.where(rng.random(count) < 0.5, rng.uniform(-4.4, -3.2, count), rng.uniform(*powers, count))


def full_rings(innermost: float = 0.7) -> np.ndarray:
    """(130, xy) in pupil radii: `sparse_rings`, and 93 LEDs between them that bring the overlap to 60%.

    Training moves the innermost ring out towards the pupil's edge, where frames show slowly varying phase.
    """
    counts, radii = (6, 18, 33, 6, 12, 18), (innermost, 2.25, 3.65, 1.55, 2.95, 4.35)
    return np.r_[sparse_rings(), layouts.rings(counts, radii, (0, 0, 0, 30, 15, 10))]

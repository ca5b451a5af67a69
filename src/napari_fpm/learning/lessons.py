"""What each network is trained on, and by which loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from napari_fpm.learning import scenes
from napari_fpm.learning.canvas import Canvas, View, frame_amplitudes, frame_angles, frame_slots, sparse_rings
from napari_fpm.learning.networks import applied
from napari_fpm.learning.subjects import Subjects
from napari_fpm.methods import cdip, dmftn
from napari_fpm.methods.base import finish
from napari_fpm.optics import forward, layouts
from napari_fpm.optics.grid import Grid
from napari_fpm.optics.setup import LedTable, Microscope, Setup

DARK_DRAWN = 17


@dataclass(frozen=True)
class Example:
    field: Tensor  # (y, x) the rough estimate
    target: Tensor
    frames: Tensor | None = None  # (frame, y, x) as `Canvas.frames` gives them
    angles: np.ndarray | None = None

    def turned(self, rng: np.random.Generator) -> "Example":
        """One of the eight ways to lay a square down. The LEDs turn with it."""
        axes, transposed = [axis for axis in (-1, -2) if rng.integers(2)], bool(rng.integers(2))

        def turn(image: Tensor) -> Tensor:
            return image.flip(axes).mT if transposed else image.flip(axes)

        if self.frames is None or self.angles is None:
            return Example(turn(self.field), turn(self.target))
        angles = self.angles * [-1 if axis in axes else 1 for axis in (-1, -2)]
        return Example(
            turn(self.field), turn(self.target), turn(self.frames), angles[:, ::-1] if transposed else angles
        )


@dataclass(frozen=True)
class Lesson(ABC):
    subjects: Subjects
    angles: np.ndarray | None  # (LED, xy) in pupil radii of the one board to train for; any board if None
    device: torch.device

    uses: float = 1.0  # how often an example is shown, on average; making one costs more than learning from it

    @abstractmethod
    def examples(self, network: nn.Module, rng: np.random.Generator) -> list[Example]: ...

    @abstractmethod
    def losses(self, network: nn.Module, batch: list[Example], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Each example's loss after the network, and before it."""

    def _stacked(self, batch: list[Example]) -> tuple[View, Tensor]:
        fields, targets = (
            torch.stack(part).to(self.device) for part in zip(*((e.field, e.target) for e in batch), strict=True)
        )
        return View.of(fields), targets


@dataclass(frozen=True)
class CdipLesson(Lesson):
    """The network sees the sparse frames; the loss compares amplitudes under 130 LEDs, never the objects."""

    uses: float = 10.0

    def examples(self, network: nn.Module, rng: np.random.Generator) -> list[Example]:
        """From each pass of the method, so that the network also learns from estimates that it has shaped itself."""
        setup = scenes.random_setup(scenes.sparse_angles(rng) if self.angles is None else self.angles, rng)
        scene = scenes.make_scene(setup, self.subjects, 4, float(10 ** rng.uniform(-7, -3.2)), rng)
        tiles, found = scene.tiles, []
        amplitudes, angles = frame_amplitudes(tiles), frame_angles(tiles)
        estimate = finish(cdip.rough_estimate(tiles))
        for number in range(int(rng.integers(2, 5))):
            if number:
                estimate = finish(
                    cdip.settled(tiles, cdip.corrected(network, tiles, estimate), number, rng.random() < 0.6)
                )
            canvas = Canvas(estimate, scenes.UPSAMPLING)
            parts = zip(canvas.whole[canvas.inside], scene.sample, canvas.frames(amplitudes), angles, strict=True)
            found += [Example(field.clone(), sample.clone(), frames, seen) for field, sample, frames, seen in parts]
        return found

    def losses(self, network: nn.Module, batch: list[Example], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        view, samples = self._stacked(batch)
        slots = torch.stack(
            [frame_slots(e.frames, e.angles) for e in batch if e.frames is not None and e.angles is not None]
        )
        corrected = view.corrected(applied(network, view.features(), slots))
        # The bright frames always, and a random few of the others standing in for the rest: the same mean, for less.
        bright = np.hypot(*full_rings().T) < 1
        leds = np.r_[np.flatnonzero(bright), rng.choice(np.flatnonzero(~bright), DARK_DRAWN, replace=False)]
        shares = view.level.new_tensor(np.where(bright[leds], 1, (~bright).sum() / DARK_DRAWN) / len(bright))
        measured = self._amplitudes(samples / view.level, leds)
        after, before = (
            (self._amplitudes(field, leds) - measured).square().mean((2, 3)) @ shares
            for field in (corrected / view.level, view.field)
        )
        return after, before

    def _amplitudes(self, fields: Tensor, leds: np.ndarray) -> Tensor:
        grid, lenses, corners = self._teacher
        boxes = forward.crop_boxes(grid, forward.to_spectrum(fields), corners[:, leds].expand(len(fields), -1, -1))
        seen = torch.fft.ifft2(boxes * lenses[:, leds], s=(32, 32), norm="forward")
        return ((seen * seen.conj()).real + 1e-5).sqrt()

    @cached_property
    def _teacher(self) -> tuple[Grid, Tensor, Tensor]:
        """The 130 LEDs' pupils over a window taken as periodic, which wraps the sample and the estimate alike."""
        microscope = Microscope(
            wavelength_um=scenes.WAVELENGTH_UM, objective_na=scenes.NA, magnification=1, camera_pixel_um=scenes.PIXEL_UM
        )
        setup = Setup(microscope=microscope, illumination=LedTable(angles_na=(scenes.NA * full_rings(0.93)).tolist()))
        side = scenes.WINDOW[0]
        grid = replace(Grid.around(setup, (side - 16,) * 2), spectrum=(side * scenes.UPSAMPLING,) * 2)
        optics = forward.Optics.at(setup, grid, [np.zeros(2)], self.device)
        corners, fractions = optics.placement()
        return grid, optics.aperture(fractions), corners


@dataclass(frozen=True)
class DmftnLesson(Lesson):
    """Mean squared error of intensity and phase."""

    uses: float = 3.0

    def examples(self, network: nn.Module, rng: np.random.Generator) -> list[Example]:
        setup = scenes.random_setup(scenes.dense_angles(rng) if self.angles is None else self.angles, rng)
        scene = scenes.make_scene(setup, self.subjects, 4, float(10 ** rng.uniform(-4.5, -2.3)), rng)
        canvas = Canvas(dmftn.synthesis(scene.tiles), scenes.UPSAMPLING)
        return [
            Example(field.clone(), truth.clone())
            for field, truth in zip(canvas.whole[canvas.inside], scene.truth, strict=True)
        ]

    def losses(self, network: nn.Module, batch: list[Example], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        view, targets = self._stacked(batch)
        corrected = view.corrected(applied(network, view.features()))
        return _squared_error(corrected / view.level, targets / view.level), _squared_error(
            view.field, targets / view.level
        )


def _squared_error(fields: Tensor, targets: Tensor) -> Tensor:
    """The phase's offset is free, and its error is measured along a chord, which is blind to wrapping."""
    products = fields * targets.conj()
    units = products / (products.abs() + 0.02)
    mean = units.mean((1, 2), keepdim=True)
    phase = (units - units.abs() * mean / (mean.abs() + 1e-6)).abs().square()
    return ((fields.abs().square() - targets.abs().square()).square() + 0.7 * phase).mean((1, 2))


def full_rings(innermost: float = 0.7) -> np.ndarray:
    """(130, xy) in pupil radii: `sparse_rings`, and 93 LEDs between them that bring the overlap to 60%.

    Training moves the innermost ring out towards the pupil's edge, where frames show slowly varying phase.
    """
    counts, radii = (6, 18, 33, 6, 12, 18), (innermost, 2.25, 3.65, 1.55, 2.95, 4.35)
    return np.r_[sparse_rings(), layouts.rings(counts, radii, (0, 0, 0, 30, 15, 10))]

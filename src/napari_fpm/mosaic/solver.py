"""The task that solves a batch of tiles and checkpoints them."""

import itertools
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from napari_fpm import progress
from napari_fpm.core.engine import Engine, release_memory
from napari_fpm.core.errors import FpmError
from napari_fpm.core.region import Region
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.frames.response import measure
from napari_fpm.inverse.estimate import Estimate
from napari_fpm.inverse.measurements import Measurements
from napari_fpm.inverse.objective import Objective
from napari_fpm.methods import focus, multislice, stages
from napari_fpm.methods.choice import Choice
from napari_fpm.methods.devices import exclusive, pick_device
from napari_fpm.model import geometry
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.events import Convergence, TilePreview
from napari_fpm.model.result import Plane
from napari_fpm.mosaic import uncertainty, verdict
from napari_fpm.mosaic.checkpoints import Checkpoints, TileFit
from napari_fpm.mosaic.plan import TilePlan
from napari_fpm.physics.fourier import per_layer
from napari_fpm.physics.multislice import Multislice
from napari_fpm.physics.thin import ThinSample
from napari_fpm.physics.unwrap import unwrapped_phase

PREVIEW_EVERY_S, PREVIEW_SHARE = 0.3, 0.2  # and at most this share of the time
THICK = (
    0.02  # of the bright frames' detail; a tile in which the thin model misses more gets slices, if others need them
)
GPU_BYTES_PER_FRAME = 14  # of each camera pixel: the measurements, their masks, and their copies
GPU_BYTES_PER_PIXEL = 7000  # spectra, L-BFGS history, and autograd over a few frames
LARGEST_BATCH = 64
WIDEST_GAP = 3  # in λ / NA. The pixels around a narrower masked area still tell what lies in it


class Failure(NamedTuple):
    cause: str
    traceback: str  # empty unless the fault is the program's


def tile_objective(
    decoded: DecodedStack,
    calibration: Calibration,
    tiles: Sequence[Region],
    plan: TilePlan | None = None,
    device: torch.device | str = "cpu",
    threads: int = 1,
) -> Objective:
    """With a plan, all its tiles get one grid, so that a tile's result does not depend on its batch."""
    setup, points = calibration.setup, [decoded.point_um(calibration.setup, tile) for tile in tiles]
    room = (
        np.array([geometry.illumination_na(setup, decoded.point_um(setup, at)) for at in plan.corners])
        if plan
        else None
    )
    blur, coarsening = (plan.blur_px, plan.coarsening) if plan else (None, setup.coarsening)
    physics = ThinSample.at(setup, tiles[0].shape, points, blur, room, device, coarsening)
    local = np.array([calibration.pupil_change(point) for point in points]).reshape(len(tiles), -1)
    physics = physics.with_pupil(aberrations=physics.pupil.aberrations + physics.pupil.aberrations.new_tensor(local))
    physics = physics.with_shifts(calibration.shifts)
    measured = _each(partial(measure, decoded, setup, calibration.response, coarsening=coarsening), tiles, threads)
    return Objective(physics, Measurements.joined(measured, physics.device))


@dataclass(frozen=True)
class TileSolver:
    decoded: DecodedStack
    calibration: Calibration
    plan: TilePlan
    plane: Plane
    checkpoints: Checkpoints
    choice: Choice
    device: str  # a name, so that each of a cluster's workers picks its own
    with_slices: bool = False  # save each slice too
    watched: Region | None = None  # the tile whose progress is shown
    threads: int = 1  # that read and save the tiles of one batch

    def batch_size(self, at_once: int) -> int:
        """One tile fills a CPU core's cache; a GPU takes as many as fit, unless each needs its own network."""
        device = pick_device(self.device)
        if device.type == "cpu" or self.choice.fits_network or self.calibration.slices:
            return 1
        free = torch.cuda.mem_get_info()[0] if device.type == "cuda" else torch.mps.recommended_max_memory()
        per_tile = (GPU_BYTES_PER_FRAME * self.decoded.store.count + GPU_BYTES_PER_PIXEL) * self.plan.samples
        return int(np.clip(0.8 * free / at_once / per_tile, 1, LARGEST_BATCH))

    def __call__(self, batch: list[Region]) -> dict[Region, Failure | None]:
        """A batch that fails is halved, which also cures a lack of memory."""
        try:
            self._solve(batch)
            release_memory()
            return dict.fromkeys(batch)
        except (progress.Cancelled, OSError):
            raise
        except FpmError as error:
            failure = Failure(str(error), "")
        except Exception as error:
            failure = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
        if len(batch) == 1:
            return {batch[0]: failure}
        return self(batch[: len(batch) // 2]) | self(batch[len(batch) // 2 :])

    @torch.no_grad()
    def _solve(self, batch: list[Region]) -> None:
        device, slices = pick_device(self.device), self.calibration.slices
        with exclusive(device):
            objective = tile_objective(self.decoded, self.calibration, batch, self.plan, device, self.threads)
            seen = objective.measurements.signed.any(1).cpu().numpy()
            if not seen.any((1, 2)).all():
                raise FpmError("all its pixels are masked or missing")
            objective = replace(objective, physics=objective.physics.with_pupil(focus_known=self.choice.focus_known))
            if self.calibration.uneven and self.choice.options.recover_pupil and not self.choice.focus_known:
                objective = focus.refocused(objective)
            objective, judges = verdict.set_aside(objective, self.choice.sparse)
            steps = itertools.count(1)
            if not self.choice.thick:
                estimate = self._watched(self.choice.stages, objective, batch, steps)
                fits = _fits(objective, judges, estimate)
            if slices and (self.choice.thick or fits[0].unexplained[0] > THICK):
                objective = replace(
                    objective, physics=Multislice.of(objective.physics, slices.count, slices.spacing_um)
                )
                options = self.choice.options if self.choice.thick else self.choice.options.replace(iterations=None)
                estimate = self._watched(multislice.stages(options, False), objective, batch, steps)
                fits = _fits(objective, judges, estimate)
            # What a prior draws beyond the measured frequencies is its own invention.
            band = estimate.physics.measured_band(0.5, objective.measurements.used)
            estimate = replace(estimate, spectrum=estimate.spectrum * per_layer(band, estimate.spectrum))
            fields = [self._layers(estimate, n) for n in range(len(batch))]
            depths = multislice.depth_map(estimate).cpu().numpy() if slices else [None] * len(batch)
        _each(lambda one: self._save(*one), list(zip(batch, fields, seen, fits, depths, strict=True)), self.threads)

    def _watched(
        self, method: list[stages.Stage], objective: Objective, batch: list[Region], steps: Iterator[int]
    ) -> Estimate:
        shown = -np.inf
        for estimate in stages.run(method, objective):
            if self.watched in batch and estimate.stage != "start":  # a start has not been measured
                n = batch.index(self.watched)
                progress.report(Convergence(next(steps), estimate.stage, float(objective.residual(estimate)[n])))
                if (started := time.monotonic()) > shown:
                    image, pupil = _image(self._layers(estimate, n)), _pupils(estimate)[n].cpu().numpy()
                    progress.report(TilePreview(self.plane, self.plan.in_result(batch[n]), image, pupil))
                    shown = time.monotonic() + max(PREVIEW_EVERY_S, (time.monotonic() - started) / PREVIEW_SHARE)
        return estimate

    def _layers(self, estimate: Estimate, n: int) -> np.ndarray:
        """(layer, y, x) of one tile."""
        field = ThinSample.render(estimate.physics, estimate.spectrum[n : n + 1], self.plan.upsampling)  # type: ignore[arg-type]
        return field.reshape(-1, *field.shape[-2:]).cpu().numpy()

    def _without_gaps(self, image: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """With an intensity of 0 where no frame saw anything for too far around to fill it in."""
        if not seen.all():
            side = round(WIDEST_GAP * self.calibration.setup.microscope.resolution_px / self.plan.coarsening) | 1
            gaps = ndimage.grey_opening(~seen, max(side, 5), mode="constant")
            rows, columns = (np.arange(fine) * n // fine for fine, n in zip(image.shape[1:], seen.shape, strict=True))
            image[0, gaps[np.ix_(rows, columns)]] = 0
        return image

    def _save(
        self, tile: Region, layers: np.ndarray, seen: np.ndarray, fit: TileFit, depth_um: np.ndarray | None
    ) -> None:
        if self.with_slices and (slices := self.calibration.slices) and depth_um is not None:
            # A thin tile goes into the slice nearest to its focus.
            apart = np.abs(np.subtract(slices.depths_um(self.calibration.setup.microscope.defocus_um), depth_um[0, 0]))
            for number in range(slices.count):
                layer = layers[number] if fit.sliced else layers[0] ** int(number == apart.argmin())
                self.checkpoints.at_depth(number).save(tile, self._without_gaps(_image(layer[None]), seen), fit)
        self.checkpoints.save(tile, self._without_gaps(_image(layers), seen), fit, depth_um)


def _each(function: Callable, items: Sequence, threads: int) -> list:
    return Engine(threads).map(function, items) if len(items) > 1 else [function(items[0])]


def _fits(objective: Objective, judges: verdict.Judges, estimate: Estimate) -> list[TileFit]:
    measured, physics = objective.measurements, estimate.physics
    # A sweep's errors are met before each update, so the finished estimate is measured afresh.
    estimate = estimate if estimate.stage == "gradient" else objective.checked(estimate)
    if not ((estimate.squared_error - measured.power * measured.pixels) * measured.used).sum(1).max() < 0:
        raise FpmError("the solver diverged")  # black frames would fit better
    bright = physics.illumination.by_frame(physics.bright) > 0
    saturated = (measured.signed[..., ::5, ::3] < 0).float().mean((2, 3))
    unexplained, detail = verdict.unexplained(objective, estimate, judges)
    parts = (
        *(estimate.squared_error, measured.signal * measured.gain * measured.pixels, estimate.weight, bright),
        *(measured.background + estimate.haze, saturated, measured.black),
        *(physics.pupil.all_aberrations(), _pupils(estimate)),
        *(unexplained, detail, torch.tensor([physics.layers > 1] * len(bright))),
        *uncertainty.of_tiles(objective, estimate, unexplained, detail),
    )
    return [TileFit(*tile) for tile in zip(*(part.cpu().numpy() for part in parts), strict=True)]


def _image(layers: np.ndarray) -> np.ndarray:
    """Each layer is unwrapped alone, which is far safer than unwrapping their sum."""
    if not np.isfinite(layers).all():
        raise FpmError("the solver diverged")
    return np.stack([(layers.real**2 + layers.imag**2).prod(0), sum(map(unwrapped_phase, layers))])


def _pupils(estimate: Estimate) -> torch.Tensor:
    return estimate.physics.pupil.transfer * estimate.physics.pupil.aperture()[:, 0]

"""The one flow behind every front end: decode → calibrate → solve tiles → stitch → write."""

import math
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from napari_fpm.core.engine import Engine, default_threads, open_engine, torch_threads
from napari_fpm.core.errors import FpmError, unexpected
from napari_fpm.core.files import delete
from napari_fpm.frames.decode import decode
from napari_fpm.frames.decoded import DecodedStack
from napari_fpm.io import results
from napari_fpm.io.pixel_size import pixel_doubts
from napari_fpm.io.stacks import require_setup
from napari_fpm.job import Job
from napari_fpm.methods.devices import pick_device
from napari_fpm.model import geometry
from napari_fpm.model.calibration import Calibration
from napari_fpm.model.coverage import coverage
from napari_fpm.model.events import Calibrated, Planned
from napari_fpm.model.result import SOFTWARE, Layout, Plane, PlaneRecord, Record, Result, digest_of
from napari_fpm.mosaic.assemble import Solved, assemble, stitch, with_earlier_glass
from napari_fpm.mosaic.blend import Blender
from napari_fpm.mosaic.checkpoints import Checkpoints
from napari_fpm.mosaic.depths import by_slice, depth_record
from napari_fpm.mosaic.first_look import first_look
from napari_fpm.mosaic.plan import TilePlan, plan_tiles
from napari_fpm.mosaic.schedule import TileCounter, solve_tiles
from napari_fpm.mosaic.solver import TileSolver
from napari_fpm.networks.loading import trained_network
from napari_fpm.progress import Cancelled, Event, Note, Outcome, Progress, report, watch
from napari_fpm.quality.doubts import warnings_about
from napari_fpm.quality.residual import summarize
from napari_fpm.runs.calibrations import calibration_of
from napari_fpm.runs.fingerprint import fingerprint
from napari_fpm.runs.forecast import LARGEST_IN_MEMORY, Forecast, check_room, duration_text, forecast, learn
from napari_fpm.runs.signs import rests_on_a_patch, with_signs
from napari_fpm.runs.workspace import open_workspace, partial_folder

Events = Generator[Event | Outcome, None, None]


def run(job: Job) -> Events[Result]:
    """Yield a Forecast, then progress and the events of `model.events`, and last the Result. Close it to cancel."""
    return watch(partial(_reconstruct, job))


def run_calibration(job: Job) -> Events[list[Calibration]]:
    """Like `run`, but end with a Calibration for each colour of the first time point."""

    def work() -> list[Calibration]:
        job.check()
        with _started(replace(job, output=None, scheduler=None)) as started:
            return started.calibrate(0)[1]

    return watch(work)


def _reconstruct(job: Job) -> Result:
    job = replace(job, output=job.output and Path(job.output).resolve())
    job.check()
    if job.output:
        results.check_output(job.output, job.overwrite, [stack.path for stack in job.stacks if stack.path])
    expected, warnings = forecast(job), _warnings_beforehand(job)
    check_room(job, expected, job.output and partial_folder(job.output))
    report(expected)
    if job.choice.method != job.method and job.choice.sparse:
        report(_explain_auto(job, job.choice.method, expected))
    with _started(job) as started:
        if job.previews and (rough := first_look(job.series[0][0], expected.layout, job.look_at)):
            report(rough)
        return started.reconstruct(expected, warnings)


def _warnings_beforehand(job: Job) -> tuple[str, ...]:
    """Of unsuited weights, and of a pixel size that the files contradict."""
    unsuited = job.choice.warning(require_setup(job.stacks[0]))
    pixels = dict.fromkeys(str(doubt) for stack in job.stacks for doubt in pixel_doubts(stack))
    return (unsuited, *pixels) if unsuited else (*pixels,)


def _explain_auto(job: Job, method: str, expected: Forecast) -> Note:
    quicker = "cdip-l" if method == "cdip-lo" else "epie"
    seconds = forecast(replace(job, method=quicker, options={})).seconds
    return Note(
        f"These frames overlap too little for the usual route, so auto chose {method}: roughly "
        f"{duration_text(expected.seconds)}. A rougher picture takes {duration_text(seconds)} with {quicker}."
    )


@contextmanager
def _started(job: Job) -> Iterator["_Run"]:
    device = job.device if job.scheduler else pick_device(job.device).type
    stamp = fingerprint(job) if job.output else ""
    with (
        open_engine(job.threads or default_threads(), job.scheduler) as engine,
        open_workspace(job.output, stamp, job.overwrite) as workspace,
        torch_threads(1),
    ):
        yield _Run(job, workspace, engine, device, stamp, job.calibrations)


def _with_glass(record: Record, blenders: Mapping[Plane, Blender]) -> Record:
    found = {plane: blender.levelling.record for plane, blender in blenders.items() if blender.levelling}
    return record.replace(planes=[entry.replace(glass=found.get(entry.plane)) for entry in record.planes])


@dataclass
class _Run:
    job: Job
    workspace: Path
    engine: Engine
    device: str
    fingerprint: str
    instrument: tuple[Calibration, ...]  # by colour: the calibrations that later time points take the microscope from
    solved: dict[Plane, Solved] = field(default_factory=dict)
    failures: dict[int, FpmError] = field(default_factory=dict)  # by time point
    focus_um: list[float] = field(
        default_factory=list
    )  # by colour: how far the last time point's was from the stated one
    sliced: Calibration | None = None  # whose slices are kept, if any are

    def reconstruct(self, expected: Forecast, warnings: tuple[str, ...]) -> Result:
        job, choice, layout = self.job, self.job.choice, expected.layout
        if choice.network and not job.scheduler:  # before the clock starts, since only the first run pays for it
            report(Progress("Loading the network"))
            trained_network(choice.network, choice.weights, torch.device("cpu"))
        started, records, failures = time.monotonic(), list[PlaneRecord](), self.failures
        counter, calibrating_s = TileCounter(), 0.0
        for moment in range(layout.times):
            begun = time.monotonic()
            with self._failing_alone(moment):
                frames, calibrations = self.calibrate(moment, first=not records)
            if moment in failures:
                continue
            calibrating_s += time.monotonic() - begun
            layout = layout if records else self._final_layout(expected.layout, calibrations)
            plan = self._plan(calibrations, layout)
            if not records:
                report(Planned(layout, choice.method, len(plan.tiles)))
            planes = [plane for plane in layout.planes if plane.time == moment]
            counter.total = counter.done + len(plan.tiles) * len(planes) * (layout.times - moment)
            with self._failing_alone(moment):
                records += [self._solve(frames[at.colour], calibrations[at.colour], plan, at, counter) for at in planes]
            delete(self.workspace / "frames")
        if not records:
            raise failures[0]
        record = Record(
            software=SOFTWARE,
            made=datetime.now(UTC).replace(microsecond=0),
            frames_digest=digest_of(job.stacks[0]),
            stack_name=job.stacks[0].name,
            frame_shape=job.frame_shape,
            method=choice.method,
            options=choice.options.model_dump(mode="json"),
            calibrated=job.calibrate,
            layout=layout,
            planes=tuple(records),
            seconds=0,
            warnings=warnings,
            failures=tuple(f"Time point {moment}: {error}" for moment, error in failures.items()),
            fingerprint=self.fingerprint,
        )
        result = self._finished(record, started)
        holes = any(solved.plan.holes for solved in self.solved.values())
        if not (
            failures or holes or counter.resumed or job.scheduler or any(entry.calibration.slices for entry in records)
        ):
            learn(job, calibrating_s, time.monotonic() - started - calibrating_s)
        return result

    @contextmanager
    def _failing_alone(self, moment: int) -> Iterator[None]:
        """One unusable time point must not cost the others, even where the fault is the program's."""
        try:
            yield
        except (Cancelled, OSError):
            raise
        except Exception as error:
            if len(self.job.series) == 1:
                raise
            self.failures[moment] = error if isinstance(error, FpmError) else unexpected(error)

    def _finished(self, record: Record, started: float) -> Result:
        """No one slice is the specimen's height, so slices take their warnings and glass from the picture in focus."""
        job, solved = self.job, {entry.plane: self.solved[entry.plane] for entry in record.planes}
        flat_glass, store = job.choice.options.flat_glass, self.workspace / "zarr"

        def in_slices(record: Record, sliced: Calibration) -> Result:
            record, tiles = by_slice(record, solved, sliced)
            slices = stitch(record.layout, tiles, self.engine, flat_glass)
            return self._deliver(store, assemble(record.layout, slices, store, self.engine), record, started)

        blenders = stitch(record.layout, solved, self.engine, flat_glass)
        odds = {plane: blender.sign_odds for plane, blender in blenders.items()}
        planes = [
            one.replace(uncertainty=blenders[one.plane].uncertainty) for one in _with_glass(record, blenders).planes
        ]
        blenders, negated = with_earlier_glass(blenders, planes), set[Plane]()
        if not job.sign_known or rests_on_a_patch(planes, job.calibrations):
            has_depths = bool(job.defocus_um) or any(entry.calibration.slices for entry in planes)
            planes, negated = with_signs(planes, odds, job.flip, has_depths)
        record = record.replace(planes=planes, warnings=(*record.warnings, *warnings_about(planes, flat_glass)))
        if job.slices and self.sliced:
            return in_slices(record, self.sliced)
        blenders |= {plane: replace(blenders[plane], negated=True) for plane in negated}
        result = self._deliver(store, assemble(record.layout, blenders, store, self.engine), record, started)
        if self.sliced and self.sliced.slices and self.sliced.slices.count * record.layout.nbytes <= LARGEST_IN_MEMORY:
            return replace(result, slices=in_slices(result.record, self.sliced))
        return result

    def calibrate(self, moment: int, first: bool = True) -> tuple[list[DecodedStack], list[Calibration]]:
        """A time point's colours. Decoded afresh in every run, since scratch frames are not written durably."""
        job, frames, found = self.job, [], []
        for colour, stack in enumerate(job.series[moment]):
            folder, saved = self.workspace / "frames" / str(colour), self.workspace / f"{moment}-{colour}.json"
            if self.focus_um:  # the search starts where the time point before left it
                stack = replace(
                    stack,
                    setup=require_setup(stack).focused(
                        require_setup(stack).microscope.defocus_um + self.focus_um[colour]
                    ),
                )
            frames.append(decode(stack, require_setup(stack), job.area, folder, self.engine))
            earlier = self.instrument[colour] if self.instrument else None
            found.append(
                calibration_of(stack, frames[-1], earlier, job.calibrate, saved, self.engine.threads, job.choice.thick)
            )
        if not self.instrument and all(calibration.checked for calibration in found):
            self.instrument = tuple(found)
        pairs = zip(found, map(require_setup, job.series[moment]), strict=True)
        self.focus_um = [one.setup.microscope.defocus_um - stated.microscope.defocus_um for one, stated in pairs]
        found = [job.choice.slicing(one.flipped() if job.flip else one) for one in found]
        if first and (job.slices or (job.previews and not job.output)):
            thick = {one.slices.thickness_um: one for one in found if one.slices}
            self.sliced = thick[max(thick)] if thick else None
        if self.sliced:  # one count and spacing serve every colour and time, each around its own focus
            found = [one.replace(slices=self.sliced.slices) for one in found]
        for colour, calibration in enumerate(found if first else ()):
            report(Calibrated(colour, calibration))
        return frames, found

    def _solve(
        self, frames: DecodedStack, calibration: Calibration, plan: TilePlan, plane: Plane, counter: TileCounter
    ) -> PlaneRecord:
        job, calibration = self.job, self._at_depth(calibration, plane)
        checkpoints = Checkpoints(self.workspace / "tiles" / "-".join(map(str, plane)))
        solver = TileSolver(frames, calibration, plan, plane, checkpoints, job.choice, self.device, bool(self.sliced))
        failed = solve_tiles(solver, self.engine, counter, job.look_at, job.previews)
        holes = {tile: failure.cause.partition("\n")[0] for tile, failure in failed.items()}
        plan = replace(plan, holes=frozenset(holes))
        self.solved[plane] = Solved(plan, checkpoints, calibration.setup.microscope.resolution_px * plan.upsampling)
        fits = {tile: checkpoints.fit(tile) for tile in plan.tiles}
        depth = depth_record(plan, checkpoints) if any(fit.sliced for fit in fits.values()) else None
        residual = summarize(fits, np.array(calibration.response.gains) > 0, holes)
        return PlaneRecord(plane=plane, calibration=calibration, residual=residual, depth=depth)

    def _at_depth(self, calibration: Calibration, plane: Plane) -> Calibration:
        if not self.job.defocus_um:
            return calibration
        return calibration.replace(setup=calibration.setup.with_microscope(defocus_um=self.job.defocus_um[plane.depth]))

    def _final_layout(self, layout: Layout, calibrations: list[Calibration]) -> Layout:
        """As forecast, unless calibration found slices, or detail that its pixels could not hold."""
        needed = max(
            math.ceil(2 * found.setup.microscope.pixel_um / coverage(found.setup).resolution_um)
            for found in calibrations
        )
        thick = next((found for found in calibrations if found.slices), None)
        if needed <= layout.upsampling and not thick:
            return layout
        expected = forecast(self.job, max(needed, layout.upsampling), thick)
        check_room(self.job, expected, self.workspace)
        if thick and self.job.choice.thick is None:
            quicker = forecast(replace(self.job, method="epie", options={}))
            report(
                Note(
                    f"The specimen is thick, so auto uses slices where a tile needs them: up to "
                    f"{duration_text(expected.solving_seconds)} more. With epie, one plane takes "
                    f"{duration_text(quicker.solving_seconds)}, and the rest is blurred."
                )
            )
        return expected.layout.replace(defocus_um=self.job.defocus_um)

    def _plan(self, calibrations: list[Calibration], layout: Layout) -> TilePlan:
        area, blurs = self.job.area, []
        for found in calibrations:
            beyond_um = found.slices.thickness_um / 2 if found.slices else 0
            for depth in range(len(self.job.defocus_um) or 1):
                setup = self._at_depth(found, Plane(depth=depth)).setup
                for row in area.top, area.top + area.height:
                    for column in area.left, area.left + area.width:
                        point = geometry.point_um(setup, self.job.frame_shape, row, column)
                        blurs.append(setup.microscope.blur_px(abs(geometry.defocus_um(setup, point)) + beyond_um))
        binning = math.ceil(1 / coverage(calibrations[0].setup).sampling)
        small, coarsening = (
            any(found.uneven for found in calibrations),
            min(found.setup.coarsening for found in calibrations),
        )
        return plan_tiles(
            area, layout.upsampling, max(blurs), binning, small, coarsening, any(found.slices for found in calibrations)
        )

    def _deliver(self, store: Path, levels: list[Any], record: Record, started: float) -> Result:
        output, record = self.job.output, record.replace(seconds=round(time.monotonic() - started, 2))
        if output is None:
            return Result([level[...] for level in levels], record, raw_files=self.job.raw_files)
        report(Progress("Saving"))
        return results.deliver(Result(levels, record, raw_files=self.job.raw_files), store, output, self.job.overwrite)

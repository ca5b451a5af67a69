"""The cDIP-LO paper's table 1, and our further checks: python benchmarks/cdip.py [table] [usaf] [noisy] [real]

In the table every method gets the stated setup and one thread. `gradient` and cDIP-O get cDIP-LO's processor time.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, replace
from functools import partial
from multiprocessing import get_context
from unittest.mock import patch

import make_case
import numpy as np
import torch
from common import OneTile, field_of, real_stacks, scored, scores_text
from pairs import SOURCE, pair, spread, written
from scipy.ndimage import map_coordinates

from napari_fpm import reconstruct, stack_from_array, thinned
from napari_fpm.model.setup import LedTable
from napari_fpm.quality.scores import score
from napari_fpm.simulation import specimens
from napari_fpm.simulation.camera import Camera, simulate
from napari_fpm.simulation.thinning import sparse_frames
from napari_fpm.training.tasks import full_rings

CASE = make_case.CASES["sparse37"]


def run_for(seconds, tile, method, few, more):
    """As many iterations as fit in the time, judged from two short runs."""
    short, long = (tile.run(method, iterations=count)[1] for count in (few, more))
    return tile.run(method, iterations=max(1, few + round((seconds - short) / max(long - short, 0.2) * (more - few))))


def prepare_worker():
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)]).step()  # the first optimizer takes seconds to import, which no row should pay


def one_pair(number):
    with written(CASE, number) as (folder, stack):
        angles = CASE.objective_na * full_rings()
        with patch.object(make_case, "rings37", lambda _: angles):
            frames = make_case.simulate(CASE, pair(number), number)[0]
        dense = OneTile(stack_from_array(frames, stack.setup.replace(illumination=LedTable(angles_na=angles.tolist()))))
        reference, tile = dense.picture(dense.run("epie")[0]), OneTile(stack)
        reference /= np.quantile(np.abs(reference), 0.999)  # the paper's pictures run from 0 to 1

        runs = {"ePIE": tile.run("epie", recover_pupil=False), "cDIP-L": tile.run("cdip-l")}
        runs["cDIP-LO, no gradient stage"] = tile.run("cdip-lo", polish=False)
        runs["cDIP-LO"] = tile.run("cdip-lo")
        seconds = runs["cDIP-LO"][1]
        runs["cDIP-O"] = run_for(seconds, tile, "cdip-o", 3, 9)
        runs["gradient"] = run_for(seconds, tile, "gradient", 14, 70)
        rows = {}
        for name, (estimate, seconds) in runs.items():
            field, loss = tile.picture(estimate), tile.objective.checked(estimate).squared_error.mean() / frames[0].size
            rows[name] = [1e6 * float(loss), seconds, *scored(folder, field)[:4], *astuple(score(field, reference))]
        return rows


def table(count, workers):
    print(SOURCE, flush=True)
    with ProcessPoolExecutor(workers, get_context("spawn"), prepare_worker) as pool:
        pairs = list(pool.map(one_pair, range(count)))
    print("| Method | Loss × 10⁶ | Time, s | PSNR, truth | SSIM, truth | PSNR, 130 LEDs | SSIM, 130 LEDs |")
    for name in pairs[0]:
        loss, seconds, *figures = np.array([rows[name] for rows in pairs]).T
        cells = [f"{spread(figures[n], 1 + n % 4)} / {spread(figures[n + 1], 1 + n % 4)}" for n in (0, 2, 4, 6)]
        print(f"| {name} | {spread(loss, 2)} | {seconds.mean():.1f} | {' | '.join(cells)} |")


def finest_resolved(intensity, groups, pixel_um, origin_um):
    """The finest period down to which every element shows three bars, both ways, with a contrast of 10%."""
    finest = np.inf
    for period, top, left in reversed(groups):
        across, along = np.arange(5) * period / 2 + period / 4, np.linspace(0.5, 2, 7) * period
        for rows, columns in (along[None], across[:, None]), (across[:, None], 3.5 * period + along[None]):
            points = (np.array(np.broadcast_arrays(top + rows, left + columns)) - origin_um) / pixel_um
            profile = map_coordinates(intensity, points, order=3).mean(1)
            dips = [
                min(profile[gap] - profile[gap - 1], profile[gap] - profile[gap + 1]) / profile[gap] for gap in (1, 3)
            ]
            if min(dips) < 0.1:
                return finest
        finest = period
    return finest


def usaf():
    with written(CASE, 0) as (_, stack):
        setup = stack.setup
    drawn = {}

    def target(shape, pixel_um, rng):
        drawn.update(shape=shape, pixel_um=pixel_um)
        return specimens.bars(shape, pixel_um, rng, finest_um=1.0)

    raw = None
    for defocus in 0, 80:
        true = setup.with_microscope(defocus_um=defocus)
        frames = simulate(true, target, (176, 176), Camera(photons=0, gaussian_noise=1e-5)).frames
        groups, pixel = specimens.bar_groups(drawn["shape"], drawn["pixel_um"], 1.0), true.microscope.pixel_um
        origin = (round(drawn["shape"][0] * drawn["pixel_um"] / pixel) - 176) // 2 * pixel
        raw = raw or finest_resolved(frames[0], groups, pixel, origin)
        result = reconstruct(stack_from_array(frames, true), "cdip-lo", calibrate=False)
        found = finest_resolved(result.intensity, groups, result.pixel_um, origin)
        print(
            f"Defocus {defocus} µm: resolves {found:.2f} µm, the focused raw frame {raw:.2f} µm ({raw / found:.1f}×)",
            flush=True,
        )


def real():
    for name, stack in real_stacks("blood-green", "usaf-grid"):
        full, few, calibration = reconstruct(stack), thinned(stack, 37), ()
        for method in "epie", "gradient", "cdip-lo":
            result = reconstruct(few, method, calibration=calibration)
            calibration, found = result.calibration, score(field_of(result), field_of(full))
            print(
                f"{name}, {len(sparse_frames(stack.setup, 37))} frames, {method}: {found.intensity_psnr:.1f} / {found.phase_psnr:.1f} dB",
                flush=True,
            )


def noisy(count):
    """cDIP-LO alone, without noise and under it."""
    prepare_worker()
    for noise in 0, 3e-4:
        rows = []
        for number in range(count):
            with written(replace(CASE, gaussian_noise=noise), number) as (folder, stack):
                tile = OneTile(stack)
                rows.append(scored(folder, tile.picture(tile.run("cdip-lo")[0])))
        print(
            f"Noise {noise:g}: {scores_text(np.mean(rows, 0))}; the worst phase SSIM is {np.min(rows, 0)[3]:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["table", "usaf", "noisy", "real"])
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    parts = {
        "table": partial(table, arguments.pairs, arguments.workers),
        "usaf": usaf,
        "real": real,
        "noisy": partial(noisy, arguments.pairs),
    }
    for part in arguments.parts:
        parts[part]()

"""The DMFTN paper's tables and figure 12: python benchmarks/dmftn.py [noisy169] [tables] [real] [--fpm-rs PYTHON]

Every method gets the stated setup and one thread, and is timed in processor seconds.
"""

import argparse
import warnings
from dataclasses import replace

import make_case
import numpy as np
import torch
from common import OneTile, case_folder, field_of, real_stacks, scored, scores_text
from matplotlib.figure import Figure
from pairs import SOURCE, written
from rival import NO_RIVAL, run_fpm_rs

from napari_fpm import open_stack, reconstruct
from napari_fpm.quality.scores import score

CASE = make_case.CASES["noisy169"]
REGIMES = [(13, 1e-4), (13, 2e-4), (13, 3e-4), (13, 3e-3), *((side, 3e-4) for side in (3, 5, 7, 9, 11))]
PLAIN = {"recover_pupil": False, "robust": False}
RUNS = {
    "G-S": ("epie", {"iterations": 50, "adaptive_step": False, **PLAIN}),
    "Adaptive step": ("epie", PLAIN),
    "gradient": ("gradient", {}),
    "One sweep": ("epie", {"iterations": 1, "recover_pupil": False}),
    "DMFTN": ("dmftn", {}),
}
EQUAL_TIME = "epie, equal time"


def run(tile, name):
    method, options = RUNS[name]
    return tile.run(method, **options)


def regime(side, noise, count):
    rows = {}
    for number in range(count):
        with written(replace(CASE, leds=side, gaussian_noise=noise), number) as (folder, stack):
            tile = OneTile(stack)
            runs = {name: run(tile, name) for name in RUNS}
            runs[EQUAL_TIME] = tile.run("epie", runs["DMFTN"][1])
            for name, (estimate, seconds) in runs.items():
                rows.setdefault(name, []).append([*scored(folder, tile.picture(estimate))[:4], seconds])
    return {name: np.mean(figures, 0) for name, figures in rows.items()}


def tables(count, figure_file):
    print(SOURCE)
    print(f"| LEDs | Noise | {' | '.join([*RUNS, EQUAL_TIME])} |")
    found = {}
    for side, noise in REGIMES:
        found[side, noise] = regime(side, noise, count)
        cells = ["{:.1f} / {:.1f}<br>{:.2f} / {:.2f}<br>{:.2f} s".format(*row) for row in found[side, noise].values()]
        print(f"| {side**2} | {noise:g} | {' | '.join(cells)} |", flush=True)
    sides, figure = sorted(side for side, noise in REGIMES if noise == 3e-4), Figure((11, 3), layout="constrained")
    titles = "Intensity PSNR, dB", "Phase PSNR, dB", "Intensity SSIM", "Phase SSIM"
    for column, (axes, title) in enumerate(zip(figure.subplots(1, 4), titles, strict=True)):
        for name in RUNS:
            axes.plot(np.square(sides), [found[side, 3e-4][name][column] for side in sides], ".-", label=name)
        axes.set(title=title, xlabel="LEDs")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right")
    figure.savefig(figure_file, dpi=90)


def noisy169(python):
    rows = []
    for seed in range(4):
        folder = case_folder("noisy169", seed)
        stack = open_stack(folder / "stack.tif")
        tile = OneTile(stack)
        (before, _), (after, seconds) = (run(tile, name) for name in ("One sweep", "DMFTN"))
        rival = run_fpm_rs(python, stack, 0, "AlternatingProjection", iterations=50)[1] if python else np.nan
        rows.append(
            [*(scored(folder, tile.picture(estimate))[:4] for estimate in (before, after)), [seconds, rival, 0, 0]]
        )
    before, after, (seconds, rival, *_) = np.mean(rows, 0)
    print(f"noisy169: one sweep {scores_text(before)}; DMFTN {scores_text(after)}")
    against = f"against {rival:.2f} s for 50 G-S sweeps in fpm-rs ({rival / seconds:.1f}× less)"
    print(f"  {seconds:.2f} s, {against if python else NO_RIVAL}", flush=True)


def real():
    for name, stack in real_stacks("blood-green", "usaf-grid"):
        full = reconstruct(stack)
        for label in "One sweep", "DMFTN":
            method, options = RUNS[label]
            found = score(field_of(reconstruct(stack, method, calibration=full.calibration, **options)), field_of(full))
            print(
                f"{name}, {label}, against the full iterative result: {found.intensity_psnr:.1f} / {found.phase_psnr:.1f} dB"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["noisy169", "tables", "real"])
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--fpm-rs", help="a Python that has fpm-rs")
    parser.add_argument("--figure", default="dmftn-leds.png")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    run(OneTile(open_stack(case_folder("noisy169") / "stack.tif")), "DMFTN")  # loads the network
    if "noisy169" in arguments.parts:
        noisy169(arguments.fpm_rs)
    if "tables" in arguments.parts:
        tables(arguments.pairs, arguments.figure)
    if "real" in arguments.parts:
        real()

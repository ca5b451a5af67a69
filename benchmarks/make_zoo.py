#!/usr/bin/env python3
"""More specimens and benches for make_lab.py, and a run over them: make_zoo.py FIRST LAST [--specimen NAME] [--bench NAME].

The seed picks the specimen in turn, and draws the microscope. There are no faults unless --faults names them. The
output is that of run_lab.py. Sizes are in units of λ / NA, which is 5 µm for a 4× objective.
"""

import argparse
import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import make_cells
import make_lab
import numpy as np
import run_lab
import tifffile
from make_lab import smooth_noise
from scipy import ndimage, spatial

Drawing = tuple[np.ndarray, np.ndarray, np.ndarray]  # absorbance of the amplitude, phase, labels


def blank(size: int) -> Drawing:
    return np.zeros((size, size), "f4"), np.zeros((size, size), "f4"), np.zeros((size, size), "i4")


def plane(size: int, blur: float) -> np.ndarray:
    """x + iy of each pixel from the centre, in units of λ / NA."""
    x = (np.arange(size, dtype="f4") - size / 2) / blur
    return x + 1j * x[:, None]


def scattered(rng: np.random.Generator, size: int, blur: float, apart: float, share: float = 1.0) -> np.ndarray:
    """Points that lie at least `apart` from each other; a `share` of 1 nearly fills the field with them."""
    points, half = [], size / blur / 2
    for x, y in rng.uniform(-half, half, (round(3 * share * (2 * half / apart) ** 2) + 2, 2)):
        if not points or abs(np.array(points) - complex(x, y)).min() >= apart:
            points.append(complex(x, y))
    return np.array(points)


def nearest(z: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel, the index of the nearest point, and the distances to it and to the next."""
    distances, index = spatial.KDTree(np.c_[points.real, points.imag]).query(np.stack([z.real, z.imag], -1), 2)
    return index[..., 0], distances[..., 0], distances[..., 1]


def monolayer(rng: np.random.Generator, size: int, blur: float) -> Drawing:
    """A confluent sheet of touching cells, with a scratch of bare glass across it."""
    (absorbance, phase, labels), z = blank(size), plane(size, blur)
    centres = scattered(rng, size, blur, rng.uniform(3, 4.5))
    across = (centres * np.exp(1j * rng.uniform(0, np.pi))).real - rng.uniform(-0.1, 0.1) * size / blur
    cell, near, far = nearest(z + 0.15 * smooth_noise(rng, size, blur), centres)
    present = (abs(across) > 2.5)[cell]
    heights = rng.uniform(0.8, 1.8) * rng.uniform(0.7, 1.3, len(centres))
    body = 0.35 * np.clip((far - near) / 1.2, 0.25, 1) + 0.65 * np.exp(-((near / 1.2) ** 2))
    grain = 0.05 * smooth_noise(rng, size, 0.25 * blur) + 0.02 * smooth_noise(rng, size, 0.08 * blur)
    phase += ndimage.gaussian_filter(present * heights[cell] * body, 0.08 * blur) * (1 + grain) * present
    return absorbance, phase, labels + (cell + 1) * present


def neurons(rng: np.random.Generator, size: int, blur: float) -> Drawing:
    """Round bodies, joined by long neurites that are thinner than the objective resolves."""
    (absorbance, phase, labels), z = blank(size), plane(size, blur)
    centres, traces = scattered(rng, size, blur, 7, 0.3), np.zeros((size, size), "f4")
    for centre in np.repeat(centres, 4):
        heading = rng.uniform(0, 7) + np.cumsum(rng.normal(0, 0.25 / blur**0.5, round(rng.uniform(6, 20) * blur)))
        path = centre * blur + size / 2 * (1 + 1j) + np.cumsum(np.exp(1j * heading))
        np.add.at(traces, (path.imag.astype(int) % size, path.real.astype(int) % size), rng.uniform(0.1, 0.35))
    neurites = ndimage.gaussian_filter(traces, 0.09 * blur, truncate=3) * 0.09 * blur * 2.5
    cell, near, _ = nearest(z + 0.12 * smooth_noise(rng, size, 0.6 * blur), centres)
    dome = np.clip(1 - (near / rng.uniform(1, 1.6, len(centres))[cell]) ** 2, 0, 1)
    phase += np.maximum(neurites, dome**0.8 * rng.uniform(1.5, 3) * (1 + 0.04 * smooth_noise(rng, size, 0.2 * blur)))
    return absorbance, phase, labels + (cell + 1) * (dome > 0)


def beads(rng: np.random.Generator, size: int, blur: float) -> Drawing:
    """Equal spheres in oil, 2 to 7 rad high: what a lab checks its phase with."""
    (absorbance, phase, labels), radius = blank(size), rng.uniform(1, 2)
    bead, near, _ = nearest(plane(size, blur), scattered(rng, size, blur, 2 * radius, 0.08))
    phase += rng.uniform(2, 3.5) * radius * np.sqrt(np.clip(1 - (near / radius) ** 2, 0, 1))
    return absorbance, phase, labels + (bead + 1) * (near < radius)


def chart(rng: np.random.Generator, size: int, blur: float) -> np.ndarray:
    """Where a test chart has squares, spoked stars and groups of three bars."""
    z, marked = (
        plane(size, blur) * np.exp(1j * rng.uniform(-0.1, 0.1)) + complex(*rng.uniform(-4, 4, 2)),
        np.zeros((size, size), bool),
    )
    column, row = np.rint(z.real / 8), np.rint(z.imag / 8)
    z, kind = z - 8 * (column + 1j * row), (column + 2 * row).astype(int) % 5
    marked |= (kind == 0) & (np.maximum(abs(z.real), abs(z.imag)) < 2.5)
    marked |= (kind == 1) & (abs(z) < 3.2) & (abs(z) > 0.4) & (np.cos(12 * np.angle(z)) > 0)
    for n, (period, turn) in enumerate(((2.2, 1), (1.1, 1j), (0.6, 1)), 2):
        w = z * turn / period
        marked |= (kind == n) & (abs(w.real) < 1.25) & (abs(w.imag) < 1.25) & (np.cos(2 * np.pi * w.real) > 0)
    return marked


def plateaus(rng: np.random.Generator, size: int, blur: float) -> Drawing:
    """A phase chart with flat tops, 0.4 to 1.8 rad high."""
    marked = chart(rng, size, blur)
    return blank(size)[0], (marked * rng.uniform(0.4, 1.8)).astype("f4"), ndimage.label(marked)[0]


def chrome(rng: np.random.Generator, size: int, blur: float) -> Drawing:
    """The same chart in opaque metal on glass: the first thing that a new microscope looks at."""
    return (chart(rng, size, blur) * 3.5).astype("f4"), *blank(size)[1:]


def section(rng: np.random.Generator, size: int, blur: float) -> Drawing:
    """Stained tissue from edge to edge: fibrous stroma, and glands whose small lumens are the only glass."""
    (absorbance, phase, labels), z = blank(size), plane(size, blur)
    bent = z + 0.5 * (smooth_noise(rng, size, 1.5 * blur) + 1j * smooth_noise(rng, size, 1.5 * blur))
    to_gland = nearest(bent, scattered(rng, size, blur, 11))[1]
    body = np.clip((to_gland - 1.6) * 5, 0, 1)
    fibres = np.cos(9 * to_gland + 2 * smooth_noise(rng, size, 0.7 * blur)) * (to_gland > 4)
    fine = smooth_noise(rng, size, 0.1 * blur)
    nucleus, near, _ = nearest(bent, centres := scattered(rng, size, blur, 1.4))
    kept = (rng.random(len(centres)) < 0.8)[nucleus] * (to_gland < 4) + (rng.random(len(centres)) < 0.12)[nucleus]
    nuclei = np.clip((0.55 - near) * 12, 0, 1) * (kept > 0) * (to_gland > 2.2)
    absorbance += body * (0.25 + 0.07 * fibres + 0.04 * fine).clip(0) + nuclei * (0.6 + 0.15 * fine).clip(0)
    phase += body * (rng.uniform(0.4, 1) + 0.15 * fibres + 0.06 * fine) + 0.3 * nuclei
    return absorbance, phase, labels + (nucleus + 1) * (nuclei > 0)


SPECIMENS: dict[str, Callable] = {f.__name__: f for f in (monolayer, neurons, beads, plateaus, chrome, section)}
BENCHES = {
    "plain": "as make_lab.py draws it",
    "dim": "600 photons in a clear pixel, as for living cells",
    "8-bit": "linear 8-bit frames, with one exposure",
    "coarse": "camera pixels twice as wide, and so mostly coarser than λ / 2 NA",
    "high-na": "an objective of NA 0.4, with LEDs out to 0.7 or so",
}


def rebuilt(bench: make_lab.Bench, kind: str) -> make_lab.Bench:
    if kind == "high-na":
        times = 0.4 / bench.objective_na
        return replace(
            bench, objective_na=0.4, magnification=round(bench.magnification * times, 2), defocus_um=bench.defocus_um / times**2,
            leds=9, pitch_mm=round(0.19 * bench.height_mm, 2),
        )  # fmt: skip
    return replace(bench, photons=600.0) if kind == "dim" else bench


def acquisition(
    seed: int,
    specimen: Callable,
    bench: str = "plain",
    faults: frozenset = frozenset(),
    side: int = 128,
    layout: str = "grid",
) -> Path:
    version = hashlib.sha1(Path(specimen.__code__.co_filename).read_bytes() + Path(__file__).read_bytes()).hexdigest()[
        :6
    ]
    folder = run_lab.CACHE / "-".join(
        map(str, (version, seed, specimen.__name__, bench, layout, side, *sorted(faults)))
    )
    if (folder / "done").exists():
        return folder
    about = make_lab.write(
        seed, folder, set(faults), specimen.__name__, side, layout,
        lambda rng, _, size, blur: specimen(rng, size, blur), lambda drawn: rebuilt(drawn, bench),
    )  # fmt: skip
    stack, setup, pixel = (
        tifffile.imread(folder / "stack.tif"),
        (folder / "fpm.toml").read_text(),
        about["camera_pixel_um"],
    )
    if bench == "8-bit":
        stack = np.rint((stack - 100.0) * 170 / about["photons"] + 3).clip(0, 255).astype("u1")
    if bench == "coarse":
        stack = np.rint(stack.reshape(len(stack), side // 2, 2, side // 2, 2).mean((2, 4))).astype("u2")
        (folder / "fpm.toml").write_text(setup.replace(f"camera_pixel_um = {pixel}", f"camera_pixel_um = {2 * pixel}"))
    tifffile.imwrite(folder / "stack.tif", stack, photometric="minisblack")
    (folder / "done").touch()
    return folder


if __name__ == "__main__":
    listed = (
        [f"  {name:11}{draw.__doc__}" for name, draw in SPECIMENS.items()],
        [f"  {k:11}{v}" for k, v in BENCHES.items()],
    )
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="specimens:\n{}\n\nbenches:\n{}".format(*map("\n".join, listed)),
    )  # fmt: skip
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--specimen", choices=SPECIMENS)
    parser.add_argument("--bench", choices=BENCHES, default="plain")
    parser.add_argument("--faults", type=lambda text: frozenset(text.split(",")), default=frozenset())
    parser.add_argument("--layout", choices=make_lab.LAYOUTS, default="grid")
    parser.add_argument("--side", type=int, default=128)
    parser.add_argument("--method", default="auto")
    parser.add_argument(
        "--cells", action="store_true", help="also score outlines and error bars, as make_cells.py does"
    )
    args, rows = parser.parse_args(), []
    for seed in range(args.first, args.last + 1):
        specimen = SPECIMENS[args.specimen or list(SPECIMENS)[seed % len(SPECIMENS)]]
        folder = acquisition(seed, specimen, args.bench, args.faults, args.side, args.layout)
        rows.append((make_cells if args.cells else run_lab).trial(folder, args.method))
        print(seed, json.dumps(rows[-1], ensure_ascii=False), folder, flush=True)
    print(json.dumps(make_cells.summary(rows)))

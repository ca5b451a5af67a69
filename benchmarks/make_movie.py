#!/usr/bin/env python3
"""A time series of cells that crawl, grow and divide: make_movie.py SEED FOLDER, then make_movie.py --score FOLDER CELLS.csv.

FOLDER/movie.ome.tif has the axes (time, LED pattern, y, x), and the interval in its OME metadata. The focus and the lamp
wander. The score takes the table of `napari-fpm measure`, and leaves out cells that the field's edge cuts. It reads
time, y_um, x_um and dry_mass_pg, and where they exist track, parent and dry_mass_sd_pg.
"""

import argparse
import csv
import json
import shutil
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import make_lab
import numpy as np
import tifffile
from make_zoo import blank, plane, scattered

INTERVAL_H, INCREMENT_UM3_PER_PG = 0.5, 0.18


@dataclass(frozen=True)
class Cell:
    """Lengths are in λ / NA. It is born at a size of 1, and divides at 2."""

    number: int
    parent: int
    at: complex
    size: float
    heading: float

    @property
    def radius(self) -> float:
        return 2.1 * self.size**0.4 * (0.75 if self.size > 1.93 else 1)  # rounded up before it divides


def lives(rng: np.random.Generator, size: int, blur: float, times: int, doubling_h: float) -> list[list[Cell]]:
    cells = [
        Cell(n, 0, at, 2 ** rng.random(), rng.uniform(0, 7))
        for n, at in enumerate(scattered(rng, size, blur, 5.5, 0.25), 1)
    ]
    history, last = [cells], len(cells)
    for _ in range(times - 1):
        places, radii, moved = np.array([c.at for c in cells]), np.array([c.radius for c in cells]), []
        for cell in cells:
            apart = cell.at - places
            push = (np.clip(0.95 * (cell.radius + radii) - abs(apart), 0, None) * apart / (abs(apart) + 1e-9)).sum() / 2
            heading = cell.heading + rng.normal(0, 0.5)
            cell = replace(
                cell,
                at=cell.at + 0.5 * np.exp(1j * heading) + push,
                heading=heading,
                size=cell.size * 2 ** (INTERVAL_H / doubling_h),
            )
            if cell.size < 2:
                moved.append(cell)
                continue
            for side in 0, np.pi:
                last += 1
                moved.append(
                    Cell(
                        last, cell.number, cell.at + 1.8 * np.exp(1j * (heading + side)), cell.size / 2, heading + side
                    )
                )
        history.append(cells := moved)
    return history


def drawn(cells: list[Cell], size: int, blur: float, grain: np.ndarray) -> tuple[np.ndarray, ...]:
    """A cell's summed phase is 7 rad × (λ / NA)² × its size, whatever its shape."""
    (absorbance, phase, labels), z, tallest = blank(size), plane(size, blur), np.zeros((size, size), "f4")
    for cell in cells:
        row, column = (round(x * blur + size / 2) for x in (cell.at.imag, cell.at.real))
        if not 4.5 * blur < min(row, column) <= max(row, column) < size - 4.5 * blur:
            continue  # far outside the camera's field
        part = tuple(slice(x - int(4.5 * blur), x + int(4.5 * blur)) for x in (row, column))
        w = (z[part] - cell.at) * np.exp(-1j * cell.heading)
        r = (
            np.hypot(w.real / 1.2, w.imag * 1.2)
            / cell.radius
            / (1 + 0.08 * np.cos(3 * np.angle(w) + cell.number + cell.heading))
        )
        body = (np.clip(1 - r**2, 0, 1) ** 0.8 + 0.5 * np.exp(-9 * r**2) * (r < 1)) * grain[part]
        body *= 7 * blur**2 * cell.size / body.sum()
        phase[part] += body
        labels[part][body > tallest[part]] = cell.number
        tallest[part] = np.maximum(tallest[part], body)
    return absorbance, phase, labels


def write(seed: int, folder: Path, times: int = 20, side: int = 128, layout: str = "coded") -> dict:
    rng, world, frames, labels = np.random.default_rng([seed, 1]), {}, [], []
    doubling_h, focus, lamp = rng.uniform(16, 28), np.cumsum(rng.normal(0, 0.06, times)), rng.uniform(0.93, 1.07, times)

    def draw(moment: int, size: int, blur: float) -> tuple[np.ndarray, ...]:
        if not world:
            world.update(
                lives=lives(rng, size, blur, times, doubling_h),
                grain=1 + 0.05 * make_lab.smooth_noise(rng, size, 0.2 * blur),
            )
        return drawn(world["lives"][moment], size, blur, world["grain"])

    for t in range(times):
        about = make_lab.write(
            seed, folder / "one", set(), "cells", side, layout, lambda _, __, size, blur, t=t: draw(t, size, blur),
            lambda b, t=t: replace(b, defocus_um=b.defocus_um + focus[t] * b.depth_of_field_um, photons=b.photons * lamp[t]), t + 1,
        )  # fmt: skip
        frames.append(tifffile.imread(folder / "one/stack.tif"))
        labels.append(np.load(folder / "one/truth.npz")["labels"])
    for name in "fpm.toml", "leds.csv":
        if (folder / "one" / name).exists():
            shutil.move(folder / "one" / name, folder / name)
    shutil.rmtree(folder / "one")
    timing = {"axes": "TZYX", "TimeIncrement": 3600 * INTERVAL_H, "TimeIncrementUnit": "s"}
    tifffile.imwrite(folder / "movie.ome.tif", np.array(frames), photometric="minisblack", metadata=timing)
    pg_per_size = (
        7
        * (about["wavelength_um"] / about["objective_na"]) ** 2
        * about["wavelength_um"]
        / (2 * np.pi)
        / INCREMENT_UM3_PER_PG
    )
    cells = [(t, c.number, c.parent, c.size * pg_per_size) for t, alive in enumerate(world["lives"]) for c in alive]
    about |= {
        "doubling_h": doubling_h,
        "truth_pixel_um": about["camera_pixel_um"] / about["magnification"] * side / len(labels[0]),
    }
    np.savez_compressed(folder / "truth.npz", labels=labels, cells=cells, about=json.dumps(about))
    return about


def score(folder: Path, table: Path) -> dict:
    truth = np.load(folder / "truth.npz")
    labels, about = truth["labels"], json.loads(str(truth["about"]))
    mass = {(int(t), int(n)): pg for t, n, _, pg in truth["cells"]}
    mother = {int(n): int(parent) for _, n, parent, _ in truth["cells"]}
    whole = {
        (t, int(n))
        for t, one in enumerate(labels)
        for n in np.setdiff1d(one, np.r_[0, one[:2].ravel(), one[-2:].ravel(), one[:, :2].ravel(), one[:, -2:].ravel()])
    }
    with Path(table).open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    places = [
        (
            int(float(row["time"])),
            *(min(round(float(row[k]) / about["truth_pixel_um"]), labels.shape[1] - 1) for k in ("y_um", "x_um")),
        )
        for row in rows
    ]
    keys = [(place[0], int(labels[place])) for place in places]
    count = Counter(keys)
    seen = {key: row for key, row in zip(keys, rows, strict=True) if key in whole and count[key] == 1}
    error = {key: float(row["dry_mass_pg"] or "nan") / mass[key] - 1 for key, row in seen.items()}
    steps = [(t, n) for t, n in whole if (t + 1, n) in whole]
    both = [(t, n) for t, n in steps if (t, n) in seen and (t + 1, n) in seen]
    found = {
        "found": len(seen) / len(whole),  # as exactly one row
        "false": sum(n == 0 for _, n in keys) / len(whole),
        "mass_error": np.median(np.abs(list(error.values()))),
        "mass_error_90": np.quantile(np.abs(list(error.values())), 0.9),
        "flicker": np.median([abs(error[t + 1, n] - error[t, n]) for t, n in both]),  # from one time to the next
    }
    if "track" in rows[0]:
        births = [(t, n) for t, n in whole if t and (t - 1, n) not in mass and (t - 1, mother[n]) in whole]
        uses = Counter((t, row["track"]) for (t, _), row in zip(keys, rows, strict=True))
        track = {key: row["track"] for key, row in seen.items() if uses[key[0], row["track"]] == 1}
        found["links"] = sum((t, n) in track and track[t, n] == track.get((t + 1, n)) for t, n in both) / len(steps)
        found["daughters"] = np.mean([
            (t, n) in track and track[t, n] != seen[t, n]["parent"] == track.get((t - 1, mother[n])) for t, n in births
        ] or [np.nan])  # fmt: skip
        curves = [
            np.array([(key[0], mass[key] * (1 + error[key])) for key in track if track[key] == one]).T
            for one in set(track.values())
        ]
        rates = [np.polyfit(times, np.log2(pg), 1)[0] for times, pg in curves if len(times) >= 6 and (pg > 0).all()]
        found["doubling_error"] = abs(
            INTERVAL_H / np.median(rates or [np.nan]) / about["doubling_h"] - 1
        )  # from the tracks' median growth
    if "dry_mass_sd_pg" in rows[0]:
        sd = np.array([float(row["dry_mass_sd_pg"] or "nan") / mass[key] for key, row in seen.items()])
        found |= {"within_2_sd": np.mean(np.abs(list(error.values())) <= 2 * sd), "sd": np.median(sd)}
    return {key: round(float(value), 3) for key, value in found.items()} | {
        "true_doubling_h": round(about["doubling_h"], 1)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", help="the seed, or with --score the folder")
    parser.add_argument("second", type=Path, help="the folder, or with --score the table")
    parser.add_argument("--score", action="store_true")
    parser.add_argument("--times", type=int, default=20)
    parser.add_argument("--side", type=int, default=128)
    parser.add_argument("--layout", choices=make_lab.LAYOUTS, default="coded")
    args = parser.parse_args()
    done = (
        score(Path(args.first), args.second)
        if args.score
        else write(int(args.first), args.second, args.times, args.side, args.layout)
    )
    print(json.dumps(done))

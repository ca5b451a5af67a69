"""More faults for make_lab.py's microscopes, and a run over them: python benchmarks/make_faults.py FIRST LAST [FAULT ...]

Each fault is given alone to each seed's microscope. The verdicts are those of run_lab.py.
"""

import argparse
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from unittest import mock

import make_lab
import numpy as np
import run_lab
from make_lab import MARGIN, phasor
from scipy import fft


def unchanged(value, rng):
    return value


@dataclass(frozen=True)
class Fault:
    """Each function takes a value and a random generator, and gives the faulty value."""

    about: str
    layout: str = "grid"
    bench: Callable = unchanged
    leds: Callable = unchanged  # (LED, xyz) in µm
    moves: Callable = unchanged  # (LED, xyz) of the specimen, in camera pixels and depths of field
    pupil: Callable = lambda z, rng: 1  # its amplitude at x + iy, in pupil radii
    light: Callable = unchanged  # (frame, y, x) at the camera, 1 where clear
    counts: Callable = unchanged  # the same as stored, over a pedestal of 100


def direction(rng):
    return np.exp(2j * np.pi * rng.random())


def with_path(moves, path):
    return moves + np.c_[path.real, path.imag, np.zeros(len(path))]


def jitter(moves, rng):
    return with_path(moves, rng.normal(0, 0.6, (len(moves), 2)) @ [1, 1j])


def knock(moves, rng):
    after = np.linspace(0, 1, len(moves)) > rng.uniform(0.25, 0.75)
    return with_path(moves, rng.uniform(1.5, 3) * direction(rng) * after)


def focus_drift(moves, rng):
    return moves + np.linspace(-0.5, 0.5, len(moves))[:, None] * [0, 0, rng.choice([-1, 1]) * rng.uniform(0.5, 1)]


def slip(lag):
    def slipped(leds, rng):
        frames = np.arange(len(leds))
        return leds[(frames + lag * (frames >= rng.uniform(0.2, 0.8) * len(leds))).clip(max=len(leds) - 1)]

    return slipped


def stop(z, rng):
    return np.clip((rng.uniform(0.9, 1.2) - abs(z - rng.uniform(0.2, 0.35) * direction(rng))) / 0.03 + 0.5, 0, 1)


def curve(stored):
    """From a function of the share of the brightest count. The pedestal is added before it or after it."""

    def curved(counts, rng):
        pedestal, top = rng.choice([0, 100]), float(counts.max())
        return np.rint(pedestal + 4000 * stored(((counts - float(pedestal)) / top).clip(0), rng)).astype("u2")

    return curved


def off_axis(bench, rng):
    away = 0.15 * bench.objective_na * bench.height_mm * direction(rng)
    return replace(bench, offset_mm=(away.real, away.imag))


def out_of_focus(bench, rng):
    return replace(bench, defocus_um=rng.choice([-0.5, 0.5]) * bench.depth_of_field_um)


FAULTS = {
    "none": Fault("the same microscope without a fault"),
    "power": Fault("a gamma of 1.3 to 2", counts=curve(lambda x, rng: x ** (1 / rng.uniform(1.3, 2)))),
    "shoulder": Fault("the highlights are compressed", counts=curve(lambda x, rng: np.tanh(rng.uniform(1, 2) * x))),
    "jitter": Fault("every frame is shifted by about 0.6 pixels", moves=jitter),
    "knock": Fault("the specimen jumps once, by 1.5 to 3 pixels", moves=knock),
    "focus-drift": Fault("the focus drifts by up to a depth of field", moves=focus_drift),
    "repeat": Fault("one LED is taken twice, and the rest come late", leds=slip(-1)),
    "skip": Fault("one LED is skipped, and the rest come early", leds=slip(1)),
    "stop": Fault("a second stop of 0.9 to 1.2 pupil radii, off the axis", pupil=stop),
    "halves": Fault("four half discs without a fault", "dpc"),
    "halves-off-axis": Fault("their board is 0.15 of the NA off the axis", "dpc", bench=off_axis),
    "halves-defocus": Fault("half a depth of field out of focus", "dpc", bench=out_of_focus),
    "halves-clock": Fault("lit round the clock", "dpc", light=lambda light, rng: light[[0, 2, 1, 3]]),
    "halves-dim": Fault(
        "one pair is a quarter as bright",
        "dpc",
        light=lambda light, rng: light * np.reshape([1, 1, 0.25, 0.25], (4, 1, 1)),
    ),
}


def exposed(bench, layers, leds, fault, generator):
    """(LED, y, x) light at the camera, for a thin specimen."""
    wavelength, pixel, na, specimen = bench.wavelength_um, bench.pixel_um, bench.objective_na, layers[0][1]
    small = fft.next_fast_len(bench.side + 2 * MARGIN)
    fine = np.arange(len(specimen)) * small / len(specimen)
    x, fade = (
        (fine - MARGIN - (bench.side - 1) / 2) * pixel,
        np.sin(np.pi / 32 * np.minimum(fine, fine[::-1]).clip(max=16)),
    )
    f, kept = fft.fftfreq(small, pixel) * wavelength, np.ix_(*[np.rint(fft.fftfreq(small) * small).astype(int)] * 2)
    z, (a, b, c, d, e) = (f + 1j * f[:, None]) / na, bench.aberrations_rad
    r2, seen = abs(z) ** 2, np.s_[MARGIN : MARGIN + bench.side, MARGIN : MARGIN + bench.side]
    wavefront = (z * z * (a + 1j * b)).real + (z * (c + 1j * d)).real * (3 * r2 - 2) / 2 + 3 * e * r2 * (r2 - 1)
    pupil = np.clip((1 - abs(z)) * na / f[1] + 0.5, 0, 1) * fault.pupil(z, generator()) * phasor(wavefront)
    per_um, frames = np.sqrt(np.maximum(1 - r2 * na**2, 0)) - 1, []
    specimen = (specimen * np.outer(fade, fade) ** 2).astype("c8")
    for led, move in zip(fault.leds(leds, generator()), fault.moves(0 * leds, generator()), strict=True):
        lit = specimen * phasor(
            2 * np.pi / wavelength * np.sqrt((x - led[0]) ** 2 + (x[:, None] - led[1]) ** 2 + led[2] ** 2)
        )
        path = (bench.defocus_um + move[2] * bench.depth_of_field_um) * per_um - pixel * (
            move[0] * f + move[1] * f[:, None]
        )
        image = fft.ifft2(
            fft.fft2(lit, norm="forward")[kept] * pupil * phasor(2 * np.pi / wavelength * path), norm="forward"
        )
        frames.append(abs(image[seen]) ** 2 * (led[2] / np.linalg.norm(led)) ** 4)
    return np.array(frames, "f4")


def acquisition(seed, name, side=128, faults=FAULTS):
    fault, record = faults[name], make_lab.record
    folder = run_lab.CACHE / f"{seed}-more-{name}-{side}"

    def generator():
        return np.random.default_rng([seed, *hashlib.sha1(name.encode()).digest()[:4]])

    def recorded(bench, light, *rest):
        return fault.counts(record(bench, fault.light(light, generator()), *rest), generator())

    if not (folder / "fpm.toml").exists():
        with mock.patch.multiple(
            make_lab,
            record=recorded,
            expose=lambda bench, layers, leds, *_: exposed(bench, layers, leds, fault, generator),
        ):
            make_lab.write(
                seed, folder, set(), None, side, fault.layout, rebuild=lambda bench: fault.bench(bench, generator())
            )
    return folder


def main(faults):
    listed = "\n".join(f"  {name:18}{fault.about}" for name, fault in faults.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=listed, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("names", nargs="*", metavar="FAULT", default=list(faults))
    parser.add_argument("--side", type=int, default=128)
    arguments = parser.parse_args()
    for name in arguments.names:
        rows = []
        for seed in range(arguments.first, arguments.last + 1):
            rows.append(run_lab.trial(acquisition(seed, name, arguments.side, faults)))
            print(name, seed, json.dumps(rows[-1], ensure_ascii=False), flush=True)
        print(name, json.dumps(run_lab.summary(rows)), flush=True)


if __name__ == "__main__":
    main(FAULTS)

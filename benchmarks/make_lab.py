#!/usr/bin/env python3
"""Write an acquisition as a real lab would hand it over: make_lab.py SEED FOLDER [--faults a,b] [--layout NAME].

The seed draws a microscope, a specimen and, unless --faults names them, two faults on top of the ordinary
imperfections. fpm.toml holds only what the owner would know. `--faults none` gives the same bench without
faults. Score a result with score_lab.py. Shares no code with napari-fpm; needs numpy, scipy and tifffile.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import tifffile
from scipy import fft, ndimage

MARGIN = 40  # camera pixels of specimen beyond each edge of the field
SPECIMENS = ("cells", "smear", "tissue", "smooth", "faint")
LAYOUTS = {
    "grid": "9 × 9 or 11 × 11 LEDs, one at a time",
    "rings37": "37 LEDs on rings, with about 10% overlap",
    "oblique37": "the same, but four of them just inside the objective's NA",
    "dpc": "four frames, each lit by half of the bright-field LEDs",
    "coded": "those four, then the dark-field LEDs four at a time",
}
FAULTS = {
    "turned": "the board lies in another of its eight orientations",
    "snake": "every second row is lit backwards",
    "off-centre": "the central LED is a neighbour of the one that the owner thinks",
    "late": "every frame was taken under the LED before its own",
    "height": "the stated height is 15 to 30% off",
    "exposures": "dark-field frames are exposed longer, in two steps up to 100 times, and nobody says so",
    "autoscaled": "every frame was stretched to its own maximum when it was saved",
    "gamma": "frames are saved as 8-bit sRGB",
    "drift": "the specimen drifts by one to three pixels during the acquisition",
    "defects": "a dead column, a stuck column, and pairs of hot pixels",
    "aborted": "the last tenth of the frames are zeros",
    "stray": "smooth stray light of its own in every frame, and a ghost in a few",
    "shading": "each frame has smooth shading of its own, and dust far from focus casts moving shadows",
    "vignetting": "a second stop cuts the pupil to a cat's eye that changes over the field",
    "source": "the LEDs are 1.2 mm wide and 40 nm broad",
    "meniscus": "a liquid's surface bends the wave by up to twice its own curvature, either way",
    "warp": "the specimen's depth varies over the field, as in a section that does not lie flat",
}


@dataclass(frozen=True)
class Bench:
    """What the owner knows, then what only the frames can tell."""

    wavelength_um: float
    objective_na: float
    magnification: float
    camera_pixel_um: float
    leds: int
    pitch_mm: float
    height_mm: float
    side: int

    photons: float
    defocus_um: float
    aberrations_rad: tuple[float, ...]  # astigmatism twice, coma twice, spherical
    rotation_deg: float
    offset_mm: tuple[float, float]
    true_height_mm: float

    @property
    def pixel_um(self) -> float:
        return self.camera_pixel_um / self.magnification

    @property
    def blur_um(self) -> float:
        return self.wavelength_um / self.objective_na

    @property
    def depth_of_field_um(self) -> float:
        return self.wavelength_um / self.objective_na**2


def draw_bench(rng: np.random.Generator, side: int, layout: str) -> Bench:
    """Few frames can correct little, so their owner aligns and focuses with more care."""
    largest_na, slack = 0.13 if layout.endswith("37") else 0.25, {"grid": 1, "dpc": 0.1, "coded": 0.1}.get(layout, 0.4)
    wavelength = float(rng.choice([0.47, 0.525, 0.63]))
    na = round(float(np.exp(rng.uniform(*np.log([0.07, largest_na])))), 3)
    camera, height = float(rng.choice([2.4, 3.45, 5.86, 6.5])), round(rng.uniform(45, 100))
    pixel = wavelength / (2 * na) / rng.uniform(1.25, 2.3)
    pitch = round(height * na * rng.uniform(0.45, 0.68), 2)
    return Bench(
        wavelength, na, round(camera / pixel, 2), camera, int(rng.choice([9, 11])), pitch, height, side,
        photons=float(rng.choice([8_000, 15_000, 30_000])),
        defocus_um=slack * rng.uniform(-1, 1) * wavelength / na**2,
        aberrations_rad=tuple(slack * rng.normal(0, 0.3, 5)),
        rotation_deg=slack * rng.uniform(-3, 3),
        offset_mm=tuple(slack * rng.uniform(-0.2, 0.2, 2) * pitch),
        true_height_mm=height * (1 + slack * rng.uniform(-0.04, 0.04)),
    )  # fmt: skip


def smooth_noise(rng: np.random.Generator, size: int, sigma: float) -> np.ndarray:
    """(size, size) with an RMS of 1, varying over `sigma` pixels."""
    small = min(size, max(16, round(3 * size / sigma)))
    noise = ndimage.gaussian_filter(rng.normal(size=(small, small)), sigma * small / size, mode="wrap")
    noise = ndimage.zoom(noise, size / small, order=3, mode="grid-wrap", grid_mode=True) if small < size else noise
    return ((noise - noise.mean()) / noise.std()).astype(np.float32)


def draw_specimen(rng: np.random.Generator, kind: str, size: int, blur: float) -> tuple[np.ndarray, ...]:
    """Absorbance of the amplitude, phase, and a label for each object. `blur` is λ / NA in pixels."""
    absorbance, phase, labels = np.zeros((size, size), "f4"), np.zeros((size, size), "f4"), np.zeros((size, size), "i4")
    grain, fine, ragged = (smooth_noise(rng, size, blur * share) for share in (0.3, 0.08, 1.5))
    if kind == "tissue":  # a section that covers most of the field, with nuclei in it
        body = np.clip(3 * (smooth_noise(rng, size, 5 * blur) + 0.2 * ragged + 0.6), 0, 1)
        absorbance += body * (0.18 + 0.05 * grain + 0.04 * fine).clip(0)
        phase += body * (0.5 + 0.12 * ragged + 0.1 * grain + 0.06 * fine).clip(0)
    radii = {"smear": (0.6, 0.85), "tissue": (0.5, 1.0), "smooth": (3, 4.5)}.get(kind, (1.5, 3.5))
    cover = {"smear": 0.5, "tissue": 0.1, "smooth": 1.0}.get(kind, 0.3)
    strength = rng.uniform(1, 4) * (0.12 if kind == "faint" else 1)
    for number in range(1, round(3 * cover * size**2 / (np.pi * (np.mean(radii) * blur) ** 2)) + 2):
        radius = min(rng.uniform(*radii) * blur, size / 6)
        reach = int(1.6 * radius) + 2
        top, left = rng.integers(0, size - 2 * reach, 2)
        part = np.s_[top : top + 2 * reach, left : left + 2 * reach]
        z = (np.arange(-reach, reach) + 1j * np.arange(-reach, reach)[:, None]) * np.exp(1j * rng.uniform(0, np.pi))
        stretch, lobes = rng.uniform(1, 1.3), 1 + 0.06 * np.cos(3 * np.angle(z) + rng.uniform(0, 6))
        r = np.hypot(z.real / stretch, z.imag * stretch) / radius / lobes
        inside, rim = r < 1, np.clip((1 - r) * 8, 0, 1)
        if labels[part][r < 1.1].any() or (kind == "tissue" and body[part].min() < 0.5):
            continue
        labels[part][inside] = number
        if kind == "smooth":  # no edge and no texture, so hardly any dark-field light
            phase[part] += strength * rng.uniform(0.6, 1.4) * np.cos(np.pi / 2 * r.clip(0, 1)) ** 2 * inside
        elif kind in ("cells", "faint"):  # unstained
            dome = np.clip(1 - r**2, 0, 1) ** 1.2 * strength * rng.uniform(0.6, 1.4)
            phase[part] += dome * (1 + 0.05 * grain[part]) + 0.025 * strength * rim * fine[part]
            absorbance[part] += 0.008 * strength * rim
        elif kind == "smear":
            phase[part] += rim * (0.45 + 0.45 * np.minimum(r / 0.7, 1) ** 2)
            absorbance[part] += rim * (1.0 + 0.2 * fine[part] if rng.random() < 0.03 else 0.15 + 0.15 * r.clip(0, 1))
        else:
            phase[part] += 0.4 * rim
            absorbance[part] += rim * (0.55 + 0.15 * fine[part]).clip(0)
    return absorbance, phase, labels


def stated_board(bench: Bench, layout: str) -> tuple[np.ndarray, np.ndarray]:
    """x + iy in mm of each LED that is lit, and the frame that it lights."""
    steps = (np.arange(bench.leds) - bench.leds // 2) * bench.pitch_mm
    grid, edge_mm = (steps + 1j * steps[:, None]).ravel(), bench.height_mm * np.tan(np.arcsin(bench.objective_na))
    if layout == "grid":
        return grid, np.arange(len(grid))
    if layout.endswith("37"):
        plain, oblique = (
            ((0, 1), (1.55, 6), (2.95, 12), (4.35, 18)),
            ((0, 1), (0.92, 4), (1.9, 7), (3.1, 11), (4.3, 14)),
        )
        rings = plain if layout == "rings37" else oblique
        na = bench.objective_na * np.concatenate([r * np.exp(2j * np.pi * np.arange(n) / n) for r, n in rings])
        return bench.height_mm * na / np.sqrt(1 - abs(na) ** 2), np.arange(37)
    fine = (np.arange(-3, 4) + 1j * np.arange(-3, 4)[:, None]).ravel() * edge_mm / 3.3
    groups = [fine[(abs(fine) < edge_mm) & ((fine * turn).real > 1e-9)] for turn in (1, -1, 1j, -1j)]
    if layout == "coded":
        dark = np.random.default_rng(0).permutation(grid[abs(grid) > 1.25 * edge_mm])
        groups += np.array_split(dark, len(dark) // 4)
    return np.concatenate(groups), np.repeat(np.arange(len(groups)), [len(group) for group in groups])


def true_board_um(bench: Bench, stated: np.ndarray, faults: set[str], rng: np.random.Generator) -> np.ndarray:
    """(LED, xyz). The faults `snake` and `late` suit the grid only."""
    z, orientation, neighbour = stated.copy(), rng.integers(1, 8), 1j ** rng.integers(4)
    height_factor = rng.choice([rng.uniform(0.77, 0.87), rng.uniform(1.18, 1.43)])
    places, place = np.unique(z, return_inverse=True)
    z += bench.pitch_mm * (rng.normal(0, 0.01, (len(places), 2)) @ [1, 1j])[place]
    if "snake" in faults:
        rows = z.reshape(bench.leds, -1)
        rows[1::2] = rows[1::2, ::-1].copy()
    if "late" in faults:
        z = np.roll(z, 1)
    if "turned" in faults:
        z = (-z.conj() if orientation >= 4 else z) * 1j**orientation
    z = z * np.exp(1j * np.deg2rad(bench.rotation_deg)) + complex(*bench.offset_mm)
    z += bench.pitch_mm * neighbour * ("off-centre" in faults)
    height = bench.height_mm * height_factor if "height" in faults else bench.true_height_mm
    return 1e3 * np.c_[z.real, z.imag, np.full(len(z), height)]


def phasor(radians: np.ndarray) -> np.ndarray:
    radians = (radians % (2 * np.pi)).astype("f4")
    return np.cos(radians) + 1j * np.sin(radians)


def expose(bench: Bench, layers: list, leds: np.ndarray, faults: set[str], rng: np.random.Generator) -> np.ndarray:
    """(LED, y, x) light at the camera, 1 where clear. `layers` holds (depth in µm, transmission), lowest first."""
    wavelength, pixel, na = bench.wavelength_um, bench.pixel_um, bench.objective_na
    large, small = len(layers[0][1]), fft.next_fast_len(bench.side + 2 * MARGIN)
    up = large // small
    x = (np.arange(large) / up - MARGIN - (bench.side - 1) / 2) * pixel
    fade = np.sin(np.pi / 2 * np.clip(np.minimum(np.arange(large), np.arange(large)[::-1]) / (16 * up), 0, 1)) ** 2
    fade = np.outer(fade, fade).astype("f4")
    wide, f = (fft.fftfreq(n, pixel * small / n) * wavelength for n in (large, small))
    kept = np.ix_(*[np.rint(fft.fftfreq(small) * small).astype(int)] * 2)

    def travel(na_squared: np.ndarray, um: float) -> np.ndarray:
        return phasor(2 * np.pi / wavelength * um * (np.sqrt(np.maximum(1 - na_squared, 0)) - 1))

    def disc(radius: np.ndarray, limit: float) -> np.ndarray:
        return np.clip((limit - radius) / f[1] + 0.5, 0, 1).astype("f4")

    def pupil(shift: complex, scale: float, defocus: float) -> np.ndarray:
        z = (f + 1j * f[:, None] + shift) * scale / na
        r2, (a, b, c, d, e) = abs(z) ** 2, bench.aberrations_rad
        error = (z * z * (a + 1j * b)).real + (z * (c + 1j * d)).real * (3 * r2 - 2) / 2 + e * (3 * r2 * r2 - 3 * r2)
        return disc(abs(z) * na, na) * phasor(error) * travel(r2 * na**2, defocus - layers[-1][0])

    hops = [travel(wide**2 + wide[:, None] ** 2, b[0] - a[0]) for a, b in pairwise(layers)]
    # Depth that varies over the field is a blend of images at nearby depths.
    warp = smooth_noise(rng, small, small / 4) * 0.35 * bench.depth_of_field_um
    depths = np.linspace(warp.min(), warp.max(), 13) if "warp" in faults else np.zeros(1)
    shares = [np.interp(warp, depths, one).astype("f4") for one in np.eye(len(depths))]
    stop, stop_um = 0.15 * na * np.exp(2j * np.pi * rng.random()), 4 * bench.side * pixel / na
    chirp = phasor(np.pi * (x[::up] ** 2 + x[::up, None] ** 2) / (wavelength * stop_um))
    drift = rng.uniform(1, 3) * pixel * np.exp(2j * np.pi * rng.random()) * ("drift" in faults)
    if "meniscus" in faults:
        bend = rng.choice([-1, 1]) * rng.uniform(0.7, 2) / leds[0, 2]
        fade = fade * phasor(np.pi * bend * (x**2 + x[:, None] ** 2) / wavelength)
    view, frames = np.s_[MARGIN : MARGIN + bench.side, MARGIN : MARGIN + bench.side], []

    for number, (led_x, led_y, led_z) in enumerate(leds):
        field = fade * phasor(2 * np.pi / wavelength * np.sqrt((x - led_x) ** 2 + (x[:, None] - led_y) ** 2 + led_z**2))
        for (_, layer), hop in zip(layers, hops, strict=False):
            field = fft.ifft2(fft.fft2(field * layer) * hop)
        moved = drift * (number / (len(leds) - 1) - 0.5) / wavelength
        spectrum = fft.fft2(field * layers[-1][1], norm="forward")[kept]
        spectrum *= phasor(-2 * np.pi * (moved.real * f + moved.imag * f[:, None]))
        modes = [(0j, 1.0)]
        if "source" in faults:  # moving the pupil stands in for moving the source
            angle = -complex(led_x, led_y) / np.linalg.norm(leds[number])
            corners = 0.35e3 / led_z * np.array([1 + 1j, -1 - 1j, 1 - 1j, -1 + 1j])
            colours = 1 + 0.017 / wavelength * np.array([-1.3, -0.55, 0.55, 1.3])
            modes = [(c + angle * (1 / s - 1), s) for c, s in zip(corners, colours, strict=True)]
        light = 0
        for shift, scale in modes:
            images = (fft.ifft2(spectrum * pupil(shift, scale, bench.defocus_um + d), norm="forward") for d in depths)
            image = sum(share * one for share, one in zip(shares, images, strict=True))
            if "vignetting" in faults:
                image = fft.ifft2(fft.fft2(image * chirp) * disc(abs(f + 1j * f[:, None] - stop), 1.05 * na))
            light = light + abs(image[view]) ** 2 / len(modes)
        frames.append(light * (led_z / np.linalg.norm(leds[number])) ** 4)
    return np.array(frames, "f4")


def record(bench: Bench, light: np.ndarray, leds: np.ndarray, faults: set[str], seeds: list) -> np.ndarray:
    """The camera's counts. Each effect has its own generator, so that adding a fault changes nothing else."""
    plain, shading, stray, exposures, defects, noise = map(np.random.default_rng, seeds)
    side, count = bench.side, len(light)
    light = light * plain.uniform(0.9, 1.1, (count, 1, 1)) + plain.uniform(0, 1e-4, (count, 1, 1))
    if "shading" in faults:
        dust = smooth_noise(shading, 2 * side, side / 25).clip(2) - 2
        for frame, led in zip(light, leds, strict=True):
            left, top = (side / 2 * (1 + (0.3 * led[:2] / led[2] / bench.objective_na).clip(-1, 1))).astype(int)
            frame *= (1 + 0.03 * smooth_noise(shading, side, side / 3)) * (1 - 0.1 * dust[top:, left:][:side, :side])
    if "stray" in faults:
        for frame in light:
            level = 1e-2 if stray.random() < 0.04 else 5e-4
            frame += level * stray.random() * np.exp(0.5 * smooth_noise(stray, side, side / 4))
    if "exposures" in faults:
        peak, longest = np.quantile(light, 0.999, axis=(1, 2)), exposures.choice([10, 30, 100])
        times = np.where(peak * longest < 1.5, longest, np.where(peak * longest**0.5 < 1.5, longest**0.5, 1))
        light = light * times[:, None, None]
    electrons = noise.poisson(light * bench.photons) + noise.normal(0, 2, light.shape)
    if "gamma" in faults:
        linear = np.clip(electrons / (1.5 * bench.photons), 0, 1)
        stack = np.rint(255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)).astype(
            "u1"
        )
    else:
        stack = np.clip(np.rint(electrons + 100), 0, 65535).astype("u2")
    if "autoscaled" in faults:
        stack = np.rint(stack / stack.max((1, 2), keepdims=True).clip(1) * np.iinfo(stack.dtype).max).astype(
            stack.dtype
        )
    if "defects" in faults:
        dead, stuck = defects.choice(np.arange(10, side - 10), 2, replace=False)
        stack[:, :, dead], stack[:, :, stuck] = 0, np.iinfo(stack.dtype).max
        for row, column in defects.integers(2, side - 3, (8, 2)):
            stack[:, row, column : column + 2] = np.maximum(
                stack[:, row, column : column + 2], np.median(stack[count // 2])
            )
    if "aborted" in faults:
        stack[count - count // 10 :] = 0
    return stack


def write(
    seed: int, folder: Path, faults: set[str] | None = None, specimen: str | None = None, side: int = 192,
    layout: str = "grid", draw: Callable = draw_specimen, rebuild: Callable[[Bench], Bench] = lambda bench: bench,
    shot: int = 0,
) -> dict:  # fmt: skip
    """Write FOLDER/stack.tif, fpm.toml and truth.npz. The fault `thick` puts the specimen in three layers.

    `draw` and `rebuild` let another script bring its own specimen, and change the bench that was drawn. Each `shot`
    has noise of its own.
    """
    seeds = np.random.SeedSequence(seed).spawn(11)
    seeds[-1] = np.random.SeedSequence([seed, shot]) if shot else seeds[-1]
    of_bench, of_faults, of_specimen, of_board, of_light = map(np.random.default_rng, seeds[:5])
    bench = rebuild(draw_bench(of_bench, side, layout))
    specimen = specimen or SPECIMENS[seed % len(SPECIMENS)]
    if faults is None:
        faults = set(map(str, of_faults.choice(list(FAULTS), 2, replace=False))) if layout == "grid" else set()
    stated, frame_of_led = stated_board(bench, layout)
    leds, counts = true_board_um(bench, stated, faults, of_board), np.bincount(frame_of_led)
    angles = -leds[:, :2] / np.linalg.norm(leds, axis=1, keepdims=True)
    up = int(2 * (abs(angles).max() + 1.3 * bench.objective_na) * bench.pixel_um / bench.wavelength_um) + 1
    size, blur = fft.next_fast_len(side + 2 * MARGIN) * up, bench.blur_um / bench.pixel_um * up

    absorbance, phase, labels = draw(of_specimen, specimen, size, blur)
    depths = np.array([-0.6, 0, 0.6]) * bench.depth_of_field_um if "thick" in faults else np.zeros(1)
    owner = labels % 3 if "thick" in faults else 0 * labels  # whole objects go to a layer
    layers = [(d, np.where(owner == n, np.exp(-absorbance) * phasor(phase), 1)) for n, d in enumerate(depths)]
    first = np.searchsorted(frame_of_led, np.arange(len(counts)))
    light = np.add.reduceat(expose(bench, layers, leds, faults, of_light), first) / counts[:, None, None]
    stack = record(bench, light, leds[first], faults, seeds[5:])

    f = fft.fftfreq(size, bench.pixel_um / up) * bench.wavelength_um
    measured = np.zeros((size, size), bool)
    for a, b in angles[stack.any((1, 2))[frame_of_led]]:
        measured |= (f + a) ** 2 + (f[:, None] + b) ** 2 <= bench.objective_na**2
    whole = np.exp(-absorbance) * phasor(phase)
    cut, seen = fft.ifft2(fft.fft2(whole) * measured), (slice(MARGIN * up, (MARGIN + side) * up),) * 2
    about = {"specimen": specimen, "layout": layout, "faults": sorted(faults), **asdict(bench)}
    folder.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(folder / "stack.tif", stack, photometric="minisblack")
    np.savez(
        folder / "truth.npz", intensity=(abs(cut) ** 2)[seen], phase=(phase + np.angle(cut * whole.conj()))[seen],
        labels=labels[seen], clear=((absorbance == 0) & (phase == 0))[seen], about=json.dumps(about),
        uncut_intensity=(abs(whole) ** 2)[seen], uncut_phase=phase[seen],
        depth_um=(bench.defocus_um - depths[owner][seen]).astype("f4"),  # the defocus that makes each point sharp
    )  # fmt: skip
    optics = "\n".join(
        f"{k} = {about[k]}" for k in ("wavelength_um", "objective_na", "magnification", "camera_pixel_um")
    )
    if layout == "grid":
        lights = f'layout = "grid"\nrows = {bench.leds}\ncolumns = {bench.leds}\npitch_mm = {bench.pitch_mm}\n'
    else:
        table = np.c_[frame_of_led, stated.real, stated.imag]
        np.savetxt(folder / "leds.csv", table, ("%d", "%.4f", "%.4f"), ",", header="frame,x_mm,y_mm", comments="")
        lights = 'layout = "table"\nfile = "leds.csv"\n'
    exposures = f"\n[frames]\nexposures_ms = {(100 / counts).round(3).tolist()}\n" if counts.max() > 1 else ""
    (folder / "fpm.toml").write_text(
        f"[microscope]\n{optics}\n\n[illumination]\n{lights}height_mm = {bench.height_mm}\n{exposures}"
    )
    return about


if __name__ == "__main__":
    faults, layouts = ("\n".join(f"  {name:12}{text}" for name, text in table.items()) for table in (FAULTS, LAYOUTS))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog=f"faults:\n{faults}\n  thick       never drawn: three layers, 0.6 λ / NA² apart\n\nlayouts:\n{layouts}",
    )  # fmt: skip
    parser.add_argument("seed", type=int)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--faults", type=lambda text: set(text.split(",")) - {"none"})
    parser.add_argument("--specimen", choices=SPECIMENS)
    parser.add_argument("--layout", choices=LAYOUTS, default="grid", help="only the grid draws faults")
    parser.add_argument("--side", type=int, default=192, help="of a frame, in camera pixels")
    args = parser.parse_args()
    if unknown := (args.faults or set()) - {*FAULTS, "thick"}:
        parser.error(f"no such fault: {', '.join(unknown)}")
    print(json.dumps(write(args.seed, args.folder, args.faults, args.specimen, args.side, args.layout)))

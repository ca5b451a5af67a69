"""Faults that calibration was neither designed for nor tuned on: python benchmarks/make_unseen_faults.py FIRST LAST

Once calibration is changed for one of them, move that one to make_faults.py.
"""

import numpy as np
from make_faults import Fault, curve, direction, main, with_path


def sag(light, rng):
    return light * (np.linspace(1, 0.6, len(light)) * rng.normal(1, 0.08, len(light)))[:, None, None]


def tilt(leds, rng):
    downhill = direction(rng)
    return leds + np.outer(np.tan(np.deg2rad(7)) * leds[:, :2] @ [downhill.real, downhill.imag], [0, 0, 1])


def swap(leds, rng):
    first, leds = len(leds) // 2 + rng.choice([-3, 2]), leds.copy()
    leds[[first, first + 1]] = leds[[first + 1, first]]
    return leds


def vibration(moves, rng):
    return with_path(moves, direction(rng) * np.sin(rng.uniform(0.5, 1.5) * np.arange(len(moves))))


def afterimage(light, rng):
    return light + 0.02 * np.concatenate([0 * light[:1], light[:-1]])


FAULTS = {
    "sag": Fault("the supply flickers, and sags by 40%", light=sag),
    "tilt": Fault("the board is tilted by 7°", leds=tilt),
    "oblong": Fault("its pitch is 6% longer along x than along y", leds=lambda leds, rng: leds * [1.03, 0.97, 1]),
    "swap": Fault("two files near the middle are swapped", leds=swap),
    "vibration": Fault("the stage swings by a pixel each way", moves=vibration),
    "contrast": Fault(
        "the camera's contrast is turned up", counts=curve(lambda x, rng: x * (0.6 + x * (1.2 - 0.8 * x)))
    ),
    "apodised": Fault(
        "the pupil's rim passes half of the light", pupil=lambda z, rng: 1 - 0.3 * abs(z).clip(0, 1) ** 2
    ),
    "afterimage": Fault("2% of each frame stays in the next", light=afterimage),
}

if __name__ == "__main__":
    main(FAULTS)

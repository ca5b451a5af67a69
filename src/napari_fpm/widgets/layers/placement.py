"""Where a layer lies in napari's world, and which sliders it answers to.

napari lines up layers' axes from the last, so all layers keep to one order: time, depth, LED, y, x.
A layer leaves out the leading axes that it lacks, and has a single step along the others.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from napari.layers import Layer

from napari_fpm.core.region import Region

TIME, DEPTH, LED = "time", "defocus", "LED"
SLIDERS = TIME, DEPTH, LED
LED_AXIS, DEPTH_AXIS, TIME_AXIS = -3, -4, -5
EVERYWHERE = 1e6  # the length of a single step, which keeps it in sight wherever the slider stands
PLACING = "scale", "translate", "affine", "units", "axis_labels"

Sliders = Mapping[str, tuple[float, float]]  # the first position and the step, for each slider that a layer has
LayerData = tuple[Any, dict[str, Any], str]


def created(data: Any, keywords: dict[str, Any], kind: str) -> Layer:
    """As `Layer.create`, which does not take the contour of labels."""
    layer = Layer.create(data, {key: value for key, value in keywords.items() if key != "contour"}, kind)
    if "contour" in keywords:
        layer.contour = keywords["contour"]
    return layer


def placing_of(layer: Layer) -> dict[str, Any]:
    """The keywords that put another layer in its place."""
    return {key: getattr(layer, key) for key in PLACING} | {"affine": layer.affine.affine_matrix}


def over(placing: Mapping[str, Any], ndim: int, block_px: float = 1) -> dict[str, Any]:
    """A picture's place along its last axes, for pixels that each cover `block_px` of its own."""
    scale, stretch = np.array(placing["scale"][-ndim:]), np.r_[np.ones(ndim - 2), block_px, block_px]
    return {
        "scale": scale * stretch,
        "translate": placing["translate"][-ndim:] + scale * (stretch - 1) / 2,
        "affine": placing["affine"][-ndim - 1 :, -ndim - 1 :],
        "units": placing["units"][-ndim:],
        "axis_labels": placing["axis_labels"][-ndim:],
    }


def padded(array: Any, sliders: Sliders) -> Any:
    """With an axis of one step for each slider that lies between the array's own and y."""
    return array[tuple(slice(None) if name in sliders else None for name in _spanned(sliders))]


def _spanned(sliders: Sliders) -> tuple[str, ...]:
    return SLIDERS[min(map(SLIDERS.index, sliders), default=len(SLIDERS)) :]


@dataclass(frozen=True, eq=False)
class Placement:
    """Of the camera's pixels, in y and x."""

    scale: np.ndarray
    origin: np.ndarray
    units: tuple[Any, Any]
    turn: np.ndarray = field(default_factory=lambda: np.eye(2))  # any rotation or shear, about the origin
    led_unit: Any = "pixel"  # another plugin's layer may take its frames for depths

    @classmethod
    def of_pixel(cls, pixel_um: float | None) -> Self:
        unit = "µm" if pixel_um else "pixel"
        return cls(np.full(2, pixel_um or 1.0), np.zeros(2), (unit, unit))

    @classmethod
    def of_layer(cls, layer: Layer) -> Self:
        corners = np.pad([[0, 0], [1, 0], [0, 1]], [(0, 0), (layer.ndim - 2, 0)])
        origin, *ends = (np.array(layer.data_to_world(corner)[-2:]) for corner in corners)
        steps = np.transpose(ends - origin)
        scale = np.linalg.norm(steps, axis=0)
        return cls(scale, origin, layer.units[-2:], steps / scale, layer.units[LED_AXIS])

    def at_pixel(self, pixel_um: float) -> Self:
        """Stretched about the world's origin, as `rescale` would stretch the frames."""
        factor = pixel_um / self.scale[0]
        return replace(self, scale=self.scale * factor, origin=self.origin * factor, units=("µm", "µm"))

    def camera_pixel(self, world: Any) -> np.ndarray:
        """Row and column at a point of the world."""
        return np.linalg.solve(self.turn, np.asarray(world)[-2:] - self.origin) / self.scale

    def keywords(
        self, region: Region | None = None, upsampling: int = 1, sliders: Sliders | None = None
    ) -> dict[str, Any]:
        """For a layer whose first pixel shares its centre with the region's first camera pixel."""
        sliders = sliders or {}
        names = _spanned(sliders)
        steps = [sliders.get(name, (0.0, EVERYWHERE)) for name in names]
        affine = np.eye(len(names) + 3)
        affine[-3:-1, -3:] = np.c_[self.turn, self.origin - self.turn @ self.origin]
        units = {TIME: "pixel", DEPTH: "µm", LED: self.led_unit}
        return {
            "scale": (*(step for _, step in steps), *self.scale / upsampling),
            "translate": (*(first for first, _ in steps), *self.origin + self.scale * (region or (0, 0))[:2]),
            "affine": affine,
            "units": (*(units[name] for name in names), *self.units),
            "axis_labels": (*names, "y", "x"),
        }


def rescale(layer: Layer, factor: float) -> None:
    """Stretch y and x about the world's origin, into µm."""
    stretch = np.r_[np.ones(layer.ndim - 2), factor, factor]
    layer.scale, layer.translate = layer.scale * stretch, layer.translate * stretch
    layer.units = (*layer.units[:-2], "µm", "µm")

"""What each of the plugin's layers shows, and of which acquisition or result. Names and metadata are the user's."""

from dataclasses import dataclass
from typing import Any, Literal
from weakref import WeakKeyDictionary

from napari.layers import Layer

from napari_fpm.model.result import Result
from napari_fpm.widgets.layers.acquisition import Acquisition
from napari_fpm.widgets.layers.open_result import OpenResult

View = Literal["frames", "bright field", "intensity", "phase"]
Overlay = Literal["verdict", "glass", "depth", "uncertainty"]
Drawing = Literal["region", "drawn glass", "ruler", "cells", "veil"]
Kind = View | Overlay | Drawing | Literal["true intensity", "true phase", "intensity preview", "phase preview"]
PREVIEWS: dict[Kind | None, View] = {"intensity preview": "intensity", "phase preview": "phase"}
_IN_TRANSIT = "napari-fpm"


@dataclass(frozen=True)
class Role:
    """It never holds a layer, which could then not be collected."""

    kind: Kind | None = None  # None for a layer of the user's or another plugin's
    owner: Acquisition | OpenResult | None = None
    colour: int = 0  # of a result's phase or glass, as its layout counts them

    @property
    def opened(self) -> OpenResult | None:
        return self.owner if isinstance(self.owner, OpenResult) else None

    @property
    def result(self) -> Result | None:
        return self.opened.result if self.opened else None

    @property
    def acquisition(self) -> Acquisition | None:
        return self.owner.acquisition if isinstance(self.owner, OpenResult) else self.owner

    @property
    def view(self) -> Kind | None:
        """A preview counts as the picture that it stands in for."""
        return PREVIEWS.get(self.kind, self.kind)

    def keywords(self) -> dict[str, Any]:
        """For a new layer. napari makes a sample's layers itself, and only metadata goes with them that far."""
        return {"metadata": {_IN_TRANSIT: self}}


_roles: WeakKeyDictionary[Layer, Role] = WeakKeyDictionary()


def assign(layer: Layer, role: Role) -> None:
    _roles[layer] = role


def role_of(layer: Layer) -> Role:
    if _IN_TRANSIT in layer.metadata:
        assign(layer, layer.metadata.pop(_IN_TRANSIT))
    return _roles.get(layer, Role())


def role_of_data(data: Any, keywords: dict[str, Any]) -> Role:
    """napari hands a writer each layer's data and keywords, and not the layer."""
    if role := keywords["metadata"].get(_IN_TRANSIT):
        return role
    return next((role for layer, role in _roles.items() if layer.data is data), Role())

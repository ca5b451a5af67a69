"""Reconstruction methods, each a list of stages that take an estimate towards the minimum of an objective.

To add one, write a function from its options to its stages, and give it a line in METHODS.
Importing this package does not import torch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import ValidationError

from napari_fpm.core.errors import FpmError
from napari_fpm.methods import options
from napari_fpm.methods.options import Options

if TYPE_CHECKING:
    from napari_fpm.methods.stages import Stage


class Cost(NamedTuple):
    """Seconds on one core with AVX2, for the forecast."""

    per_tile: float
    per_led: float  # and per pixel of a frame
    per_spectrum: float  # pixel
    iterations: int = 650  # that these stand for
    fixed: float = 0.1  # share of the time that no fewer iterations can save


@dataclass(frozen=True)
class Method:
    function: str  # module and name within this package
    options: type[Options]
    cost: Cost
    network: Literal["cdip", "dmftn"] | None = None  # whose trained weights it needs
    fits_network: bool = False  # to each tile's frames

    @property
    def learned(self) -> bool:
        """Whether a network shapes the result, so that two reconstructions can agree for no reason in the data."""
        return self.fits_network or self.network is not None

    def stages(self, options: Options, sparse: bool) -> list["Stage"]:
        """`sparse` says that the frames overlap too little to settle the phase alone."""
        module, name = self.function.split(".")
        return getattr(import_module(f"{__name__}.{module}"), name)(options, sparse)


METHODS = {
    "auto": Method("gradient.auto_stages", options.AutoOptions, Cost(0.08, 2e-8, 1.8e-6, 42, 0.5)),
    "epie": Method("epie.stages", options.EpieOptions, Cost(0.05, 3e-8, 5.5e-7, 14)),
    "gradient": Method("gradient.stages", options.GradientOptions, Cost(0.44, 2.2e-8, 4.6e-6, 120)),
    "multislice": Method("multislice.stages", options.MultisliceOptions, Cost(0.5, 1.1e-6, 1.8e-6, 8, 0.6)),
    "cdip-lo": Method(
        "cdip.learned_and_optimized", options.CdipOptions, Cost(0.5, 3e-7, 4.4e-5, 12, 0.8), "cdip", fits_network=True
    ),
    "cdip-l": Method("cdip.learned", options.CdipLearnedOptions, Cost(0.1, 3e-7, 1.05e-5), "cdip"),
    "cdip-o": Method("cdip.optimized", options.CdipRandomOptions, Cost(2, 6e-7, 1.7e-4, 200), fits_network=True),
    "dmftn": Method("dmftn.stages", options.DmftnOptions, Cost(0.08, 2e-8, 3.7e-6, 60, 1), "dmftn"),
}


def make_options(method: str, settings: Mapping[str, Any]) -> Options:
    if method not in METHODS:
        raise FpmError(f"There is no method '{method}'. Choose one of {', '.join(METHODS)}.")
    model = METHODS[method].options
    if unknown := sorted(settings.keys() - model.model_fields.keys()):
        raise FpmError(f"{method} has no option '{unknown[0]}'. Its options are {', '.join(model.model_fields)}.")
    try:
        return model(**settings)
    except ValidationError as error:
        first = error.errors()[0]
        which = f"Option {first['loc'][0]} = {first['input']}" if first["loc"] else f"The options of {method}"
        raise FpmError(f"{which}: {first['msg'].removeprefix('Value error, ')}.") from None

"""Which method runs on a microscope, and whether its weights suit that. Does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_fpm.methods import METHODS, Method, make_options
from napari_fpm.methods.options import MultisliceOptions, Options
from napari_fpm.model.calibration import MOST_SLICES, Calibration, Slices
from napari_fpm.model.coverage import coverage
from napari_fpm.model.setup import Setup
from napari_fpm.networks.weight_files import Family, read_card, weights_path

if TYPE_CHECKING:
    from napari_fpm.methods.stages import Stage


@dataclass(frozen=True)
class Choice:
    method: str  # what `auto` stands for, too
    options: Options
    sparse: bool
    focus_known: bool

    @property
    def stages(self) -> list["Stage"]:
        return METHODS[self.method].stages(self.options, self.sparse)

    @property
    def thick(self) -> bool | None:
        """Whether the specimen is solved in slices; None leaves it to the frames."""
        return None if self.method == "auto" and not self.focus_known else self.method == "multislice"

    def slicing(self, found: Calibration) -> Calibration:
        """With the slices that this method takes, and the user's own count and range."""
        if not isinstance(self.options, MultisliceOptions):
            return found.replace(slices=None, depth_ignored=True) if found.slices and self.thick is False else found
        optics, first, last = found.setup.microscope, self.options.first_um, self.options.last_um
        known = found.slices or Slices(count=3, spacing_um=optics.depth_of_field_um / 2)
        if first is None or last is None:
            first, *_, last = known.depths_um(optics.defocus_um)
        count = self.options.slice_count or int(np.clip(round((last - first) / known.spacing_um) + 1, 2, MOST_SLICES))
        slices = Slices(count=count, spacing_um=(last - first) / (count - 1))
        found = found.replace(setup=found.setup.with_microscope(defocus_um=(first + last) / 2), slices=slices)
        # Depths set by hand are not what the frames showed, so a later run must find the focus again.
        return found.replace(origin=None) if self.options.first_um is not None else found

    @property
    def fits_network(self) -> bool:
        return any(method.fits_network for method in self._methods)

    @property
    def network(self) -> Family | None:
        return next((method.network for method in self._methods if method.network), None)

    @property
    def weights(self) -> Path | None:
        return weights_path(self.network, getattr(self.options, "weights", None)) if self.network else None

    def warning(self, setup: Setup) -> str | None:
        mismatch = self.network and self.weights and read_card(self.weights, self.network).mismatch(setup)
        advice = "Train weights for this setup (napari-fpm train), or use the gradient method."
        return f"The {self.network} weights were trained for {mismatch}. {advice}" if mismatch else None

    @property
    def _methods(self) -> list[Method]:
        """This one, and any that it starts from."""
        return [METHODS[name] for name in (self.method, getattr(self.options, "start", "")) if name in METHODS]


def choose(setup: Setup, method: str, settings: Mapping[str, Any], focus_by_hand: bool, calibrate: bool) -> Choice:
    sparse = coverage(setup).sparse
    make_options(method, settings)
    if method == "auto" and sparse:
        method = "gradient" if read_card(weights_path("cdip", None), "cdip").mismatch(setup) else "cdip-lo"
    options = make_options(method, settings)
    if focus_by_hand or (sparse and not METHODS[method].fits_network):
        # Other aberrations would make up for a focus set by hand; sparse frames cannot support a pupil for every tile.
        options = options.replace(recover_pupil=False)
    return Choice(method, options, sparse, focus_by_hand or not calibrate)

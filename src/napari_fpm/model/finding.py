"""How the built-in finder came by its outlines."""

from typing import Literal

from napari_fpm.model.setup import Model

SIGNALS = {"opd": "optical path", "absorbance": "absorbance", "both": "optical path and the absorbance"}


class Finding(Model):
    by: Literal["opd", "absorbance", "both"]
    threshold: float | None  # in nm or as absorbance; None where the network drew the outlines
    diameter_um: float  # of a typical cell
    least_area_um2: float
    dropped: int  # objects under that area
    unsure: int = 0  # larger objects that the network did not take for cells

    @property
    def summary(self) -> str:
        how = "the network" if self.threshold is None else f"a threshold of {self.threshold:.3g}"
        unit = " nm" if self.threshold is not None and self.by == "opd" else ""
        way = f"Found by {how}{unit} on the {SIGNALS[self.by]}, for cells about {self.diameter_um:.3g} µm wide."
        return " ".join([way, *self.left_out])

    @property
    def left_out(self) -> list[str]:
        sentences = []
        if self.dropped:
            sentences.append(f"Left out as too small, under {self.least_area_um2:.3g} µm²: {self.dropped}.")
        if self.unsure:
            sentences.append(f"Left out as too faint or unlike a cell: {self.unsure}.")
        return sentences

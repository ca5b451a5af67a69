"""The table of cells: slices, shapes, clumps, stains, doubts, and the choice of rows."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from fpm_helpers import discs, result_of
from pydantic import ValidationError

from napari_fpm import FpmError
from napari_fpm.measuring.planes import in_focus
from napari_fpm.model.calibration import Slices
from napari_fpm.model.measurement import MeasureSettings, RowFilter

pytestmark = pytest.mark.filterwarnings("ignore:No empty glass")
TWO = discs((40, 80), (20, 20), (20, 60))


def along_z(result, shares=(0.2, 0.5, 0.3), slices=True):
    """The result's phase and absorbance, shared out over three depths."""
    layout, (intensity, phase) = result.layout.replace(defocus_um=(-5, 0, 5)), np.split(result.levels[0], 2, -3)
    layers = [np.concatenate([intensity**share, phase * share], -3) for share in shares]
    planes = [
        entry.replace(
            plane=entry.plane._replace(depth=depth),
            calibration=entry.calibration.replace(slices=Slices(count=3, spacing_um=5) if slices else None),
        )
        for entry in result.record.planes
        for depth in range(3)
    ]
    return replace(result, levels=[np.stack(layers, -3)], record=result.record.replace(layout=layout, planes=planes))


@pytest.mark.parametrize("kind", [np.asarray, da.from_array])
@pytest.mark.parametrize("axes", [{}, {"times": 2, "wavelengths_um": (0.6, 0.5, 0.4)}])
def test_slices_in_focus_are_the_whole_specimen(kind, axes):
    whole = result_of(np.where(TWO, 0.5, 1), TWO, **axes)
    sliced = along_z(whole)
    joined = in_focus(replace(sliced, levels=[kind(sliced.levels[0])]))
    assert joined.layout == whole.layout and type(joined.levels[0]) is type(kind(TWO))
    np.testing.assert_allclose(joined.levels[0], whole.levels[0], rtol=1e-5)
    guesses = along_z(whole, slices=False)
    assert in_focus(guesses) is guesses


def test_a_filter_keeps_rows_by_ranges_and_marks_and_can_be_stored():
    cells = {"label": np.arange(5), "area_um2": np.array([20, 30, 45, np.nan, 90]), "clump": np.arange(5) == 2}
    keep = RowFilter(ranges={"area_um2": (30, None), "label": (None, None)}, without=["clump"])
    assert keep.apply(cells)["label"].tolist() == [1, 4] and str(keep) == "area_um2 from 30, without clump"
    assert RowFilter().keeps(cells).all()
    assert MeasureSettings.model_validate_json(MeasureSettings(keep=keep).model_dump_json()).keep == keep
    with pytest.raises(FpmError, match="Choose from label, area_um2, clump"):
        RowFilter(ranges={"area": (1, 2)}).keeps(cells)
    with pytest.raises(ValidationError, match="give the least first"):
        RowFilter(ranges={"area_um2": (2, 1)})

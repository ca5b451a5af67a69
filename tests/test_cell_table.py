"""The table of cells: slices, shapes, clumps, stains, doubts, and the choice of rows."""

import csv
import json
import tracemalloc
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from fpm_helpers import SHARED, discs, needs_shared, on_known_glass, result_of
from pydantic import ValidationError
from scipy import ndimage, spatial
from skimage import measure as regions

from napari_fpm import FpmError, export, measure, save_cells
from napari_fpm.core.region import Region
from napari_fpm.io.pyramids import chunks_of
from napari_fpm.measuring.cells import analyse
from napari_fpm.measuring.planes import in_focus
from napari_fpm.measuring.report import summary
from napari_fpm.measuring.shapes import shapes_of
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


def test_a_cell_in_slices_has_one_row_with_its_whole_mass():
    whole = result_of(1, TWO, times=2)
    wanted, sliced = measure(whole, TWO), along_z(whole)
    in_two_slices = np.stack([TWO * (TWO == 1), TWO, 0 * TWO])
    for labels in TWO, np.stack([TWO] * 2), np.stack([in_two_slices] * 2), np.stack([in_two_slices > 0] * 2):
        cells = measure(sliced, labels)
        assert list(cells) == list(wanted) and cells["dry_mass_pg"] == pytest.approx(wanted["dry_mass_pg"], rel=1e-5)
    assert measure(sliced)["dry_mass_pg"] == pytest.approx(measure(whole)["dry_mass_pg"], rel=1e-3)
    with pytest.raises(FpmError, match="lie over one another"):
        measure(sliced, np.stack([[TWO, 2 * TWO, TWO]] * 2))
    assert measure(along_z(whole, slices=False), TWO)["defocus_um"].tolist() == [-5, -5, 0, 0, 5, 5] * 2


@pytest.mark.parametrize("side", [7, 32, 1024])
def test_shapes_are_exact_wherever_the_blocks_part(side):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((70, 90)), 2)
    labels = regions.label(noise > 0.02) % 9  # ragged, with holes, and some in several pieces
    shapes = shapes_of([(block, labels[block.slices]) for block in chunks_of(labels, side)], labels.shape)
    pixels = np.argwhere(labels >= 0)
    for n, cell in enumerate(regions.regionprops(labels)):
        sides = spatial.ConvexHull(cell.coords).equations
        assert shapes.convex_area[n] == (pixels @ sides[:, :2].T + sides[:, 2] < 1e-9).all(1).sum()
        assert (shapes.label[n], shapes.area[n]) == (cell.label, cell.area)
        assert shapes.perimeter[n] == pytest.approx(cell.perimeter_crofton)
        assert shapes.centre[:, n] == pytest.approx(cell.centroid)
        assert shapes.variance[:, n] - 1 / 12 == pytest.approx(cell.inertia_tensor_eigvals)


def test_a_disc_an_ellipse_a_line_and_a_pixel():
    labels, (y, x) = discs((100, 200), (30, 30), radius=20), np.indices((100, 200))
    labels[np.hypot((x + y - 170) / 3, x - y - 70) < 20] = 2
    labels[90, 10:30], labels[95, 5] = 3, 4
    cells = measure(result_of(1, labels > 0), labels)
    assert cells["diameter_um"][0] == pytest.approx(20, 0.01) and cells["solidity"].tolist() == [1] * 4
    assert cells["elongation"] == pytest.approx([1, 3, 20, 1], 0.02)
    assert cells["circularity"][:2] == pytest.approx([1, 0.663], 0.02) and not cells["clump"].any()


def test_clumps_are_marked_among_cells_of_mixed_kinds():
    shape = 200, 400
    labels, (y, x) = discs(shape, *[(20, 20 + 30 * n) for n in range(12)]), np.indices(shape)
    labels[discs(shape, (60, 30), (60, 48)) > 0] = 13  # a pair
    labels[discs(shape, (60, 100), (60, 117), (75, 108)) > 0] = 14  # three, with no long axis
    labels[discs(shape, (80, 200), radius=22) > 0] = 15  # one large round cell
    labels[np.hypot((y - 80) / 12, (x - 300) / 35) < 1] = 16  # one long cell
    phase = 1.0 * (labels > 0)
    out = np.hypot(y - 150, x - 100) / (32 + 9 * np.cos(5 * np.arctan2(y - 150, x - 100)))
    labels[out < 1], phase[out < 1] = 17, 0.2 + np.exp(-8 * out[out < 1] ** 2)  # one flat cell with lobes
    for result in result_of(1, phase), result_of(10 ** (-phase / 2), 0 * phase):
        cells = measure(result, labels)
        assert cells["label"][cells["clump"]].tolist() == [13, 14]
    assert measure(result_of(1, phase), labels * (labels == 13))["clump"].tolist() == [True]


def merged(labels, size, rng):
    """A quarter of the cells, in clumps of this many neighbours; and those clumps' labels."""
    pairs = np.r_[np.c_[labels[1:].ravel(), labels[:-1].ravel()], np.c_[labels[:, 1:].ravel(), labels[:, :-1].ravel()]]
    pairs, lengths = np.unique(np.sort(pairs[pairs.all(1) & (pairs[:, 0] != pairs[:, 1])]), axis=0, return_counts=True)
    pairs, free, owner, clumps = pairs[lengths > 5], set(np.unique(labels)[1:]), np.arange(labels.max() + 1), []
    for first in rng.permutation(sorted(free)):
        clump = {first} & free
        while len(clump) < size and (near := set(pairs[np.isin(pairs, list(clump)).any(1)].flat) & free - clump):
            clump.add(rng.choice(sorted(near)))
        if len(clump) == size and size * len(clumps) < labels.max() / 4:
            owner[list(clump)], free = first, free - clump
            clumps.append(first)
    return owner[labels], clumps


@needs_shared
def test_real_cells_are_marked_when_merged_and_seldom_alone():
    marked, rng = {"single": [], "large": [], 2: [], 3: []}, np.random.default_rng(500)
    for number in "02", "03", "04", "06", "07", "08", "09", "10":
        with np.load(SHARED / "cells" / f"a2780-{number}.npz") as field:
            labels, density = field["labels"].astype(int), field["pg_per_um2"].astype(float)
        result = result_of(1, (density - np.median(density[labels == 0])) * 2 * np.pi * 0.18 / 0.5, 0.627)
        cells = measure(result, labels)
        marked["single"] += list(cells["clump"])
        marked["large"] += list(cells["clump"][cells["area_um2"] > 500])
        for size in 2, 3:
            joined, clumps = merged(labels, size, rng)
            cells = measure(result, joined)
            marked[size] += list(cells["clump"][np.isin(cells["label"], clumps)])
    print({kind: f"{sum(marks)} of {len(marks)}" for kind, marks in marked.items()})
    shares = {kind: np.mean(marks) for kind, marks in marked.items()}
    assert shares["single"] < 0.03 and shares["large"] < 0.15 and shares[2] > 0.55 and shares[3] > 0.75


FIELD = discs((80, 260), *[(20 + 40 * (n % 2), 20 + 24 * n) for n in range(10)])


def test_a_stained_specimen_has_no_masses_unless_they_are_asked_for():
    # Three dark nuclei with a negative phase, among pale cells that were in the same dye.
    smear = result_of(np.where(FIELD > 7, 0.1, 1 - 0.1 * (FIELD > 0)), np.where(FIELD > 7, -1, 0.5 * (FIELD > 0)))
    cells, rough = measure(smear, FIELD), measure(on_known_glass(smear), FIELD, weigh_stained=True)
    assert cells["stained"].all() and np.isnan(cells["dry_mass_pg"]).all() and "weigh_stained=True" in summary(cells)
    assert rough["dry_mass_pg"] == pytest.approx(rough["area_um2"] * rough["mean_opd_nm"] / 180)
    assert rough["doubt"].tolist() == [""] * 7 + ["negative mass"] * 3 and "only rough" in summary(rough)


def test_dust_and_refraction_are_no_stain():
    intensity = np.where(FIELD == 10, 0.05, 1 - 0.3 * (FIELD > 0))  # thick cells bend light out of the objective
    intensity[17:23, 17:23] = 0.001  # a speck on the first
    cells = measure(result_of(intensity, 2.0 * (FIELD > 0)), FIELD)
    assert np.isfinite(cells["dry_mass_pg"]).tolist() == [True] * 9 + [False]


def test_every_warning_marks_the_rows_that_it_touches_with_its_reason(tmp_path):
    result = on_known_glass(result_of(1, TWO, times=3, doubted=Region(0, 0, 20, 20)))
    first, second, third = result.record.planes
    planes = [
        first,
        second.replace(calibration=second.calibration.replace(turn_settled=False)),
        third.replace(glass=None),
    ]
    result = replace(result, record=result.record.replace(planes=planes, warnings=["Time point 2: =1+1. Or so."]))
    with pytest.warns(UserWarning):
        cells = measure(result, TWO)
    save_cells(cells, tmp_path / "cells.csv")
    rows = list(csv.DictReader((tmp_path / "cells.csv").read_text("utf-8-sig").splitlines()))
    doubts = ["it is a test", "", "sign is open; it is a test", "sign is open"]
    assert [row["doubt"] for row in rows] == [*doubts, "'=1+1; no glass; it is a test", "'=1+1; no glass"]
    assert [row["distrusted"] for row in rows] == ["True", "False", "True", "True", "True", "True"]
    assert "5 distrusted (it is a test, sign is open" in summary(cells)


def test_the_summary_tells_of_the_finder_and_the_filter():
    inside = FIELD > 0
    inside[40:46, 4:10] = True
    keep = RowFilter(ranges={"x_um": (None, 50)})
    settings = MeasureSettings(by="opd", threshold=40, keep=keep)
    analysis = analyse(on_known_glass(result_of(1, inside)), settings=settings)
    text = summary(analysis.cells, analysis.finding, keep)
    assert "a threshold of 40 nm" in text and "too small" in text and "4 of 10 cells kept (x_um up to 50)" in text
    assert len(analysis.kept["label"]) == 4


def test_every_column_of_figures_can_be_filtered_by():
    result = along_z(result_of(1, TWO, times=2, wavelengths_um=(0.6, 0.5, 0.4)), slices=False)
    ranges = {name: (-5, None) for name in measure(result, TWO) if name != "doubt"}
    assert measure(result, TWO, keep=RowFilter(ranges=ranges | {"time": (1, 1)}))["time"].tolist() == [1] * 6


def test_memory_does_not_grow_with_the_mosaic():
    tile, peaks = discs((1024, 1024), (512, 512), radius=400), []
    for count in 2, 8:
        labels = da.concatenate([n * da.from_array(tile) for n in range(1, count + 1)], 1)
        small = result_of(1, np.zeros((2, 2)))
        layout = small.layout.replace(region=Region(0, 0, 512, 512 * count))
        level = da.ones((2, *labels.shape), dtype="f4", chunks=(1, 1024, 1024))
        tracemalloc.start()
        cells = measure(replace(small, levels=[level], record=small.record.replace(layout=layout)), labels)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(cells["label"]) == count
    assert peaks[1] < 1.25 * peaks[0]


def test_rows_of_a_failed_time_point_do_not_quote_its_error():
    result = on_known_glass(result_of(1, TWO, times=2))
    failure = "Time point 1: Cannot read /home/someone/stack.tif: it ends within picture 3."
    failed = replace(result, record=result.record.replace(planes=result.record.planes[:1], failures=[failure]))
    with pytest.warns(UserWarning, match="someone"):
        assert measure(failed, TWO)["doubt"].tolist() == ["", "", "not solved", "not solved"]


def test_an_analysis_is_measured_again_with_its_own_settings():
    result = result_of(1, TWO)
    first = analyse(result, TWO, MeasureSettings(increment_um3_per_pg=0.36, keep=RowFilter(ranges={"label": (2, 2)})))
    assert analyse(result, first.outdated()).kept["dry_mass_pg"] == pytest.approx(first.cells["dry_mass_pg"][1:])


def test_a_cell_in_a_deeper_slice_has_its_outline(tmp_path):
    sliced = along_z(result_of(1, TWO))
    analysis = analyse(sliced, np.stack([0 * TWO, TWO * (TWO == 1), TWO]))
    export(replace(sliced, analysis=analysis), tmp_path / "cells.geojson")
    features = json.loads((tmp_path / "cells.geojson").read_text())["features"]
    masses = [feature["properties"]["measurements"]["dry_mass_pg"] for feature in features]
    assert masses == analysis.cells["dry_mass_pg"].tolist() and len(masses) == 2


@pytest.mark.parametrize("edge", [100, 1024])
def test_a_cell_that_a_masked_area_cuts_is_marked(edge):
    labels = discs((40, edge + 40), (20, 20), (20, edge - 2))
    phase = np.where(np.arange(edge + 40) < edge, labels > 0, np.nan)
    labels[:, edge:] = 0
    result = on_known_glass(result_of(0 * phase + 1, phase))
    assert measure(result, labels)["doubt"].tolist() == ["", "pixels missing"]

"""The verdict and the empty glass, as layers over a result."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers import Layer
from widget_helpers import PIXEL_UM, SETUP

from napari_fpm import open_result, reconstruct, stack_from_array
from napari_fpm.core.region import Region
from napari_fpm.io.results import save_result
from napari_fpm.model.result import GlassRecord, Result
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.overlays import TRUSTED, UNJUDGED, overlay_layers
from napari_fpm.widgets.layers.placement import Placement
from napari_fpm.widgets.layers.results import result_layers
from napari_fpm.widgets.layers.roles import role_of

REGION = Region(4, 8, 24, 28)
TILES = Region(4, 8, 24, 16), Region(4, 20, 24, 16)  # they meet between columns 21 and 22
DOUBT = "<b>a {reason}"


@pytest.fixture(scope="module")
def plain(frames):
    return reconstruct(stack_from_array(frames, SETUP), "epie", iterations=1, calibrate=False, threads=1, region=REGION)


def marked(plain, plane, **axes):
    """In this plane only, the right tile is doubted and one block of 3 × 3 camera pixels is glass."""
    layout, first = plain.layout.replace(**axes), plain.record.planes[0]
    mask = np.zeros((8, 10), bool)
    mask[2, 5] = True
    glass = GlassRecord(
        block_px=3 * layout.upsampling, shape=mask.shape, packed=GlassRecord.pack(mask), roughness_rad=0
    )

    def entry(at):
        doubts = "", DOUBT * (at == plane)
        tile = first.residual.by_tile[0]
        tiles = [tile.replace(region=region, doubt=doubt) for region, doubt in zip(TILES, doubts, strict=True)]
        return first.replace(
            plane=at, residual=first.residual.replace(by_tile=tiles), glass=glass if at == plane else None
        )

    record = plain.record.replace(layout=layout, planes=[entry(at) for at in layout.planes])
    return Result([np.ones(list(layout.sizes.values()), np.float32)], record)


@pytest.mark.parametrize(
    ("axes", "plane", "points", "doubt"),
    [
        ({}, (0, 0, 0), [()], DOUBT),
        ({"times": 2}, (1, 0, 0), [(1, 0, 24), (0, 0, 24)], DOUBT),
        ({"defocus_um": (-20, 0, 20)}, (0, 0, 2), [(20, 3), (0, 3)], DOUBT),
        (
            {"times": 2, "colours": ("red", "green", "blue"), "defocus_um": (-20, 0)},
            (1, 2, 0),
            [(1, -20, 9), (1, 0, 9), (0, -20, 9)],
            f"in blue, {DOUBT}",
        ),
    ],
)
def test_overlays_lie_over_a_region_and_follow_its_sliders(plain, axes, plane, points, doubt):
    turn, origin = np.array([[0.8, -0.6], [0.6, 0.8]]), np.array([50.0, -20.0])
    opened = OpenResult(marked(plain, plane, **axes))
    pictures = result_layers(opened, Placement(np.full(2, 3.0), origin, ("µm", "µm"), turn))
    viewer = ViewerModel()
    viewer.add_image(np.zeros((25, 2, 2)), units=("pixel", "µm", "µm"))  # for the LED slider
    for data in pictures:
        viewer.add_layer(Layer.create(*data))
    steps = viewer.dims.nsteps[:-2]
    verdict, *_, glass = (
        viewer.add_layer(Layer.create(*data))
        for kind in ("verdict", "glass")
        for data in overlay_layers(kind, opened, pictures[-1][1])
    )
    assert viewer.dims.nsteps[:-2] == steps
    assert viewer.layers.extent.units is not None

    def at(layer, row, column):
        return layer.get_value((*viewer.dims.point[:-2], *origin + turn @ (3 * row, 3 * column)), world=True)

    edge = -0.5 / plain.layout.upsampling  # of the result's first pixel, in camera pixels
    for number, point in enumerate(points):
        viewer.dims.set_point(range(len(point)), point)
        left, right = (verdict.features.doubt[at(verdict, 15, 22 + edge + step)[0]] for step in (-0.2, 0.2))
        assert (left, right) == ("", "" if number else doubt)
        assert at(verdict, 3, 15)[0] is at(verdict, 15, 36.5)[0] is None
        across = [at(glass, 11, column + edge) for column in (22.9, 23.1, 25.9, 26.1)]
        down = [at(glass, row + edge, 24) for row in (9.9, 10.1, 12.9, 13.1)]
        assert across == down == ([0] * 4 if number else [0, 1, 1, 0])
    assert [" ".join(text.split()) for text in verdict.text.values if text] == [f"Distrust: {doubt}"]


def test_the_uncertainty_is_a_layer_over_the_phase(ui, stack_file):
    ui.open(stack_file)
    ui.make_quick()
    result = ui.run()
    ui.widget.fit.overlays["uncertainty"].click()
    layer, phase = (ui.viewer.layers[f"cells phase{more} (epie)"] for more in (" uncertainty in rad", ""))
    place = phase.data_to_world((*[0] * (phase.ndim - 2), 30, 41))
    ui.wait(lambda: layer.colorbar.visible)
    assert layer.visible and layer.get_value(place, world=True) == result.phase_sd[30, 41] > 0


def test_a_doubted_run_shows_its_verdict_which_goes_with_the_result(ui, stack_file, frames, tmp_path):
    clipped = np.minimum(frames, np.median(frames[12]).astype(frames.dtype) // 2)
    tifffile.imwrite(stack_file, clipped, photometric="minisblack")
    ui.open(stack_file)
    ui.make_quick()
    result, layers, box = ui.run(), ui.viewer.layers, ui.widget.fit.overlays["verdict"]
    verdict = layers["cells verdict (epie)"]
    assert "saturated" in verdict.features.doubt[0] and "saturated" in ui.outcome
    assert np.allclose(verdict.extent.world, layers[2].extent.world, atol=PIXEL_UM / 2)
    assert layers.selection.active is layers["cells intensity (epie)"]
    ui.widget.views.buttons["phase"].click()
    assert (verdict.visible, box.isChecked(), ui.reconstruction.shown.view) == (True, True, "phase")
    box.click()
    assert not verdict.visible

    layers.select_all()
    path = str(tmp_path / "saved.fpm.ome.tif")
    assert layers.save(path, selected=True) == [path]
    assert open_result(path).record == result.record
    del layers[1:3]
    assert ui.reconstruction.shown.result is None
    ui.wait(lambda: ui.names == ["cells"])

    ui.viewer.canvas.grid.enabled = True
    ui.run()
    ui.viewer.canvas.grid.enabled = False
    assert len(layers) == 3


def test_a_saved_verdict_opens_with_its_result_and_stays_out_of_a_comparison(ui, plain, tmp_path):
    save_result(marked(plain, (0, 0, 0)), tmp_path / "doubted.ome.tif")
    save_result(marked(plain, None), tmp_path / "plain.ome.tif")
    layers, shown, boxes = ui.viewer.layers, ui.reconstruction.shown, ui.widget.fit.overlays

    def in_sight():
        return [role_of(layer).kind for layer in layers if layer.visible]

    for name in "doubted", "plain":
        ui.open(tmp_path / f"{name}.ome.tif")
        ui.wait(lambda name=name: shown.result and shown.result.path.name == f"{name}.ome.tif")
        ui.wait(lambda: role_of(layers.selection.active).kind == "intensity")
    assert in_sight() == ["phase", "intensity", "verdict", "phase", "intensity"]
    boxes["verdict"].click()
    assert list(layers[-1].features.doubt) == ["", ""]
    layers.selection.active = layers[1]
    boxes["glass"].click()
    assert in_sight() == ["phase", "intensity", "glass", "verdict"]
    assert layers[2].get_value((11 * PIXEL_UM, 24 * PIXEL_UM), world=True) == 1

    comparing = ui.dock("Compare").comparing
    comparing.start()
    ui.wait(lambda: comparing.lineup and not comparing.task.busy)
    assert in_sight() == [None, None]
    comparing.leave()
    assert in_sight() == ["phase", "intensity", "glass", "verdict"]


def test_a_result_of_format_1_has_no_verdict(ui):
    ui.open(Path(__file__).parents[1] / "data" / "result-1.ome.tif")
    ui.wait(lambda: ui.reconstruction.shown.result)
    assert len(ui.viewer.layers) == 2
    assert not any(box.isEnabled() for box in ui.widget.fit.overlays.values())


def test_a_tile_that_could_not_be_judged_is_not_outlined_as_trusted(plain):
    first = marked(plain, None).record.planes[0]
    left, right = first.residual.by_tile
    tiles = left.replace(unexplained=(0.1, None)), right.replace(unexplained=(None, None))
    record = plain.record.replace(planes=[first.replace(residual=first.residual.replace(by_tile=tiles))])
    opened = OpenResult(Result(plain.levels, record))
    ((_, keywords, _),) = overlay_layers("verdict", opened, result_layers(opened)[-1][1])
    assert keywords["edge_color"] == [TRUSTED, UNJUDGED]


def test_the_doubted_tiles_stay_marked_in_slices_and_after_the_volume(ui, plain):
    whole, slices = OpenResult(marked(plain, (0, 0, 0))), OpenResult(marked(plain, (0, 0, 1), defocus_um=(-20, 0, 20)))
    whole.twin, slices.twin = slices, whole
    ui.session.add([*result_layers(slices), *result_layers(whole)])
    ui.wait(lambda: ui.reconstruction.shown.opened is whole)
    ui.widget.depths.slices.click()
    (verdict,) = ui.session.layers_of(slices, "verdict")
    ui.widget.depths._set_volume(True)
    ui.widget.depths._set_volume(False)
    assert verdict.visible

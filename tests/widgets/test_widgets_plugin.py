import subprocess
import sys

import dask.array as da
import npe2
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers import Layer
from widget_helpers import PIXEL_UM, SETUP

from napari_fpm import FpmError, Stack, open_result, reconstruct, stack_from_array
from napari_fpm.core.region import Region
from napari_fpm.widgets.contributions import get_reader, layers_from
from napari_fpm.widgets.layers.open_result import OpenResult
from napari_fpm.widgets.layers.preview import KEPT_SIDE_PX, Sketch
from napari_fpm.widgets.layers.results import result_layers
from napari_fpm.widgets.layers.stacks import acquisition_of, stack_layers


@pytest.fixture(autouse=True)
def discovered():
    npe2.PluginManager.instance().discover()


def viewer_with(layers):
    viewer = ViewerModel()
    for layer in layers:
        viewer.add_layer(Layer.create(*layer))
    return viewer


def test_sample_and_widget_open_without_torch_and_python_exits_during_a_run():
    script = """
import sys, napari
viewer = napari.Viewer(show=False)
viewer.open_sample("napari-fpm", "bars")
for name in "Simulate", "Train":
    viewer.window.add_plugin_dock_widget("napari-fpm", name)
_, widget = viewer.window.add_plugin_dock_widget("napari-fpm", "Reconstruct")
assert widget.run_bar.run.isEnabled() and "torch" not in sys.modules
widget.run_bar.run.click()
assert widget.reconstruction.task.busy
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


@pytest.mark.parametrize("name", ["tissue", "cells", "bars", "sparse"])
def test_a_sample_has_its_truth_hidden_on_the_same_field(name):
    *truths, frames = ViewerModel().open_sample("napari-fpm", name)
    assert isinstance(frames.data, da.Array)
    assert [layer.name for layer in truths] == [f"{name} true phase", f"{name} true intensity"]
    for truth in truths:
        assert not truth.visible
        assert truth.units == frames.units[1:]
        assert np.allclose(truth.scale * truth.data.shape, (frames.scale * frames.data.shape)[1:])


def test_only_the_frame_on_show_is_read_and_sets_the_contrast(frames):
    read = set()

    def block(block_id=None):
        read.add(block_id[0])
        return frames[block_id[0]][None]

    lazy = da.map_blocks(block, chunks=((1,) * 25, (32,), (40,)), meta=frames[:0, :0, :0])
    viewer = viewer_with(stack_layers(acquisition_of([Stack(lazy, SETUP)])))
    for frame in 12, 0:
        viewer.dims.set_point(0, frame)
        assert viewer.layers[0].contrast_limits[1] == frames[frame].max()
    assert read == {0, 12}
    assert viewer.dims.axis_labels == ("LED", "y", "x")
    assert np.allclose(viewer.layers[0].scale, (1, PIXEL_UM, PIXEL_UM))


def test_the_reader_takes_only_what_is_evidently_fpm(stack_file, tmp_path_factory):
    other = tmp_path_factory.mktemp("other") / "not-fpm.tif"
    tifffile.imwrite(other, np.zeros((5, 8, 8), np.uint8))
    assert get_reader(str(other)) is None
    assert get_reader(str(other.parent)) is None
    manager = npe2.PluginManager.instance()
    for name, claimed in ("cells.tif", False), ("cells.ome.tif", False), ("cells.fpm.ome.tif", True):
        assert ("napari-fpm" in {one.plugin_name for one in manager.iter_compatible_readers(name)}) == claimed
    (layer,) = ViewerModel().open(stack_file.with_name("fpm.toml"), plugin=None)
    assert layer.data.shape == (25, 32, 40)


@pytest.mark.parametrize("ending", [".fpm.ome.tif", ".fpm.ome.zarr"])
def test_a_result_is_written_and_read_back_in_place(frames, tmp_path, ending):
    stack, path = stack_from_array(frames, SETUP), str(tmp_path / f"cells{ending}")
    result = reconstruct(stack, "epie", iterations=1, calibrate=False, threads=1, region=(4, 8, 24, 24))
    viewer = viewer_with(result_layers(OpenResult(result)))
    assert viewer.layers.save(path, selected=True) == [path]
    assert open_result(path).record == result.record
    # napari cannot offer a reader for only some folders, so a Zarr store goes through Open… in the widget.
    is_file = ending.endswith(".tif")
    reopened = ViewerModel().open(path, plugin="napari-fpm") if is_file else viewer_with(layers_from(path)).layers
    for before, after in zip(viewer.layers, reopened[:2], strict=True):  # a verdict may follow
        assert after.name == before.name
        assert np.array_equal(after.data.compute(), before.data)
        assert np.allclose(after.data_to_world((0, 0)), (4 * PIXEL_UM, 8 * PIXEL_UM))
    with pytest.raises(FpmError, match="exists already"):
        viewer.layers.save(path, selected=True)


def test_a_gigapixel_preview_is_small_yet_sharp_where_the_user_looks():
    shapes, tile = [(40_000 >> n,) * 2 for n in range(7)], np.random.default_rng(0).random((301, 300), np.float32)
    sketch, near, far = Sketch(shapes, (30_000, 10_000)), Region(30_001, 9_907, 301, 300), Region(13, 27, 301, 300)
    for place in near, far:
        sketch.paint(place, tile)
    assert sketch.overview.size + sketch.detail.size <= 2 * KEPT_SIDE_PX**2
    finest, half, *_ = sketch.levels
    assert np.array_equal(finest[near.slices], tile)
    assert finest[40, 60] == tile[40 - 13, 60 - 27]
    assert np.isnan(finest[20_000:20_010, :10]).all()
    assert np.array_equal(half[15_001:15_101, 4_954:5_054], tile[1:201:2, 1:201:2])

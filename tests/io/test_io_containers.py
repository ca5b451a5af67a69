import os
import pickle
import sys

import dask.array as da
import h5py
import numpy as np
import psutil
import pytest
import scipy.io
import tifffile
import zarr
from io_helpers import FRAMES, TOML, assert_frames, assert_optics, refusal, save_mat73, write_toml

from napari_fpm.core.errors import FpmError
from napari_fpm.io.stacks import FrameAxisUnknown, looks_like_fpm, open_reference, open_stack, stack_from_array

LAST = np.moveaxis(FRAMES, 0, -1).copy()


def page_by_page(path):
    with tifffile.TiffWriter(path) as writer:
        for frame in FRAMES:
            writer.write(frame)


def hdf5(path, array, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/pictures", data=array, **options)


WRITERS = {
    "plain.tif": lambda path: tifffile.imwrite(path, FRAMES, metadata=None),
    "pages.TIFF": page_by_page,
    "big.btf": lambda path: tifffile.imwrite(path, FRAMES, bigtiff=True, byteorder=">"),
    "lzw.tif": lambda path: tifffile.imwrite(path, FRAMES, compression="lzw", predictor=True, rowsperstrip=3),
    "tiled.tif": lambda path: tifffile.imwrite(path, FRAMES, tile=(16, 16)),
    "gray_as_rgb.tif": lambda path: tifffile.imwrite(path, np.stack([FRAMES] * 3, -1), photometric="rgb"),
    "imagej.tif": lambda path: tifffile.imwrite(path, FRAMES, imagej=True),
    "imagej_large.tif": lambda path: tifffile.imwrite(path, FRAMES, imagej=True, truncate=True),
    "stack.ome.tif": lambda path: tifffile.imwrite(path, FRAMES, metadata={"axes": "TYX"}),
    "v5.mat": lambda path: scipy.io.savemat(path, {"pictures": LAST, "remark": "hello"}),
    "v7.mat": lambda path: scipy.io.savemat(path, {"pictures": LAST}, do_compression=True),
    "v73.mat": lambda path: save_mat73(path, {"pictures": LAST}),
    "first.h5": lambda path: hdf5(path, FRAMES),
    "last.hdf5": lambda path: hdf5(path, LAST, chunks=(5, 7, 2), compression="gzip"),
    "first.npy": lambda path: np.save(path, FRAMES.astype(">u2")),
    "last.npy": lambda path: np.save(path, LAST),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(LAST)),
    "stack.npz": lambda path: np.savez_compressed(path, pictures=FRAMES, other=np.arange(3)),
    "plain.zarr": lambda path: zarr.create_array(path, data=FRAMES, chunks=(1, 5, 7)),
}


def written(folder, name):
    write_toml(folder)
    WRITERS[name](folder / name)
    return folder / name


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_stack(tmp_path, name):
    stack = open_stack(path := written(tmp_path, name))
    assert_frames(stack)
    assert_optics(stack)
    assert stack.notes == ()
    assert looks_like_fpm(path)
    assert not [file for file in psutil.Process().open_files() if tmp_path.name in file.path]
    assert_frames(open_stack(tmp_path))


@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.85])
@pytest.mark.parametrize("name", [name for name in WRITERS if "zarr" not in name])
def test_a_truncated_file_is_refused_by_name(tmp_path, caplog, name, kept):
    path = written(tmp_path, name)
    os.truncate(path, int(path.stat().st_size * kept))
    assert str(path) in refusal(path)
    assert not caplog.records


@pytest.mark.parametrize("name", ["plain.tif", "lzw.tif", "v7.mat", "v73.mat", "first.npy", "stack.npz"])
def test_damage_after_opening_is_reported_when_frames_are_read(tmp_path, name):
    stack = open_stack(path := written(tmp_path, name))
    os.truncate(path, 400)
    with pytest.raises(FpmError, match=name):
        stack.frames.compute()


@pytest.mark.parametrize("name", ["plain.tif", "v5.mat", "plain.zarr"])
def test_the_name_follows_the_files(tmp_path, name):
    path = written(tmp_path, name)
    before = open_stack(path).frames.name
    assert open_stack(tmp_path).frames.name == before
    os.utime(next(path.rglob("c/2/0/0")) if path.is_dir() else path, (1, 1))
    assert open_stack(path).frames.name != before


def test_a_whole_file_format_is_read_once_and_only_when_needed(tmp_path, monkeypatch):
    path, loads, loadmat = written(tmp_path, "v5.mat"), [], scipy.io.loadmat
    monkeypatch.setattr(scipy.io, "loadmat", lambda *args, **options: loads.append(1) or loadmat(*args, **options))
    stack = open_stack(path)
    size = len(pickle.dumps(stack.frames))
    assert not loads
    for frame in stack.frames:
        frame.compute()
    assert len(loads) == 1
    assert len(pickle.dumps(stack.frames)) < size + FRAMES.nbytes / 2


@pytest.mark.parametrize(
    ("name", "frames_per_chunk"),
    [("lzw.tif", 1), ("v73.mat", 1), ("fortran.npy", 1), ("last.hdf5", 2), ("last.npy", 6)],
)
def test_chunks_follow_the_storage(tmp_path, name, frames_per_chunk):
    assert open_stack(written(tmp_path, name)).frames.chunksize == (frames_per_chunk, 10, 14)


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and Linux's counters")
@pytest.mark.parametrize("name", ["large.tif", "large.npy"])
def test_one_frame_of_4_gb_costs_a_few_frames(tmp_path, name):
    shape, path = (512, 2048, 2048), tmp_path / name
    if name.endswith("tif"):
        mapped = tifffile.memmap(path, shape=shape, dtype="u2", bigtiff=True)
    else:
        mapped = np.lib.format.open_memmap(path, "w+", "u2", shape)
    mapped[0, 5, 7] = 99
    del mapped
    import resource

    def bytes_touched():
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return psutil.Process().io_counters().read_chars + (usage.ru_minflt + usage.ru_majflt) * 4096

    before, peak_kb = bytes_touched(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    stack = open_stack(path)
    assert stack.frames[0].compute()[5, 7] == 99
    assert bytes_touched() - before < 8 * 2048 * 2048 * 2
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak_kb < 100_000
    assert stack.frames.shape == shape
    path.unlink()


@pytest.mark.parametrize("metadata", [None, {}])
def test_a_page_of_another_size_is_named(tmp_path, metadata):
    with tifffile.TiffWriter(tmp_path / "stack.tif") as writer:
        for number in range(30):
            writer.write(FRAMES[0, : 3 if number == 4 else None], metadata=metadata)
    stack = open_stack(tmp_path / "stack.tif")
    assert len(stack.frames) == 29
    assert "Page 5 " in stack.notes[0]


def test_an_unknowable_frame_axis_is_a_question(tmp_path):
    np.save(tmp_path / "stack.npy", LAST)
    with pytest.raises(FrameAxisUnknown) as caught:
        open_stack(tmp_path / "stack.npy")
    assert (caught.value.shape, caught.value.choices) == ((10, 14, 6), (0, 1, 2))
    assert_frames(open_stack(tmp_path / "stack.npy", frame_axis=-1))
    assert "cannot hold the frames" in refusal(tmp_path / "stack.npy", frame_axis=3)


def test_square_frames_show_their_axis_and_say_so(tmp_path):
    np.save(tmp_path / "stack.npy", LAST[:, :10])
    stack = open_stack(tmp_path / "stack.npy")
    assert_frames(stack, FRAMES[..., :10])
    assert "square" in stack.notes[0]


def test_missing_and_mismatched_setups(tmp_path):
    path = written(tmp_path, "plain.tif")
    write_toml(tmp_path, TOML.replace("rows = 2", "rows = 3"))
    assert "has 6 frames, but its setup has 9 LEDs" in refusal(path)
    write_toml(tmp_path, TOML.replace("objective_na = 0.1", "")).rename(tmp_path / "other.toml")
    assert "lacks microscope.objective_na." in refusal(path, tmp_path / "other.toml")
    assert "has no setup" in refusal(path)
    assert not looks_like_fpm(path)


def test_what_is_not_a_stack(tmp_path):
    write_toml(tmp_path)
    assert "holds no frames" in refusal(tmp_path)
    tifffile.imwrite(tmp_path / "one.tif", FRAMES[0])
    np.save(tmp_path / "complex.npy", FRAMES * 1j)
    np.savez(tmp_path / "two.npz", a=FRAMES, b=FRAMES)
    np.save(tmp_path / "pickled.npy", FRAMES.astype(object))
    channels = {"axes": "CYX", "Channel": {"Name": ["intensity", "phase"]}}
    tifffile.imwrite(tmp_path / "result.ome.tif", FRAMES[:2], metadata=channels)
    for name, cause in {
        "one.tif": "single picture",
        "complex.npy": "real numbers",
        "pickled.npy": "real numbers",
        "two.npz": "several 3-D arrays (a, b)",
        "result.ome.tif": "is a reconstruction",
        "absent.tif": "does not exist",
        "": "several stacks",
    }.items():
        assert cause in refusal(tmp_path / name)
    assert not any(looks_like_fpm(tmp_path / name) for name in ("one.tif", "result.ome.tif", "absent.tif"))


def test_headers_beyond_the_limits(tmp_path):
    for name, shape in {"wide.h5": (6, 10**6, 10**6), "long.h5": (10**7, 8, 8)}.items():
        hdf5(tmp_path / name, None, shape=shape, dtype="u2", chunks=(1, 8, 8))
    tifffile.imwrite(tmp_path / "wide.tif", FRAMES, metadata=None)
    with tifffile.TiffFile(tmp_path / "wide.tif", mode="r+") as tiff:
        tiff.pages.first.tags["ImageWidth"].overwrite(2**30)
    tifffile.imwrite(tmp_path / "long.ome.tif", FRAMES, metadata={"axes": "TYX"})
    xml = tifffile.tiffcomment(tmp_path / "long.ome.tif").replace('SizeT="6"', 'SizeT="9000000000"')
    tifffile.tiffcomment(tmp_path / "long.ome.tif", xml)
    for path in tmp_path.iterdir():
        assert "the limit is" in refusal(path)


@pytest.mark.parametrize("wrap", [np.array, da.from_array, zarr.array, lambda _: LAST])
def test_arrays_already_open(tmp_path, wrap):
    stack = stack_from_array(wrap(FRAMES), write_toml(tmp_path))
    assert_frames(stack)
    assert_optics(stack)
    assert stack.frames.name == stack_from_array(wrap(FRAMES), stack.setup).frames.name


def test_a_crop_is_passed_on_to_the_storage():
    asked = []

    class Recorded:
        shape, dtype = FRAMES.shape, FRAMES.dtype

        def __getitem__(self, index):
            asked.append(FRAMES[index].shape)
            return FRAMES[index]

    stack_from_array(Recorded()).frames[3, 2:5, :4].compute()
    assert asked == [(1, 3, 4)]


def test_an_array_is_named_by_its_content():
    changed = FRAMES.copy()
    changed[3, 4, 5] += 1
    assert stack_from_array(changed).frames.name != stack_from_array(FRAMES).frames.name
    with pytest.raises(FpmError, match="three axes"):
        stack_from_array(FRAMES[0])


@pytest.mark.parametrize("pictures", [FRAMES[0], FRAMES])
def test_a_reference_is_one_picture_or_several(tmp_path, pictures):
    tifffile.imwrite(tmp_path / "dark.tif", pictures)
    np.testing.assert_array_equal(open_reference(tmp_path / "dark.tif"), pictures.reshape(-1, 10, 14), strict=True)

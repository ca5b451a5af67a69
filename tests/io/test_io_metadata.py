import json
import os
import struct

import pytest
import tifffile
import zarr
from io_helpers import BOARD, FRAMES, TOML, assert_frames, assert_optics, refusal, write_toml

from napari_fpm.io.stacks import missing_keys, open_stack

EXPOSURES_MS = (200.0, 50.0, 10.0, 12.5, 50.0, 250.0)
WITHOUT_PIXEL = TOML.replace("camera_pixel_um = 6.5\n", "")


def test_ome_tiff_describes_the_microscope(tmp_path):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 1625, "PhysicalSizeXUnit": "nm"}
    metadata |= {"Channel": {"ExcitationWavelength": 525}, "Plane": {"ExposureTime": [t / 1e3 for t in EXPOSURES_MS]}}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", FRAMES, metadata=metadata)
    stack = open_stack(path)
    assert missing_keys(stack.known) == ["microscope.objective_na", "illumination.layout"]
    assert "1.625 µm on the sample" in stack.notes[0]

    lens = '<Instrument ID="Instrument:0"><Objective ID="Objective:0" LensNA="0.1" NominalMagnification="4"/>'
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace("<Image ", lens + "</Instrument><Image "))
    stack = open_stack(path, write_toml(tmp_path, BOARD + "offset_mm = [2, 1]"))
    assert_optics(stack)
    assert (stack.name, stack.setup.microscope.camera_pixel_um) == ("a", 6.5)
    assert stack.setup.frames.exposures_ms == pytest.approx(EXPOSURES_MS)
    assert "6 frames, but its setup has 9 LEDs" in refusal(path, write_toml(tmp_path, BOARD.replace("= 2", "= 3")))


def test_an_ome_series_split_over_files(tmp_path):
    parts = "".join(
        f'<TiffData FirstT="{3 * n}" PlaneCount="3"><UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID></TiffData>'
        for n in range(2)
    )
    sizes = 'DimensionOrder="XYCZT" Type="uint16" SizeX="14" SizeY="10" SizeC="1" SizeZ="1" SizeT="6"'
    for n in range(2):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{n}"><Image><Pixels {sizes}>{parts}</Pixels></Image></OME>'
        options = {"photometric": "minisblack", "compression": "zlib", "metadata": None, "ome": False}
        tifffile.imwrite(tmp_path / f"{n}.ome.tif", FRAMES[3 * n : 3 * n + 3], description=xml, **options)
    assert_frames(open_stack(tmp_path / "0.ome.tif"))
    (tmp_path / "1.ome.tif").unlink()
    assert "lacks picture 4 of 6" in refusal(tmp_path / "0.ome.tif")


def test_imagej_gives_the_pixel(tmp_path):
    options = {"resolution": (1 / 1.625,) * 2, "metadata": {"axes": "TYX", "unit": "micron"}}
    tifffile.imwrite(tmp_path / "a.tif", FRAMES, imagej=True, **options)
    setup = open_stack(tmp_path / "a.tif", write_toml(tmp_path, WITHOUT_PIXEL)).setup
    assert setup.microscope.camera_pixel_um == pytest.approx(6.5)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr(tmp_path, zarr_format):
    axes = [{"name": "t"}, {"name": "c"}, *({"name": name, "unit": "micrometer"} for name in "yx")]
    scale = [{"type": "scale", "scale": [1, 1, 1.625, 1.625]}]
    ome = {"multiscales": [{"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": scale}]}]}
    path = tmp_path / "a.ome.zarr"
    group = zarr.create_group(path, zarr_format=zarr_format, attributes=ome if zarr_format == 2 else {"ome": ome})
    group.create_array("s0", data=FRAMES[:, None], chunks=(1, 1, 10, 14))
    write_toml(tmp_path, WITHOUT_PIXEL)
    assert_frames(stack := open_stack(path))
    assert_optics(stack)
    (path / "s0" / ("2.0.0.0" if zarr_format == 2 else "c/2/0/0/0")).unlink()
    assert "1 of 6 chunks are absent" in open_stack(path).notes[0]


def write_micro_manager(path, numbers):
    """Micro-Manager's own layout: a summary, pages of 13 tags with their pixels right behind, and an index."""
    summary = json.dumps({"MicroManagerVersion": "2.0", "Prefix": "run", "Frames": 6, "ChNames": ["LED"]}).encode()
    start, pages, index = 40 + len(summary), b"", b""
    for number in numbers:
        offset, pixels = start + len(pages), FRAMES[number].astype("<u2").tobytes()
        text = json.dumps({"Exposure-ms": EXPOSURES_MS[number], "PixelSizeUm": 1.625}).encode()
        behind = offset + 162 + len(pixels)
        tags = [(256, 4, 1, 14), (257, 4, 1, 10), (258, 3, 1, 16), (259, 3, 1, 1), (262, 3, 1, 1)]
        tags += [(273, 4, 1, offset + 162), (277, 3, 1, 1), (278, 3, 1, 10), (279, 4, 1, len(pixels))]
        tags += [(282, 5, 1, behind), (283, 5, 1, behind + 8), (296, 3, 1, 3), (51123, 2, len(text), behind + 16)]
        following = 0 if number == numbers[-1] else behind + 16 + len(text)
        pages += struct.pack("<H", 13) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        pages += struct.pack("<I", following) + pixels + struct.pack("<4I", 1, 1, 1, 1) + text
        index += struct.pack("<5I", 0, 0, number, 0, offset)
    header = struct.pack("<9I", start, 54773648, start + len(pages), 0, 0, 0, 0, 2355492, len(summary))
    path.write_bytes(b"II*\0" + header + summary + pages + struct.pack("<II", 3453623, len(numbers)) + index)


def test_a_micro_manager_series_split_over_files(tmp_path):
    write_toml(tmp_path, WITHOUT_PIXEL)
    first, second = tmp_path / "run_MMStack_Pos0.ome.tif", tmp_path / "run_MMStack_Pos0_1.ome.tif"
    write_micro_manager(first, range(4))
    write_micro_manager(second, range(4, 6))
    for path in (tmp_path, first, second):
        assert_frames(stack := open_stack(path))
        assert_optics(stack)
        assert stack.setup.frames.exposures_ms == EXPOSURES_MS
    name = open_stack(first).frames.name
    os.utime(second, (1, 1))
    assert open_stack(first).frames.name != name
    second.unlink()
    assert "4 frames, but its setup has 6 LEDs" in refusal(first)


def test_micro_manager_frames_in_separate_files(tmp_path):
    for number, frame in enumerate(FRAMES):
        tag = (51123, "s", 0, json.dumps({"Exposure-ms": EXPOSURES_MS[number]}), True)
        tifffile.imwrite(tmp_path / f"img_channel000_position000_time{number:09}_z000.tif", frame, extratags=[tag])
    assert_frames(stack := open_stack(tmp_path, write_toml(tmp_path)))
    assert stack.setup.frames.exposures_ms == EXPOSURES_MS
    write_toml(tmp_path, TOML + "[frames]\nexposures_ms = [1, 1, 1, 1, 1, 1]")
    assert open_stack(tmp_path).setup.frames.exposures_ms == (1,) * 6

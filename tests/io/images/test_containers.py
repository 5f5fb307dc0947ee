"""Files that mean more than their container says, and failures that are not the file's."""

import copy
import errno
import itertools
import json
import struct
import subprocess
import sys
import uuid

import fsspec
import h5py
import mrcfile
import numpy as np
import pytest
import tifffile
from fsspec.implementations.memory import MemoryFileSystem
from PIL import Image
from pylibCZIrw import czi

from tests import scenes
from tests.io import writers
from tiledseg import InputError, open_image, read_strokes

PIXELS = np.random.default_rng(0).integers(0, 255, (2, 3, 5, 22, 30), np.uint8)  # t, c, z, y, x
VOLUME, PLANE = PIXELS[0, 0], PIXELS[0, 0, 0]
DRAWN = np.zeros_like(PLANE)
DRAWN[2, 3:20], DRAWN[15, 3:20] = 1, 2


def pixels(path, **options):
    return scenes.pixels_of(open_image(path, **options)).pixels


def test_imaris(tmp_path):
    many = np.concatenate([PIXELS + n for n in range(4)], axis=1)  # Channel 10 follows 9.
    writers.write_imaris(path := tmp_path / "a.ims", many, (2, 0.25, 0.5))
    grid = open_image(path, time=1).grid
    assert (grid.spacing, grid.unit) == ((2, 0.25, 0.5), "micrometer")
    np.testing.assert_array_equal(pixels(path, time=1), many[1])
    np.testing.assert_array_equal(pixels(path, time=0, level=1), many[0, ..., ::2, ::2])


def test_a_process_ends_cleanly_with_an_hdf5_file_still_open(tmp_path):
    writers.write_imaris(path := tmp_path / "a.ims", PIXELS, (2, 0.25, 0.5))
    script = (
        "import ctypes, sys, tiledseg;"
        "from tiledseg.io.images import open_source;"
        "ctypes.pythonapi.Py_IncRef(ctypes.py_object(open_source(sys.argv[1], None, False)))"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 0


@pytest.mark.parametrize("user_block", [512, 4096])
def test_matlab_variables_are_as_matlab_shows_them(user_block, tmp_path):
    photograph = np.dstack(VOLUME[:3])
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=user_block) as file:
        for name, value in {"gain": np.ones((1, 1)), "image": photograph}.items():
            file.create_dataset(name, data=value.T).attrs["MATLAB_class"] = "uint8"
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    np.testing.assert_array_equal(pixels(path)[:, 0], VOLUME[:3])


def big_data_viewer(path):
    with h5py.File(path, "w") as file:
        file["s00/resolutions"] = np.ones((1, 3))
        file["t00000/s00/0/cells"] = VOLUME.astype("i2")


def nexus_master(path):
    with h5py.File(path, "w") as file:
        file["entry/detector/pixel_mask"] = PLANE
        file["entry/data/data"] = h5py.ExternalLink("frames.h5", "/data")


def with_plugin(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (8, 8), "u1", compression=32004, allow_unknown_filter=True)


def n5(path):
    path.mkdir()
    (path / "attributes.json").write_text('{"n5": "4.0.0"}')


def permuted_mrc(path):
    with mrcfile.new(path, VOLUME) as file:
        file.header.mapc, file.header.mapr = 2, 1


def gel(path):
    tags = [(33445, "I", 1, 2, False), (33446, "2I", 1, (1, 21025), False)]
    tifffile.imwrite(path, PLANE.astype("u2"), extratags=tags, metadata=None)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.h5", big_data_viewer, "BigDataViewer"),
        ("a.nxs", nexus_master, r"series .*1 \(/entry/data/data\)"),
        ("a.h5", with_plugin, "plugin 32004"),
        ("a.n5", n5, "N5"),
        ("a.map", permuted_mrc, "mapc"),
        ("a.gel", gel, "Molecular Dynamics"),
        ("a.mat", lambda path: path.write_bytes(b"MATLAB 5.0 MAT-file".ljust(200)), "v7.3"),
        ("a.vsi", lambda path: tifffile.imwrite(path, PLANE), "Olympus"),
        ("a.ims", lambda path: tifffile.imwrite(path, PLANE), "Imaris 3"),
        ("IM0001", lambda path: path.write_bytes(bytes(128) + b"DICM" + bytes(99)), "DICOM"),
    ],
)
def test_what_would_be_misread_is_refused_by_its_name(name, write, cause, tmp_path):
    write(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        open_image(tmp_path / name)


@pytest.mark.parametrize("is_signed", [False, True])
def test_imods_bytes_run_from_0_to_255(is_signed, tmp_path):
    writers.write_imod(tmp_path / "a.mrc", VOLUME, is_signed)
    np.testing.assert_array_equal(pixels(tmp_path / "a.mrc")[0], VOLUME)


def test_other_signed_bytes_stay_signed(tmp_path):
    mrcfile.write(tmp_path / "a.mrc", VOLUME.view("i1"))
    np.testing.assert_array_equal(pixels(tmp_path / "a.mrc")[0], VOLUME.view("i1"))


def test_strokes_on_an_mrc_say_which_way_up_they_are(tmp_path):
    def placed(strokes, image=tmp_path / "a.mrc", **options):
        return scenes.raster_of(read_strokes(strokes, open_image(image, **options)))

    mrcfile.write(tmp_path / "a.mrc", PLANE)
    writers.write_imod(own := tmp_path / "strokes.mrc", DRAWN, True)
    Image.fromarray(DRAWN).save(picture := tmp_path / "strokes.png")
    lines = scenes.collection(
        scenes.feature("LineString", [[3.5, 2.5], [19.5, 2.5]], "a"),
        scenes.feature("LineString", [[3.5, 15.5], [19.5, 15.5]], "b"),
    )
    for strokes, image in ((lines, "a.mrc"), (picture, "a.mrc"), (own, "strokes.png")):
        with pytest.raises(InputError, match=r"MRC.*`orientation="):
            placed(strokes, tmp_path / image)
    for strokes in (DRAWN, own):
        np.testing.assert_array_equal(placed(strokes), DRAWN)
    for orientation, rows in (("stored", slice(None)), ("upright", slice(None, None, -1))):
        found = pixels(tmp_path / "a.mrc", orientation=orientation)
        np.testing.assert_array_equal(found[0, 0], PLANE[rows])
        np.testing.assert_array_equal(placed(own, orientation=orientation), DRAWN[rows])
        np.testing.assert_array_equal(placed(lines, orientation=orientation), DRAWN)


@pytest.mark.parametrize("axes", ["tczyx", "tzcyx", "ctzyx", "tzyxc"])
@pytest.mark.parametrize("padding", [0, 2])
def test_a_lif_in_any_layout(axes, padding, tmp_path):
    stored = PIXELS.transpose(["tczyx".index(letter) for letter in axes])
    is_colour = axes.endswith("c")  # A camera stores blue first.
    image = writers.lif_image("a", stored, axes, row_padding=padding, is_colour=is_colour)
    writers.write_lif_images(path := tmp_path / "a.lif", image)
    np.testing.assert_array_equal(pixels(path, time=1), PIXELS[1, ::-1] if is_colour else PIXELS[1])
    assert open_image(path, time=1).rgb == is_colour


def test_every_image_and_tile_of_a_lif_is_a_series(tmp_path):
    writers.write_lif_images(
        path := tmp_path / "a.lif",
        writers.lif_image("Overview", VOLUME[0], "yx"),
        writers.lif_image("Series001", VOLUME[1], "yx"),
        writers.lif_image("Series001", VOLUME[2:], "myx"),
    )
    for series, plane in enumerate(VOLUME):
        np.testing.assert_array_equal(pixels(path, series=series)[0, 0], plane)


def test_an_xzy_scan_has_the_planes_that_were_scanned(tmp_path):
    image = writers.lif_image("a", VOLUME, "yzx", {"y": 3e-6, "z": 2e-6, "x": 1e-6})
    writers.write_lif_images(path := tmp_path / "a.lif", image)
    np.testing.assert_array_equal(pixels(path)[0], VOLUME)
    assert open_image(path).grid.spacing == pytest.approx((3, 2, 1))


@pytest.mark.parametrize("first", [(0, 0, 5), (7, 2, 0), (1, 1, 1)])
def test_a_czis_planes_may_start_anywhere(first, tmp_path):
    with czi.create_czi(str(path := tmp_path / "a.czi")) as file:
        for at in np.ndindex(PIXELS.shape[:3]):
            plane = dict(zip("TCZ", np.add(at, first).tolist(), strict=True))
            file.write(PIXELS[at][..., None].copy(), plane=plane)
    block = scenes.pixels_of(open_image(path, time=1))
    np.testing.assert_array_equal(block.pixels, PIXELS[1])
    assert block.valid is None


def test_each_of_micro_managers_positions_is_a_series(tmp_path):
    images = "".join(
        f'<Image ID="Image:{n}" Name="Pos{n}"><Pixels ID="Pixels:{n}" DimensionOrder="XYCZT" '
        'Type="uint8" SizeX="30" SizeY="22" SizeC="1" SizeZ="1" SizeT="1">'
        f'<Channel ID="Channel:{n}:0"/><TiffData IFD="{n}" PlaneCount="1"/></Pixels></Image>'
        for n in range(2)
    )
    xml = f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">{images}</OME>'
    summary = json.dumps({"MicroManagerVersion": "2", "Frames": 1, "Positions": 2}).encode()
    index = struct.pack("<12I", 3453623, 2, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0)
    header = struct.pack("<8I", 54773648, 40 + len(summary), 0, 0, 0, 0, 2355492, len(summary))
    with tifffile.TiffWriter(path := tmp_path / "a_MMStack.ome.tif", ome=False) as file:
        file.filehandle.write(header + summary + index)
        for plane in VOLUME[:2]:
            file.write(plane, description=xml, metadata=None, extratags=[(51123, "s", 0, "{ }  ")])
    assert tifffile.TiffFile(path).is_mmstack
    np.testing.assert_array_equal(pixels(path, series=1)[0, 0], VOLUME[1])


class Unreliable(MemoryFileSystem):
    """Fails once so many reads have succeeded."""

    protocol = "unreliable"
    reads_left, failure = np.inf, None

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("unreliable://"))

    def cat_file(self, path, start=None, end=None, **options):
        Unreliable.reads_left -= 1
        if Unreliable.reads_left < 0:
            # A traceback kept on the parameter would hold an HDF5 file open beyond the interpreter.
            raise copy.copy(self.failure)
        return super().cat_file(path, start, end, **options)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (ConnectionResetError("reset by peer"), "network"),
        (OSError(errno.EBUSY, "Please reduce your request rate"), "network"),
        (PermissionError("The token has expired"), "no permission"),
    ],
    ids=["reset", "busy", "expired"],
)
@pytest.mark.parametrize("name", ["a.tif", "map.tif", "a.h5"])
def test_a_failed_fetch_is_not_damage(name, failure, cause, tmp_path, monkeypatch):
    plane = np.random.default_rng(0).integers(0, 255, (1200, 1200), np.uint8)  # Several fetches.
    if name == "a.h5":
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("a", data=plane, chunks=(256, 256))
    elif name == "map.tif":
        scenes.write_geotiff(tmp_path / name, plane[None])
    else:
        tifffile.imwrite(tmp_path / name, plane, compression="zlib")
    fsspec.register_implementation("unreliable", Unreliable, clobber=True)
    Unreliable().pipe_file(
        url := f"unreliable://{uuid.uuid4()}/{name}", (tmp_path / name).read_bytes()
    )
    monkeypatch.setattr(Unreliable, "failure", failure)
    messages = []
    for reads in itertools.count():
        Unreliable.reads_left = reads
        try:
            found = pixels(url)
        except InputError as error:
            messages.append(str(error))
        else:
            break
    np.testing.assert_array_equal(found[0, 0], plane)
    assert len(messages) > 2
    assert all(cause in message and "damaged" not in message for message in messages), messages

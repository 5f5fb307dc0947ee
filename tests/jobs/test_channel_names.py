"""A model finds its channels by the names in any file, refuses the file, or says that it cannot."""

import dataclasses
import itertools

import numpy as np
import pytest
import rasterio
import tifffile
import xarray
import zarr
from pylibCZIrw import czi

import tiledseg
from tests import scenes
from tests.io import writers
from tiledseg import InputError, open_image
from tiledseg.io.options import ImageOptions
from tiledseg.jobs.input_spec import InputSpec
from tiledseg.progress import Note

NAMES = ["DAPI", "CD8", "PanCK"]
SCENE = scenes.halves()
PLANES = np.moveaxis(SCENE.image, -1, 0).copy()


def imagej(path, planes=PLANES, axes="CYX", labels=NAMES):
    tifffile.imwrite(path, planes, imagej=True, metadata={"axes": axes, "Labels": labels})


def geotiff(path):
    with rasterio.open(scenes.write_geotiff(path, PLANES), "r+") as dataset:
        dataset.descriptions = NAMES


def from_gdal_without_a_map(path):
    with rasterio.open(path, "w", "GTiff", *PLANES.shape[::-1], dtype="uint16") as dataset:
        dataset.write(PLANES)
        dataset.descriptions = NAMES


def zeiss(path):
    with czi.create_czi(str(path)) as file:
        for c, plane in enumerate(PLANES):
            file.write(plane[..., None], plane={"C": c})
        file.write_metadata(channel_names=dict(enumerate(NAMES)))


def named_pages(path):
    with tifffile.TiffWriter(path) as file:
        for name, plane in zip(NAMES, PLANES, strict=True):
            file.write(plane, metadata=None, extratags=[(285, "s", 0, name)])


def bioformats2raw(path):
    root = zarr.create_group(path, attributes={"bioformats2raw.layout": 3})
    multiscales = [{"axes": list("cyx"), "datasets": [{"path": "0"}]}]
    root.create_group("0", attributes={"multiscales": multiscales}).create_array("0", data=PLANES)
    channels = "".join(f'<Channel Name="{name}"/>' for name in NAMES)
    (path / "OME").mkdir()
    xml = f"<OME><Image><Pixels>{channels}</Pixels></Image></OME>"
    (path / "OME/METADATA.ome.xml").write_text(xml)


def a_file_each(path):
    path.mkdir()
    for c, name in enumerate(NAMES):
        tifffile.imwrite(path / f"{c}.ome.tif", PLANES[c], metadata={"Channel": {"Name": [name]}})


WRITERS = {
    "a.qptiff": lambda path: writers.write_qptiff(path, PLANES, NAMES),
    "imagej.tif": imagej,
    "hyperstack.tif": lambda path: imagej(path, np.stack([PLANES] * 2), "ZCYX", NAMES * 2),
    "slices.tif": lambda path: imagej(path, axes="ZYX", labels=[f"{n}\nx=1" for n in NAMES]),
    "map.tif": geotiff,
    "gdal.tif": from_gdal_without_a_map,
    "pages.tif": named_pages,
    "a.czi": zeiss,
    "a.lif": lambda p: writers.write_lif_images(
        p, writers.lif_image("a", PLANES, "cyx", dyes=NAMES)
    ),
    "a.ims": lambda path: writers.write_imaris(path, PLANES[None, :, None], names=NAMES),
    "a.zarr": bioformats2raw,
    "folder": a_file_each,
}


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_names_its_channels(name, tmp_path):
    WRITERS[name](tmp_path / name)
    axes = "cyx" if name in ("slices.tif", "pages.tif", "folder") else None
    image = open_image(tmp_path / name, axes=axes, channels=["CD8"])
    assert list(image.channel_names) == NAMES
    np.testing.assert_array_equal(scenes.pixels_of(image).pixels[0, 0], PLANES[1])


def test_labels_that_name_no_channel(tmp_path):
    imagej(tmp_path / "a.tif", labels=[f"c:{c}/3 - slide 7.czi" for c in (1, 2, 3)])
    imagej(tmp_path / "b.tif", axes="ZYX")
    assert not open_image(tmp_path / "a.tif").channel_names
    assert not open_image(tmp_path / "b.tif").channel_names


@pytest.mark.parametrize(
    ("coordinates", "attributes"),
    [
        ({"c": np.array(NAMES, "S")}, {}),
        ({"c": [0, 1, 2], "marker": ("c", NAMES)}, {}),
        ({"c": [4, 1, 2]}, {"long_name": ("CD8", "PanCK", "SMA", "DAPI")}),
    ],
)
def test_an_xarrays_names(coordinates, attributes):
    array = xarray.DataArray(PLANES, coordinates, ("c", "y", "x"), attrs=attributes)
    assert list(open_image(array).channel_names) == NAMES


def panel(names, markers=None):
    """Each channel holds the number of its marker."""
    markers = np.array(range(len(names)) if markers is None else markers, "u1")
    return xarray.DataArray(np.tile(markers, (8, 8, 1)), {"c": list(names)}, ("y", "x", "c"))


def opened(spec, image):
    """Return the markers that a model would see, and whether it said anything; None if refused."""
    events = []
    try:
        chunked = spec.open(image, ImageOptions(), events.append)
    except InputError:
        return None
    return scenes.pixels_of(chunked.image).pixels[:, 0, 0, 0].tolist(), bool(events)


@pytest.mark.parametrize("channels", [None, [3, 1]])
@pytest.mark.parametrize("names", ["abcd", "abac", "aabb", "ab c", "a  b"])
def test_no_order_of_channels_is_mistaken_in_silence(names, channels):
    spec = InputSpec.of(panel(names), ImageOptions(channels=channels))
    wanted = channels or [0, 1, 2, 3]
    assert opened(spec, panel(names))[0] == wanted
    for order, hidden in itertools.product(itertools.permutations(range(4)), ("", "a", "bc")):
        stated = [" " if names[n] in hidden else names[n] for n in order]
        outcome = opened(spec, panel(stated, order))
        if names == "abcd" and not hidden:
            assert outcome == (wanted, False)
        if outcome and not outcome[1]:
            assert [names[n] for n in outcome[0]] == [names[n] for n in wanted], stated


@pytest.mark.parametrize(
    ("trained", "given", "expected"),
    [
        ("abc", "CAB", ([1, 2, 0], False)),
        ("abc", "xyz", ([0, 1, 2], True)),
        ("abc", "   ", ([0, 1, 2], True)),
        ("   ", "abc", ([0, 1, 2], True)),
        ("   ", "   ", ([0, 1, 2], False)),
        ("012", "123", ([0, 1, 2], False)),
        ("123", "321", ([2, 1, 0], False)),
        ("123", "234", None),
        ("abc", "abx", None),
        ("abac", "acab", ([0, 3, 2, 1], False)),
        ("abac", "aabc", None),
    ],
)
def test_what_is_matched_noted_and_refused(trained, given, expected):
    assert opened(InputSpec.of(panel(trained), ImageOptions()), panel(given)) == expected


def test_an_earlier_model_still_matches_by_name():
    spec = dataclasses.replace(InputSpec.of(panel("abc"), ImageOptions()), channels_used=None)
    assert opened(spec, panel("cab")) == ([1, 2, 0], False)


def test_training_takes_the_names_from_any_pair_and_a_cohort_is_told(tmp_path):
    for name, labels, order in (
        ("a", [""] * 3, [0, 1, 2]),
        ("b", NAMES, [0, 1, 2]),
        ("c", NAMES, [2, 1, 0]),
    ):
        imagej(tmp_path / f"{name}.tif", PLANES[order], labels=[labels[n] for n in order])
    files = sorted(tmp_path.glob("*.tif"))
    tiledseg.train([(file, SCENE.scribbles) for file in files]).save(tmp_path / "model")
    model, events = tiledseg.open_model(tmp_path / "model"), []
    np.testing.assert_array_equal(model.apply(files[2]).labels, model.apply(files[1]).labels)
    tiledseg.apply(model, files, tmp_path / "out", progress=events.append)
    notes = [e.text for e in events if isinstance(e, Note) and "channels" in e.text]
    assert len(notes) == 1
    assert "a.tif" in notes[0]


def test_metamorphs_illumination_and_pixel_size(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for name, plane in zip(NAMES, PLANES, strict=True):
            facts = [
                ("_IllumSetting_", "string", name),
                ("spatial-calibration-state", "bool", "on"),
            ]
            facts += [(f"spatial-calibration-{axis}", "float", 0.65) for axis in "xy"]
            facts += [("spatial-calibration-units", "string", "um")]
            text = "".join('<prop id="{}" type="{}" value="{}"/>'.format(*fact) for fact in facts)
            text = f"<MetaData><PlaneInfo>{text}</PlaneInfo></MetaData>"
            file.write(plane, description=text, software="MetaSeries", metadata=None)
    image = open_image(tmp_path / "a.tif", axes="cyx")
    assert (list(image.channel_names), image.grid.spacing[2]) == (NAMES, 0.65)

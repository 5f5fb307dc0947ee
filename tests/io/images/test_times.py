"""A movie's frame times, from every format to the labels; and `time` where there is no movie."""

import datetime
import json
import struct

import geopandas
import nibabel
import numpy as np
import pandas
import pytest
import shapely
import tifffile
import xarray
import zarr
from pylibCZIrw import czi

import tiledseg
from tests import scenes
from tests.io import writers
from tiledseg import InputError, open_image

SCENE = scenes.halves()
MOVIE = np.stack([SCENE.image[..., 1]] * 5)
STROKES = np.stack([SCENE.scribbles] * 5)
DATES = np.datetime64("2024-02-28") + np.array([0, 1, 2, 10, 11]).astype("m8[D]")


def ome_zarr(path, interval=1.5, unit="minute", start=0):
    axes = [{"name": "t", "type": "time", "unit": unit}, {"name": "y"}, {"name": "x"}]
    transforms = [{"scale": [interval, 1, 1]}, {"translation": [start, 0, 0]}]
    datasets = [{"path": "0", "coordinateTransformations": transforms}]
    group = zarr.create_group(
        path, attributes={"multiscales": [{"axes": axes, "datasets": datasets}]}
    )
    group.create_array("0", data=MOVIE)


def zeiss(path):
    with czi.create_czi(str(path)) as file:
        for t, frame in enumerate(MOVIE):
            file.write(frame[..., None].copy(), plane={"T": t})
        file.write_metadata(document_name="x" * 200)
    # The writer cannot state an interval, so one takes the place of the name.
    stated = b"<Image><Dimensions><T><Positions><Interval><Increment>90</Increment></Interval>"
    stated = b"</Title></Document>%s</Positions></T></Dimensions></Image><Document><Title>" % stated
    path.write_bytes(path.read_bytes().replace(b"x" * 200, stated.ljust(200)))


def nifti(path):
    image = nibabel.Nifti1Image(MOVIE[:, None].T, np.eye(4))
    image.header.set_zooms((1, 1, 1, 90))
    image.header.set_xyzt_units("mm", "sec")
    nibabel.save(image, path)


def tiff(**metadata):
    is_imagej = "finterval" in metadata
    style = {"imagej": is_imagej, "ome": not is_imagej, "metadata": {"axes": "TYX", **metadata}}
    return lambda path: tifffile.imwrite(path, MOVIE, **style)


def metamorph(path):
    """A stack of one page, with each plane's distance, day and milliseconds in a tag."""
    planes = [(0, 1, 2460000, 90_000 * t, 2460000, 0) for t in range(5)]
    tags = [(33628, "I", 2, (3, 0), True), (33629, "2I", 15, np.ravel(planes).tolist(), True)]
    tifffile.imwrite(path, MOVIE, truncate=True, extratags=tags)
    content = path.read_bytes().replace(b'{"shape"', b" " * 8)
    for code, kind, written, count in ((33628, 4, 2, 1), (33629, 5, 15, 5)):
        entries = (struct.pack("<HHI", code, kind, n) for n in (written, count))
        content = content.replace(*entries)
    path.write_bytes(content)


def from_xarray(path):
    ticks = {"time": DATES[0] + np.arange(5) * np.timedelta64(90, "s")}
    xarray.DataArray(MOVIE, ticks, ("time", "y", "x"), "a").to_zarr(path.parent)


WRITERS = {
    "a.zarr": ome_zarr,
    "imagej.tif": tiff(finterval=90),
    "minutes.tif": tiff(finterval=1.5, tunit="min"),
    "interval.ome.tif": tiff(TimeIncrement=90_000, TimeIncrementUnit="ms"),
    "planes.ome.tif": tiff(Plane={"DeltaT": [0, 90, 180, 270, 360]}),
    "a.nd2": lambda path: writers.write_nd2(path, MOVIE, (1.0,) * 3, phases=[(5, 9e4)]),
    "phases.nd2": lambda path: writers.write_nd2(
        path, MOVIE, (1.0,) * 3, phases=[(2, 9e4), (3, 9e4)]
    ),
    "a.lif": lambda path: writers.write_lif_images(
        path, writers.lif_image("a", MOVIE, "tyx", {"t": 90})
    ),
    "a.czi": zeiss,
    "a.ims": lambda path: writers.write_imaris(path, MOVIE[:, None, None], seconds=90),
    "a.nii": nifti,
    "a.stk": metamorph,
    "a": from_xarray,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_states_its_interval(name, tmp_path):
    WRITERS[name](tmp_path / name)
    timing = open_image(tmp_path / name, time="all").timing
    seconds = {"millisecond": 1e-3, "second": 1, "minute": 60}[timing.unit]
    assert [timing.time_of(t) * seconds for t in range(5)] == pytest.approx(range(0, 450, 90))


@pytest.mark.parametrize(
    ("time", "start", "step"), [("all", 10, 1.5), ([2, 3], 13, 1.5), ([0, 2, 4], 10, 3)]
)
def test_the_labels_keep_their_frames_times(time, start, step, tmp_path):
    ome_zarr(tmp_path / "a.zarr", start=10)
    result = tiledseg.segment(tmp_path / "a.zarr", STROKES, time=time)
    result.save(tmp_path / "out.zarr", tmp_path / "out.tif")
    for group in ("out.zarr", "out.zarr/labels/classes"):
        multiscale = json.loads((tmp_path / group / ".zattrs").read_text())["multiscales"][0]
        scale, shift = multiscale["datasets"][-1]["coordinateTransformations"]
        found = multiscale["axes"][0]["unit"], shift["translation"][0], scale["scale"][0]
        assert found == ("minute", start, step)
    ome = tifffile.xml2dict(tifffile.tiffcomment(tmp_path / "out.tif"))["OME"]["Image"]["Pixels"]
    assert (ome["TimeIncrement"], ome["TimeIncrementUnit"]) == (step, "min")
    assert ome["Plane"][1]["DeltaT"] == start + step


def test_uneven_dates_are_kept_and_not_called_an_interval(tmp_path):
    cube = xarray.DataArray(MOVIE, {"time": DATES}, ("time", "y", "x"))
    result = tiledseg.segment(cube, STROKES, time="all")
    assert result.image.timing.date_of(3) == datetime.datetime(2024, 3, 9)
    result.save(tmp_path / "out.zarr", tmp_path / "out.tif")
    assert open_image(tmp_path / "out.zarr", time="all").timing.unit is None
    assert open_image(tmp_path / "out.tif", time="all").timing.time_of(3) == 10 * 86_400


def test_dates_with_a_time_zone_are_kept():
    zoned = pandas.DatetimeIndex(DATES).tz_localize("Etc/GMT-2")
    image = open_image(xarray.DataArray(MOVIE, {"time": zoned}, ("time", "y", "x")), time="all")
    assert image.timing.date_of(3) == datetime.datetime(2024, 3, 8, 22)


def test_strokes_of_several_dates_are_not_put_on_one_frame(tmp_path):
    cube = xarray.DataArray(MOVIE, {"time": DATES}, ("time", "y", "x"))
    lines = [shapely.LineString([(x, 1), (x, 5)]) for x in (1, 5)]
    layer = geopandas.GeoDataFrame({"class": ["a", "b"], "date": DATES[:2]}, geometry=lines)
    layer.to_file(tmp_path / "strokes.gpkg")
    for strokes in (layer, tmp_path / "strokes.gpkg"):
        with pytest.raises(InputError, match="several values of 'date'"):
            tiledseg.segment(cube, strokes, time="all")
    assert len(tiledseg.segment(cube, layer.assign(date=DATES[0]), time="all").classes) == 2


@pytest.mark.parametrize("time", ["all", 0, 3, [0, 1]])
@pytest.mark.parametrize("axes", ["ZYX", "CYX"])
def test_a_movie_saved_as_slices_or_channels_points_to_axes(axes, time, tmp_path):
    metadata = {"axes": axes, "finterval": 600}
    tifffile.imwrite(path := tmp_path / "a.tif", MOVIE, imagej=True, metadata=metadata)
    with pytest.raises(InputError, match="`axes='tyx'`"):
        open_image(path, time=time)
    assert open_image(path, time=time, axes="tyx").timing.interval == 600


def test_time_all_suits_a_plain_picture_and_evaluate_a_volume(tmp_path):
    for picture in (SCENE.image, MOVIE[0]):
        assert open_image(picture, time="all").times == (0,)
    tiledseg.segment(MOVIE, STROKES, axes="zyx").save(tmp_path / "volume.zarr")
    score = tiledseg.evaluate(tmp_path / "volume.zarr", np.stack([SCENE.truth] * 5))
    assert score.overall_accuracy > 0.95

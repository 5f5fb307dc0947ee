"""The objects that people hold in Python, and what they are shown."""

import json
import urllib.request

import geopandas
import matplotlib
import numpy as np
import pytest
import shapely
import xarray

import tiledseg
from tests import scenes
from tests.test_docs import ROOT

TRUTH = np.tile(np.repeat([1, 2], 40), (60, 1))
MARKS = TRUTH * (np.arange(60) == 30)[:, None]
BANDS = np.array([TRUTH * 50, 200 - TRUTH * 50], "u2")
CLASSES = {"<b>Wood": 1, "Crop": 2}


def on_a_map():
    places = {"x": 500_005 + 10.0 * np.arange(80), "y": 4_000_595 - 10.0 * np.arange(60)}
    bands = {name: (("y", "x"), band) for name, band in zip(("red", "nir"), BANDS, strict=True)}
    return xarray.Dataset(bands, places, {"crs": "EPSG:32633"}).chunk()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda cube: cube,
        lambda cube: xarray.DataTree.from_dict({"scale0": cube, "scale1": cube.isel(x=[0])}),
    ],
)
def test_a_dataset_and_a_frame_in_another_system_go_in_and_tables_come_out(wrap):
    boxes = [shapely.box(left, 4_000_100, left + 200, 4_000_300) for left in (500_100, 500_500)]
    fields = {"cover": ["Wood", "Crop"], "seen": np.array(["2020", "2021"], "datetime64[s]")}
    polygons = geopandas.GeoDataFrame(fields, geometry=boxes, crs="EPSG:32633").to_crs(3857)
    result = tiledseg.segment(wrap(on_a_map()), polygons, class_field="cover")
    assert result.probabilities.sel({"class": "Wood"})[0, 0] > 0.9
    assert (result.labels.attrs["nodata"], result.labels.attrs["crs"]) == (0, "EPSG:32633")
    assert result.areas().to_pandas()["area_ha"].tolist() == [24, 24]
    objects = result.instances()
    points = objects.to_geopandas()
    assert points.crs == "EPSG:32633"
    assert shapely.get_coordinates(points.geometry).tolist() == [
        [500_200, 4_000_300],
        [500_600, 4_000_300],
    ]
    assert objects.to_anndata().to_df().to_dict("list") == {"red": [50, 100], "nir": [150, 100]}


def test_a_gis_layer_is_on_the_chosen_date():
    scene = on_a_map()
    cube = xarray.concat([scene.roll(x=40), scene], "time")
    boxes = [shapely.box(left, 4_000_100, left + 200, 4_000_300) for left in (500_100, 500_500)]
    polygons = geopandas.GeoDataFrame({"class": [1, 2]}, geometry=boxes, crs="EPSG:32633")
    np.testing.assert_array_equal(tiledseg.segment(cube, polygons, time=1).labels, TRUTH)
    with pytest.raises(tiledseg.InputError, match="GeoDataFrame is in WGS 84 / UTM zone 33N, but"):
        tiledseg.segment(TRUTH, polygons)


def test_a_named_index_names_the_regions():
    halves = [shapely.box(0, top, 80, top + 30) for top in (0, 30)]
    regions = geopandas.GeoDataFrame({"name": ["Top", "Bottom"]}, geometry=halves).set_index("name")
    areas = tiledseg.segment(BANDS, MARKS, axes="cyx", regions=regions).areas()
    assert [area.region for area in areas] == ["Top", "Top", "Bottom", "Bottom"]


def test_a_transform_is_kept_only_on_its_own_grid():
    image = xarray.DataArray(BANDS, dims=("c", "y", "x"), attrs={"transform": {"global": "Scale"}})
    assert tiledseg.segment(image, MARKS).labels.attrs["transform"] == {"global": "Scale"}
    assert "transform" not in tiledseg.segment(image, MARKS, region=(20, 0, 40, 60)).labels.attrs


def test_variables_that_do_not_agree_are_refused():
    cube = on_a_map().assign(depth=(("z", "y", "x"), BANDS))
    with pytest.raises(tiledseg.InputError, match="red and depth differ"):
        tiledseg.open_image(cube)


def test_what_a_notebook_shows_is_short_and_names_stay_text(capsys):
    result = tiledseg.segment(BANDS, MARKS, axes="cyx", classes=CLASSES, progress=True)
    assert "#] Indexing" in capsys.readouterr().err
    assert repr(result) == "<tiledseg.Result of 80 × 60 pixels: <b>Wood, Crop>"
    image = tiledseg.open_image(BANDS, axes="cyx")
    assert repr(image) == "<tiledseg.Image of the array: cyx (2, 60, 80), uint16>"
    assert "&lt;b&gt;Wood" in result._repr_html_()
    assert "<img" in result._repr_html_()


def test_the_viewer_hands_back_its_strokes_and_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [scenes.feature("LineString", [[x, 5], [x, 55]], f"At {x}") for x in (10, 70)]
    (tmp_path / "s.geojson").write_text(json.dumps(scenes.collection(*lines)))
    viewer = tiledseg.view(on_a_map().drop_vars(["x", "y"]).drop_attrs(), "s.geojson")
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            viewer.address
        ) as page:
            assert b"glass" in page.read()
        result, strokes = viewer.result, viewer.strokes
    finally:
        viewer.close()
    np.testing.assert_array_equal(result.labels, TRUTH)
    np.testing.assert_array_equal(tiledseg.segment(BANDS, strokes, axes="cyx").labels, TRUTH)
    with pytest.raises(tiledseg.InputError, match="closed"):
        viewer.result  # noqa: B018


@pytest.mark.system
def test_the_example_notebook(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(ROOT / "examples")
    names = {}
    for cell in json.loads((ROOT / "examples/notebook.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    truth = 100 * names["is_crop"].mean().compute()
    crop = names["table"].set_index("name").loc["Crop"]
    assert crop["estimated_percent_low"] < truth < crop["estimated_percent_high"]
    assert names["axes"].images


def test_a_bare_mask_that_fits_either_way_round_is_refused():
    square = xarray.DataArray(50 * TRUTH[:, 10:70].T, dims=("x", "y"))
    with pytest.raises(tiledseg.InputError, match="either way round"):
        tiledseg.segment(square, MARKS[:, 10:70].T)
    named = xarray.DataArray(MARKS[:, 10:70].T, dims=("x", "y"))
    np.testing.assert_array_equal(tiledseg.segment(square, named).labels, TRUTH[:, 10:70])


def test_a_gap_in_the_coordinates_gives_no_area():
    kept = np.r_[0:20, 30:80]
    with pytest.raises(tiledseg.InputError, match="not evenly spaced"):
        tiledseg.open_image(on_a_map().isel(x=kept))
    ticks = {"y": ("y", np.arange(60.0), {"units": "um"}), "x": ("x", 1.0 * kept, {"units": "um"})}
    assert tiledseg.open_image(xarray.DataArray(TRUTH[:, kept], ticks)).grid.unit is None


def test_labels_keep_their_names_as_regions_and_as_a_result():
    result = tiledseg.segment(on_a_map(), MARKS, classes={"Glass*": 1, "Crop": 2})
    areas = result.refined(regions=result.labels).areas()
    assert {area.region for area in areas} == {"Crop"}
    scores = tiledseg.evaluate(result.labels, TRUTH, classes={"1": 1, "2": 2})
    assert scores.iou == tiledseg.evaluate(result, TRUTH, classes={"1": 1, "2": 2}).iou


def test_resampled_labels_drop_the_transform_of_the_original():
    scene = on_a_map().to_dataarray()
    stated = {"crs_wkt": "EPSG:32633", "GeoTransform": "500000 10 0 4000600 0 -10"}
    scene = scene.assign_coords(spatial_ref=xarray.DataArray(0, attrs=stated))
    assert tiledseg.segment(scene, MARKS).labels.spatial_ref.attrs == stated
    assert list(tiledseg.segment(scene, MARKS, mpp=20).labels.spatial_ref.attrs) == ["crs_wkt"]
    assert scene.spatial_ref.attrs == stated


def test_each_variable_may_have_its_own_value_for_no_data():
    scene = on_a_map().astype("i4").compute()
    for column, (name, nodata) in enumerate({"red": -9999, "nir": -32768}.items()):
        scene[name][:, column] = nodata
        scene[name].attrs["_FillValue"] = nodata
    labels = tiledseg.segment(scene.chunk(), MARKS).labels
    np.testing.assert_array_equal(labels, np.where(np.arange(80) < 2, 0, TRUTH))

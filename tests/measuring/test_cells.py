import csv
import html
import json
import re
import shlex

import numpy as np
import pytest
import rasterio
import shapely
import tifffile
from PIL import Image
from scipy import ndimage
from skimage import color, measure, segmentation

import tiledseg
from tests import scenes
from tiledseg.algorithms.cells import borders
from tiledseg.algorithms.cells.parting import Parting
from tiledseg.cli.main import main
from tiledseg.measuring import learning

NAMES = {"Background*": 1, "Negative": 2, "Positive": 3}

pytestmark = pytest.mark.usefixtures("small_tiles")


def shuffled_ids(shape):
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 4)
    ids, count = ndimage.label(field > field.std())
    numbers = np.r_[0, 1 + 37 * rng.permutation(count)]
    numbers[2] = numbers[count]  # One object in two parts, far apart.
    return numbers[ids]


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def nuclei(shape=(640, 700), radius=9):
    """Pairs that touch, of which one is half positive and half negative; and specks."""
    y, x = np.indices(shape)
    ids = np.zeros(shape, int)
    centres = [(a, b + c) for a in range(32, 620, 60) for b in range(26, 660, 60) for c in (0, 16)]
    for number, (row, column) in enumerate(centres, 1):
        ids[np.hypot(y - row, x - column) < radius] = number
    classes = np.where(ids > 0, 2 + (ids % 3 == 0), 1)
    classes[(ids % 3 == 0) & (ids > 0) & (y % 60 < 28)] = 2  # A quarter of each positive one.
    classes[(y % 60 < 3) & (x % 60 < 3)] = 3
    image = np.array([0, 20, 120, 220], "u1")[classes]
    strokes = classes * (np.random.default_rng(0).random(shape) < 0.01)
    return image, strokes, ids


@pytest.mark.parametrize("shape", [(600, 700), (70, 110, 140)])
def test_shapes_are_those_of_scikit_image(shape):
    ids = shuffled_ids(shape)
    image = np.random.default_rng(1).random(shape)
    found = tiledseg.measure(image, ids, axes="zyx"[-len(shape) :], spacing=[0.5] * len(shape))
    known = measure.regionprops(ids, image, spacing=0.5)
    assert found["id"].tolist() == [one.label for one in known]
    np.testing.assert_array_equal(found.ids, ids)
    np.testing.assert_allclose(found["mean_0"], [one.intensity_mean for one in known], 1e-5)
    solid = [n for n, one in enumerate(known) if min(one.image.shape) > 2]
    columns = {"major_axis_um": "axis_major_length", "minor_axis_um": "axis_minor_length"}
    columns |= {"solidity": "solidity"} | ({"perimeter_um": "perimeter"} if len(shape) == 2 else {})
    for column, name in columns.items():
        expected = [getattr(known[n], name) for n in solid]
        np.testing.assert_allclose(found[column][solid], expected, 1e-5, err_msg=column)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 1, 1), (1, 2)])
def test_a_ball_has_its_surface_with_any_spacing(spacing):
    places = np.indices([60 // size for size in spacing]).T * spacing - 30
    ball = (np.linalg.norm(places, axis=-1).T < 22).astype("u1")
    found = tiledseg.measure(ball, ball, axes="zyx"[-ball.ndim :], spacing=spacing)
    if ball.ndim == 3:
        assert found["surface_um2"] == pytest.approx(4 * np.pi * 22**2, rel=0.03)
    else:
        assert found["perimeter_um"] == pytest.approx(2 * np.pi * 22, rel=0.03)
    assert found["elongation"] == pytest.approx(1, abs=0.02)


def test_rings_and_stains():
    ids = shuffled_ids((600, 700))
    stains = np.zeros((*ids.shape, 3))
    stains[..., 0], stains[..., 1] = 0.3 * (ids > 0), np.where(ids > 0, 0.1 + 0.2 * (ids % 3), 0.15)
    image = np.round(255 * 10 ** -(stains @ color.rgb_from_hdx)).astype("u1")
    found = tiledseg.measure(
        image, ids, ring=2, spacing=[0.5], positive={"od_dab": [0.2, 0.4, 0.6]}
    )
    np.testing.assert_allclose(found["od_dab"], 0.1 + 0.2 * (found["id"] % 3), atol=0.01)
    np.testing.assert_allclose(found["od_haematoxylin"], 0.3, atol=0.01)
    np.testing.assert_allclose(found["ring_od_dab"], 0.15, atol=0.01)
    np.testing.assert_array_equal(found["grade"], found["id"] % 3)
    cells = np.bincount(segmentation.expand_labels(ids, 4).ravel())[found["id"]]
    assert found["cell_pixels"].sum() == cells.sum()
    np.testing.assert_allclose(found["cell_pixels"], cells, atol=3)  # Ties go either way.


def test_a_nucleus_is_one_object_of_one_class_and_is_seen(tmp_path):
    image, strokes, ids = nuclei()
    result = tiledseg.segment(image, strokes, classes=NAMES, spacing=[1])
    paths = [tmp_path / name for name in ("cells.csv", "cells.geojson", "cells.tif")]
    result.save(
        tmp_path / "areas.csv",
        tmp_path / "report.html",
        instances=paths,
        split=["Negative", "Positive"],
        positive="mean_0=100,150,250",
    )
    _, negative, positive = rows_of(tmp_path / "areas.csv")
    assert (int(negative["count"]), int(positive["count"])) == (147, 73)
    assert float(positive["percent_of_count"]) == pytest.approx(100 * 73 / 220)
    assert (float(negative["h_score"]), float(positive["h_score"])) == (100, 200)
    assert positive["positive_per_mm2"] == positive["count_per_mm2"]

    rows = rows_of(paths[0])
    features = json.loads(paths[1].read_text())["features"]
    assert len(rows) == len(features) == ids.max() == tifffile.imread(paths[2]).max()
    for row, feature in zip(rows, features, strict=True):
        properties = feature["properties"]
        assert (properties["objectType"], properties["class"]) == ("detection", row["name"])
        area = shapely.geometry.shape(feature["geometry"]).area
        assert area == properties["measurements"]["pixels"] == int(row["pixels"])
    assert "Positive 3&#10;" in (tmp_path / "report.html").read_text()
    assert len(result.refined(min_area=0).instances(["Negative", "Positive"])) > 220


def test_measure_writes_one_detection_for_each_id_and_counts_by_region(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = shuffled_ids((600, 700))
    names = {"axes": "CYX", "Channel": {"Name": ["DAPI", "CD8 α"]}}
    tifffile.imwrite("image.ome.tif", np.array([ids > 0, ids % 2], "u1"), metadata=names)
    tifffile.imwrite("ids.tif", ids.astype("u4"))
    tifffile.imwrite("tissue.tif", np.tile(np.repeat([1, 2], [100, 75]), (150, 1)).astype("u1"))
    command = "measure image.ome.tif ids.tif -o a.csv -o a.geojson --counts counts.csv --spacing 2"
    options = ["--regions", "tissue.tif", "--margin", "1=100", "--positive", "CD8 α=0.5"]
    assert main(command.split() + options) == 0
    rows = rows_of(tmp_path / "a.csv")
    shapes = shapely.get_parts(shapely.from_geojson((tmp_path / "a.geojson").read_text()))
    assert shapely.is_valid(shapes).all()
    assert shapely.area(shapes).tolist() == [int(row["pixels"]) for row in rows]
    x = np.array([float(row["x"]) for row in rows])
    np.testing.assert_allclose(
        [float(row["distance_to_1_um"]) for row in rows], 2 * (x - 399.5), atol=0.01
    )
    is_odd = np.array([int(row["id"]) % 2 == 1 for row in rows])
    zones = {"1": (0, 400), "2": (400, 700), "1 margin": (400, 450)}
    for row, (name, (left, right)) in zip(
        rows_of(tmp_path / "counts.csv"), zones.items(), strict=True
    ):
        is_in = (x >= left - 0.5) & (x < right - 0.5)
        assert (row["region"], int(row["count"])) == (name, is_in.sum())
        assert int(row["positive_count"]) == (is_in & is_odd).sum()
        assert float(row["reference_area_mm2"]) == pytest.approx((right - left) * 600 * 4e-6)


@pytest.mark.parametrize(("large", "radius"), [(1, 70), (12, 25), (24, 30)])
def test_a_few_large_objects_make_no_specks_of_the_small(large, radius):
    y, x = np.indices((420, 800))
    mask = (np.hypot(y % 20 - 10, x % 20 - 10) < 6) & (y < 60)
    for number in range(large):
        mask |= np.hypot(y - 160 - number // 8 * 90, x - 80 - number % 8 * 90) < radius
    strokes = (1 + mask) * (np.random.default_rng(0).random(mask.shape) < 0.01)
    result = tiledseg.segment(100.0 * mask, strokes, classes={"Background*": 1, "Disc": 2})
    assert len(result.instances("Disc")) == 120 + large


def test_shapes_in_degrees_are_those_on_the_ground(tmp_path):
    y, x = np.indices((100, 100))
    disc = (np.hypot(y - 50, (x - 50) / 2) < 20).astype("u1")
    placed = {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-5, 0, 10, 0, -1e-5, 60)}
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 100, 100, 1, dtype="uint8", **placed
    ) as file:
        file.write(disc, 1)
    found = tiledseg.measure(tmp_path / "a.tif", disc)
    assert found["elongation"] == pytest.approx(1, abs=0.02)
    assert found["major_axis_m"] == pytest.approx(40 * 1.114, rel=0.02)


def test_a_cohort_follows_the_least_size_and_an_image_may_lack_a_tissue(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, strokes, _ = nuclei()
    np.save("a.npy", image)
    model = tiledseg.train([(image, strokes)], classes=NAMES, split=["Negative", "Positive"])
    options = {"instances": "csv", "overwrite": True}
    counts = [
        sum(row["count"] or 0 for row in tiledseg.apply(model, ["a.npy"], "out", **more).rows)
        for more in (options, options | {"min_area": 0})
    ]
    assert counts[0] == 220 < counts[1]
    tissue = model.apply(np.minimum(image, 120), adapt="never")
    found = tiledseg.measure(image, nuclei()[2], regions=tissue, margin={"Positive": 5})
    assert np.isnan(found["distance_to_Positive_px"]).all()


@pytest.mark.parametrize("axes", ["yx", "zyx", "tyx"])
def test_measure_writes_a_report_whose_command_runs(axes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = shuffled_ids((200, 300)).astype("u4")
    count = len(np.unique(ids)) - 1
    ids = ids if axes == "yx" else np.array([ids, ids])
    for name, pixels in (("image.tif", (ids % 7).astype("u1")), ("ids.tif", ids)):
        tifffile.imwrite(name, pixels, metadata={"axes": axes.upper()})
    frames = ["--time", "all"] if axes == "tyx" else []
    command = "measure image.tif ids.tif -o r.html --counts c.csv --ring 2 --positive mean_0=3"
    assert main(command.split() + frames) == 0
    page = (tmp_path / "r.html").read_text()
    assert f"<td>{count}</td>" in page
    assert page.count("<title>Object ") == (0 if axes == "zyx" else count)
    assert "strokes" not in page
    shown = html.unescape(re.search("<pre>tiledseg (.*)</pre>", page)[1])
    assert main([*shlex.split(shown), "--overwrite"]) == 0
    assert (tmp_path / "r.html").read_text() == page


def test_a_cell_without_a_ring_is_neither_positive_nor_negative(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = np.pad(np.kron(np.arange(1, 26).reshape(5, 5), np.ones((10, 10), int)), 10)
    np.save("ids.npy", ids)
    np.save("image.npy", np.full(ids.shape, 100.0))
    command = "measure image.npy ids.npy -o a.csv -o a.html --counts counts.csv --ring 3"
    assert main([*command.split(), "--positive", "ring_mean_0=10,50,200"]) == 0
    assert sorted(row["grade"] for row in rows_of(tmp_path / "a.csv")) == ["-1"] * 9 + ["2"] * 16
    (row,) = rows_of(tmp_path / "counts.csv")
    columns = ("count", "ungraded_count", "positive_percent_of_count", "h_score")
    assert [float(row[column]) for column in columns] == [25, 9, 100, 200]


def test_many_specks_get_a_warning():
    y, x = np.indices((600, 600))
    radii = np.where((y // 60 + x // 60) % 2, 20, 4)
    is_disc = np.hypot(y % 60 - 30, x % 60 - 30) < radii
    image = np.random.default_rng(0).normal(200, 20, y.shape) + 800 * is_disc
    result = tiledseg.segment(image, (1 + is_disc) * (y % 60 == 30))
    with pytest.warns(UserWarning, match="Not counted: 50 specks"):
        assert np.count_nonzero(result.instances(["2"])["name"] == "2") == 50


def test_measure_says_that_objects_without_data_are_left_out():
    ids = np.kron([[1, 2]], np.ones((8, 8), int))
    with pytest.warns(UserWarning, match="64 pixels of the objects have no data"):
        assert len(tiledseg.measure(np.where(ids == 1, np.nan, 1), ids)) == 1


def test_channels_that_did_not_label_are_measured():
    image, strokes, _ = nuclei()
    both = np.array([image, np.full_like(image, 7)])
    result = tiledseg.segment(both, strokes, classes=NAMES, axes="cyx", channels=[0])
    assert set(result.instances()["mean_1"]) == {7}


@pytest.mark.parametrize("form", ["result", "tissue.zarr", "tissue.geojson"])
def test_a_coarser_tissue_result_gives_the_regions(form, tmp_path):
    image, strokes, _ = nuclei()
    halves = np.tile(np.repeat([1, 2], [360, 340]), (640, 1))
    marks = halves * (np.indices(halves.shape).sum(axis=0) % 97 == 0)
    tissue = tiledseg.segment(
        halves * 1.0, marks, spacing=[1], mpp=4, classes={"Tumor": 1, "Stroma": 2}
    )
    if form != "result":
        tissue.save(tmp_path / form)
        tissue = tmp_path / form
    cells = tiledseg.segment(image, strokes, classes=NAMES, spacing=[1], regions=tissue)
    names, counts = np.unique(
        cells.instances(["Negative", "Positive"])["region"], return_counts=True
    )
    assert dict(zip(names, counts, strict=True)) == {"Tumor": 120, "Stroma": 100}


def test_outlines_teach_borders_that_the_mask_lacks_and_a_model_keeps_them(tmp_path):
    pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    seeds = np.zeros((300, 600), int)
    centres = np.indices((10, 24)).reshape(2, -1).T * 24 + (40, 20) + rng.integers(-5, 6, (240, 2))
    seeds[*centres.T] = np.arange(1, 241)
    ids = segmentation.expand_labels(seeds, 20)
    # The borders are bright, so that neither the mask nor the brightness parts the cells.
    image = 100.0 * (ids > 0) + 60 * segmentation.find_boundaries(ids) + rng.normal(0, 5, ids.shape)
    strokes = (1 + (ids > 0)) * (rng.random(ids.shape) < 0.01)
    outlines = ids * np.isin(ids, rng.choice(240, 12, replace=False) + 1)
    options = {"classes": {"Background*": 1, "Cell": 2}, "split": "Cell"}
    # A channel that is empty in training may show something later.
    with_empty = np.dstack([image, np.zeros_like(image)])
    with_spots = np.dstack([image, rng.random(ids.shape) < 0.01])
    model = tiledseg.train([(with_empty, strokes)], outlines=outlines, axes="yxc", **options)
    model.save(tmp_path / "cells.tsmodel")
    model = tiledseg.open_model(tmp_path / "cells.tsmodel")
    found = model.apply(with_spots[::-1], axes="yxc", adapt="never").instances()
    assert len(found) == pytest.approx(240, rel=0.05)
    under = np.asarray(found.ids)[::-1][*centres.T]
    assert len(np.unique(under)) > 230


def test_large_outlines_teach_on_a_coarser_grid(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(learning, "_LONGEST_PERIOD", 40)
    rng = np.random.default_rng(0)
    seeds = np.zeros((701, 953), int)
    centres = np.indices((5, 7)).reshape(2, -1).T * 110 + 130 + rng.integers(-20, 21, (35, 2))
    seeds[*centres.T] = np.arange(1, 36)
    ids = segmentation.expand_labels(seeds, 90)
    is_border = ndimage.binary_dilation(segmentation.find_boundaries(ids), iterations=3)
    image = (100.0 + 60 * is_border) * (ids > 0) + rng.normal(0, 5, ids.shape)
    strokes = (1 + (ids > 0)) * (rng.random(ids.shape) < 0.005)
    outlines = ids * np.isin(ids, rng.choice(35, 8, replace=False) + 1)
    result = tiledseg.segment(image, strokes, classes={"Background*": 1, "Cell": 2})
    found = np.asarray(result.instances("Cell", outlines=outlines).ids)
    assert found.max() == 35
    assert min(borders.best_overlap(ids == number, found) for number in range(1, 36)) > 0.8


@pytest.mark.parametrize(("smallest", "count"), [(2000, 1), (300, 2)])
def test_no_part_is_cut_off_that_is_far_smaller_than_any_outline(smallest, count):
    y, x = np.indices((80, 120))
    body, lobe = np.hypot(y - 40, x - 40), np.hypot(y - 40, x - 80)
    is_cell = (body < 28) | (lobe < 16)
    is_interior = (body < 21) | (lobe < 9)
    chances = np.array([~is_cell, is_interior, is_cell & ~is_interior], np.float32)[:, None]
    numbers = borders.objects_of(chances, Parting(2500, small=smallest), (0, 1, 1))
    assert len(np.unique(numbers[0, is_cell])) == count


def test_bad_input_is_refused(tmp_path):
    image, strokes, ids = nuclei()
    result = tiledseg.segment(image, strokes, classes=NAMES)
    square = scenes.feature("Polygon", [scenes.rectangle(20, 20, 40, 40)], "Negative")
    colours = np.random.default_rng(0).integers(1, 255, (20, 3), "u1")
    Image.fromarray(colours[ids % 20] * (ids > 0)[..., None]).save(tmp_path / "picture.png")
    elsewhere = np.roll(ids * (ids < 9), 30, axis=0)
    for call, message in [
        (lambda: tiledseg.measure(image, ids[::2, ::2]), "level="),
        (lambda: tiledseg.measure(image, ids > 0), "binary mask"),
        (lambda: tiledseg.measure(image, 255 * (ids > 0)), "its own number"),
        (lambda: tiledseg.measure(image, tmp_path / "picture.png"), "its own number"),
        (lambda: tiledseg.measure(image, -ids), "needs whole numbers"),
        (lambda: tiledseg.measure(image, ids[:300]), "has shape"),
        (lambda: result.instances(positive="CD8=3"), "names 'CD8', but the measurements are"),
        (lambda: result.instances(positive="mean_0=3,2,1"), "three that rise"),
        (lambda: result.instances(ring=500), "from 1 to 128 pixels"),
        (lambda: result.instances("Negative", outlines=[square] * 3), "overlap at x 30, y 30"),
        (lambda: result.instances(outlines=ids), "needs `split=`"),
        (lambda: result.instances("Negative", outlines=elsewhere), "of the outlines' area"),
        (lambda: result.refined(margin={"Tumor": 3}), "needs `regions=`"),
    ]:
        with pytest.raises(tiledseg.InputError, match=message):
            call()

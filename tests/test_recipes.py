"""The recipes of the manual's walk-throughs, as they are written there."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image
from scipy import ndimage

from benchmarks.cases import SKIN
from benchmarks.cells import matched
from tests import scenes
from tests.test_docs import WALK_THROUGHS, commands, text_of

pytestmark = pytest.mark.system

RECIPES = [words for name in WALK_THROUGHS for words in commands(text_of(name))]


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Link files under the names that a recipe gives them, and run the commands that use them."""
    monkeypatch.chdir(tmp_path)

    def run(first_word, files=None, number=0):
        for name, source in (files or {}).items():
            Path(name).symlink_to(source)
        found = [words for words in RECIPES if words[1] == first_word]
        outcome = cli(*found[number])
        assert outcome.status == 0, outcome.err

    return run


def table(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_shares_in_two_cores(follow, data):
    boxes = {"A1": (700, 600, 1400, 1300), "A2": (800, 1800, 1500, 2500)}
    cores = [scenes.feature("Polygon", [scenes.rectangle(*box)]) for box in boxes.values()]
    for core, name in zip(cores, boxes, strict=True):
        core["properties"]["name"] = name
    Path("cores.geojson").write_text(json.dumps(scenes.collection(*cores)))
    follow("skin.svs", {"skin.svs": SKIN[0], "strokes.geojson": SKIN[1]})
    for name in boxes:
        rows = [row for row in table("cores.csv") if row["region"] == name]
        assert sum(float(row["area_mm2"]) for row in rows) == pytest.approx((0.7 * 0.499) ** 2)
        assert sum(float(row["percent"] or 0) for row in rows) == pytest.approx(100, abs=0.01)


def test_counting_nuclei(follow, data):
    case = data / "classes/fluo-nuclei/dsb"
    follow(
        "nuclei.png",
        {"nuclei.png": case / "image.png", "nuclei-strokes.png": case / "scribbles.png"},
    )
    ids, rows = tifffile.imread("nuclei.tif"), table("nuclei.csv")
    f1, _ = matched(ids, np.asarray(Image.open(case / "instances.png")), np.zeros_like(ids))
    assert f1 >= 0.88
    assert [float(row["area_um2"]) for row in rows] == (np.bincount(ids.ravel())[1:] / 4).tolist()
    assert int(table("counts.csv")[1]["count"]) == len(rows)


@pytest.mark.parametrize("name", ["22_2", "34_3"])
def test_a_ki67_index(follow, data, name):
    case = data / "classes/ihc-ki67" / name
    follow("ki67.png", {"ki67.png": case / "image.png", "ki67-strokes.png": case / "scribbles.png"})
    truth = np.asarray(Image.open(case / "truth.png"))
    negative, positive = (ndimage.label(truth == value)[1] for value in (2, 3))
    rows = table("ki67.csv")
    index = float(rows[2]["percent_of_count"])
    assert index == pytest.approx(100 * positive / (negative + positive), abs=5)
    detections = json.loads(Path("nuclei.geojson").read_text())["features"]
    assert len(detections) == sum(int(row["count"]) for row in rows[1:])


def test_cells_in_each_tissue(follow, data):
    follow("tissue.svs", {"tissue.svs": SKIN[0], "tissue-strokes.geojson": SKIN[1]})
    # Model-labelled strokes: the darkest blue points of the slide, and some that are far lighter.
    pixels = tifffile.imread(SKIN[0])[..., :3]
    red = ndimage.uniform_filter(pixels[..., 0].astype(float), 5)
    is_nucleus = (red < 85) & (pixels[..., 2] > pixels[..., 0])
    strokes = [
        scenes.feature("MultiPoint", (points[:: len(points) // 300, ::-1] + 0.5).tolist(), name)
        for name, mask in (("Nucleus", is_nucleus), ("Background*", red > 140))
        for points in [np.argwhere(mask)]
    ]
    Path("nuclei-strokes.geojson").write_text(json.dumps(scenes.collection(*strokes)))
    follow("tissue.svs", number=1)
    rows = {row["region"]: row for row in table("densities.csv") if row["name"] == "Nucleus"}
    cells = table("cells.csv")
    for name, row in rows.items():
        own = [cell for cell in cells if name in cell["region"].split("; ")]
        assert float(row["count_per_mm2"]) == pytest.approx(
            len(own) / float(row["reference_area_mm2"])
        )
        distances = [float(cell["distance_to_Epidermis_um"]) for cell in own]
        if name in ("Epidermis", "Epidermis margin"):
            assert max(distances) <= (1 if name == "Epidermis" else 51)
    densities = {name: float(row["count_per_mm2"]) for name, row in rows.items()}
    assert densities["Epidermis"] > 2 * densities["Dermis"] > 10 * densities["Glass"]


def test_mitochondria_in_3d(follow, data):
    case = data / "other/em-volume"
    follow(
        "volume.tif",
        {"volume.tif": case / "image.tif", "volume-strokes.tif": case / "scribbles.tif"},
    )
    found, true = zarr.open("volume.ome.zarr/0")[:] == 3, tifffile.imread(case / "truth.tif") == 3
    rows = [row for row in table("organelles.csv") if row["name"] == "Mitochondrion"]
    sizes = np.bincount(ndimage.label(found)[0].ravel())[1:]
    assert [int(row["pixels"]) for row in rows] == sizes.tolist()
    assert (found & true).sum() / (found | true).sum() > 0.5


def test_area_by_frame(follow):
    movie, truth = scenes.colonies(growth=3)
    tifffile.imwrite("movie.tif", movie, imagej=True, metadata={"axes": "TYX"})
    strokes = scenes.collection(*scenes.colony_strokes(time=2))
    Path("movie-strokes.geojson").write_text(json.dumps(strokes))
    follow("movie.tif")
    areas = [int(row["pixels"]) for row in table("growth.csv") if row["name"] == "Colony"]
    np.testing.assert_allclose(areas, (truth == 2).sum(axis=(1, 2)), 0.1)


def test_an_error_matrix(follow, data):
    case = data / "classes/aerial/tile1_part1"
    names = {"scene.jpg": "image.jpg", "scene-strokes.png": "scribbles.png"}
    follow("scene.jpg", {name: case / source for name, source in names.items()})
    follow("cover.tif", {"scene-truth.png": case / "truth.png"})
    truth, strokes = (np.asarray(Image.open(case / f"{n}.png")) for n in ("truth", "scribbles"))
    right = (tifffile.imread("cover.tif") == truth)[(truth > 0) & (strokes == 0)]
    total = table("errors.csv")[-1]
    assert int(total["total"]) == right.size
    assert float(total["overall_accuracy"]) == pytest.approx(right.mean(), abs=1e-4)


def test_landsat_from_bands_to_an_error_matrix(follow, data):
    files = (data / "more-formats/landsat").iterdir()
    follow("lsat7_2000_*.tif", {file.name.removeprefix("landsat96_"): file for file in files})
    document = json.loads(Path("checks.geojson").read_text())
    with rasterio.open("strata.tif") as cover:  # This map stands in for a person's answers.
        truth = cover.read(1, masked=True).filled(0).astype(int)
        for point in document["features"]:
            row, column = point["properties"]["chk_y"], point["properties"]["chk_x"]
            point["properties"]["class"] = int(truth[row, column]) or None
    Path("checks.geojson").write_text(json.dumps(document))
    follow("lsat7_2000_*.tif", number=1)
    follow("land.tif")
    with rasterio.open("land.tif") as land, rasterio.open("lsat7_2000_70.tif") as band:
        assert land.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        np.testing.assert_array_equal(land.read(1) > 0, has_data := band.read_masks(1) > 0)
    hectares = sum(float(row["area_ha"]) for row in table("land.csv"))
    assert hectares == pytest.approx(has_data.sum() * 28.5**2 / 1e4)
    true_hectares = np.bincount(truth[has_data]) * 28.5**2 / 1e4
    main = [row for row in table("land.csv") if true_hectares[int(row["value"])] > hectares / 20]
    assert len(main) == 4
    for row in main:
        low, high = (float(row[f"estimated_area_ha_{end}"]) for end in ("low", "high"))
        assert low < true_hectares[int(row["value"])] < high
    assert float(table("accuracy.csv")[-1]["overall_accuracy"]) > 0.55

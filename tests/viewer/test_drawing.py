import json
from pathlib import Path

import numpy as np
import pytest
import shapely

from tests import scenes
from tests.scenes import collection, feature, raster_of, rectangle
from tiledseg import InputError, open_image, read_strokes
from tiledseg.viewer.drawing import Drawing, brush_area, lasso_area

BLANK = np.zeros((60, 80), np.uint8)
LINE = np.array([[5.3, 10.2], [30.6, 10.4]])
BOX = lasso_area(np.array(rectangle(40, 20, 50, 30), float))
FROM_QUPATH = [
    feature("Polygon", [rectangle(5, 35, 25, 55), rectangle(10, 40, 15, 45)], "Tumor", name_="x"),
    feature("MultiPoint", [[70, 5], [70, 9]], "Stroma", measurements={"a": 1}),
    feature("Point", [1, 1], objectType="detection"),
    feature("Point", [2, 2], "Tumor", {"z": 0, "t": 1}),
    feature("LineString", [[30, 50], [70, 50]], "Stroma"),
]


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "a.geojson")


def saved(path):
    return json.loads(Path(path).read_text())["features"]


def trained(path, image=BLANK):
    return raster_of(read_strokes(path, image, fewest_classes=1))


@pytest.mark.parametrize("kind", ["plain", "region", "map"])
def test_strokes_are_saved_where_they_were_drawn(kind, path, tmp_path):
    image = {
        "plain": lambda: open_image(BLANK),
        "region": lambda: open_image(
            np.zeros((500, 500)), spacing=[1], mpp=2, region=(100, 200, 160, 120)
        ),
        "map": lambda: open_image(scenes.write_geotiff(tmp_path / "a.tif", BLANK[None])),
    }[kind]()
    drawing = Drawing(path, image)
    drawing.paint("strokes", "a", shapely.box(5, 10, 31, 13), (0, 0))
    drawing.paint("strokes", "b", BOX, (0, 0))
    expected = BLANK.copy()
    expected[10:13, 5:31], expected[20:30, 40:50] = 1, 2
    np.testing.assert_array_equal(trained(path, image), expected)
    again = Drawing(path, image)
    assert again.colours("strokes") == drawing.colours("strokes")
    assert again.state["strokes"].marks[1].geometry.hausdorff_distance(BOX) < 1e-3


@pytest.mark.parametrize("size", [1, 2, 5, 16])
def test_a_brush_trains_on_as_many_pixels_as_it_is_wide(size, path):
    Drawing(path, open_image(BLANK)).paint("strokes", "a", brush_area(LINE, size), (0, 0))
    assert set(trained(path).sum(axis=0)[6:30]) == {size}


def test_the_last_stroke_is_on_top_however_large_it_is(path):
    drawing = Drawing(path, open_image(BLANK))
    drawing.paint("strokes", "a", BOX, (0, 0))
    drawing.paint("strokes", "b", shapely.box(45, 0, 80, 60), (0, 0))
    assert trained(path)[25, [44, 45]].tolist() == [1, 2]


def test_what_is_not_changed_is_kept_as_it_was(path):
    Path(path).write_text(json.dumps(collection(*FROM_QUPATH)))
    drawing, before = Drawing(path, open_image(BLANK)), trained(path)
    drawing.paint("strokes", "Z", BOX, (0, 0))
    assert saved(path)[:5] == FROM_QUPATH
    drawing.erase("strokes", {"Stroma"}, shapely.box(50, 7, 80, 60), (0, 0))
    drawing.rename("strokes", "Tumor", "Tumour")
    assert saved(path)[0] == FROM_QUPATH[2]
    assert saved(path)[2]["properties"]["measurements"] == {"a": 1}
    before[20:30, 40:50], before[7:, 51:] = 3, 0
    np.testing.assert_array_equal(trained(path), before)
    for _ in range(5):
        drawing.undo()
    assert saved(path) == FROM_QUPATH
    for _ in range(5):
        drawing.redo()
    np.testing.assert_array_equal(trained(path), before)


def test_an_empty_class_lasts_and_a_deleted_one_can_come_back(path):
    drawing = Drawing(path, open_image(BLANK))
    drawing.recolour("strokes", drawing.rename("strokes", drawing.add("strokes"), "20"), (1, 2, 3))
    assert Drawing(path, open_image(BLANK)).colours("strokes") == {"20": (1, 2, 3)}
    for kind in ("strokes", "edits"):
        drawing.paint(kind, "20", BOX, (0, 0))
    drawing.remove("strokes", "20")
    assert saved(path) == saved(drawing.sketches["edits"].location) == []
    drawing.undo()
    assert trained(path).max() == trained(drawing.sketches["edits"].location).max() == 20
    assert not Path(drawing.sketches["regions"].location).exists()


def test_a_region_stays_one_named_object(path):
    drawing = Drawing(path, open_image(BLANK))
    for area in (BOX, brush_area(LINE, 5)):
        drawing.paint("regions", "Core", area, (0, 0))
    (region,) = saved(drawing.sketches["regions"].location)
    assert (region["properties"]["name"], region["geometry"]["type"]) == ("Core", "MultiPolygon")


def test_another_programs_change_is_not_lost(path, tmp_path):
    drawing = Drawing(path, open_image(BLANK))
    drawing.paint("strokes", "a", BOX, (0, 0))
    Path(path).write_text("theirs")
    drawing.add("strokes")
    assert [file.read_text() for file in tmp_path.glob("*.bak")] == ["theirs"]


@pytest.mark.parametrize(
    ("name", "text"), [("a.png", ""), ("a.json", '{"shapes": []}'), ("a.geojson", "{")]
)
def test_a_file_that_could_not_be_saved_back_is_refused(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=name):
        Drawing(str(tmp_path / name), open_image(BLANK))

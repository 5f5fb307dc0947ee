import json

import numpy as np
import pytest

from tests import scenes
from tests.scenes import collection, feature, raster_of, rectangle
from tiledseg import InputError, open_image, read_strokes
from tiledseg.napari.sketch import Sketch

BLANK = np.zeros((60, 80), np.uint8)
PATH = ("path", np.array([[10.0, 5], [10, 30]]))
BOX = ("rectangle", np.array([[19.5, 39.5], [19.5, 49.5], [29.5, 49.5], [29.5, 39.5]]))
FROM_QUPATH = [
    feature("Polygon", [rectangle(5, 35, 25, 55), rectangle(10, 40, 15, 45)], "Tumor", name_="x"),
    feature("MultiPoint", [[70, 5], [70, 9]], "Stroma", measurements={"a": 1}),
    feature("Point", [1, 1], objectType="detection"),
    feature("Point", [2, 2], "Tumor", {"z": 0, "t": 1}),
]


def shapes(sketch):
    return [mark.shape for mark in sketch.marks]


def draw(sketch, name, shape):
    assert sketch.update([*shapes(sketch), shape], sketch.add_class(name))


def saved(sketch):
    with open(sketch.location) as file:
        return json.load(file)["features"]


@pytest.mark.parametrize("kind", ["plain", "region", "map"])
def test_strokes_are_saved_where_they_were_drawn(kind, tmp_path):
    image = {
        "plain": lambda: open_image(BLANK),
        "region": lambda: open_image(
            np.zeros((500, 500)), spacing=[1], mpp=2, region=(100, 200, 160, 120)
        ),
        "map": lambda: open_image(scenes.write_geotiff(tmp_path / "a.tif", BLANK[None])),
    }[kind]()
    sketch = Sketch(str(tmp_path / "a.geojson"), image)
    draw(sketch, "a", PATH)
    draw(sketch, "b", BOX)
    expected = BLANK.copy()
    expected[10, 5:31], expected[20:30, 40:50] = 1, 2
    np.testing.assert_array_equal(raster_of(read_strokes(sketch.location, image)), expected)
    again = Sketch(sketch.location, image)
    assert again.colours == sketch.colours
    np.testing.assert_allclose(shapes(again)[1][1], BOX[1], atol=1e-3)


def test_what_is_not_edited_is_kept_as_it_was(tmp_path):
    (tmp_path / "a.geojson").write_text(json.dumps(collection(*FROM_QUPATH)))
    sketch = Sketch(str(tmp_path / "a.geojson"), open_image(BLANK))
    assert not sketch.update([(kind, np.float32(v)) for kind, v in shapes(sketch)], "Tumor")
    draw(sketch, "New", PATH)
    assert saved(sketch)[:4] == FROM_QUPATH

    sketch.update([shape for n, shape in enumerate(shapes(sketch)) if n != 1], "New")
    assert saved(sketch)[:3] == [FROM_QUPATH[0], *FROM_QUPATH[2:]]
    assert saved(sketch)[3]["geometry"]["coordinates"] == [[70, 9]]
    assert saved(sketch)[3]["properties"]["measurements"] == {"a": 1}
    sketch.rename("Tumor", "Tumour")
    assert len(saved(sketch)[2]["geometry"]["coordinates"]) == 2
    for _ in range(5):
        sketch.undo()
    assert saved(sketch) == FROM_QUPATH


def test_a_moved_shape_keeps_its_class_and_a_removed_class_can_be_undone(tmp_path):
    sketch = Sketch(str(tmp_path / "a.geojson"), open_image(BLANK))
    draw(sketch, "a", PATH)
    draw(sketch, "b", ("ellipse", BOX[1]))
    sketch.update([("path", PATH[1] + 3), shapes(sketch)[1]], "b")
    strokes = read_strokes(sketch.location, open_image(BLANK))
    assert strokes.pixels == (26, pytest.approx(25 * np.pi, abs=3))
    sketch.remove_class("a")
    assert len(saved(sketch)) == 1
    sketch.undo()
    assert [f["properties"]["classification"]["name"] for f in saved(sketch)] == ["a", "b"]


def test_another_programs_change_is_not_lost(tmp_path):
    sketch = Sketch(str(tmp_path / "a.geojson"), open_image(BLANK))
    draw(sketch, "a", PATH)
    (tmp_path / "a.geojson").write_text("theirs")
    draw(sketch, "a", BOX)
    assert [path.read_text() for path in tmp_path.glob("*.bak")] == ["theirs"]


@pytest.mark.parametrize(
    ("name", "text"), [("a.png", ""), ("a.json", '{"shapes": []}'), ("a.geojson", "{")]
)
def test_a_file_that_could_not_be_saved_back_is_refused(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=name):
        Sketch(str(tmp_path / name), open_image(BLANK))


def test_a_moved_polygon_keeps_its_hole_and_a_recoloured_class_its_value(tmp_path):
    ring = feature("Polygon", [rectangle(5, 5, 25, 25), rectangle(10, 10, 20, 20)], **{"class": 20})
    (tmp_path / "a.geojson").write_text(
        json.dumps([ring, feature("Point", [70, 5], **{"class": 10})])
    )
    image = open_image(BLANK)
    sketch = Sketch(str(tmp_path / "a.geojson"), image)
    before = raster_of(read_strokes(sketch.location, image)) == 20
    (kind, vertices), point = shapes(sketch)
    sketch.update([(kind, vertices + 7), point], "10")
    sketch.recolour("20", (1, 2, 3))
    strokes = read_strokes(sketch.location, image)
    np.testing.assert_array_equal(raster_of(strokes) == 20, np.roll(before, 7, (0, 1)))
    assert strokes.classes[1].colour == (1, 2, 3)

import base64
import copy
import gzip
import json
import random
import zipfile

import imagecodecs
import numpy as np
import pytest
import shapely
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from tests import scenes
from tests.scenes import collection, feature, raster_of, rectangle
from tiledseg import InputError, open_image, read_strokes
from tiledseg.drawn import strokes as drawn_strokes
from tiledseg.io import geo
from tiledseg.io.scribbles import unpacking

BLANK = open_image(np.zeros((60, 80), np.uint8))
DOCUMENT = collection(
    feature("Polygon", [rectangle(5, 5, 35, 35), rectangle(10, 10, 20, 20)], "Tumor"),
    feature("LineString", [[40.5, 50.5], [70.5, 50.5]], "Stroma"),
    feature("MultiPoint", [[79.9, 59.9], [0, 0]], "Stroma"),
)
DRAWN = np.zeros((60, 80), np.uint8)
DRAWN[5:35, 5:35], DRAWN[10:20, 10:20] = 2, 0
DRAWN[50, 40:71] = DRAWN[59, 79] = DRAWN[0, 0] = 1

BITMAP = base64.b64encode(imagecodecs.png_encode(np.eye(4, dtype=np.uint8) * 255)).decode()
LABELME = {
    "imageHeight": 60,
    "imageWidth": 80,
    "shapes": [
        {"label": "a", "shape_type": "rectangle", "points": [[12, 9], [2, 3]]},
        {"label": "b", "shape_type": "circle", "points": [[40, 30], [40, 40]]},
        {"label": "c", "shape_type": "line", "points": [[0, 50], [9, 50]]},
        {"label": "d", "shape_type": "linestrip", "points": [[0, 55], [4, 55], [4, 59]]},
        {"label": "e", "shape_type": "point", "points": [[70, 5]]},
        {"label": "f", "shape_type": "polygon", "points": rectangle(60, 40, 70, 45)[:4]},
        {"label": "g", "shape_type": "mask", "points": [[20, 2], [23, 5]], "mask": BITMAP},
        {"label": "__ignore__", "shape_type": "point", "points": [[1, 1]]},
    ],
}


def test_holes_lines_and_points():
    strokes = read_strokes(DOCUMENT, BLANK)
    assert [(c.name, c.value) for c in strokes.classes] == [("Stroma", 1), ("Tumor", 2)]
    np.testing.assert_array_equal(raster_of(strokes), DRAWN)
    pinned = read_strokes(DOCUMENT, BLANK, classes={"Tumor": 7, "Stroma": 300})
    np.testing.assert_array_equal(raster_of(pinned), np.array([0, 300, 7])[DRAWN])


@given(st.lists(st.tuples(st.floats(-30, 630), st.floats(-30, 630)), min_size=3, max_size=9))
def test_a_polygon_has_the_pixels_whose_centres_it_holds(points):
    frame = shapely.MultiPoint(
        [(505.3, 500.1), (530.7, 509.9), (511.2, 533.6), *points]
    ).convex_hull
    document = collection(feature("Polygon", [shapely.get_coordinates(frame).tolist()], "a"))
    strokes = read_strokes(document, open_image(np.zeros((600, 600))), fewest_classes=1)
    y, x = np.mgrid[:600, :600] + 0.5
    surely_in, maybe_in = (shapely.intersects_xy(frame.buffer(d), x, y) for d in (-1e-6, 1e-6))
    found = raster_of(strokes) == 1
    assert (surely_in <= found).all()
    assert (found <= maybe_in).all()


@pytest.mark.parametrize(
    ("stated", "name", "colour"),
    [
        ({"name": "Tumor", "colorRGB": -3670016}, "Tumor", (200, 0, 0)),
        ({"name": " Tumor ", "color": [200, 0, 0]}, "Tumor", (200, 0, 0)),
        ({"names": ["Tumor", "Positive"], "color": [1, 2, 3]}, "Tumor: Positive", (1, 2, 3)),
        ("Tumor", "Tumor", None),
        ("Ruta 👩\u200d💻", "Ruta 👩\u200d💻", None),
    ],
)
def test_qupath_dialects(stated, name, colour):
    lone = feature("Point", [3, 4], classification=stated)
    (entry,) = read_strokes(lone, BLANK, fewest_classes=1).classes
    assert (entry.name, entry.colour) == (name, colour or entry.colour)


def test_however_the_document_is_saved(tmp_path):
    text = json.dumps(DOCUMENT)
    (tmp_path / "list.json").write_text(json.dumps(DOCUMENT["features"]))
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", text)
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / f"{encoding}.GEOJSON").write_text(text, encoding)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(raster_of(read_strokes(path, BLANK)), DRAWN)


def test_integer_fields_keep_their_values():
    document = collection(*(feature("Point", [n, n], code=n) for n in (10, 40)))
    assert [c.value for c in read_strokes(document, BLANK, class_field="code").classes] == [10, 40]


def test_all_that_is_left_out_is_counted():
    document = collection(
        *DOCUMENT["features"],
        feature("Point", [1, 1], objectType="detection", classification="Cell"),
        feature("Point", [1, 1]),
        feature("Point", [900, 1], "Tumor"),
        feature("Point", [1, 1], "Tumor", {"z": 0, "t": 3}),
    )
    strokes = read_strokes(document, BLANK)
    np.testing.assert_array_equal(raster_of(strokes), DRAWN)
    assert strokes.skipped == dict.fromkeys(
        ("detections", "without a class", "off the image", "at another time point"), 1
    )


def test_labelme_shapes():
    strokes = read_strokes(LABELME, BLANK)
    assert strokes.pixels == (60, pytest.approx(np.pi * 100, abs=6), 10, 9, 1, 50, 4)
    assert np.argwhere(raster_of(strokes) == 7).tolist() == [[2 + n, 20 + n] for n in range(4)]
    with pytest.raises(InputError, match="drawn on a picture of shape"):
        read_strokes(LABELME | {"imageWidth": 81.0}, BLANK)


@pytest.mark.parametrize("crs", [None, "urn:ogc:def:crs:EPSG::32633", "EPSG:3857", "EPSG:4326"])
def test_gis_coordinates_are_reprojected(crs, tmp_path):
    image = open_image(scenes.write_geotiff(tmp_path / "a.tif", np.zeros((1, 60, 80), np.uint8)))
    centres = np.array([(3.5, 7.5), (79.5, 59.5)]) * (10, -10) + (5e5, 5e6)
    points = geo.reproject(centres, "EPSG:32633", crs or "OGC:CRS84").tolist()
    features = [feature("Point", p, **{"class": n}) for p, n in zip(points, "ab", strict=True)]
    raster = raster_of(read_strokes(collection(*features, crs=crs), image))
    assert np.argwhere(raster).tolist() == [[7, 3], [59, 79]]
    if crs == "EPSG:3857":
        with pytest.raises(InputError, match="names no coordinate system"):
            read_strokes(collection(*features), image)


def test_far_strokes_and_huge_polygons_cost_only_their_chunks(tmp_path):
    side = 1_000_000
    image = open_image(
        zarr.create_array(tmp_path / "a.zarr", shape=(side, side), chunks=(512, 512), dtype="u1")
    )
    mask = zarr.create_array(tmp_path / "m.zarr", shape=(side, side), chunks=(512, 512), dtype="u1")
    mask[5, 5], mask[side - 1, side - 1] = 1, 2
    assert len(drawn_strokes.raster_of(read_strokes(mask, image)).chunks) == 2
    sliver = [[0, 0], [40_000, 40_000], [40_000, 40_010], [0, 0]]
    document = collection(feature("Polygon", [sliver], "a"), feature("Point", [side - 1, 0], "b"))
    assert len(drawn_strokes.raster_of(read_strokes(document, image)).chunks) < 3 * 40_000 / 512


def test_every_kind_of_mask(tmp_path):
    colours = np.array([(0, 0, 0), (0, 90, 255), (255, 0, 0)], np.uint8)
    palette = Image.fromarray(DRAWN)
    palette.putpalette(colours.tobytes())
    palette.save(tmp_path / "palette.png")
    Image.fromarray(colours[DRAWN]).save(tmp_path / "colour.png")
    Image.fromarray(np.dstack([DRAWN] * 3)).save(tmp_path / "grey.png")
    on_white = np.where(DRAWN[..., None], colours[DRAWN], np.uint8(255))
    Image.fromarray(np.dstack([on_white, np.uint8(255) * (DRAWN > 0)])).save(tmp_path / "clear.png")
    for mask in (*tmp_path.iterdir(), DRAWN.astype(">i4"), DRAWN.astype(float), DRAWN[None]):
        np.testing.assert_array_equal(raster_of(read_strokes(mask, BLANK)), DRAWN)
    np.testing.assert_array_equal(
        raster_of(read_strokes(on_white, BLANK, unlabelled="white")), DRAWN
    )
    assert read_strokes(tmp_path / "palette.png", BLANK).classes[1].colour == (255, 0, 0)
    shifted = read_strokes(DRAWN.astype(int) - 1, BLANK, unlabelled=-1)
    assert {c.name: c.value for c in shifted.classes} == {"1": 1, "0": 2}


def test_a_thin_stroke_survives_downsampling():
    coarse = open_image(np.zeros((60, 80)), spacing=[1], mpp=7)
    for scribbles in (DRAWN, DOCUMENT):
        assert (raster_of(read_strokes(scribbles, coarse))[7, 6:10] == 1).all()


def test_soft_brushes_and_jpeg_are_refused_by_name(tmp_path):
    large = Image.new("RGB", (640, 480))
    ImageDraw.Draw(large).line([50, 40, 600, 300], "red", 30)
    ImageDraw.Draw(large).line([50, 400, 600, 440], "blue", 30)
    for name, cause in (("a.png", "anti-aliased"), ("a.jpg", "JPEG")):
        large.resize((80, 60)).save(tmp_path / name)
        with pytest.raises(InputError, match=cause):
            read_strokes(tmp_path / name, BLANK)


def test_limits(tmp_path, monkeypatch):
    many = [feature("Point", [n % 80, n // 80], f"class {n}") for n in range(256)]
    assert len(read_strokes(many[:255], BLANK).classes) == 255
    with pytest.raises(InputError, match="the limit is 255"):
        read_strokes(many, BLANK)
    (tmp_path / "deep.json").write_text("[" * 200_000)
    with pytest.raises(InputError, match="nested too deeply"):
        read_strokes(tmp_path / "deep.json", BLANK)
    monkeypatch.setattr(unpacking, "MAX_BYTES", 10**6)
    (tmp_path / "large.gz").write_bytes(gzip.compress(b" " * 10**7))
    with pytest.raises(InputError, match="the limit for annotations"):
        read_strokes(tmp_path / "large.gz", BLANK)


ODD = [
    None,
    True,
    -1,
    0.5,
    1e300,
    10**400,
    float("nan"),
    "",
    "x",
    "\0",
    [],
    {},
    [[]],
    [1],
    [[1, 2]],
    {"name": 1},
]


def places_in(node):
    for key in range(len(node)) if isinstance(node, list) else list(node):
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places_in(node[key])


@pytest.mark.parametrize("original", [DOCUMENT, LABELME], ids=["geojson", "labelme"])
def test_damaged_documents_are_read_or_clearly_refused(original):
    rng, refusals = random.Random(0), []
    for _ in range(600):
        document = copy.deepcopy(original)
        for _ in range(rng.randint(1, 3)):
            holder, key = rng.choice(list(places_in(document)) or [({"": 0}, "")])
            holder[key] = copy.deepcopy(rng.choice(ODD))
            if rng.random() < 0.2:
                del holder[key]
        try:
            read_strokes(document, BLANK)
        except InputError as error:
            refusals.append(str(error))
    assert 100 < len(refusals) < 600
    assert all("the GeoJSON" in text for text in refusals)


@pytest.mark.parametrize("twin", ["tumor", "Tumor.", "Ｔumor"])
def test_two_spellings_of_a_name_are_not_silently_two_classes(twin):
    document = collection(*DOCUMENT["features"], feature("Point", [50, 20], twin))
    with pytest.raises(InputError, match="differ only in spelling"):
        read_strokes(document, BLANK)
    pinned = {"Tumor": 1, twin: 2, "Stroma": 3}
    assert len(read_strokes(document, BLANK, classes=pinned).classes) == 3


def test_cached_rasters_follow_every_edit(scene, index):
    first = [
        feature("LineString", [[0, y], [1099, y + 300]], n) for n, y in (("b", 10), ("c", 300))
    ]
    edits = [
        first,
        [*first, feature("Point", [600, 600], "a")],
        first[::-1],
        [first[0], feature("Point", [5, 5], "c")],
    ]
    for document in edits:
        fresh = index.segment(read_strokes(document, index.image)).labels.compute()
        np.testing.assert_array_equal(index.segment(document).labels, fresh)


def test_qupaths_region_class_teaches_nothing():
    outline = feature("Polygon", [scenes.rectangle(0, 0, 80, 30)], "Region*")
    strokes = read_strokes(collection(outline, *DOCUMENT["features"]), BLANK)
    np.testing.assert_array_equal(raster_of(strokes), DRAWN)
    assert strokes.skipped == {"of the class Region*": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"features": [{},\n]}', "remove the comma"),
        ('{"features": [{}, ', "truncated"),
        ("{a: 1}", "line 1"),
    ],
)
def test_bad_json_is_named_for_what_it_is(text, cause, tmp_path):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=cause) as raised:
        read_strokes(tmp_path / "a.json", BLANK)
    assert ("truncated" in str(raised.value)) == (cause == "truncated")


@pytest.mark.parametrize("west", [179.6, 300.0])
def test_longitudes_past_the_date_line(west, tmp_path):
    transform = (0.01, 0, west, 0, -0.01, 10)
    path = scenes.write_geotiff(
        tmp_path / "a.tif", np.zeros((1, 60, 80), "u1"), "EPSG:4326", transform
    )
    left, right = ((west + offset + 180) % 360 - 180 for offset in (0.205, 0.705))
    lines = [
        feature("LineString", [[left, y], [right, y]], **{"class": n})
        for n, y in (("a", 9.895), ("b", 9.795))
    ]
    raster = raster_of(read_strokes(collection(*lines), open_image(path)))
    assert (
        np.flatnonzero(raster[10]).tolist()
        == np.flatnonzero(raster[20]).tolist()
        == [*range(20, 71)]
    )


@pytest.mark.parametrize("stray", [[], [(0.5, 0.5, 9, 9)]], ids=["sound", "overlapping"])
def test_a_polygon_with_very_many_holes(stray):
    holes = [(x, y, x + 2, y + 2) for x in range(2, 78, 4) for y in range(2, 58, 4)] + stray
    rings = [rectangle(*corners) for corners in [(0, 0, 80, 60), *holes]]
    expected = np.ones((60, 80), np.uint8)
    for left, top, right, bottom in np.ceil(holes).astype(int):
        expected[top:bottom, left:right] = 0
    strokes = read_strokes(collection(feature("Polygon", rings, "a")), BLANK, fewest_classes=1)
    np.testing.assert_array_equal(raster_of(strokes), expected)

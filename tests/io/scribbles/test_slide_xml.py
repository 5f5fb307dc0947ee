"""The conventions of ImageScope and ASAP."""

import itertools

import numpy as np
import pytest
import shapely

import tiledseg
from tests.scenes import raster_of, rectangle
from tiledseg.io.scribbles import curves

BLANK = tiledseg.open_image(np.zeros((400, 400), "u1"))


def circle(radius, count=240):
    turn = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return 200 + radius * np.c_[np.cos(turn), np.sin(turn)]


def region(points, kind=0, negative=0, text=""):
    listed = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    attributes = f'Type="{kind}" NegativeROA="{negative}" Text="{text}"'
    return f"<Region {attributes}><Vertices>{listed}</Vertices></Region>"


def imagescope(*regions):
    layer = f'<Annotation Name="a"><Regions>{"".join(regions)}</Regions></Annotation>'
    return f"<Annotations>{layer}</Annotations>"


def asap(*shapes):
    body = ""
    for group, kind, points in shapes:
        body += f'<Annotation Type="{kind}" PartOfGroup="{group}"><Coordinates>'
        body += "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in points)
        body += "</Coordinates></Annotation>"
    return f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a.xml").write_text(text)
        return tiledseg.read_strokes(tmp_path / "a.xml", BLANK, fewest_classes=1, **options)

    return read


@pytest.mark.parametrize("seed", range(8))
def test_an_outline_is_the_same_wherever_the_pen_was_lifted(seed, read):
    rng, pieces = np.random.default_rng(seed), []
    for radius, negative in ((180, 0), (100, 1)):
        cuts = np.sort(rng.choice(np.arange(16, 240, 16), rng.integers(1, 8), replace=False))
        for piece in np.split(circle(radius), cuts):
            pieces.append(region(piece[:: rng.choice([1, -1])], negative=negative))
    whole = imagescope(region(circle(180)), region(circle(100), negative=1))
    found = read(imagescope(*rng.permutation(pieces)))
    np.testing.assert_array_equal(raster_of(found), raster_of(read(whole)))


def test_whole_shapes_and_other_names_are_not_joined(read):
    squares = (region(rectangle(10, top, 50, top + 40)[:4]) for top in (10, 55))
    assert read(imagescope(*squares)).pixels == (3200,)
    halves = zip(np.split(circle(100), 2), "ab", strict=True)
    strokes = read(imagescope(*(region(half, text=t) for half, t in halves)), class_field="Text")
    assert strokes.pixels == pytest.approx([np.pi * 100**2 / 2] * 2, rel=0.03)


def test_imagescope_s_other_tools(read):
    corners = [(10, 10), (50, 40)]
    assert read(imagescope(region(corners, 1))).pixels == (1200,)
    assert read(imagescope(region(corners, 2))).pixels == (pytest.approx(300 * np.pi, abs=6),)
    stray_hole = region(rectangle(90, 90, 99, 99), negative=1)
    strokes = read(imagescope(*(region(corners, kind) for kind in (3, 4, 5, 77)), stray_hole))
    assert strokes.pixels == (2,)
    assert strokes.skipped == {
        "arrows, measurements or texts": 2,
        "of an unknown type": 1,
        "to be cut out, but in no other shape": 1,
    }


def test_asap_s_tools_and_groups(read):
    strokes = read(
        asap(
            ("Negative", "Rectangle", rectangle(10, 10, 50, 40)[:4]),
            ("Exclusion", "Polygon", rectangle(20, 20, 30, 30)[:4]),
            ("Points", "Dot", [(25, 25)]),
            ("Points", "PointSet", [(70, 10), (80, 10), (80, 20)]),
            ("Points", "Measurement", [(0, 90), (50, 90)]),
            ("Round", "Spline", circle(100, 8)),
        )
    )
    assert [entry.name for entry in strokes.classes] == ["Negative", "Points", "Round"]
    assert strokes.pixels == (1100, 4, pytest.approx(np.pi * 100**2, rel=0.015))
    assert strokes.skipped == {"arrows, measurements or texts": 1}


def test_asap_s_spline_is_the_centripetal_catmull_rom():
    knots = np.random.default_rng(0).uniform(0, 300, (6, 2))
    curve = shapely.LineString(curves.catmull_rom(knots))
    for first, share in itertools.product(range(6), (0.2, 0.5, 0.9)):
        # Barry and Goldman's pyramid of linear interpolations.
        points = knots.take(range(first, first + 4), axis=0, mode="wrap")
        t = np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1) ** 0.5)]
        at = t[1] + share * (t[2] - t[1])
        for starts, ends in ((t[:3], t[1:]), (t[:2], t[2:]), (t[1:2], t[2:3])):
            weights = ((at - starts) / (ends - starts))[:, None]
            points = points[:-1] * (1 - weights) + points[1:] * weights
        assert curve.distance(shapely.Point(points[0])) < 0.2

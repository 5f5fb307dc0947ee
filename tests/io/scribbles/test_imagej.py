"""ImageJ's ROIs. The counts of pixels are those of ImageJ 1.53t for the same shapes."""

import zipfile

import numpy as np
import pytest
import roifile
import zarr
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

import tiledseg
from tests.scenes import raster_of
from tiledseg import InputError
from tiledseg.io.scribbles.documents import read_annotations

BLANK = tiledseg.open_image(np.zeros((200, 200), "u1"))
KNOTS = [(30, 40), (150, 25), (120, 90), (170, 160), (50, 130)]
STAR = [(100, 20), (151, 170), (21, 80), (180, 84), (49, 172)]
FLOATS, SPLINE = ROI_OPTIONS.SUB_PIXEL_RESOLUTION, ROI_OPTIONS.SPLINE_FIT


def through(points, kind, **fields):
    roi = ImagejRoi.frompoints(points, name="a")
    for name, value in ({"roitype": kind} | fields).items():
        setattr(roi, name, value)
    return roi


def points_at(indices, counters=None, **fields):
    return through(
        [(10 + 5 * n, 20) for n in range(len(indices))],
        ROI_TYPE.POINT,
        counters=np.uint8(counters or [0] * len(indices)),
        counter_positions=np.uint32(indices),
        **fields,
    )


def composite(*path):
    return ImagejRoi(
        roitype=ROI_TYPE.RECT, multi_coordinates=np.float32(path), shape_roi_size=len(path)
    )


@pytest.fixture
def read(tmp_path):
    def read(*rois, image=BLANK, **options):
        names = [f"roi-{n}" for n in range(len(rois))]
        roifile.roiwrite(tmp_path / "a.zip", rois, name=names, mode="w")
        return tiledseg.read_strokes(tmp_path / "a.zip", image, fewest_classes=1, **options)

    return read


SHAPES = {
    "spline": (through(KNOTS, ROI_TYPE.POLYGON, options=SPLINE), 14362),
    "wide polyline": (through(KNOTS, ROI_TYPE.POLYLINE, stroke_width=15), 5811),
    "wide spline": (through(KNOTS, ROI_TYPE.POLYLINE, stroke_width=15, options=SPLINE), 6153),
    "crossing itself": (through(STAR, ROI_TYPE.POLYGON), 5420),
    "wide line": (
        ImagejRoi(roitype=ROI_TYPE.LINE, x1=30, y1=40, x2=150, y2=90, stroke_width=21),
        2751,
    ),
    "corners wider than the height": (
        ImagejRoi(
            roitype=ROI_TYPE.RECT, left=10, top=20, right=130, bottom=70, rounded_rect_arc_size=70
        ),
        5248,
    ),
    "between pixels": (
        ImagejRoi(
            roitype=ROI_TYPE.RECT, options=FLOATS, xd=10.7, yd=20.2, widthd=30.2, heightd=40.5
        ),
        1271,
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_has_the_pixels_that_imagej_measures(name, read):
    roi, pixels = SHAPES[name]
    assert read(roi).pixels == (pytest.approx(pixels, rel=0.003),)


def test_a_composite_has_curves_and_holes(read):
    parabola = (0, 20, 180, 2, 110, -120, 200, 180, 4)  # 2/3 of its 180 x 150 box.
    cubic_hole = (0, 80, 170, 3, 80, 120, 140, 120, 140, 170, 4)  # 3/5 of 60 x 50.
    assert read(composite(*parabola, *cubic_hole)).pixels == (pytest.approx(16200, rel=0.003),)


@pytest.mark.parametrize("x", [40_000, 62_000, 70_000, 140_000])
def test_shapes_beyond_16_bits_stay_where_they_are(x, read, tmp_path):
    wide = zarr.create_array(tmp_path / "a.zarr", shape=(64, 150_000), chunks=(64, 512), dtype="u1")
    box = {"options": FLOATS, "xd": x, "yd": 10, "widthd": 20, "heightd": 20}
    rois = [
        ImagejRoi(roitype=ROI_TYPE.RECT, **box),
        ImagejRoi(roitype=ROI_TYPE.OVAL, **box),
        ImagejRoi(roitype=ROI_TYPE.LINE, x1=x, y1=12, x2=x + 19, y2=12),
    ]
    for kind in (ROI_TYPE.POLYGON, ROI_TYPE.POINT):
        rois.append(through([(0.0, 10.0), (19.0, 10.0), (19.0, 29.0)], kind))
        rois[-1].subpixel_coordinates += (x, 0)
    for roi in rois:
        columns = np.flatnonzero(raster_of(read(roi, image=tiledseg.open_image(wide))).any(axis=0))
        assert columns[0] == x
        assert columns[-1] in (x + 18, x + 19)


def test_what_only_points_or_measures_is_counted(read):
    arrow = ImagejRoi(roitype=ROI_TYPE.LINE, subtype=ROI_SUBTYPE.ARROW, x2=50, y2=50)
    text = ImagejRoi(roitype=ROI_TYPE.RECT, subtype=ROI_SUBTYPE.TEXT, right=9, bottom=9, text="b")
    strokes = read(arrow, text, through(KNOTS[:3], ROI_TYPE.ANGLE), points_at([0]))
    assert strokes.pixels == (1,)
    assert strokes.skipped == {"arrows, measurements or texts": 3}


def test_counters_are_classes_unless_names_tell_them_apart(read):
    def names(*rois, **options):
        return [entry.name for entry in read(*rois, **options).classes]

    both = points_at([0, 0, 0], [0, 2, 2])
    assert names(both) == ["Counter 0", "Counter 2"]
    assert read(both).pixels == (1, 2)
    assert names(both, class_field="name") == ["a"]
    other = points_at([0], [1], name="b", top=50)
    assert names(points_at([0], [0]), other) == ["a", "b"]


def test_an_roi_without_a_colour_is_not_black(read):
    assert read(points_at([0])).classes[0].colour != (0, 0, 0)
    plain = points_at([0], name="0020-0010")
    with pytest.raises(InputError, match=r"no object .* has a class"):
        read(plain)
    red = points_at([0], name="0050-0010", top=50, stroke_color=b"\xff\xff\0\0")
    assert [entry.name for entry in read(plain, red).classes] == ["#ff0000", "#ffff00"]


@pytest.mark.parametrize(
    ("axes", "shape", "indices", "expected"),
    [
        ("zyx", (5, 40, 40), [2, 4], [1, 3]),
        ("zyxc", (5, 40, 40, 3), [2, 4], [1, 3]),
        ("zcyx", (5, 2, 40, 40), [2, 7], [0, 3]),
        ("tzcyx", (3, 5, 2, 40, 40), [13, 20], [1, 4]),
    ],
)
def test_each_point_is_on_its_own_slice(axes, shape, indices, expected, read):
    image = tiledseg.open_image(np.zeros(shape, "u1"), axes=axes, time=int("t" in axes))
    raster = raster_of(read(points_at(indices, position=-2), image=image))
    assert np.argwhere(raster).tolist() == [[expected[0], 20, 10], [expected[1], 20, 15]]


def test_a_position_in_a_hyperstack_must_name_each_axis(read):
    image = tiledseg.open_image(np.zeros((3, 5, 40, 40), "u1"), axes="tzyx", time=1)
    placed = points_at([0], c_position=1, z_position=4, t_position=2)
    assert np.argwhere(raster_of(read(placed, image=image))).tolist() == [[3, 20, 10]]
    for position in ({"t_position": 2}, {"c_position": 1, "z_position": 4}):
        with pytest.raises(InputError, match="tied to no slice or frame"):
            read(points_at([0], **position), image=image)


def test_rois_of_one_name_in_two_folders_of_a_zip_are_both_kept(tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for left, name in ((0, "Tumour"), (20, "Stroma")):
            roi = ImagejRoi.frompoints([[left, 0], [left + 9, 0], [left, 9]], name=name)
            archive.writestr(f"{name}/1.roi", roi.tobytes())
    shapes = read_annotations(tmp_path / "set.zip").shapes
    assert [shape.key.name for shape in shapes] == ["Tumour", "Stroma"]

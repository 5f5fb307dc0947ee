"""No argument is accepted and then ignored."""

import numpy as np
import pytest

import tiledseg
from tests import scenes

SCENE = scenes.halves()
INDEX_CALLS = {
    "misspelt solver": lambda index, strokes: index.connect(strokes, "publishd"),
    "another solution": lambda index, strokes: index.label(
        strokes, index.propagate(tiledseg.read_strokes(SCENE.scribbles[:, ::-1], index.image))
    ),
    "another index": lambda index, strokes: index.label(
        strokes, tiledseg.build_index(SCENE.image[::-1]).propagate(strokes)
    ),
    "options for read strokes": lambda index, strokes: index.segment(strokes, classes={"1": 7}),
    "strokes of another scale": lambda index, strokes: tiledseg.build_index(
        SCENE.image.repeat(2, 0).repeat(2, 1), spacing=1, mpp=2
    ).propagate(strokes),
    "fractional tile": lambda index, strokes: index.segment(strokes, tile=0.5),
    "unknown quantity": lambda index, strokes: index.segment(strokes).pyramid_of("label"),
    "negative halo": lambda index, strokes: tiledseg.TileFeatures(np.sqrt, -1),
    "negative delta": lambda index, strokes: tiledseg.select_novel(np.eye(3), -1),
    "points with NaN": lambda index, strokes: tiledseg.select_novel(np.full((3, 3), np.nan), 1),
}


@pytest.fixture(scope="module")
def small():
    index = tiledseg.build_index(SCENE.image)
    return index, tiledseg.read_strokes(SCENE.scribbles, index.image)


@pytest.mark.parametrize("call", INDEX_CALLS)
def test_a_bad_argument_is_refused_without_naming_a_flag(call, small):
    with pytest.raises(tiledseg.InputError) as raised:
        INDEX_CALLS[call](*small)
    assert "--" not in str(raised.value)


def test_an_unknown_keyword_is_a_type_error(small, tmp_path):
    result = small[0].segment(small[1])
    with pytest.raises(TypeError, match="exlude"):
        tiledseg.evaluate(result, SCENE.truth, exlude=SCENE.scribbles)
    with pytest.raises(TypeError, match="confidense"):
        result.save(tmp_path / "a.tif", confidense=tmp_path / "b.tif")

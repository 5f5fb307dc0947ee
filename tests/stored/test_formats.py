"""An index and a model of every released format, of a small synthetic picture.

Each archive holds ``index``, ``model``, the strokes, and the labels that its release gave. Never
write one again: add another.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tiledseg
from tiledseg.algorithms.selection.embedding import as_points
from tiledseg.box import Box
from tiledseg.pipeline.indexing.select import Selection


@pytest.fixture(
    params=sorted(Path(__file__).parent.glob("format-*.zip")), ids=lambda path: path.stem
)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_an_index_still_describes_its_pixels(stored):
    index = tiledseg.open_index(stored / "index")
    ids, whole = index._stored.ids, Box.of_shape(index.image.grid.shape)
    cells, points = Selection(ids.chunked, ids.pilot).embed(ids.read(whole), whole)
    numbers = ids.read_ids(cells)
    gaps = np.linalg.norm(
        as_points(points.swapaxes(2, 3)) - index.representatives[numbers - 1], axis=-1
    )
    assert np.quantile(gaps, 0.999) <= index.delta
    result = index.segment(stored / "strokes.npy")
    assert np.mean(result.pyramid[0].compute() == np.load(stored / "labels.npy")) > 0.98


def test_a_model_still_gives_its_labels(stored):
    image = np.dstack(tiledseg.open_index(stored / "index").pixels.compute())
    labels = tiledseg.open_model(stored / "model").apply(image).labels.compute()
    assert np.mean(labels == np.load(stored / "labels.npy")) > 0.99


def test_an_index_is_checked_and_used_without_being_rebuilt(stored):
    index = tiledseg.open_index(stored / "index")
    ids = {path: path.read_bytes() for path in stored.glob("index/ids.zarr/**/*") if path.is_file()}
    again = tiledseg.build_index(
        np.dstack(index.pixels.compute()), stored / "index", delta=index.delta
    )
    assert (again.tiles_indexed, again.stride, again._stored.ids.merge_id) == (
        0,
        index.stride,
        index._stored.ids.merge_id,
    )
    assert all(path.read_bytes() == content for path, content in ids.items())


def test_a_record_of_format_2_without_its_checksum_is_lost(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path)
    image = np.dstack(tiledseg.open_index(tmp_path / "index").pixels.compute())
    path = tmp_path / "index/chunks/0/0.json"
    record = json.loads(path.read_bytes())
    del record["checksum"]
    path.write_text(json.dumps(record))
    assert tiledseg.build_index(image, tmp_path / "index", delta=1.05).tiles_indexed == 1

"""tiledseg inside other people's Dask workflows."""

import gc
import os
import pickle
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import xarray

import tiledseg
from tests import scenes

SCENE = scenes.halves()


def test_only_the_chosen_part_of_a_lazy_array_is_computed():
    computed = []

    def spy(block, block_id):
        computed.append(block_id)
        return block

    movie = np.random.default_rng(0).integers(0, 255, (3, 5, 900, 900), np.uint8)
    lazy = da.from_array(movie, (1, 1, 300, 300)).map_blocks(spy, meta=movie[:0])
    labelled = xarray.DataArray(lazy, dims=("time", "band", "y", "x"))
    index = tiledseg.build_index(labelled, time=2, channels=[4, 0], region=(310, 650, 200, 100))
    assert sorted(computed) == [(2, 0, 2, 1), (2, 4, 2, 1)]
    np.testing.assert_array_equal(index.pixels, movie[2, [4, 0], 650:750, 310:510])


def right_pixels(seed):
    scene = scenes.halves(seed=seed)
    model = tiledseg.train([(da.from_array(scene.image), scene.scribbles)])
    results = model.apply(scene.image), tiledseg.segment(scene.image, scene.scribbles)
    return [int((result.labels == scene.truth).sum().compute()) for result in results]


def test_calls_inside_tasks_that_fill_the_cluster(client):
    futures = client.map(right_pixels, range(4))
    assert [future.result(timeout=200) for future in futures] == [[SCENE.truth.size] * 2] * 4


def test_a_temporary_index_goes_with_its_results():
    index = tiledseg.build_index(SCENE.image)
    location, labels = index.location, index.segment(SCENE.scribbles).labels
    del index
    gc.collect()
    np.testing.assert_array_equal(labels, SCENE.truth)
    del labels
    gc.collect()
    assert not os.path.exists(location)


def test_a_pickled_result_keeps_its_temporary_index():
    pickled = pickle.dumps(tiledseg.segment(SCENE.image, SCENE.scribbles).labels)
    gc.collect()
    np.testing.assert_array_equal(pickle.loads(pickled), SCENE.truth)


@pytest.mark.parametrize(
    "call", ["tiledseg.segment(image, mask)", "tiledseg.train([(image, mask)]).apply(image)"]
)
def test_a_result_that_outlives_its_process_says_so(call):
    code = (
        "import pickle, sys, numpy, tiledseg; image, mask = numpy.eye(9), numpy.eye(9, dtype=int);"
        f"mask[0, 8] = 2; pickle.dump({call}.labels, sys.stdout.buffer)"
    )
    labels = pickle.loads(subprocess.check_output([sys.executable, "-c", code]))
    with pytest.raises(tiledseg.InputError, match="temporary folder"):
        labels.compute()

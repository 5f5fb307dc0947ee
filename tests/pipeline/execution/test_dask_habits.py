"""tiledseg inside other people's Dask workflows."""

import gc
import os
import pickle
import subprocess
import sys
import time

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import xarray
import zarr

import tiledseg
from tests import scenes
from tiledseg.classify.classifier import Classifier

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


def test_on_a_cluster_a_temporary_index_lasts_as_long_as_what_was_persisted(client):
    index = tiledseg.build_index(SCENE.image)
    location, labels = index.location, index.segment(SCENE.scribbles, tile=1).labels.persist()
    del index
    gc.collect()
    np.testing.assert_array_equal(labels, SCENE.truth)
    del labels
    assert is_soon_deleted(location)


def is_soon_deleted(location, client=None):
    for _ in range(60):
        gc.collect()
        if client:
            client.run(gc.collect)
        if not os.path.exists(os.path.dirname(location)):
            return True
        time.sleep(0.5)
    return False


def segment_in_a_task():
    distributed.get_client()  # A worker has one once any of its tasks has computed an array.
    result = tiledseg.segment(SCENE.image, SCENE.scribbles)
    return result, result._labelled.frames[0].source.store.location


@pytest.mark.parametrize("worker", ["goes on", "ends"])
def test_a_result_from_a_task_has_its_index_until_it_goes(worker, client):
    result, location = client.submit(segment_in_a_task).result()
    while client.who_has():
        time.sleep(0.05)
    client.run(gc.collect)
    if worker == "ends":
        client.cluster.scale(0)
        while client.cluster.workers:
            time.sleep(0.05)
    labels = result.labels.compute(scheduler="threads" if worker == "ends" else None)
    np.testing.assert_array_equal(labels, SCENE.truth)
    del result
    assert is_soon_deleted(location, client if worker == "goes on" else None)


def test_a_result_that_comes_back_from_a_task_outlasts_the_index_that_was_sent(client):
    index = tiledseg.build_index(SCENE.image)
    location, result = (
        index.location,
        client.submit(index.segment, SCENE.scribbles, pure=False).result(),
    )
    del index
    gc.collect()
    np.testing.assert_array_equal(result.labels, SCENE.truth)
    del result
    assert is_soon_deleted(location, client)


def test_equal_results_have_equal_keys_and_share_their_work(index, scene, monkeypatch):
    one, other = (tiledseg.open_index(index.location).segment(scene.scribbles) for _ in range(2))
    assert one.labels.name == other.labels.name != one.refined(min_area=9).labels.name
    calls, real = [], Classifier._coarse
    monkeypatch.setattr(Classifier, "_coarse", lambda *a: calls.append(a) or real(*a))
    dask.compute(one.labels, one.confidence, other.probabilities)
    assert len(calls) == len(index._stored.ids.chunked.chunks)


def test_the_graph_of_a_slice_of_a_terapixel_is_small(tmp_path):
    model = tiledseg.train([(SCENE.image, SCENE.scribbles)])
    shape = (10**6, 10**6, 3)
    image = zarr.create_array(tmp_path, shape=shape, chunks=(512, 512, 3), dtype="u1")
    image[:96, :128] = SCENE.image
    window = model.apply(image, adapt="never").labels[:90, :120]
    assert len(dask.optimize(window)[0].dask) < 10
    assert np.mean(window == SCENE.truth[:90, :120]) > 0.95


def test_a_store_behind_a_lazy_array_is_read_and_not_copied(tmp_path):
    coordinates = {"band": ["R", "G", "B"], "y": 2.0 * np.arange(96), "x": 2.0 * np.arange(128)}
    picture = xarray.DataArray(SCENE.image, coordinates, ("y", "x", "band"))
    picture.to_dataset(name="a").to_zarr(tmp_path / "a.zarr")
    plain, labelled = da.from_zarr(tmp_path / "a.zarr/a"), xarray.open_zarr(tmp_path / "a.zarr").a
    for array in (plain, labelled):
        index = tiledseg.build_index(array, channels=["b", "R"])
        assert index.image.location == str(tmp_path / "a.zarr/a")
        np.testing.assert_array_equal(index.pixels, np.moveaxis(SCENE.image, 2, 0)[[2, 0]])
    assert index.segment(SCENE.scribbles).labels.x[1] == 2
    flipped = xarray.open_zarr(tmp_path / "a.zarr", chunks=None).a[::-1].chunk()
    for changed in (plain[::-1], labelled + 1, labelled.assign_coords(x=np.arange(128)), flipped):
        assert tiledseg.open_image(changed).location is None
    with pytest.raises(tiledseg.InputError, match="its channels are R, G, B"):
        tiledseg.open_image(labelled, channels=["DAPI"])

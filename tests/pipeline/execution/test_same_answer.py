"""Labels do not depend on the scheduler, the tiles, or how the image is stored."""

import dask
import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr

import tiledseg
from tests import scenes


def test_threads_and_a_cluster_agree(scene, labels, client, tmp_path):
    image = da.from_array(scene.image, (300, 200, 3))
    result = tiledseg.segment(image, da.from_array(scene.scribbles, 400), index=tmp_path / "index")
    np.testing.assert_array_equal(result.labels.compute(), labels)
    result.save(tmp_path / "labels.tif")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "labels.tif"), labels)
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(("tile", "scheduler"), [(1, "sync"), (600, "threads"), (5000, "threads")])
def test_tile_size(scene, labels, tile, scheduler):
    with dask.config.set(scheduler=scheduler):
        result = tiledseg.segment(scene.image, scene.scribbles, tile=tile)
        np.testing.assert_array_equal(result.labels.compute(), labels)
    assert result.labels.chunksize[1] == min(-(-tile // 512) * 512, 1100)


STORAGE = {
    "small chunks": lambda image, path: scenes.as_zarr(image, path, 100),
    "one chunk": lambda image, path: zarr.open_array(scenes.as_zarr(image, path, 2000)),
    "zarr in memory": lambda image, path: zarr.array(image),
    "channels first": lambda image, path: scenes.as_zarr(
        np.moveaxis(image, 2, 0), path, (1, 333, 777), dimension_names=list("cyx")
    ),
    "strips": lambda image, path: tifffile.imwrite(path, image, compression="lzw") or path,
    "12 bits in 16, big-endian": lambda image, path: (image.astype("u2") * 16).astype(">u2"),
    "float": lambda image, path: image / np.float32(255),
}


@pytest.mark.parametrize("kind", STORAGE)
def test_storage(scene, labels, kind, tmp_path):
    image = STORAGE[kind](scene.image, tmp_path / "image")
    np.testing.assert_array_equal(tiledseg.segment(image, scene.scribbles).labels.compute(), labels)


def test_a_reopened_index_and_the_stages_one_by_one(scene, index, labels, tmp_path):
    reopened = tiledseg.open_index(index.location)
    np.testing.assert_array_equal(reopened.segment(scene.scribbles).labels.compute(), labels)
    with tiledseg.building(scene.image, tmp_path / "index") as build:
        build.pilot()
        build.select()
        staged = build.merge()
    strokes = tiledseg.read_strokes(scene.scribbles, staged.image)
    np.testing.assert_array_equal(
        staged.label(strokes, staged.propagate(strokes)).labels.compute(), labels
    )


def test_a_lazy_upstream_runs_once(scene):
    calls = []

    def correct(block):
        calls.append(block.shape)
        return block

    image = da.from_array(scene.image, (350, 300, 3)).map_blocks(correct, meta=scene.image[:0])
    tiledseg.segment(image, scene.scribbles).labels.compute()
    assert len(calls) == image.npartitions

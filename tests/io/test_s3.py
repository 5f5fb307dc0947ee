import json
import os
import subprocess
import sys

import numpy as np
import pytest
import s3fs
import tifffile
import zarr
from moto.server import ThreadedMotoServer

from tests import scenes

SCENE = scenes.halves((300, 700))


@pytest.fixture
def bucket(monkeypatch):
    """A bucket on a loopback server, which is all that this process and its children can reach."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    system = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
    system.mkdir("bucket")
    yield system
    system.rm("bucket", recursive=True)
    server.stop()


def run(command):
    words = [sys.executable, "-m", "tiledseg", *command.split(), "--json"]
    return subprocess.run(words, capture_output=True, text=True)


def test_a_run_from_and_to_s3(bucket, tmp_path):
    scenes.as_zarr(SCENE.image, tmp_path / "image.zarr")
    tifffile.imwrite(tmp_path / "mask.tif", SCENE.scribbles)
    scenes.write_geotiff(tmp_path / "map.tif", np.moveaxis(SCENE.image, -1, 0))
    bucket.put(f"{tmp_path}/", "bucket/in", recursive=True)
    command = "segment s3://bucket/in/image.zarr s3://bucket/in/mask.tif -o s3://bucket/a.zarr"

    first = run(f"{command} -o s3://bucket/a.tif --scheduler processes --workers 1")
    assert first.returncode == 0, first.stderr
    assert "exists" in run(command).stderr
    assert json.loads(run(f"{command} --overwrite").stdout)["tiles_indexed"] == 0
    last = run("segment s3://bucket/in/map.tif s3://bucket/in/mask.tif -o s3://bucket/b.tif")
    assert last.returncode == 0, last.stderr

    bucket.get("bucket/", f"{tmp_path}/back", recursive=True)
    back = tmp_path / "back"
    for labels in (zarr.open(back / "a.zarr/0"), *map(tifffile.imread, back.glob("*.tif"))):
        np.testing.assert_array_equal(labels, SCENE.truth)
    assert not list(back.glob(".*"))
    assert not any(b"dummy-secret" in (text or b"") for text in scenes.files_in(back).values())


def test_a_truncated_chunk_on_s3_is_an_error(bucket, tmp_path):
    scenes.as_zarr(SCENE.image, tmp_path, compressors=zarr.codecs.BloscCodec(clevel=0))
    os.truncate(tmp_path / "c/0/1/0", 100_000)
    bucket.put(f"{tmp_path}/", "bucket/a.zarr", recursive=True)
    assert "truncated" in run("info s3://bucket/a.zarr").stderr

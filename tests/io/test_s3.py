"""S3 on loopback. tiledseg runs in processes whose environment names only that server."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import uuid

import numpy as np
import pytest
import s3fs
import tifffile
import zarr
from moto.server import ThreadedMotoServer

from benchmarks import s3_server
from tests import scenes

SCENE = scenes.halves((300, 700))


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("needs MinIO's server, which conda-forge has as minio-server")
    with s3_server.minio(tmp_path_factory.mktemp("minio")) as endpoint:
        yield endpoint


@pytest.fixture
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


class Bucket:
    """Holds the scene under in/. In a command, @ stands for its URL."""

    def __init__(self, endpoint, folder):
        self.environment, self.name = s3_server.environment(endpoint), uuid.uuid4().hex
        keys = {"key": s3_server.KEY, "secret": s3_server.SECRET, "endpoint_url": endpoint}
        self.system = s3fs.S3FileSystem(use_listings_cache=False, **keys)
        self.system.mkdir(self.name)
        scenes.as_zarr(SCENE.image, folder / "image.zarr")
        scenes.as_zarr(SCENE.scribbles * (np.arange(300) < 256)[:, None], folder / "sparse.zarr")
        tifffile.imwrite(folder / "mask.tif", SCENE.scribbles)
        scenes.write_geotiff(folder / "map.tif", np.moveaxis(SCENE.image, -1, 0))
        stack = np.moveaxis(SCENE.image, -1, 0)
        tifffile.imwrite(
            folder / "ij.tif", stack, imagej=True, truncate=True, photometric="minisblack"
        )
        self.system.put(f"{folder}/", f"{self.name}/in", recursive=True)

    def start(self, *words):
        words = [sys.executable, *(word.replace("@", f"s3://{self.name}") for word in words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        return subprocess.Popen(words, env=self.environment, text=True, **pipes)

    def run(self, command):
        process = self.start("-m", "tiledseg", *command.split(), "--json")
        out, err = process.communicate(timeout=200)
        return json.loads(out) if process.returncode == 0 else err


@pytest.mark.parametrize("server", ["minio", "moto"])
def test_a_run_from_and_to_s3(server, request, tmp_path):
    bucket = Bucket(request.getfixturevalue(server), tmp_path)
    command = "segment @/in/image.zarr @/in/mask.tif -o @/a.zarr"
    assert bucket.run(f"{command} -o @/a.tif --scheduler processes --workers 1")["tiles_indexed"]
    assert "exists" in bucket.run(command)
    assert bucket.run(f"{command} --overwrite --sharded")["tiles_indexed"] == 0
    assert bucket.run("segment @/in/map.tif @/in/mask.tif -o @/b.tif")["tiles_indexed"]

    bucket.system.get(f"{bucket.name}/", f"{tmp_path}/back", recursive=True)
    back = tmp_path / "back"
    for labels in (zarr.open(back / "a.zarr/0"), *map(tifffile.imread, back.glob("*.tif"))):
        np.testing.assert_array_equal(labels, SCENE.truth)
    assert not [*back.glob(".*"), *back.glob("a.zarr/.*"), *back.rglob("lock")]
    assert not any(b"dummy-secret" in (text or b"") for text in scenes.files_in(back).values())


@pytest.mark.system
@pytest.mark.parametrize("image", ["image.zarr", "map.tif", "ij.tif"])
def test_a_public_bucket_that_may_not_be_listed(minio, image, tmp_path):
    bucket = Bucket(minio, tmp_path)
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    rule["Resource"] = f"arn:aws:s3:::{bucket.name}/in/*"
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    bucket.system.call_s3("put_bucket_policy", Bucket=bucket.name, Policy=policy)
    del bucket.environment["AWS_ACCESS_KEY_ID"], bucket.environment["AWS_SECRET_ACCESS_KEY"]
    command = f"segment @/in/{image} @/in/sparse.zarr -o"
    assert bucket.run(f"{command} {tmp_path}/a.tif")["tiles_indexed"]
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), SCENE.truth)
    if image == "image.zarr":
        for refused in (f"{command} @/a.tif", "info @/private.tif"):
            message = bucket.run(refused)
            assert ("No AWS credentials" in message, "Traceback" in message) == (True, False)


# The holder stalls between two renewals, since the server may hold an object for half a request.
HOLD = """
import os, signal, sys
from tiledseg.io import locking
with locking.locked(sys.argv[1], "it"):
    print(flush=True)
    input()
    (lease,) = locking._leases.values()
    with lease._writing:
        os.kill(os.getpid(), signal.SIGSTOP)
    locking.require_held(sys.argv[1])
"""


@pytest.mark.system
def test_one_run_at_a_time_and_a_stalled_one_gives_way(minio, tmp_path):
    bucket, command = Bucket(minio, tmp_path), "segment @/in/image.zarr @/in/mask.tif -o @/a.zarr"
    with contextlib.ExitStack() as stack:
        holder = stack.enter_context(bucket.start("-c", HOLD, "@/.a.zarr.tiledseg-partial"))
        stack.callback(holder.kill)
        holder.stdout.readline()
        assert "another run is writing" in bucket.run(command)
        print(file=holder.stdin, flush=True)
        os.waitpid(holder.pid, os.WUNTRACED)
        summary = bucket.run(command)
        assert isinstance(summary, dict), summary
        assert summary["outputs"]
        holder.send_signal(signal.SIGCONT)
        assert "taken over" in holder.communicate()[1]


@pytest.mark.system
def test_two_runs_share_an_unfinished_index(minio, tmp_path):
    bucket = Bucket(minio, tmp_path)
    words = ["-m", "tiledseg", "index", "@/in/image.zarr", "-o", "@/i", "--json"]
    outcomes = [run.communicate()[0] for run in [bucket.start(*words) for _ in range(2)]]
    assert sorted(json.loads(out)["tiles_indexed"] for out in outcomes) == [0, 2]


def test_a_truncated_chunk_on_s3_is_an_error(minio, tmp_path):
    scenes.as_zarr(SCENE.image, tmp_path / "a.zarr", compressors=zarr.codecs.BloscCodec(clevel=0))
    os.truncate(tmp_path / "a.zarr/c/0/1/0", 100_000)
    assert "truncated" in Bucket(minio, tmp_path).run("info @/in/a.zarr")


READ_HUGE_CHUNK = """
import sys, tiledseg, zarr
from tiledseg.box import Box
from tiledseg.io.images.zarr_truncation import _CheckedStore
fetches, get = [], _CheckedStore.get
_CheckedStore.get = lambda *given, **named: fetches.append(1) or get(*given, **named)
array = zarr.create_array(sys.argv[1], shape=(2048, 2048), chunks=(2048, 2048), dtype="u1")
image = tiledseg.open_image(sys.argv[1])
for value in (0, 5, 7):
    array[:] = value
    for _ in range(3):
        assert (image.read(Box.of_shape((1, 9, 9))).pixels == value).all()
print(len(fetches))
"""


def test_a_huge_chunk_is_fetched_again_only_when_it_has_changed(moto, tmp_path):
    process = Bucket(moto, tmp_path).start("-c", READ_HUGE_CHUNK, "@/huge.zarr")
    out, err = process.communicate(timeout=100)
    assert out.split() == ["3"], err

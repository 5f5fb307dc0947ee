"""An S3 server on loopback that refuses, fails, or loses its answers."""

import contextlib
import itertools
import logging
import os
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import s3fs
import tifffile
import zarr
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

import tiledseg
from benchmarks import s3_server
from tests import scenes
from tiledseg import InputError, StorageError
from tiledseg.box import Box, Tiling
from tiledseg.io import locking, s3, storage, transfer
from tiledseg.io.chunk_files import ChunkFiles

PIXELS = np.random.default_rng(0).integers(1, 255, (64, 96), "u1")
STATUS = {
    "AccessDenied": 403,
    "ExpiredToken": 400,
    "InternalError": 500,
    "InvalidAccessKeyId": 403,
    "InvalidObjectState": 403,
    "NoSuchBucket": 404,
    "NotImplemented": 501,
    "PreconditionFailed": 412,
}


class Server:
    """Asks each of `rules(request, forward)` in turn for an error code to answer with."""

    def __init__(self):
        self.rules = []
        self._store = DomainDispatcherApplication(create_backend_app)
        self.http = make_server("127.0.0.1", 0, self._answer, threaded=True)

    def _answer(self, environ, start):
        def forward():
            return Response.from_app(self._store, environ, buffered=True)

        for rule in self.rules:
            if code := rule(Request(environ), forward):
                body = f"<Error><Code>{code}</Code><Message>No.</Message></Error>"
                return Response(body, STATUS[code])(environ, start)
        return forward()(environ, start)


@contextlib.contextmanager
def serving():
    """Start a server, and have this process's clients reach it alone, without retries."""

    def forget_clients():
        s3fs.S3FileSystem.clear_instance_cache()
        s3.has_credentials.cache_clear()

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server()
    threading.Thread(target=server.http.serve_forever, args=(0.01,), daemon=True).start()
    environment = s3_server.environment(f"http://127.0.0.1:{server.http.port}")
    with mock.patch.dict(os.environ, environment | {"AWS_MAX_ATTEMPTS": "1"}, clear=True):
        forget_clients()
        try:
            yield server
        finally:
            forget_clients()
            server.http.shutdown()
            server.http.server_close()


@pytest.fixture(scope="module")
def running():
    with serving() as server:
        yield server


@pytest.fixture
def rules(running):
    yield running.rules
    running.rules.clear()


@pytest.fixture
def bucket(rules):
    system, name = storage.filesystem(url := f"s3://{uuid.uuid4().hex}")
    system.mkdir(name)
    return url


def upload(folder, url):
    for name in storage.files_under(str(folder)):
        storage.write_bytes(f"{url}/{name}", (folder / name).read_bytes())


def without_listing(bucket):
    """Return the rule by which AWS treats someone who may only read."""
    keys = {f"/{key}" for key in storage.filesystem(bucket)[0].find(bucket)}
    return lambda request, _: None if request.path in keys else "AccessDenied"


def refusing(ending, code):
    def rule(request, _):
        if code == "InvalidObjectState" and request.method == "HEAD":
            return None  # An archived object still tells its size.
        return code if request.path.endswith(ending) else None

    return rule


def read(location, box=None):
    image = tiledseg.open_image(location)
    return image.read(box or Box.of_shape(image.grid.shape)).pixels[0, 0]


ZARRS = {
    "2": ({"zarr_format": 2, "chunks": (32, 96)}, "/1.0"),
    "3": ({"chunks": (32, 96)}, "/c/1/0"),
    "sharded": ({"chunks": (16, 48), "shards": (32, 96)}, "/c/1/0"),
}


@pytest.mark.parametrize("may_list", [True, False])
@pytest.mark.parametrize("layout", ZARRS)
def test_a_refused_chunk_is_never_empty(layout, may_list, bucket, rules, tmp_path):
    options, chunk = ZARRS[layout]
    zarr.create_array(tmp_path / "a.zarr", data=PIXELS, **options)
    upload(tmp_path, bucket)
    usual = [] if may_list else [without_listing(bucket)]
    rules[:] = usual
    np.testing.assert_array_equal(read(f"{bucket}/a.zarr"), PIXELS)
    for code in ("AccessDenied", "ExpiredToken", "InvalidObjectState", "NoSuchBucket"):
        rules[:] = [refusing(chunk, code), *usual]
        for window in (None, Box((0, 40, 0), (1, 44, 8))):
            with pytest.raises(InputError, match=f"a.zarr{chunk}: S3 answered {code}") as raised:
                read(f"{bucket}/a.zarr", window)
            is_undecided = code == "AccessDenied" and not may_list
            assert ("Either" in str(raised.value)) == is_undecided


@pytest.mark.parametrize("layout", ZARRS)
def test_the_user_says_where_denied_means_missing(layout, bucket, rules, tmp_path, monkeypatch):
    sparse = np.where(np.arange(64)[:, None] < 32, PIXELS, 0)
    zarr.create_array(tmp_path / "a.zarr", data=sparse, **ZARRS[layout][0])
    upload(tmp_path, bucket)
    image = f"{bucket}/a.zarr"
    rules.append(without_listing(bucket))
    monkeypatch.setenv("TILEDSEG_DENIED_IS_MISSING", f"{bucket}/a")
    with pytest.raises(InputError, match=f"forbidden, or it is missing.*MISSING={image} "):
        read(image)
    monkeypatch.setenv("TILEDSEG_DENIED_IS_MISSING", f"s3://other, {image}/")
    np.testing.assert_array_equal(read(image), sparse)
    rules.insert(0, refusing(ZARRS[layout][1], "ExpiredToken"))
    with pytest.raises(InputError, match="renew them"):
        read(image)


def test_a_listing_shows_that_a_denied_key_is_missing(bucket, rules, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=PIXELS, chunks=(32, 96))
    os.remove(tmp_path / "a.zarr/c/1/0")
    upload(tmp_path, bucket)
    deny = without_listing(bucket)
    rules.append(lambda request, _: None if "list-type" in request.args else deny(request, _))
    assert read(f"{bucket}/a.zarr").any(axis=1).tolist() == [True] * 32 + [False] * 32


def write_map(path):
    scenes.write_geotiff(path, PIXELS[None])


def write_with_world_file(path):
    tifffile.imwrite(path, PIXELS)
    path.with_suffix(".tfw").write_text("10\n0\n0\n-10\n5\n95\n")


def write_pyramid(path):
    with tifffile.TiffWriter(path) as file:
        for step in (1, 2):
            file.write(
                PIXELS[::step, ::step], metadata=None, compression="zlib", subfiletype=step - 1
            )


def write_stack(path):
    tifffile.imwrite(path, np.stack([PIXELS] * 2), imagej=True, truncate=True)


@pytest.mark.parametrize("write", [write_map, write_with_world_file, write_pyramid, write_stack])
def test_whichever_request_fails_the_image_is_right_or_refused(
    write, bucket, rules, tmp_path, monkeypatch
):
    """Decoders would take the failure for a missing sidecar, the last page, or damage."""
    monkeypatch.setattr(s3, "_BLOCK", 4096)
    monkeypatch.setattr(s3, "_READ_AHEAD", 1)
    write(tmp_path / "a.tif")
    upload(tmp_path, bucket)
    grid = tiledseg.open_image(tmp_path / "a.tif").grid

    def attempt(failing):
        numbers = itertools.count()
        rules[:] = [lambda *_: "InternalError" if next(numbers) == failing else None]
        image = tiledseg.open_image(f"{bucket}/a.tif")
        assert image.grid == grid
        assert (image.read(Box.of_shape(grid.shape)).pixels == PIXELS).all()
        return next(numbers)

    for failing in range(attempt(None)):
        with pytest.raises(InputError, match=r"S3 answered (InternalError|500)") as raised:
            attempt(failing)
        assert "damaged" not in str(raised.value)


@pytest.mark.parametrize("code", ["ExpiredToken", "InvalidAccessKeyId", "InternalError"])
def test_no_question_takes_a_failure_for_absence(code, bucket, rules):
    chunks = ChunkFiles(f"{bucket}/ids", Tiling((1, 4, 4), (1, 4, 4)), "u1")
    rules.append(lambda *_: code)
    questions = [
        *(storage.exists, storage.read_record, storage.read_checked, storage.may_list),
        *(storage.names_in, storage.names_like, storage.files_under, storage.stamp),
        *(storage.remove, storage.require_present, storage.require_writable),
        lambda location: storage.matches(f"{location}/*"),
        lambda location: transfer.copy_present([(location, f"{location}2")]),
        lambda _: chunks.read_chunk(0),
        lambda _: chunks.exists(),
    ]
    for question in questions:
        with pytest.raises(StorageError, match=f"S3 answered ({code}|500)"):
            question(f"{bucket}/a")


def test_a_denied_record_is_not_a_lost_one(bucket, rules):
    storage.write_record(record := f"{bucket}/merged.json", {})
    hidden = without_listing(bucket)
    rules.append(refusing("merged.json", "AccessDenied"))
    assert storage.exists(record)
    with pytest.raises(StorageError, match="AccessDenied"):
        storage.read_record(record)
    rules.append(hidden)
    with pytest.raises(StorageError, match="Either"):
        storage.read_record(record)
    with pytest.raises(InputError, match="right to list"):
        storage.require_writable(record)


def test_a_server_that_has_gone_is_not_called_damage(tmp_path):
    scene = scenes.halves()
    scenes.as_zarr(scene.image, tmp_path / "a.zarr")
    with serving() as server:
        storage.filesystem(bucket := "s3://gone")[0].mkdir("gone")
        upload(tmp_path, bucket)
        image = tiledseg.open_image(f"{bucket}/a.zarr")
        server.http.shutdown()
        server.http.server_close()
        for action in (
            lambda: image.read(Box.of_shape(image.grid.shape)),
            lambda: tiledseg.open_image(f"{bucket}/a.tif"),
            lambda: tiledseg.open_index(f"{bucket}/index"),
            lambda: tiledseg.segment(scene.image, f"{bucket}/strokes.geojson"),
        ):
            with pytest.raises(tiledseg.TiledsegError, match="check the network") as raised:
                action()
            assert "damaged" not in str(raised.value)


def is_free(folder):
    def try_it():
        with contextlib.suppress(InputError), locking.locked(folder, "it"):
            return True
        return False

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(try_it).result()


@pytest.fixture
def quick_leases(monkeypatch):
    monkeypatch.setattr(locking, "_RENEW_SECONDS", 0.05)


@pytest.mark.parametrize("answer", ["InternalError", "PreconditionFailed"])
def test_a_lease_is_kept_though_every_answer_is_lost(answer, bucket, rules, quick_leases):
    """A client that repeats a write which succeeded is told that its condition failed."""

    def lose(request, forward):
        if request.method == "PUT":
            return answer if forward().status_code == 200 else "PreconditionFailed"

    rules.append(lose)
    with locking.locked(bucket, "it"):
        assert not is_free(bucket)
        locking.require_held(bucket)
    assert not storage.exists(f"{bucket}/lock")


def test_a_lease_that_cannot_be_released_lapses(bucket, rules, quick_leases, monkeypatch):
    with locking.locked(bucket, "it"):
        rules.append(lambda *_: "InternalError")
    rules.clear()
    monkeypatch.setattr(locking, "_LEASE_SECONDS", 0.3)
    time.sleep(0.1)
    assert is_free(bucket)


@pytest.mark.parametrize("fault", ["HTTP_IF_MATCH", "HTTP_IF_NONE_MATCH", "NotImplemented"])
def test_a_store_without_conditional_writes_is_refused(fault, bucket, rules):
    def disobey(request, _):
        request.environ.pop(fault, None)
        return fault if fault in STATUS and "If-None-Match" in request.headers else None

    rules.append(disobey)
    with pytest.raises(StorageError, match="conditional writes"), locking.locked(bucket, "it"):
        pass
    assert storage.names_in(bucket) == []

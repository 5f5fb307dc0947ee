"""The requests that reading from and publishing to S3 take."""

import collections
import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import botocore.handlers
import numpy as np
import rasterio
import s3fs
import zarr
from botocore.model import OperationModel

import tiledseg
from benchmarks import s3_server
from benchmarks.mosaic import mosaic
from benchmarks.report import print_table
from tiledseg.box import Box


@contextlib.contextmanager
def _counting() -> Iterator[collections.Counter[str]]:
    counts = collections.Counter[str]()

    def count(model: OperationModel, **_: object) -> None:
        counts[botocore.xform_name(model.name)] += 1

    # Each new session of botocore registers these.
    handlers = [*botocore.handlers.BUILTIN_HANDLERS, ("before-call.s3", count)]
    with mock.patch.object(botocore.handlers, "BUILTIN_HANDLERS", handlers):
        s3fs.S3FileSystem.clear_instance_cache()
        yield counts


def run(folder: Path) -> None:
    """Count them against a local server."""
    image, strokes = mosaic(4096, folder)
    rows = {}
    result = tiledseg.segment(image, strokes)
    profile = {
        "driver": "COG",
        "crs": "EPSG:32633",
        "transform": rasterio.Affine(1, 0, 500_000, 0, -1, 5_000_000),
    }
    with rasterio.open(
        folder / "cog.tif", "w", width=4096, height=4096, count=3, dtype="uint8", **profile
    ) as cog:
        cog.write(np.moveaxis(zarr.open(image)[:], 2, 0))
    shutil.rmtree(folder / "minio", ignore_errors=True)
    with (
        s3_server.minio(folder / "minio") as endpoint,
        mock.patch.dict(os.environ, s3_server.environment(endpoint), clear=True),
    ):
        system = s3fs.S3FileSystem(use_listings_cache=False)
        system.mkdir("bucket")
        system.put_file(folder / "cog.tif", "bucket/cog.tif")
        for name, sharded in (("OME-Zarr 0.4", False), ("Sharded OME-Zarr 0.5", True)):
            with _counting() as counts:
                result.save(f"s3://bucket/{sharded}.zarr", sharded=sharded)
            rows[name] = {"requests": counts.total(), **counts}
            rows[name] = {"objects": len(system.find(f"bucket/{sharded}.zarr"))} | rows[name]
        with _counting() as counts:
            opened = tiledseg.open_image("s3://bucket/cog.tif")
            rows["Opening a COG"] = {"requests": counts.total(), **counts}
            counts.clear()
            opened.read(Box((0, 2048, 1024), (1, 3072, 2048)))
            rows["A window of four of its tiles"] = {"requests": counts.total(), **counts}
    print_table("S3", rows)

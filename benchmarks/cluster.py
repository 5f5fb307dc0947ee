"""What limits a large cluster: the rate of tasks, the client's share, and idle threads."""

import collections
import contextlib
import functools
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
import numpy as np
import zarr
from distributed import Client, LocalCluster, get_task_stream

import tiledseg
from benchmarks.mosaic import mosaic
from benchmarks.report import print_table
from tiledseg.export.rasters import Rasters
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing import select

_TASKS = 3000
_WAIT_SECONDS = 8
_FIXED_STAGES = ("Start", "Reading strokes", "Surveying", "Sampling", "Pilot", "Stroke features")


@contextlib.contextmanager
def _cluster(threads: int = 1) -> Iterator[Client]:
    loopback = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    settings = {"profile.enabled": False, "preload": ["tiledseg.pipeline.allocator"]}
    with (
        dask.config.set({f"distributed.worker.{name}": v for name, v in settings.items()}),
        LocalCluster(
            n_workers=2, threads_per_worker=threads, host="127.0.0.1", memory_limit=0, **loopback
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _task_rates(client: Client) -> None:
    ways = {
        "`client.map`": lambda: client.gather(client.map(abs, range(_TASKS), pure=False)),
        "tiledseg": lambda: Executor().each("", max, 0, range(_TASKS)),
    }
    seconds = collections.Counter[str]()
    for name, way in [*ways.items()] * 2:
        start = time.perf_counter()
        way()
        seconds[name] += time.perf_counter() - start
        time.sleep(1)  # The scheduler is still forgetting the tasks.
    print_table("Empty tasks", {n: {"a second": 2 * _TASKS / s} for n, s in seconds.items()})


def _serial_share(client: Client, folder: Path) -> None:
    """Split the calling thread's CPU time by stage. All other threads only pass messages."""
    tiledseg.segment(*mosaic(4096, folder)).save(folder / "run/warm.ome.zarr")
    spent, last = collections.Counter[str](), ["Start", time.thread_time()]

    def note(event: Any) -> None:
        spent[last[0]] += time.thread_time() - last[1]
        last[:] = getattr(event, "stage", last[0]), time.thread_time()

    def total() -> float:
        return sum(client.run(time.process_time).values()) + time.process_time()

    before, last[1] = total(), time.thread_time()
    result = tiledseg.segment(*mosaic(32_768, folder), index=folder / "run/index", progress=note)
    result.save(folder / "run/labels.ome.zarr", progress=note)
    note(None)
    whole, fixed = total() - before, sum(spent.pop(stage, 0) for stage in _FIXED_STAGES)
    rows = {"Pilot and solve": fixed, **spent, "All that grows": sum(spent.values())}
    print_table(
        "The client's thread, at a gigapixel",
        {name: {"seconds": cpu, "% of all CPU": 100 * cpu / whole} for name, cpu in rows.items()},
    )


def _after_waiting(method: Any, *arguments: Any) -> Any:
    time.sleep(_WAIT_SECONDS)
    return method(*arguments)


def _make_tiles_wait() -> None:
    for owner, name in ((select._ShardIndexer, "_index_chunks"), (Rasters, "_finished")):
        setattr(
            owner,
            name,
            functools.partialmethod(functools.partial(_after_waiting, getattr(owner, name))),
        )


def _idle_threads(folder: Path) -> None:
    """Run the real stages on a nearly empty image, with a wait in place of each tile's work."""
    paths = [folder / f"run/{name}.zarr" for name in ("image", "strokes")]
    for source, path in zip(map(zarr.open, mosaic(4096, folder)), paths, strict=True):
        shape = (32_768, 32_768, *source.shape[2:])
        array = zarr.create_array(path, shape=shape, chunks=source.chunks, dtype="u1")
        array[:4096, :4096] = source[:]
    with _cluster(threads=32) as client:
        with tiledseg.building(paths[0], folder / "run/waiting", tile=2048) as build:
            build.pilot()
        client.run(_make_tiles_wait)
        with get_task_stream(client) as stream:
            result = tiledseg.segment(*paths, index=folder / "run/waiting", tile=2048)
            result.save(folder / "run/waited.ome.zarr")
    spans = np.array(
        [
            (span["start"], span["stop"])
            for task in stream.data
            for span in task["startstops"]
            if span["action"] == "compute"
        ]
    )
    first = spans[np.ptp(spans, axis=1) > _WAIT_SECONDS, 0].min()
    seconds, busy = spans.max() - first, np.ptp(spans[spans[:, 0] >= first], axis=1).sum()
    row = {"tasks": len(spans), "seconds": seconds, "busy, %": 100 * busy / 64 / seconds}
    print_table("From the first tile to the end", {"64 threads": row}, 1)


def run(folder: Path) -> None:
    """Print the three tables."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    with _cluster() as client:
        _task_rates(client)
        _serial_share(client, folder)
    _idle_threads(folder)
